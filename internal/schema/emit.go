package schema

import (
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const (
	// describedSize is the size past which a schema loses its deepest descriptions.
	describedSize = 1 << 20
	// fieldSize is the least that a field adds to a schema's JSON, besides its name and its texts.
	fieldSize = 20
)

type props = apiextensionsv1.JSONSchemaProps

// emitter writes a shape as a structural schema, and notes what it has to leave out.
type emitter struct {
	*budget
	dialect dialect
	source  node
	names   names
	notes   []Note
	err     error

	size          int
	described     [MaxDepth + 1]int // bytes of descriptions, by depth
	emptyDefaults int
	defaultFaults map[*shape]string
}

// emit returns the root schema of a kind.
func (m *importer) emit(source node, kind *shape, how dialect, n names) (*props, []Note, error) {
	e := emitter{budget: &m.budget, dialect: how, source: source, names: n, defaultFaults: map[*shape]string{}}
	if !kind.types.has(typeObject) {
		return nil, nil, source.errorf("the schema of a kind must allow objects")
	}
	root := e.value(e.rootShape(kind), "", 0)
	e.finishRoot(&root, kind)
	if e.err == nil && e.exhausted() {
		e.err = source.errorf("%w", errExpansion)
	}
	if e.err != nil {
		return nil, nil, e.err
	}
	if e.emptyDefaults > 0 {
		e.note("", `%d defaults of "" or {} are dropped: the generator wrote them for Go's zero values`, e.emptyDefaults)
	}
	e.trimDescriptions(&root)
	return &root, e.notes, nil
}

func (e *emitter) note(path, format string, args ...any) {
	e.notes = append(e.notes, Note{Kind: e.names.kind, Version: e.names.version, Path: displayPath(path), Message: fmt.Sprintf(format, args...)})
}

// admit counts a field against the limits.
func (e *emitter) admit(s *shape, path string, depth int) bool {
	e.size += fieldSize
	for _, texts := range [][]string{s.enum, s.patterns, s.required} {
		for _, text := range texts {
			e.size += len(text)
		}
	}
	for _, rule := range s.rules {
		e.size += len(rule.Rule) + len(rule.Message) + len(rule.MessageExpression)
	}
	switch {
	case e.err != nil:
	case depth > MaxDepth || len(path) > maxPathLength:
		e.err = e.source.errorf("fields are nested deeper than the limit of %d levels, or of %d bytes of names, at %s", MaxDepth, maxPathLength, line(path))
	case e.size > MaxSchemaSize:
		e.err = e.source.errorf("%s is too large for kcp: with each $ref expanded it passes the limit of %d KiB at %s; pick a smaller definition with --kind",
			line(e.names.kind), MaxSchemaSize>>10, line(path))
	case !e.spend(s.cost() + ruleCost*len(s.rules)):
		e.err = e.source.errorf("%w", errExpansion)
	}
	return e.err == nil
}

func (e *emitter) value(s *shape, path string, depth int) props {
	sizeBefore := e.size
	if !e.admit(s, path, depth) {
		return props{}
	}
	for _, message := range s.loosened {
		e.note(path, "%s", message)
	}
	p := props{Description: s.description, Nullable: s.types.has(typeNull), XValidations: s.rules}
	e.described[depth] += len(s.description)

	types := s.types &^ typeNull
	switch types {
	case typeBoolean, typeInteger, typeNumber, typeString, typeArray, typeObject:
		p.Type = types.String()
	case typeIntOrString:
		p.XIntOrString, p.AnyOf = true, []props{{Type: "integer"}, {Type: "string"}}
	default:
		p.XPreserveUnknownFields = new(true)
		if types != typeAny&^typeNull && s.enum == nil {
			e.note(path, "the type (%s) is not checked: a field has one type, or is an integer or a string", s.types)
		}
	}
	e.enum(&p, s, path)
	e.format(&p, s, path)
	if types.has(typeNumber) {
		e.numbers(&p, s, path)
	}
	if types.has(typeString) {
		e.strings(&p, s)
	}
	if types.has(typeArray) {
		e.array(&p, s, path, depth)
	}
	if types.has(typeObject) {
		e.object(&p, s, path, depth)
	}
	e.defaultValue(&p, s, path, (e.size-sizeBefore)/fieldSize)
	return p
}

func (e *emitter) array(p *props, s *shape, path string, depth int) {
	p.MinItems, p.MaxItems = s.itemCount.min, s.itemCount.max
	itemShape := orAnything(s.items)
	if itemShape.types == 0 {
		itemShape, p.MaxItems = anything, new(int64(0))
	}
	var items props
	if p.Type != "" || itemShape != anything {
		items = e.value(itemShape, path+anyItem, depth+1)
		p.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &items}
	}

	isSet := s.unique || s.listType == "set"
	switch {
	case p.Type != "" && s.listType == "map" && hasListKeys(items, s.listKeys):
		p.XListType, p.XListMapKeys = &s.listType, s.listKeys
	case s.listType == "map":
		e.note(path, "the keys of the list are not checked to be unique: each must be a required field of a simple type")
	case p.Type != "" && isSet && isScalar(items):
		p.XListType = new("set")
	case isSet:
		e.note(path, "uniqueItems is not checked: only lists of one simple type can be sets")
	case p.Type != "" && s.listType == "atomic":
		p.XListType = &s.listType
	}
}

func isScalar(p props) bool {
	return !p.Nullable && slices.Contains([]string{"string", "integer", "number", "boolean"}, p.Type)
}

func hasListKeys(item props, keys []string) bool {
	return item.Type == "object" && !item.Nullable && len(keys) > 0 && !slices.ContainsFunc(keys, func(name string) bool {
		key := item.Properties[name]
		return !isScalar(key) || key.Default == nil && !slices.Contains(item.Required, name)
	})
}

func (e *emitter) object(p *props, s *shape, path string, depth int) {
	p.Required, p.MinProperties = s.required, s.fieldCount.min
	others := orAnything(s.others)
	for _, name := range slices.Sorted(maps.Keys(s.properties)) {
		if s.properties[name].types == 0 {
			e.note(fieldPath(path, name), "the field is forbidden, but is not refused")
			continue
		}
		if p.Properties == nil {
			p.Properties = make(map[string]props, len(s.properties))
		}
		e.size += len(name)
		p.Properties[name] = e.value(s.properties[name], fieldPath(path, name), depth+1)
	}
	if p.Type != "" {
		p.XEmbeddedResource = s.embedded
		if s.mapType != "" {
			p.XMapType = &s.mapType
		}
	}

	switch {
	case others == pruned && p.Type != "":
	case others.types == 0 && p.Type != "":
		e.note(path, "additionalProperties: false: unknown fields are dropped, and refused only under strict field validation (kubectl's default)")
	case others.isFree():
		p.XPreserveUnknownFields = new(true)
	case len(p.Properties) == 0 && p.Type != "" && depth > 0 && !s.embedded:
		p.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(e.value(others, path+anyItem, depth+1))}
	default:
		p.XPreserveUnknownFields = new(true)
		e.note(path, "additionalProperties is not checked: fields other than the named ones are kept, whatever they hold")
	}
	e.presence(p, s, path)
}

// presence writes the limits on which fields are there, unless a default could break them.
func (e *emitter) presence(p *props, s *shape, path string) {
	hasDefault := func(name string) bool { return p.Properties[name].Default != nil }
	if p.MaxProperties = s.fieldCount.max; p.MaxProperties != nil && slices.ContainsFunc(slices.Collect(maps.Keys(p.Properties)), hasDefault) {
		p.MaxProperties = nil
		e.note(path, "maxProperties is not checked: defaults add fields")
	}
	for _, choice := range s.choices {
		var branches []props
		for _, required := range choice.branches {
			branches = append(branches, props{Required: required})
		}
		switch {
		case choice.exactlyOne && (p.Type == "" || slices.ContainsFunc(slices.Concat(choice.branches...), hasDefault)):
			e.note(path, "oneOf is checked as anyOf: a default, or a value that is not an object, could fit a second branch")
			p.AllOf = append(p.AllOf, props{AnyOf: branches})
		case choice.exactlyOne && p.OneOf == nil:
			p.OneOf = branches
		case choice.exactlyOne:
			p.AllOf = append(p.AllOf, props{OneOf: branches})
		case p.AnyOf == nil:
			p.AnyOf = branches
		default:
			p.AllOf = append(p.AllOf, props{AnyOf: branches})
		}
	}
}

// trimDescriptions drops the descriptions of the deepest fields until the schema is a size that kcp handles well.
func (e *emitter) trimDescriptions(root *props) {
	size := 3 * e.size
	for depth, described := range e.described {
		if size += described; size > describedSize && described > 0 {
			dropDescriptions(root, depth)
			e.note("", "descriptions %d or more levels deep are dropped, to keep the schema small enough for kcp", depth)
			return
		}
	}
}

func dropDescriptions(p *props, fromDepth int) {
	if fromDepth <= 0 {
		p.Description = ""
	}
	for name, property := range p.Properties {
		dropDescriptions(&property, fromDepth-1)
		p.Properties[name] = property
	}
	for _, child := range []*props{itemsOf(p), valuesOf(p)} {
		if child != nil {
			dropDescriptions(child, fromDepth-1)
		}
	}
}

func itemsOf(p *props) *props {
	if p.Items == nil {
		return nil
	}
	return p.Items.Schema
}

// valuesOf returns the schema of a map's values, or nil.
func valuesOf(p *props) *props {
	if p.AdditionalProperties == nil {
		return nil
	}
	return p.AdditionalProperties.Schema
}
