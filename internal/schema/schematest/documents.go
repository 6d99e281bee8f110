package schematest

import (
	"fmt"
	"maps"
	"slices"
)

func sortedKeys(fields Object) []string { return slices.Sorted(maps.Keys(fields)) }

// Document returns a document that is loosely modelled on a schema from Schema. It may not be valid.
func (g *Generator) Document(root Object) Object {
	name := pick(g, "a", "b")
	return Object{name: g.document(root, root["properties"].(Object)[name], 4)}
}

func (g *Generator) document(root Object, schema any, depth int) any {
	s, _ := schema.(Object)
	if depth == 0 || g.oneIn(12) {
		return g.anyValue(1)
	}
	if s["$ref"] != nil {
		return g.document(root, root["$defs"].(Object)["node"], depth-1)
	}
	if values, ok := s["enum"].([]any); ok {
		return pick(g, values...)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		if branches, ok := s[keyword].([]any); ok && (s["type"] == nil || g.oneIn(2)) {
			return g.document(root, pick(g, branches...), depth)
		}
	}
	name, _ := s["type"].(string)
	if names, ok := s["type"].([]any); ok {
		name = pick(g, names...).(string)
	} else if name == "" {
		name = pick(g, typeNames...)
	}
	switch name {
	case "array":
		list := []any{}
		for range g.random.IntN(3) {
			list = append(list, g.document(root, s["items"], depth-1))
		}
		return list
	case "object":
		fields := Object{}
		properties, _ := s["properties"].(Object)
		for _, field := range fieldNames {
			if property, named := properties[field]; named && !g.oneIn(3) {
				fields[field] = g.document(root, property, depth-1)
			} else if !named && g.oneIn(5) {
				fields[field] = g.document(root, s["additionalProperties"], depth-1)
			}
		}
		return fields
	}
	return g.valueOf(name, 0)
}

func (g *Generator) anyValue(depth int) any { return g.valueOf(pick(g, typeNames...), depth) }

func (g *Generator) valueOf(name string, depth int) any {
	switch filled := depth > 0 && g.oneIn(2); {
	case scalars[name] != nil:
		return pick(g, scalars[name]...)
	case name == "array" && filled:
		return []any{g.anyValue(depth - 1)}
	case name == "array":
		return []any{}
	case filled:
		return Object{pick(g, fieldNames...): g.anyValue(depth - 1)}
	}
	return Object{}
}

// Missing returns the path of a value in sent that is absent or different in
// stored, or "" if there is none. stored may have more fields, from defaults.
func Missing(sent, stored any, path string) string {
	switch sent := sent.(type) {
	case Object:
		fields, ok := stored.(Object)
		if !ok {
			return path
		}
		for _, name := range sortedKeys(sent) {
			value, present := fields[name]
			if !present {
				return path + "." + name
			}
			if missing := Missing(sent[name], value, path+"."+name); missing != "" {
				return missing
			}
		}
	case []any:
		items, ok := stored.([]any)
		if !ok || len(items) != len(sent) {
			return path
		}
		for i := range sent {
			if missing := Missing(sent[i], items[i], fmt.Sprintf("%s[%d]", path, i)); missing != "" {
				return missing
			}
		}
	default:
		if sent != stored {
			return path
		}
	}
	return ""
}
