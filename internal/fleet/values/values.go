// Package values reads, merges and stores Helm values. Their shape is the chart's business, so they are untyped.
package values

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Map is a tree of values as JSON has them, with whole numbers kept exact.
type Map = map[string]any

// Parse reads any YAML value, by the rules that Helm reads it by.
func Parse(text []byte) (any, error) {
	encoded, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	var value any
	err = kjson.Unmarshal(encoded, &value)
	return value, err
}

// FromRaw decodes stored values, which may be absent.
func FromRaw(raw *runtime.RawExtension) (Map, error) {
	var tree Map
	if raw != nil && len(raw.Raw) > 0 {
		if err := kjson.Unmarshal(raw.Raw, &tree); err != nil {
			return nil, fmt.Errorf("values must be a map of names to values: %w", err)
		}
	}
	if tree == nil {
		tree = Map{}
	}
	return tree, nil
}

// ToRaw encodes values with their keys sorted. No values give nil.
func ToRaw(tree Map) (*runtime.RawExtension, error) {
	if len(tree) == 0 {
		return nil, nil
	}
	encoded, err := json.Marshal(tree)
	return &runtime.RawExtension{Raw: encoded}, err
}

// Merge lays over on base, which it changes and returns. Maps merge key by key, and
// anything else replaces. A null stays, since it tells Helm to drop the chart's default.
func Merge(base, over Map) Map {
	for key, value := range over {
		below, wasMap := base[key].(Map)
		if above, isMap := value.(Map); isMap && wasMap {
			value = Merge(below, above)
		}
		base[key] = value
	}
	return base
}
