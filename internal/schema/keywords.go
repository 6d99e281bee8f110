package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	// uncheckedKeywords are the constraints that a structural schema has no place for.
	uncheckedKeywords = sets.New("not", "if", "dependencies", "dependentRequired", "dependentSchemas", "propertyNames",
		"contains", "unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef")

	// knownKeywords are converted, or say nothing on their own about which values are valid.
	knownKeywords = sets.New(strings.Fields(`
		type enum const format default description title nullable $ref allOf anyOf oneOf
		minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern
		items prefixItems additionalItems minItems maxItems uniqueItems
		properties patternProperties additionalProperties required minProperties maxProperties
		then else minContains maxContains $schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary
		$comment $defs definitions example examples externalDocs deprecated readOnly writeOnly
		discriminator xml contentEncoding contentMediaType contentSchema markdownDescription`)...)
)

// keywordReader reads the keywords of one schema, and remembers the first fault.
type keywordReader struct {
	*converter
	node
	fields object
	result shape
	err    error
}

// keywords converts what a schema says itself, without its $ref, allOf, anyOf and oneOf.
func (c *converter) keywords(n node) (*shape, error) {
	r := keywordReader{converter: c, node: n, fields: n.value.(object)}
	s := &r.result
	s.types, r.err = readTypes(n)
	s.description = cmp.Or(r.text("description"), r.text("title"))
	s.defaultValue = r.fields["default"]
	if s.format = r.text("format"); s.format == "int-or-string" {
		s.format = ""
	}
	r.readEnum()
	r.readNumbers()
	r.readStrings()
	r.readArrays()
	r.readObjects()
	if rules := r.fields["x-kubernetes-validations"]; rules != nil {
		text := jsonText(rules)
		r.spend(len(text) / bytesPerStep)
		if json.Unmarshal([]byte(text), &s.rules) != nil {
			r.fail("x-kubernetes-validations", "a list of rules")
		}
	}
	for _, keyword := range n.keys() {
		switch {
		case uncheckedKeywords.Has(keyword):
			r.loosen("%s is not checked", keyword)
		case !knownKeywords.Has(keyword) && !strings.HasPrefix(keyword, "x-"):
			r.loosen("the unknown keyword %q is ignored", line(keyword))
		}
	}
	return s, r.err
}

func readTypes(n node) (typeSet, error) {
	declared := at(n.value, "type")
	if at(n.value, "x-kubernetes-int-or-string") == true || at(n.value, "format") == "int-or-string" {
		return typeIntOrString, nil
	}
	if declared == nil || declared == "" {
		return typeAny, nil
	}
	list, isList := declared.([]any)
	if !isList {
		list = []any{declared}
	}
	var types typeSet
	for _, item := range list {
		name, _ := item.(string)
		if item == nil {
			// YAML reads an unquoted null in a list of types as the value.
			name = "null"
		}
		if typeNames[name] == 0 {
			return 0, n.errorf("unknown type %s; use object, array, string, number, integer, boolean or null", line(jsonText(item)))
		}
		types |= typeNames[name]
	}
	return types, nil
}

func typeOf(value any) typeSet {
	switch value := value.(type) {
	case nil:
		return typeNull
	case bool:
		return typeBoolean
	case string:
		return typeString
	case []any:
		return typeArray
	case object:
		return typeObject
	case float64:
		if value != math.Trunc(value) {
			return typeNumber
		}
	}
	return typeInteger
}

func (r *keywordReader) readEnum() {
	values, isList := r.fields["enum"].([]any)
	if constant, ok := r.fields["const"]; ok {
		values = []any{constant}
	} else if !isList {
		if r.fields["enum"] != nil {
			r.fail("enum", "a list")
		}
		return
	}
	var types typeSet
	enum := []string{}
	for _, value := range values {
		if of := typeOf(value); r.result.types&of == of {
			types |= of
			enum = append(enum, jsonText(value))
		}
	}
	if len(enum) == 0 {
		r.fail("enum", "a list with a value of the schema's type; in YAML, quote strings that look like numbers")
	}
	if r.result.types != typeNumber {
		r.result.types &= types
	}
	r.result.enum = union(enum, nil)
}

func (r *keywordReader) readNumbers() {
	r.result.minimum = r.bound("minimum", "exclusiveMinimum", 1)
	r.result.maximum = r.bound("maximum", "exclusiveMaximum", -1)
	if r.result.multipleOf = r.number("multipleOf"); r.result.multipleOf != nil && *r.result.multipleOf <= 0 {
		r.fail("multipleOf", "greater than 0")
	}
}

// bound reads draft 4's flag for an exclusive bound, and the number that later drafts have in its place.
func (r *keywordReader) bound(keyword, exclusiveKeyword string, direction float64) *bound {
	var inclusive, exclusive *bound
	flag, isFlag := r.fields[exclusiveKeyword].(bool)
	if value := r.number(keyword); value != nil {
		inclusive = &bound{value: *value, exclusive: flag}
	}
	if !isFlag {
		if value := r.number(exclusiveKeyword); value != nil {
			exclusive = &bound{value: *value, exclusive: true}
		}
	}
	return tighter(inclusive, exclusive, direction)
}

func (r *keywordReader) readStrings() {
	r.result.length = r.span("minLength", "maxLength")
	if pattern := r.text("pattern"); pattern != "" {
		if r.compile(pattern) != nil {
			r.result.patterns = []string{pattern}
		} else {
			r.loosen("the pattern is not checked, since Go's regular expressions do not have its syntax: %s", line(pattern))
		}
	}
}

// compile returns nil for a pattern that Go cannot use.
func (r *keywordReader) compile(pattern string) *regexp.Regexp {
	if !r.spendOnPattern(pattern) {
		return nil
	}
	compiled, _ := regexp.Compile(pattern)
	return compiled
}

func (r *keywordReader) readArrays() {
	s := &r.result
	s.itemCount, s.unique = r.span("minItems", "maxItems"), r.fields["uniqueItems"] == true
	s.listType, s.listKeys = r.text("x-kubernetes-list-type"), r.texts("x-kubernetes-list-map-keys")

	leading, rest := "prefixItems", "items"
	if _, isTuple := r.fields["items"].([]any); isTuple {
		leading, rest = "items", "additionalItems"
	}
	items := r.schema(rest)
	positions, err := r.list(r.node, leading)
	r.err = cmp.Or(r.err, err)
	if len(positions) > 0 {
		r.loosen("items are not checked by position: each may be what any position allows")
		if items.types == 0 {
			s.itemCount = s.itemCount.within(span{max: new(int64(len(positions)))})
		}
	}
	for _, position := range positions {
		items = r.either(items, position)
	}
	s.items = unless(items, anything)
}

func (r *keywordReader) readObjects() {
	s := &r.result
	s.fieldCount = r.span("minProperties", "maxProperties")
	if _, misplaced := r.fields["required"].(bool); misplaced {
		r.loosen("required is ignored: it must be a list of names, on the object that has the field")
	} else {
		s.required = union(r.texts("required"), nil)
	}
	s.mapType, s.embedded = r.text("x-kubernetes-map-type"), r.fields["x-kubernetes-embedded-resource"] == true
	s.properties = r.schemas("properties")

	others := r.schema("additionalProperties")
	if r.dialect.prunes && r.fields["type"] == "object" && r.fields["additionalProperties"] == nil && r.fields["x-kubernetes-preserve-unknown-fields"] != true {
		others = pruned
	}
	if patterns := r.schemas("patternProperties"); len(patterns) > 0 {
		r.loosen("patternProperties: names are not checked, and a value may be what any pattern or additionalProperties allows")
		for _, pattern := range r.child("patternProperties").keys() {
			others = r.either(others, patterns[pattern])
			r.applyPattern(r.compile(pattern), patterns[pattern])
		}
	}
	s.others = unless(others, anything)
}

// applyPattern adds a pattern's constraints to the named fields that match it.
func (r *keywordReader) applyPattern(pattern *regexp.Regexp, value *shape) {
	for name, property := range r.result.properties {
		if pattern == nil || !r.spend(1) {
			return
		}
		if pattern.MatchString(name) {
			r.result.properties[name] = r.both(property, value)
		}
	}
}

func (r *keywordReader) loosen(format string, args ...any) {
	r.result.loosened = append(r.result.loosened, fmt.Sprintf(format, args...))
}

func (r *keywordReader) fail(keyword, want string) {
	r.err = cmp.Or(r.err, r.child(keyword).errorf("must be %s", want))
}

func (r *keywordReader) schema(keyword string) *shape {
	if r.fields[keyword] == nil {
		return anything
	}
	return r.shapeAt(r.child(keyword))
}

func (r *keywordReader) shapeAt(n node) *shape {
	if r.err != nil {
		return anything
	}
	var s *shape
	s, r.err = r.shape(n)
	return orAnything(s)
}

func (r *keywordReader) schemas(keyword string) map[string]*shape {
	fields, ok := r.fields[keyword].(object)
	if !ok {
		if r.fields[keyword] != nil {
			r.fail(keyword, "an object with a schema for each name")
		}
		return nil
	}
	holder := r.child(keyword)
	shapes := make(map[string]*shape, len(fields))
	for _, name := range holder.keys() {
		shapes[name] = r.shapeAt(holder.child(name))
	}
	return shapes
}

func (r *keywordReader) text(keyword string) string {
	text, ok := r.fields[keyword].(string)
	if !ok && r.fields[keyword] != nil {
		r.fail(keyword, "a string")
	}
	return text
}

func (r *keywordReader) texts(keyword string) []string {
	list, ok := r.fields[keyword].([]any)
	var texts []string
	for _, item := range list {
		text, isText := item.(string)
		texts, ok = append(texts, text), ok && isText
	}
	if !ok && r.fields[keyword] != nil {
		r.fail(keyword, "a list of strings")
	}
	return texts
}

func (r *keywordReader) number(keyword string) *float64 {
	switch value := r.fields[keyword].(type) {
	case nil:
	case int64:
		return new(float64(value))
	case float64:
		return &value
	default:
		r.fail(keyword, "a number")
	}
	return nil
}

func (r *keywordReader) span(minKeyword, maxKeyword string) span {
	count := func(keyword string) *int64 {
		value := r.number(keyword)
		if value == nil {
			return nil
		}
		if *value < 0 || *value != math.Trunc(*value) {
			r.fail(keyword, "a whole number, 0 or more")
		}
		return new(int64(min(*value, maxExactInteger)))
	}
	return span{min: count(minKeyword), max: count(maxKeyword)}
}
