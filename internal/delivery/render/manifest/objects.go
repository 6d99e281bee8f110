package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Object is a Kubernetes object with an apiVersion, a kind, and a name or generateName.
type Object = map[string]any

// Read returns the objects in data. A document that is none is an error.
func Read(name string, data []byte) ([]Object, error) {
	f, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	return f.Objects(nil)
}

// Objects returns the file's objects, with lists flattened. A document that
// bears no likeness to one is told to skip, or is an error if skip is nil.
func (f *File) Objects(skip func(document int)) ([]Object, error) {
	var objects []Object
	for i, document := range f.Documents {
		if document == nil {
			continue
		}
		if skip != nil && !resemblesObject(document) {
			skip(i)
			continue
		}
		var err error
		if objects, err = collect(objects, document); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Place(i), err)
		}
	}
	return objects, nil
}

// resemblesObject asks for two of the three fields. So a chart's or a linter's settings
// are passed over, but an object with one field misspelt is not taken for deleted.
func resemblesObject(value any) bool {
	if list, ok := value.([]any); ok {
		return len(list) == 0 || slices.ContainsFunc(list, resemblesObject)
	}
	fields, _ := value.(Object)
	found := 0
	for _, key := range []string{"apiVersion", "kind", "metadata"} {
		if _, ok := fields[key]; ok {
			found++
		}
	}
	return found >= 2 || fields["kind"] == "List"
}

func collect(objects []Object, value any) (_ []Object, err error) {
	switch value := value.(type) {
	case nil:
		return objects, nil
	case []any:
		for i, item := range value {
			if objects, err = collect(objects, item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return objects, nil
	case Object:
		if len(value) == 0 {
			return objects, nil
		}
		if isList(value) {
			return collect(objects, itemsOf(value))
		}
		return append(objects, value), check(value)
	}
	return nil, errors.New("expected a Kubernetes object, with apiVersion, kind and metadata")
}

// isList tells a list from a named object whose kind happens to end in List.
func isList(object Object) bool {
	kind, _ := object["kind"].(string)
	_, hasItems := object["items"]
	return kind == "List" || (strings.HasSuffix(kind, "List") && hasItems && Name(object) == "")
}

// itemsOf gives the items of a list such as ConfigMapList the type that the list implies.
func itemsOf(list Object) any {
	kind, _ := list["kind"].(string)
	items, _ := list["items"].([]any)
	for _, item := range items {
		if object, ok := item.(Object); ok && kind != "List" && object["kind"] == nil {
			object["apiVersion"], object["kind"] = list["apiVersion"], strings.TrimSuffix(kind, "List")
		}
	}
	return list["items"]
}

// Name returns an object's name, which is empty if it has only a generateName.
func Name(object Object) string {
	metadata, _ := object["metadata"].(Object)
	name, _ := metadata["name"].(string)
	return name
}

// check refuses what the accessors of unstructured objects would drop in silence.
func check(object Object) error {
	for _, key := range []string{"apiVersion", "kind"} {
		if value, _ := object[key].(string); value == "" {
			return fmt.Errorf("the object has no %s", key)
		}
	}
	metadata, _ := object["metadata"].(Object)
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil })
	for _, key := range []string{"name", "generateName", "namespace"} {
		if _, ok := metadata[key].(string); !ok && metadata[key] != nil {
			return fmt.Errorf("metadata.%s of the %s must be a string; put it in quotes", key, object["kind"])
		}
	}
	if prefix, _ := metadata["generateName"].(string); prefix == "" && Name(object) == "" {
		return fmt.Errorf("the %s has no metadata.name", object["kind"])
	}
	for _, key := range []string{"labels", "annotations"} {
		pairs, ok := metadata[key].(Object)
		if !ok && metadata[key] != nil {
			return fmt.Errorf("metadata.%s of %s %s must be a map", key, object["kind"], Name(object))
		}
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			switch pairs[name].(type) {
			case string:
			case nil:
				pairs[name] = ""
			default:
				return fmt.Errorf("metadata.%s[%s] of %s %s must be a string; put it in quotes", key, name, object["kind"], Name(object))
			}
		}
	}
	return nil
}
