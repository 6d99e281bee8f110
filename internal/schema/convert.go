package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// dialect is what a source means beyond plain JSON Schema.
type dialect struct {
	// crd: formats have Kubernetes' meaning.
	crd bool
	// prunes: fields that the schema does not name are dropped.
	prunes bool
	// generated: written from Go types by Kubernetes' generator, which gives zero values as defaults.
	generated bool
}

// converter turns source schemas into shapes.
type converter struct {
	*budget
	files   *library
	dialect dialect
	depth   int
	// shapes holds each target of a $ref, or nil while it is being converted.
	shapes map[place]*shape
}

type place struct {
	document *document
	pointer  string
}

func (m *importer) convert(source node, how dialect) (*shape, error) {
	c := converter{budget: &m.budget, files: m.files, dialect: how, shapes: map[place]*shape{}}
	return c.target(source)
}

// target converts a schema once, however often it is referred to, and cuts recursion.
func (c *converter) target(n node) (*shape, error) {
	key := place{n.document, n.pointer}
	s, seen := c.shapes[key]
	if seen && s == nil {
		types, err := readTypes(n)
		return &shape{types: types, loosened: []string{"the schema refers to itself here, so what is below is kept but not checked"}}, err
	}
	if seen {
		return s, nil
	}
	c.shapes[key] = nil
	s, err := c.shape(n)
	c.shapes[key] = s
	return s, err
}

func (c *converter) shape(n node) (*shape, error) {
	c.depth++
	defer func() { c.depth-- }()
	if c.depth > MaxRefDepth {
		return nil, n.errorf("schemas and $refs are nested deeper than the limit of %d", MaxRefDepth)
	}
	fields, isObject := n.value.(object)
	switch {
	case !c.spend(1 + len(n.pointer)/bytesPerStep):
		return nil, n.errorf("%w", errExpansion)
	case n.value == true || n.value == nil:
		return anything, nil
	case n.value == false:
		return nothing, nil
	case !isObject:
		return nil, n.errorf("a schema must be an object, such as {\"type\": \"string\"}")
	}

	s, err := c.withoutRef(n)
	if err != nil {
		return nil, err
	}
	if fields["$ref"] != nil {
		if s, err = c.withRef(n, s); err != nil {
			return nil, err
		}
	}
	if fields["nullable"] == true || fields["x-nullable"] == true {
		s = c.either(s, &shape{types: typeNull})
	}
	if c.exhausted() {
		return nil, n.errorf("%w", errExpansion)
	}
	return s, nil
}

func (c *converter) withoutRef(n node) (*shape, error) {
	s, err := c.keywords(n)
	if err != nil {
		return nil, err
	}
	parts, err := c.list(n, "allOf")
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		s = c.both(s, part)
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		alternatives, err := c.alternatives(n, keyword)
		if err != nil {
			return nil, err
		}
		s = c.both(s, alternatives)
	}
	return s, nil
}

// withRef joins the target of n's $ref with what stands beside it.
func (c *converter) withRef(n node, beside *shape) (*shape, error) {
	ref, ok := at(n.value, "$ref").(string)
	if !ok {
		return nil, n.errorf("$ref must be a string")
	}
	var s *shape
	if target, err := c.files.resolve(n, ref); err == nil {
		if s, err = c.target(target); err != nil {
			return nil, err
		}
	} else if s = kubernetesShape(ref); s == nil {
		return nil, n.errorf("broken $ref %q: %w", line(ref), err)
	}
	if !appliesBesideRef(n.document) {
		ignored := beside.constrains(typeAny) && len(beside.rules) == 0 || s.types&^beside.types != 0
		beside = &shape{
			types: typeAny, description: beside.description, defaultValue: beside.defaultValue, rules: beside.rules,
			arrayShape:  arrayShape{listType: beside.listType, listKeys: beside.listKeys},
			objectShape: objectShape{mapType: beside.mapType, embedded: beside.embedded},
		}
		if ignored {
			beside.loosened = []string{"constraints beside $ref are ignored, as they are before JSON Schema 2019-09; move them into an allOf"}
		}
	}
	return c.both(beside, s), nil
}

func appliesBesideRef(d *document) bool {
	draft := textAt(d.root, "$schema")
	openAPI := fmt.Sprint(d.root["openapi"])
	return strings.Contains(draft, "2019-09") || strings.Contains(draft, "2020-12") ||
		strings.HasPrefix(openAPI, "3.") && !strings.HasPrefix(openAPI, "3.0")
}

// list converts the schemas under a keyword that takes a list of them.
func (c *converter) list(n node, keyword string) ([]*shape, error) {
	if at(n.value, keyword) == nil {
		return nil, nil
	}
	list := n.child(keyword)
	if _, ok := list.value.([]any); !ok {
		return nil, list.errorf("must be a list of schemas")
	}
	var shapes []*shape
	for _, key := range list.keys() {
		s, err := c.shape(list.child(key))
		if err != nil {
			return nil, err
		}
		shapes = append(shapes, s)
	}
	return shapes, nil
}

// alternatives merges the branches of an anyOf or a oneOf into one shape.
func (c *converter) alternatives(n node, keyword string) (*shape, error) {
	branches, err := c.list(n, keyword)
	if err != nil || len(branches) <= 1 {
		return cmp.Or(append(branches, anything)...), err
	}
	if !slices.ContainsFunc(branches, func(s *shape) bool { return !s.onlyRequires() }) {
		return requirementsOf(branches, keyword == "oneOf"), nil
	}
	if merged := constantsOf(branches); merged != nil {
		return merged, nil
	}
	merged, exact := nothing, true
	for _, branch := range branches {
		exact = exact && eitherIsExact(merged, branch)
		merged = c.either(merged, branch)
	}
	if exact {
		return merged, nil
	}
	return c.both(merged, &shape{types: typeAny, loosened: []string{
		"the branches of " + keyword + " are merged: a value that mixes them, or fits none exactly, may be accepted",
	}}), nil
}

func (s *shape) onlyRequires() bool {
	rest := *s
	rest.required = nil
	return len(s.required) > 0 && rest.isFree()
}

func requirementsOf(branches []*shape, exactlyOne bool) *shape {
	options := choice{exactlyOne: exactlyOne}
	for _, branch := range branches {
		options.branches = append(options.branches, branch.required)
	}
	s := &shape{types: typeAny, objectShape: objectShape{choices: []choice{options}}}
	if exactlyOne {
		// What is not an object fits every branch.
		s.types = typeObject
	}
	return s
}

// constantsOf returns the enum that a list of distinct string constants spells out, or nil.
// Such lists run to thousands of branches, too many to merge pair by pair.
func constantsOf(branches []*shape) *shape {
	var values []string
	for _, branch := range branches {
		rest := *branch
		rest.enum = nil
		if branch.constant() == "" || branch.types != typeString || rest.constrains(typeString) || len(rest.loosened) > 0 {
			return nil
		}
		values = append(values, branch.enum[0])
	}
	if len(union(values, nil)) < len(values) {
		return nil
	}
	return &shape{types: typeString, enum: values}
}
