package schema

import (
	"maps"
	"slices"
)

// standardFields are the fields of every object, which the server checks itself.
var standardFields = []string{"apiVersion", "kind", "metadata"}

// rootShape returns kind without what Kubernetes forbids at the root of a schema.
func (e *emitter) rootShape(kind *shape) *shape {
	root := *kind
	root.types, root.defaultValue, root.embedded, root.mapType = typeObject, nil, false, ""
	root.properties = maps.Clone(kind.properties)
	for _, name := range standardFields {
		delete(root.properties, name)
	}
	if root.enum != nil || len(root.choices) > 0 || root.fieldCount != (span{}) {
		e.note("", "enum, anyOf, oneOf, minProperties and maxProperties are not checked at the top of an object")
		root.enum, root.choices, root.fieldCount = nil, nil, span{}
	}
	if slices.Contains(root.required, "status") {
		e.note(".status", "the field is not required: an object is created without its status")
		root.required = slices.DeleteFunc(slices.Clone(root.required), func(name string) bool { return name == "status" })
	}
	return &root
}

// finishRoot adds the standard fields.
func (e *emitter) finishRoot(root *props, kind *shape) {
	if root.Properties == nil {
		root.Properties = map[string]props{}
	}
	for _, name := range []string{"apiVersion", "kind"} {
		root.Properties[name] = props{Type: "string", Description: kind.property(name).description}
	}

	// Of metadata, a schema may restrict only the name.
	source, metadata := kind.property("metadata"), props{Type: "object"}
	restricted := len(source.required) > 0
	for name, field := range source.properties {
		switch {
		case (name == "name" || name == "generateName") && field.constrains(typeString):
			if metadata.Properties == nil {
				metadata.Properties = map[string]props{}
			}
			text := &shape{types: typeString, enum: field.enum, stringShape: field.stringShape, loosened: field.loosened}
			metadata.Properties[name] = e.value(text, fieldPath(".metadata", name), 2)
		case field.enum != nil || len(field.patterns)+len(field.required)+len(field.properties) > 0:
			restricted = true
		}
	}
	if restricted {
		e.note(".metadata", "only the name can be restricted; the rest follows Kubernetes' own rules")
	}
	root.Properties["metadata"] = metadata
}
