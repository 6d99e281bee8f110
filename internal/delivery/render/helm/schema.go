package helm

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// schemaBase is the address of a chart's root, against which a schema's references are resolved.
const schemaBase = "chart:///"

// validate checks values against the schemas of c and its subcharts.
func validate(c *chart.Chart, values map[string]any) error {
	if len(bytes.TrimSpace(c.Schema)) > 0 {
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(schemaLoader{c})
		schema, err := compiler.Compile(schemaBase + "values.schema.json")
		if err != nil {
			return fmt.Errorf("values.schema.json of chart %s: %w", c.Name(), err)
		}
		if err := schema.Validate(values); err != nil {
			// The first line only repeats the schema's address.
			_, faults, _ := strings.Cut(err.Error(), "\n")
			return fmt.Errorf("the values do not fit the schema of chart %s: %s", c.Name(), faults)
		}
	}
	for _, sub := range c.Dependencies() {
		if values, ok := values[sub.Name()].(map[string]any); ok {
			if err := validate(sub, values); err != nil {
				return err
			}
		}
	}
	return nil
}

// schemaLoader finds schemas among a chart's own files, and nowhere else.
type schemaLoader struct{ chart *chart.Chart }

func (l schemaLoader) Load(address string) (any, error) {
	if strings.HasPrefix(address, "urn:") {
		return true, nil // a name with no place to look, which Helm too lets pass
	}
	for _, file := range l.chart.Raw {
		if schemaBase+file.Name == address {
			return jsonschema.UnmarshalJSON(bytes.NewReader(file.Data))
		}
	}
	return nil, errors.New("a schema can refer only to files in its chart; copy this one there")
}
