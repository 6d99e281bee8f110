// Package schematest makes random JSON Schemas, and documents that an
// independent validator finds valid under them, for property tests.
package schematest

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is a JSON object.
type Object = map[string]any

// Names and values come from small pools, so that constraints meet and documents often fit them.
var (
	fieldNames = []string{"a", "b", "c", "x-1"}
	patterns   = []string{"^a", "b$", "^[a-c]*$", "^x-"}
	typeNames  = []string{"string", "integer", "number", "boolean", "array", "object", "object", "null"}
	scalars    = map[string][]any{
		"string":  {"", "a", "ab", "abc", "x-ray", "éb"},
		"integer": {int64(-2), int64(0), int64(1), int64(2), int64(3), int64(6)},
		"number":  {-2.5, int64(-2), int64(0), 0.5, int64(2), 2.5, int64(6)},
		"boolean": {true, false},
		"null":    {nil},
	}
)

// Generator gives the same schemas and documents for the same seed.
type Generator struct{ random *rand.Rand }

// New returns a generator.
func New(seed uint64) *Generator { return &Generator{rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](g *Generator, values ...T) T { return values[g.random.IntN(len(values))] }

func (g *Generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

// Schema returns a JSON Schema 2020-12 of a file with a few fields.
func (g *Generator) Schema() Object {
	return Object{
		"$schema":    "https://json-schema.org/draft/2020-12/schema",
		"type":       "object",
		"properties": Object{"a": g.schema(3), "b": g.schema(2)},
		"$defs":      Object{"node": g.typed("object", 2)},
	}
}

func (g *Generator) schema(depth int) Object {
	switch choice := g.random.IntN(16); {
	case choice == 0:
		return Object{"$ref": "#/$defs/node"}
	case choice == 1:
		return Object{"enum": []any{g.anyValue(1), g.anyValue(0), g.anyValue(0)}}
	case choice <= 4 && depth > 0:
		s := Object{}
		if g.oneIn(2) {
			s = g.typed("object", depth-1)
		}
		s[pick(g, "allOf", "anyOf", "oneOf")] = []any{g.schema(depth - 1), g.schema(depth - 1)}
		return s
	}
	name := pick(g, typeNames...)
	s := g.typed(name, depth)
	if other := pick(g, typeNames...); g.oneIn(4) && other != name {
		s["type"] = []any{name, other}
	} else if g.oneIn(8) {
		delete(s, "type")
	}
	return s
}

func (g *Generator) typed(name string, depth int) Object {
	s := Object{"type": name}
	for range g.random.IntN(3) {
		g.constrain(s, name, depth)
	}
	switch {
	case depth > 0 && name == "array":
		s["items"] = g.schema(depth - 1)
	case depth > 0 && name == "object" && !g.oneIn(5):
		s["properties"] = Object{pick(g, fieldNames...): g.schema(depth - 1), pick(g, fieldNames...): g.schema(depth - 1)}
		if g.oneIn(2) {
			s["additionalProperties"] = false
		}
	}
	return s
}

// constrain sets one keyword that bears on the named type.
func (g *Generator) constrain(s Object, name string, depth int) {
	count := func() any { return int64(g.random.IntN(3)) }
	number := func() any { return pick(g, scalars["number"]...) }
	child := func() any { return g.schema(max(depth-1, 0)) }
	required := func() any { return Object{"required": []any{pick(g, fieldNames...)}} }
	type keyword struct {
		name  string
		value func() any
	}
	keywords := []keyword{{"default", func() any { return g.valueOf(name, 1) }}}
	switch name {
	case "integer", "number":
		keywords = append(keywords, keyword{pick(g, "minimum", "maximum"), number}, keyword{pick(g, "exclusiveMinimum", "exclusiveMaximum"), number},
			keyword{"multipleOf", func() any { return pick[any](g, 0.5, int64(2), int64(3), int64(6)) }},
			keyword{"enum", func() any { return []any{int64(2), number()} }})
	case "string":
		keywords = append(keywords, keyword{pick(g, "minLength", "maxLength"), count}, keyword{"pattern", func() any { return pick(g, patterns...) }},
			keyword{"enum", func() any { return []any{"a", g.valueOf(name, 0), nil} }}, keyword{"not", func() any { return Object{"const": "a"} }})
	case "array":
		keywords = append(keywords, keyword{pick(g, "minItems", "maxItems"), count}, keyword{"uniqueItems", func() any { return true }},
			keyword{"prefixItems", func() any { return []any{child()} }})
	case "object":
		keywords = append(keywords, keyword{pick(g, "minProperties", "maxProperties"), count}, keyword{"additionalProperties", child},
			keyword{"required", func() any { return []any{pick(g, fieldNames...)} }},
			keyword{"patternProperties", func() any { return Object{pick(g, patterns...): child()} }},
			keyword{pick(g, "oneOf", "anyOf"), func() any { return []any{required(), required()} }})
	}
	chosen := pick(g, keywords...)
	s[chosen.name] = chosen.value()
}

// Mutate returns a copy of a schema from Schema with one change.
func (g *Generator) Mutate(original Object) Object {
	root := runtime.DeepCopyJSON(original)
	s := root["properties"].(Object)[pick(g, "a", "b")].(Object)
	for !g.oneIn(3) {
		properties, _ := s["properties"].(Object)
		if child, ok := pick(g, s["items"], s["additionalProperties"], properties[pick(g, fieldNames...)]).(Object); ok {
			s = child
		}
	}
	name, _ := s["type"].(string)
	properties, _ := s["properties"].(Object)
	switch choice := g.random.IntN(6); {
	case choice == 0:
		s["type"] = pick[any](g, pick(g, typeNames...), []any{"string", "null"}, []any{"string", "integer"}, []any{"object", "null"})
	case choice == 1 && len(s) > 0:
		delete(s, pick(g, sortedKeys(s)...))
	case choice == 2 && properties != nil:
		properties[pick(g, fieldNames...)] = g.schema(1)
	case choice == 3 && properties != nil:
		delete(properties, pick(g, fieldNames...))
	default:
		g.constrain(s, name, 1)
	}
	return root
}

// Valid returns those of a number of candidates that are valid under a schema from Schema.
func (g *Generator) Valid(t testing.TB, root Object, candidates int) []any {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("urn:source", reread(t, root)))
	judge, err := compiler.Compile("urn:source")
	require.NoError(t, err)
	var valid []any
	for range candidates {
		if document := g.Document(root); judge.Validate(reread(t, document)) == nil {
			valid = append(valid, document)
		}
	}
	return valid
}

// JSON returns value as JSON.
func JSON(t testing.TB, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return data
}

func reread(t testing.TB, value any) any {
	t.Helper()
	read, err := jsonschema.UnmarshalJSON(bytes.NewReader(JSON(t, value)))
	require.NoError(t, err)
	return read
}
