package generate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	yamlnode "go.yaml.in/yaml/v3"
	kubejson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// maxYAMLDepth stops an alias that contains itself.
const maxYAMLDepth = 100

// decodeJSON keeps whole numbers whole, and refuses a field that into lacks.
func decodeJSON(data []byte, into any) error {
	unknown, err := kubejson.UnmarshalStrict(data, into, kubejson.DisallowUnknownFields)
	return errors.Join(append(unknown, err)...)
}

// decodeYAML returns the first document as JSON values, or nil if there is none.
func (r *run) decodeYAML(data []byte) (value any, err error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	if err := r.work.spend(len(data)); err != nil {
		return nil, err
	}
	// YAML has no escapes for surrogate pairs, which JSON encoders write for emoji.
	if json.Valid(data) {
		err = decodeJSON(data, &value)
		return value, err
	}
	// Aliases can make a small text huge, so they are paid for before they are expanded.
	if bytes.ContainsRune(data, '*') && bytes.ContainsRune(data, '&') {
		var root yamlnode.Node
		if err := yamlnode.Unmarshal(data, &root); err != nil {
			return nil, err
		}
		if err := r.spendOnNode(&root, 0); err != nil {
			return nil, err
		}
	}
	if data, err = yaml.YAMLToJSON(data); err == nil {
		err = decodeJSON(data, &value)
	}
	return value, err
}

func (r *run) spendOnNode(node *yamlnode.Node, depth int) error {
	if depth > maxYAMLDepth {
		return fmt.Errorf("it is nested deeper than the limit of %d", maxYAMLDepth)
	}
	if node.Alias != nil {
		return r.spendOnNode(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := r.spendOnNode(child, depth+1); err != nil {
			return err
		}
	}
	// While it is converted, the text is in memory several times.
	return r.work.spend(4 * (entryBytes + len(node.Value)))
}
