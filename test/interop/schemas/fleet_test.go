//go:build interop

package schemas

import (
	"encoding/json"
	"os"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	fleetapi "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// fleetSchema is as much of JSON Schema as fleet.yaml's uses.
type fleetSchema struct {
	Defs       map[string]fleetSchema `json:"$defs"`
	Ref        string                 `json:"$ref"`
	Type       string                 `json:"type"`
	OneOf      []fleetSchema          `json:"oneOf"`
	Items      *fleetSchema           `json:"items"`
	Properties map[string]fleetSchema `json:"properties"`
	// Additional is false, or the schema of a map's values.
	Additional json.RawMessage `json:"additionalProperties"`
}

func TestFleetYAMLHasExactlyTheFieldsOfItsReference(t *testing.T) {
	data, err := os.ReadFile(reference(t, "fleet-yaml.schema.json"))
	require.NoError(t, err)
	var root fleetSchema
	require.NoError(t, json.Unmarshal(data, &root))
	theirs, ours := map[string]string{}, map[string]string{}
	root.flatten(t, root.Defs, "", theirs)
	flattenFleetType(reflect.TypeFor[fleetapi.FleetYAML](), "", ours)
	require.Equal(t, "string", theirs[".targetCustomizations[].helm.valuesFrom[].secretKeyRef.key"], "the walk reaches the deepest fields")
	assert.Equal(t, theirs, ours)
}

// flatten notes the type at each path.
func (s fleetSchema) flatten(t *testing.T, defs map[string]fleetSchema, at string, types map[string]string) {
	if s.Ref != "" {
		s = defs[path.Base(s.Ref)]
	}
	types[at] = s.Type
	for _, choice := range s.OneOf {
		types[at] += "|" + choice.Type
	}
	if s.Items != nil {
		s.Items.flatten(t, defs, at+"[]", types)
	}
	for name, property := range s.Properties {
		property.flatten(t, defs, at+"."+name, types)
	}
	if len(s.Additional) > 0 && s.Additional[0] == '{' {
		var values fleetSchema
		require.NoError(t, json.Unmarshal(s.Additional, &values))
		values.flatten(t, defs, at+".*", types)
	}
}

func flattenFleetType(kind reflect.Type, at string, types map[string]string) {
	switch {
	case kind.Kind() == reflect.Pointer:
		flattenFleetType(kind.Elem(), at, types)
	case kind == reflect.TypeFor[intstr.IntOrString]():
		types[at] = "|string|integer"
	case kind == reflect.TypeFor[metav1.Duration]():
		types[at] = "string"
	case kind == reflect.TypeFor[runtime.RawExtension]():
		types[at] = "object"
	case kind.Kind() == reflect.Struct:
		types[at] = "object"
		for _, field := range reflect.VisibleFields(kind) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				flattenFleetType(field.Type, at+"."+name, types)
			}
		}
	case kind.Kind() == reflect.Map:
		types[at] = "object"
		flattenFleetType(kind.Elem(), at+".*", types)
	case kind.Kind() == reflect.Slice:
		types[at] = "array"
		flattenFleetType(kind.Elem(), at+"[]", types)
	default:
		types[at] = map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer"}[kind.Kind()]
	}
}
