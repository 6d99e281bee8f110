// Package printer writes a command's result in the format that -o chose.
package printer

import (
	"encoding/json"
	"errors"
	"io"
	"text/tabwriter"

	"sigs.k8s.io/yaml"
)

// Format is the value of the -o flag. Its zero value is the command's own form, for people.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help text.
func (f *Format) Type() string { return "format" }

// Set checks and stores the flag's value.
func (f *Format) Set(s string) error {
	switch Format(s) {
	case JSON, YAML, "":
		*f = Format(s)
		return nil
	}
	return errors.New("choose json or yaml")
}

// Print writes result as JSON or YAML or, when no format was chosen, through
// forPeople, whose tab-separated cells are aligned in columns.
func (f Format) Print(w io.Writer, result any, forPeople func(io.Writer)) error {
	switch f {
	case JSON:
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	case YAML:
		data, err := yaml.Marshal(result)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	forPeople(columns)
	return columns.Flush()
}
