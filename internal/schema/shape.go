package schema

import (
	"encoding/json"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// typeSet is a set of JSON types.
type typeSet uint8

const (
	typeNull typeSet = 1 << iota
	typeBoolean
	typeInteger
	typeFraction
	typeString
	typeArray
	typeObject

	typeNumber      = typeInteger | typeFraction
	typeIntOrString = typeInteger | typeString
	typeAny         = typeObject<<1 - 1
)

var typeNames = map[string]typeSet{
	"null": typeNull, "boolean": typeBoolean, "integer": typeInteger, "number": typeNumber,
	"string": typeString, "array": typeArray, "object": typeObject,
}

func (t typeSet) has(other typeSet) bool { return t&other != 0 }

func (t typeSet) String() string {
	var names []string
	for _, name := range []string{"object", "array", "string", "number", "integer", "boolean", "null"} {
		if set := typeNames[name]; t&set == set {
			names, t = append(names, name), t&^set
		}
	}
	return strings.Join(names, " or ")
}

// shape is a set of JSON values that holds at least those valid under some
// source schema, in a form that a structural schema can express. Like JSON
// Schema, each group of constraints applies only to values of its type.
// Shapes are shared, and never change once they are built.
type shape struct {
	types typeSet
	// enum holds the allowed values as JSON; nil allows all.
	enum   []string
	format string

	numberShape
	stringShape
	arrayShape
	objectShape

	description  string
	defaultValue any
	rules        []apiextensionsv1.ValidationRule
	// loosened says what the source demands of this value and the shape does not.
	loosened []string
}

type numberShape struct {
	minimum, maximum *bound
	multipleOf       *float64
}

type bound struct {
	value     float64
	exclusive bool
}

// span limits a length or a count.
type span struct{ min, max *int64 }

type stringShape struct {
	length   span
	patterns []string
}

type arrayShape struct {
	items     *shape // nil allows anything
	itemCount span
	unique    bool
	listType  string
	listKeys  []string
}

type objectShape struct {
	properties map[string]*shape
	others     *shape // the fields that properties does not name; nil allows anything
	required   []string
	fieldCount span
	choices    []choice
	mapType    string
	embedded   bool
}

// choice is a oneOf or anyOf whose branches only require fields.
type choice struct {
	exactlyOne bool
	branches   [][]string
}

var (
	anything = &shape{types: typeAny}
	nothing  = &shape{}
	// pruned stands for fields that the source drops rather than refuses, as a CRD does.
	pruned = &shape{}
)

func orAnything(s *shape) *shape {
	if s == nil {
		return anything
	}
	return s
}

// property returns what a field of the given name may hold.
func (s *shape) property(name string) *shape {
	if property, ok := s.properties[name]; ok {
		return property
	}
	return orAnything(s.others)
}

// constant returns the one string that s allows, or "".
func (s *shape) constant() string {
	var value string
	if len(s.enum) != 1 || json.Unmarshal([]byte(s.enum[0]), &value) != nil {
		return ""
	}
	return value
}

// isFree reports whether s plainly allows every value.
func (s *shape) isFree() bool {
	return s.types == typeAny && !s.constrains(typeAny) && len(s.loosened) == 0
}

// constrains reports whether s demands more of values of the given types than their type.
func (s *shape) constrains(types typeSet) bool {
	return s.enum != nil || s.format != "" || len(s.rules) > 0 ||
		types.has(typeNumber) && s.numberShape != numberShape{} ||
		types.has(typeString) && (s.length != span{} || len(s.patterns) > 0) ||
		types.has(typeArray) && (s.items != nil || s.itemCount != span{} || s.unique) ||
		types.has(typeObject) && (len(s.properties)+len(s.required)+len(s.choices) > 0 || s.others != nil || s.fieldCount != span{})
}

// isKind reports whether s describes a Kubernetes object, as opposed to a file.
func (s *shape) isKind() bool {
	standard := 0
	has := func(name string) bool { return s.properties[name] != nil }
	for _, name := range []string{"apiVersion", "kind", "metadata", "spec", "status"} {
		if has(name) {
			standard++
		}
	}
	return has("spec") && standard == len(s.properties) ||
		has("apiVersion") && has("kind") && (has("metadata") || has("spec") || s.property("kind").constant() != "")
}

// asSpec returns the kind whose spec is s.
func (s *shape) asSpec() *shape {
	kind := &shape{types: typeObject, description: s.description}
	kind.properties, kind.others = map[string]*shape{"spec": s}, pruned
	if len(s.required) > 0 {
		kind.required = []string{"spec"}
	}
	return kind
}

// jsonText returns the JSON of a value that was read from JSON, or is built of such.
func jsonText(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(data)
}
