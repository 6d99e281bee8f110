package schema

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// both returns a shape for the values that are in a and in b, as allOf does.
// Where the two describe a value differently, a wins.
func (w *budget) both(a, b *shape) *shape {
	switch {
	case a == anything:
		return b
	case b == anything || a == b || !w.spend(a.cost()+b.cost()):
		return a
	case a == pruned || b == pruned:
		// A field that one part of a CRD names is not pruned because another part does not.
		return cmp.Or(unless(a, pruned), b)
	}
	s := &shape{
		types:        a.types & b.types,
		enum:         a.enum,
		format:       cmp.Or(a.format, b.format),
		description:  cmp.Or(a.description, b.description),
		defaultValue: a.defaultValue,
		rules:        slices.Concat(a.rules, b.rules),
		loosened:     union(a.loosened, b.loosened),
	}
	if s.defaultValue == nil {
		s.defaultValue = b.defaultValue
	}
	if a.enum == nil {
		s.enum = b.enum
	} else if b.enum != nil {
		s.enum = common(a.enum, b.enum)
	}
	if s.enum != nil && len(s.enum) == 0 {
		s.types = 0
	}

	s.minimum, s.maximum = tighter(a.minimum, b.minimum, 1), tighter(a.maximum, b.maximum, -1)
	s.multipleOf = cmp.Or(a.multipleOf, b.multipleOf)
	if a.multipleOf != nil && b.multipleOf != nil && math.Mod(*a.multipleOf, *b.multipleOf) != 0 {
		s.loosened = append(s.loosened, "only the first of several multipleOf is checked")
	}
	s.length, s.patterns = a.length.within(b.length), union(a.patterns, b.patterns)

	s.items = unless(w.both(orAnything(a.items), orAnything(b.items)), anything)
	s.itemCount, s.unique = a.itemCount.within(b.itemCount), a.unique || b.unique
	s.listType, s.listKeys = a.listType, a.listKeys
	if a.listType == "" {
		s.listType, s.listKeys = b.listType, b.listKeys
	}

	s.properties = eachProperty(a, b, w.both)
	s.others = unless(w.both(orAnything(a.others), orAnything(b.others)), anything)
	s.required, s.fieldCount = union(a.required, b.required), a.fieldCount.within(b.fieldCount)
	s.choices = slices.Concat(a.choices, b.choices)
	s.mapType, s.embedded = cmp.Or(a.mapType, b.mapType), a.embedded || b.embedded
	return s
}

// either returns a shape for the values that are in a or in b, as anyOf does.
func (w *budget) either(a, b *shape) *shape {
	switch {
	case a.types == 0:
		return b
	case b.types == 0 || a == b || !w.spend(a.cost()+b.cost()):
		return a
	}
	s := &shape{types: a.types | b.types, description: cmp.Or(a.description, b.description), loosened: union(a.loosened, b.loosened)}
	if a.isFree() || b.isFree() {
		return s
	}
	// Constraints on a type that only one side has stay as they are.
	sides := func(types typeSet) (*shape, *shape) {
		switch {
		case !a.types.has(types):
			return b, b
		case !b.types.has(types):
			return a, a
		}
		return a, b
	}

	x, y := sides(typeAny &^ typeNull)
	s.format = same(x.format, y.format)
	if x == y {
		s.rules, s.defaultValue = x.rules, x.defaultValue
	}
	if x.enum != nil && y.enum != nil {
		s.enum = union(x.enum, y.enum)
		if s.types.has(typeNull) {
			s.enum = union(s.enum, []string{"null"})
		}
	}

	x, y = sides(typeNumber)
	s.minimum, s.maximum = looser(x.minimum, y.minimum, 1), looser(x.maximum, y.maximum, -1)
	s.multipleOf = same(x.multipleOf, y.multipleOf)

	x, y = sides(typeString)
	s.length, s.patterns = x.length.around(y.length), common(x.patterns, y.patterns)

	x, y = sides(typeArray)
	s.items = unless(w.either(orAnything(x.items), orAnything(y.items)), anything)
	s.itemCount, s.unique = x.itemCount.around(y.itemCount), x.unique && y.unique
	if x == y {
		s.listType, s.listKeys = x.listType, x.listKeys
	}

	if x, y = sides(typeObject); x == y {
		s.objectShape = x.objectShape
		return s
	}
	s.properties = eachProperty(x, y, func(p, q *shape) *shape {
		// One branch's default does not belong in the other's objects.
		merged := *w.either(p, q)
		merged.defaultValue = same(p.defaultValue, q.defaultValue)
		return &merged
	})
	s.others = unless(w.either(orAnything(x.others), orAnything(y.others)), anything)
	s.required, s.fieldCount = common(x.required, y.required), x.fieldCount.around(y.fieldCount)
	return s
}

// eitherIsExact reports whether either(a, b) allows nothing but what a or b does,
// and no value is in both.
func eitherIsExact(a, b *shape) bool {
	if a.enum != nil && b.enum != nil {
		return len(common(a.enum, b.enum)) == 0
	}
	if a.types == typeNull || b.types == typeNull {
		return !a.types.has(b.types)
	}
	plain := func(s *shape) bool { return s.enum == nil && s.format == "" && len(s.rules) == 0 }
	return a.types == 0 || b.types == 0 || !a.types.has(b.types) && plain(a) && plain(b)
}

func eachProperty(a, b *shape, combine func(a, b *shape) *shape) map[string]*shape {
	if len(a.properties)+len(b.properties) == 0 {
		return nil
	}
	properties := make(map[string]*shape, len(a.properties)+len(b.properties))
	maps.Copy(properties, a.properties)
	maps.Copy(properties, b.properties)
	for name := range properties {
		properties[name] = combine(a.property(name), b.property(name))
	}
	return properties
}

// tighter returns the stricter bound; direction is 1 for minimums and -1 for maximums.
func tighter(a, b *bound, direction float64) *bound {
	if a == nil || b != nil && (b.value*direction > a.value*direction || b.value == a.value && b.exclusive) {
		return b
	}
	return a
}

func looser(a, b *bound, direction float64) *bound {
	switch {
	case a == nil || b == nil:
		return nil
	case tighter(a, b, direction) == a:
		return b
	}
	return a
}

func (s span) within(other span) span {
	if s.min == nil || other.min != nil && *other.min > *s.min {
		s.min = other.min
	}
	if s.max == nil || other.max != nil && *other.max < *s.max {
		s.max = other.max
	}
	return s
}

func (s span) around(other span) span {
	if s.min != nil && (other.min == nil || *other.min < *s.min) {
		s.min = other.min
	}
	if s.max != nil && (other.max == nil || *other.max > *s.max) {
		s.max = other.max
	}
	return s
}

// union returns a new list of the values in a or b, in their order and each once.
func union(a, b []string) []string {
	seen := sets.New[string]()
	return slices.DeleteFunc(slices.Concat(a, b), func(value string) bool {
		defer seen.Insert(value)
		return seen.Has(value)
	})
}

// common returns a new list, never nil, of the values of a that are in b.
func common(a, b []string) []string {
	inB := sets.New(b...)
	return slices.DeleteFunc(append([]string{}, a...), func(value string) bool { return !inB.Has(value) })
}

// same returns the value on which a and b agree, or else the zero value.
func same[T any](a, b T) (agreed T) {
	if reflect.DeepEqual(a, b) {
		return a
	}
	return agreed
}

// unless returns nil in place of the unwanted shape.
func unless(s, unwanted *shape) *shape {
	if s == unwanted {
		return nil
	}
	return s
}
