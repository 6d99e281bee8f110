package bundle

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// fieldsOf returns a struct's fields by their names in YAML, those of inlined structs included.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	return fields
}

// suggest says what an unknown field of a struct may have been meant to be.
func suggest(unknown string, fields map[string]reflect.Type) string {
	names := slices.Sorted(maps.Keys(fields))
	if _, known := fields["namespace"]; known && unknown == "targetNamespace" {
		return `did you mean "namespace"?`
	}
	for _, name := range names {
		if t := fields[name]; t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct && fieldsOf(t.Elem())[unknown] != nil {
			return fmt.Sprintf("did you mean to indent it under %q?", name)
		}
	}
	return choose(unknown, names)
}

// choose suggests the closest of the known words, or lists them if none is close.
func choose(word string, known []string) string {
	const longest = 64
	best, least := "", len(word)/3+2
	for _, candidate := range known {
		if d := distance(strings.ToLower(word[:min(len(word), longest)]), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	if best == "" || len(word) > longest {
		return "choose from " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}

// distance counts the bytes to add, drop or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			changed := diagonal
			if a[i] != b[j] {
				changed++
			}
			diagonal, row[j+1] = row[j+1], min(changed, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
