package schema

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// conversion is the schema of one field, with lists of values in YAML's flow style.
type conversion struct {
	source, kept, refused string
	// note is part of the one note expected, and notePath its path below the field.
	note, notePath string
}

var conversions = map[string]conversion{
	"free-form value":  {source: `{}`, kept: `[1, a, null, [1], {a: {b: null}}]`},
	"free-form object": {source: `{type: object}`, kept: `[{a: {b: 1}}]`, refused: `[1]`},
	"open object":      {source: `{type: object, properties: {a: {type: string}}}`, kept: `[{a: x, b: 1}]`, refused: `[{a: 1}]`},
	"closed object": {source: `{type: object, properties: {a: {type: string}}, additionalProperties: false}`,
		kept: `[{a: x}]`, refused: `[{b: 1}]`, note: "unknown fields are dropped"},
	"map": {source: `{type: object, additionalProperties: {type: integer}}`, kept: `[{a: 1}]`, refused: `[{a: x}]`},
	"fields beside a map": {source: `{type: object, properties: {a: {type: string}}, additionalProperties: {type: integer}}`,
		kept: `[{a: x, b: 1}]`, refused: `[{a: 1}]`, note: "additionalProperties is not checked"},
	"pattern properties": {source: `{type: object, patternProperties: {"^x-": {type: string}}, additionalProperties: false}`,
		kept: `[{x-a: b}]`, refused: `[{x-a: 1}]`, note: "patternProperties"},
	"forbidden field":    {source: `{type: object, properties: {a: false}}`, kept: `[{b: 1}]`, note: "forbidden", notePath: ".a"},
	"fields but no type": {source: `{properties: {a: {type: string}}}`, kept: `[{a: x, b: 1}, 7]`, refused: `[{a: 1}]`},

	"type and null":         {source: `{type: [string, "null"]}`, kept: `[a, null]`, refused: `[1]`},
	"unquoted null":         {source: `{type: [string, null]}`, kept: `[a, null]`, refused: `[1]`},
	"OpenAPI nullable":      {source: `{type: string, nullable: true, maxLength: 1}`, kept: `[a, null]`, refused: `[ab]`},
	"null in an enum":       {source: `{enum: [a, null]}`, kept: `[a, null]`, refused: `[b]`},
	"integer or string":     {source: `{oneOf: [{type: integer, minimum: 1}, {type: string, pattern: "%$"}]}`, kept: `[1, "5%"]`, refused: `[0, a, true]`},
	"int-or-string format":  {source: `{type: string, format: int-or-string}`, kept: `[1, a]`, refused: `[1.5]`},
	"other type lists":      {source: `{type: [boolean, string]}`, kept: `[true, a]`, note: "type (string or boolean) is not checked"},
	"const":                 {source: `{const: a}`, kept: `[a]`, refused: `[b]`},
	"enum of several types": {source: `{enum: [1, true]}`, kept: `[1, true]`, refused: `[2, false]`},
	"enum of objects":       {source: `{enum: [{a: 1}]}`, kept: `[{a: 1}]`, refused: `[1]`, note: "enum and const"},

	"allOf": {source: `{allOf: [{type: object, required: [a], properties: {a: {type: integer, minimum: 1}}}, {properties: {a: {maximum: 3}}}]}`,
		kept: `[{a: 2}]`, refused: `[{}, {a: 0}, {a: 4}]`},
	"allOf patterns":  {source: `{type: string, allOf: [{pattern: "^a"}, {pattern: "b$"}]}`, kept: `[ab]`, refused: `[a, b]`},
	"oneOf constants": {source: `{oneOf: [{const: a, title: A}, {const: b}]}`, kept: `[a, b]`, refused: `[c]`},
	"oneOf required":  {source: `{type: object, oneOf: [{required: [a]}, {required: [b]}]}`, kept: `[{a: 1}]`, refused: `[{}, {a: 1, b: 1}]`},
	"anyOf required":  {source: `{type: object, anyOf: [{required: [a]}, {required: [b]}]}`, kept: `[{a: 1, b: 1}]`, refused: `[{}]`},
	"anyOf with null": {source: `{anyOf: [{type: string, enum: [a]}, {type: "null"}]}`, kept: `[a, null]`, refused: `[b]`},
	"oneOf objects": {source: `{oneOf: [{type: object, required: [t, a], properties: {t: {const: a}}}, {type: object, required: [t], properties: {t: {const: b}}}]}`,
		kept: `[{t: a, a: 1}, {t: b}]`, refused: `[{}, {t: c}]`, note: "branches of oneOf are merged"},
	"if":  {source: `{type: string, if: {const: a}, then: {maxLength: 0}}`, kept: `[b]`, note: "if is not checked"},
	"not": {source: `{type: string, not: {const: a}}`, kept: `[b]`, note: "not is not checked"},

	"draft 4 exclusive bound":   {source: `{type: number, minimum: 1, exclusiveMinimum: true}`, kept: `[1.5]`, refused: `[1]`},
	"later exclusive bound":     {source: `{type: number, exclusiveMaximum: 1}`, kept: `[0.5]`, refused: `[1]`},
	"fraction bounds a integer": {source: `{type: integer, minimum: 0.5, exclusiveMaximum: 2.5}`, kept: `[1, 2]`, refused: `[0, 3]`},
	"fractional exclusive":      {source: `{type: number, exclusiveMaximum: 2.5}`, kept: `[2]`, refused: `[3]`, note: "is itself accepted"},
	"uint64 bound":              {source: `{type: integer, maximum: 18446744073709551615}`, kept: `[1]`, note: "too large"},
	"fractional factor":         {source: `{type: number, multipleOf: 0.01}`, kept: `[1, 0.07]`, note: "multipleOf"},
	"lookahead":                 {source: `{type: string, pattern: "^(?!a)"}`, kept: `[b]`, note: "pattern is not checked"},
	"shared format":             {source: `{type: string, format: date-time}`, kept: `["2030-01-01T00:00:00Z"]`, refused: `[soon]`},
	"format of another meaning": {source: `{type: string, format: duration}`, kept: `[P1Y]`, note: `format "duration"`},
	"misspelt keyword":          {source: `{type: string, maxlength: 1}`, kept: `[ab]`, note: `unknown keyword "maxlength"`},

	"list of anything": {source: `{type: array}`, kept: `[[1, null, {a: 1}]]`, refused: `[1]`},
	"set":              {source: `{type: array, items: {type: string}, uniqueItems: true}`, kept: `[[a, b]]`, refused: `[[a, a]]`},
	"set of objects":   {source: `{type: array, items: {type: object}, uniqueItems: true}`, kept: `[[{a: 1}]]`, note: "uniqueItems"},
	"draft 4 tuple": {source: `{type: array, items: [{type: string}, {type: integer}], additionalItems: false}`,
		kept: `[[a, 1]]`, refused: `[[true], [a, 1, 2]]`, note: "by position"},
	"open tuple": {source: `{type: array, prefixItems: [{type: string}]}`, kept: `[[a, {b: 1}]]`, note: "by position"},
	"keyed list": {source: `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, required: [k], properties: {k: {type: string}}}}`,
		kept: `[[{k: a}]]`, refused: `[[{k: a}, {k: a}]]`},
	"keyed list with an optional key": {source: `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, properties: {k: {type: string}}}}`,
		kept: `[[{}]]`, note: "keys of the list"},
	"CEL rule": {source: `{type: integer, x-kubernetes-validations: [{rule: self != 3}]}`, kept: `[2]`, refused: `[3]`},

	"default of the wrong type":     {source: `{type: integer, default: "1"}`, note: `default "1" is dropped`},
	"default that lacks a field":    {source: `{type: object, required: [a], default: {}}`, note: "Required value"},
	"default that a rule refuses":   {source: `{type: integer, default: 3, x-kubernetes-validations: [{rule: self != 3}]}`, note: "default 3 is dropped"},
	"default against maxProperties": {source: `{type: object, maxProperties: 1, properties: {a: {default: 1}}}`, kept: `[{b: 1}]`, note: "maxProperties"},

	"$ref":            {source: `{$ref: "#/$defs/port"}`, kept: `[80]`, refused: `[0]`},
	"escaped $ref":    {source: `{$ref: "#/$defs/a~1b%20c"}`, kept: `[true]`, refused: `[1]`},
	"$ref to anchor":  {source: `{$ref: "#port"}`, kept: `[80]`, refused: `[0]`},
	"$ref to $id":     {source: `{$ref: "urn:inner"}`, kept: `[[a]]`, refused: `[[1]]`},
	"$id beside $ref": {source: `{$id: "urn:ignored", $ref: "#/$defs/port", $defs: {port: {type: string}}}`, kept: `[80]`, refused: `[a]`},
	"beside $ref":     {source: `{$ref: "#/$defs/port", maximum: 10}`, kept: `[80]`, note: "beside $ref"},
	"recursion":       {source: `{$ref: "#/$defs/tree"}`, kept: `[{size: 1, left: {left: {size: 2}}}]`, refused: `[{size: a}, {left: 1}]`, note: "refers to itself", notePath: ".left"},
	"Kubernetes time": {source: `{$ref: "#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.Time"}`, kept: `["2030-01-01T00:00:00Z", null]`, refused: `[1]`},
	"Kubernetes struct by URL": {source: `{$ref: "https://schemas.example/_definitions.json#/definitions/io.k8s.api.core.v1.Toleration"}`,
		kept: `[{key: a, tolerationSeconds: 1, fromTheFuture: 1}]`, refused: `[{key: 1}]`},
}

const sharedDefinitions = `
$defs:
  port: {$anchor: port, type: integer, minimum: 1}
  a/b c: {type: boolean}
  inner: {$id: "urn:inner", type: array, items: {$ref: "#/$defs/port"}, $defs: {port: {type: string}}}
  tree: {type: object, properties: {size: {type: integer}, left: {$ref: "#/$defs/tree"}}}
`

func TestConversions(t *testing.T) {
	for name, c := range conversions {
		t.Run(name, func(t *testing.T) {
			result := mustImport(t, "type: object\nproperties:\n  f: "+c.source+sharedDefinitions, widgetOptions)
			if c.note == "" {
				require.Empty(t, result.Notes)
			} else {
				require.Len(t, result.Notes, 1)
				require.Contains(t, result.Notes[0].Message, c.note)
				require.Equal(t, ".spec.f"+c.notePath, result.Notes[0].Path)
			}
			checker := checkerFor(t, result.Schemas[0])
			kept, _ := parse(t, c.kept).([]any)
			for _, value := range kept {
				stored := widget(object{"f": value})
				require.Zero(t, checker.Check(stored), "%v", value)
				require.Contains(t, at(checker.storage.withDefaults(stored.Object), "spec"), "f")
			}
			refused, _ := parse(t, c.refused).([]any)
			for _, value := range refused {
				require.False(t, checker.Check(widget(object{"f": value})).OK(), "%v", value)
			}
		})
	}
}

func TestConstraintsBesideRefApplyInLaterDrafts(t *testing.T) {
	result := mustImport(t, `$schema: https://json-schema.org/draft/2020-12/schema
properties: {f: {$ref: "#/$defs/port", maximum: 10, description: Mine., default: 5}}`+sharedDefinitions, widgetOptions)
	require.JSONEq(t, `{"type": "integer", "minimum": 1, "maximum": 10, "description": "Mine.", "default": 5}`,
		jsonText(storedRoot(t, result.Schemas[0]).Properties["spec"].Properties["f"]))
}

func TestRootFollowsKubernetesRules(t *testing.T) {
	result := mustImport(t, `
type: object
required: [spec, status]
minProperties: 1
properties:
  apiVersion: {const: example.com/v2}
  kind: {enum: [Gadget]}
  metadata: {type: object, required: [labels], properties: {name: {type: string, maxLength: 5}}}
  spec: {type: object}
  status: {type: object}`, Options{})
	require.Equal(t, []string{"v2-1.gadgets.example.com"}, schemaNames(result))
	require.NotNil(t, result.Schemas[0].Spec.Versions[0].Subresources.Status)
	root := storedRoot(t, result.Schemas[0])
	require.Equal(t, []string{"spec"}, root.Required)
	require.JSONEq(t, `{"type": "object", "properties": {"name": {"type": "string", "maxLength": 5}}}`, jsonText(root.Properties["metadata"]))
	var paths []string
	for _, note := range result.Notes {
		paths = append(paths, note.Path)
	}
	require.Equal(t, []string{".", ".metadata", ".status"}, paths)
}

func TestLargeSchemaLosesItsDeepestDescriptions(t *testing.T) {
	fields := object{}
	for i := range 30 {
		fields[fmt.Sprint("f", i)] = object{"$ref": "#/$defs/wordy", "description": "Near the top."}
	}
	wordy := object{"type": "object", "properties": object{"deep": object{"type": "string", "description": fmt.Sprintf("%60000s", "Long.")}}}
	result := mustImport(t, jsonText(object{"type": "object", "properties": fields, "$defs": object{"wordy": wordy}}), widgetOptions)
	field := storedRoot(t, result.Schemas[0]).Properties["spec"].Properties["f0"]
	require.Equal(t, "Near the top.", field.Description)
	require.Equal(t, props{Type: "string"}, field.Properties["deep"])
	require.Len(t, result.Notes, 1)
	require.Contains(t, result.Notes[0].Message, "descriptions 3 or more levels deep")
}
