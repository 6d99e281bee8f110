package apply

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
)

// A predictor works out what an apply would make of a live object, from its managed fields and its stamp.
// A nil value is an absent field throughout. Predictions share memory with their inputs.
type predictor struct {
	// isSame is whether the desired object is the one that was last applied, and isSameShape
	// whether it has the same fields. isChanged is whether it is known to be another.
	isSame, isSameShape, isChanged bool
	// wasReplaced is whether we wrote the object by other means than an apply.
	wasReplaced bool
}

// A place is a position in the live object.
type place struct {
	claim *claim
	// ignored holds the paths that rules took out, below here.
	ignored *pathTree
	// holdsQuantities is whether a value here may be a quantity, which has many spellings.
	holdsQuantities bool
}

// quantityFields are those of Kubernetes' own types that hold quantities.
var quantityFields = []string{
	"limits", "requests", "hard", "capacity", "overhead", "podFixed", "max", "min", "default", "defaultRequest", "maxLimitRequestRatio",
	"sizeLimit", "divisor", "averageValue",
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func (at place) field(name string) place {
	return place{at.claim.field(name), at.ignored.at(name), at.holdsQuantities || slices.Contains(quantityFields, name)}
}

func (p predictor) value(desired, live any, at place) any {
	c := at.claim
	switch {
	case desired == nil:
		return p.unwanted(live, at)
	case c.isWhole() && c.here&byIgnored != 0 && live != nil:
		return live
	// Whoever changes a field takes it over. So what is still ours is what the server made of this very object.
	case c.isWhole() && c.here&byApply != 0 && p.isSame && live != nil:
		return live
	case live == nil && p.isLeftOut(desired, c):
		return nil
	case live == nil:
		return desired
	case c.isWhole():
		// What the live value has in addition is a default only if we wrote it, with these same fields.
		return replaced(desired, live, at, p.isSameShape && (c.here&byUs != 0 || at.ignored != nil))
	}
	wanted, isMap := desired.(map[string]any)
	if present, ok := live.(map[string]any); ok && isMap {
		return p.fields(wanted, present, at)
	}
	items, isList := desired.([]any)
	if present, ok := live.([]any); ok && isList && c.isMergedList() {
		return p.items(items, present, at)
	}
	return replaced(desired, live, at, true)
}

// unwanted returns what is left of a value that the desired object does not have: the parts that are not ours alone.
func (p predictor) unwanted(live any, at place) any {
	ours := byApply
	// A replacement also owns the defaults, so its fields count only once some were removed.
	if p.isChanged && !p.isSameShape {
		ours = byUs
	}
	c := at.claim
	if live == nil || c == nil || c.below&ours == 0 || c.isWhole() && (c.here&^ours != 0 || p.isSameShape) {
		return live
	}
	if c.below&^ours == 0 && c.here != 0 && !p.isSameShape {
		return nil
	}
	var left any
	switch live := live.(type) {
	case map[string]any:
		left = p.fields(nil, live, at)
	case []any:
		left = p.items(nil, live, at)
	}
	if isEmpty(left) && !isEmpty(live) {
		return nil
	}
	return left
}

func (p predictor) fields(desired, live map[string]any, at place) map[string]any {
	return mergeFields(desired, live, func(name string) any { return p.value(desired[name], live[name], at.field(name)) })
}

// mergeFields returns the value that predict gives for each field of either map.
func mergeFields(desired, live map[string]any, predict func(name string) any) map[string]any {
	merged := make(map[string]any, len(live))
	for name, old := range live {
		if value := predict(name); value != nil || old == nil {
			merged[name] = value
		}
	}
	for name := range desired {
		if _, isLive := live[name]; !isLive {
			if value := predict(name); value != nil {
				merged[name] = value
			}
		}
	}
	return merged
}

// items merges a list whose items have identities.
func (p predictor) items(desired, live []any, at place) []any {
	placeOf := func(j int) place { return place{at.claim.item(live[j]), at.ignored.at(j), at.holdsQuantities} }
	pairs := at.claim.pair(desired, live)
	merged := make([]any, len(live))
	isPaired := make([]bool, len(live))
	var added []any
	slots := slices.DeleteFunc(slices.Clone(pairs), func(j int) bool { return j < 0 })
	// Another order is drift only if the source changed; the order of init containers, say, matters.
	if p.isChanged {
		slices.Sort(slots)
	}
	for i, j := range pairs {
		if j < 0 {
			added = append(added, desired[i])
			continue
		}
		merged[slots[0]], isPaired[j], slots = p.value(desired[i], live[j], placeOf(j)), true, slots[1:]
	}
	for j, item := range live {
		if !isPaired[j] {
			merged[j] = p.unwantedItem(item, placeOf(j))
		}
	}
	return append(slices.DeleteFunc(merged, func(item any) bool { return item == nil }), added...)
}

// unwantedItem drops an item that we added, whatever its defaults. Unlike a field, it can be swapped for another in the same shape.
func (p predictor) unwantedItem(item any, at place) any {
	ours := byApply
	if p.isChanged {
		ours = byUs
	}
	if c := at.claim; c != nil && !p.isSame && c.here&ours != 0 && c.here&^ours == 0 {
		return nil
	}
	return item
}

// replaced predicts a value that is written as one piece: desired, but spelled as live is wherever they mean the same.
func replaced(desired, live any, at place, keepsExtras bool) any {
	switch wanted := desired.(type) {
	case nil:
		if keepsExtras || isEmpty(live) {
			return live
		}
		return nil
	case map[string]any:
		if present, ok := live.(map[string]any); ok {
			return mergeFields(wanted, present, func(name string) any { return replaced(wanted[name], present[name], at.field(name), keepsExtras) })
		}
	case []any:
		if present, ok := live.([]any); ok {
			items := slices.Clone(wanted)
			for i := range min(len(wanted), len(present)) {
				items[i] = replaced(wanted[i], present[i], at, keepsExtras)
			}
			return items
		}
	default:
		if live != nil && at.holdsQuantities && isSameQuantity(desired, live) {
			return live
		}
	}
	if live == nil && keepsExtras && isZero(desired) {
		return nil
	}
	return desired
}

// isLeftOut reports whether a value that the live object lacks is one that the server does not store. It drops
// the zero of some fields only, and shows which by recording an apply as their owner all the same.
func (p predictor) isLeftOut(desired any, c *claim) bool {
	switch desired := desired.(type) {
	case nil:
		return true
	case []any:
		return len(desired) == 0
	case map[string]any:
		for name, value := range desired {
			if !p.isLeftOut(value, c.field(name)) {
				return false
			}
		}
		if len(desired) > 0 {
			return true
		}
	}
	return isZero(desired) && (c != nil && c.below&byUs != 0 || p.wasReplaced && !p.isChanged)
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil
}

func isZero(value any) bool { return isEmpty(value) || reflect.ValueOf(value).IsZero() }

func isSameQuantity(a, b any) bool {
	first, ok := quantityOf(a)
	second, alsoOK := quantityOf(b)
	return ok && alsoOK && first.Cmp(second) == 0
}

func quantityOf(value any) (resource.Quantity, bool) {
	written := fmt.Sprint(value)
	// A long exponent would take minutes to expand.
	if len(written) > 32 || hugeExponent.MatchString(written) {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(written)
	return quantity, err == nil
}
