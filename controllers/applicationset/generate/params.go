package generate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Params is one set of parameters. Without goTemplate its values are all strings. With it they
// are any JSON, or a map[string]string or []string, whose missing entries templates read as empty.
// What is nested in it may be shared, and is never changed.
type Params = map[string]any

// entryBytes is what a value costs beside its text.
const entryBytes = 16

// children calls visit for each entry of a map or list, and reports whether value is one.
func children(value any, visit func(key string, child any)) (nested bool) {
	switch value := value.(type) {
	case Params:
		for key, child := range value {
			visit(key, child)
		}
	case map[string]string:
		for key, child := range value {
			visit(key, child)
		}
	case []any:
		for i, child := range value {
			visit(strconv.Itoa(i), child)
		}
	case []string:
		for i, child := range value {
			visit(strconv.Itoa(i), child)
		}
	default:
		return false
	}
	return true
}

func sizeOf(value any) int {
	text, _ := value.(string)
	size := entryBytes + len(text)
	children(value, func(key string, child any) { size += len(key) + sizeOf(child) })
	return size
}

// flatten returns the leaves of a row as text, by their dotted paths.
func (r *run) flatten(row Params) (flat map[string]string, err error) {
	flat = map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		if err = r.work.spend(entryBytes + len(path)); err != nil {
			return
		}
		nested := children(value, func(key string, child any) {
			if err == nil {
				walk(path+"."+key, child)
			}
		})
		// Where a.b is both a key and a path, the choice must not depend on the order of a map.
		if old, taken := flat[path]; !nested && (!taken || textOf(value) > old) {
			flat[path] = textOf(value)
		}
	}
	children(row, walk)
	return flat, err
}

func textOf(leaf any) string {
	switch leaf := leaf.(type) {
	case nil:
		return ""
	case string:
		return leaf
	}
	return fmt.Sprint(leaf)
}

// styled returns a new row with nested parameters in the set's style.
func (r *run) styled(nested Params) (Params, error) {
	if r.set.Spec.GoTemplate {
		return overlay(nested, nil), nil
	}
	flat, err := r.flatten(nested)
	row := make(Params, len(flat))
	for key, value := range flat {
		row[key] = value
	}
	return row, err
}

// overlay returns a new row in which over wins. Maps that both have are overlaid in turn.
func overlay(base, over Params) Params {
	row := make(Params, len(base)+len(over))
	maps.Copy(row, base)
	for key, value := range over {
		under, bothMaps := asMap(row[key])
		if above, isMap := asMap(value); bothMaps && isMap {
			value = overlayMaps(under, above)
		}
		row[key] = value
	}
	return row
}

// overlayMaps gives a map of nothing but text as a map[string]string.
func overlayMaps(base, over Params) any {
	joined := overlay(base, over)
	texts := make(map[string]string, len(joined))
	for key, value := range joined {
		text, isText := value.(string)
		if !isText {
			return joined
		}
		texts[key] = text
	}
	return texts
}

func asMap(value any) (Params, bool) {
	texts, isTexts := value.(map[string]string)
	if !isTexts {
		row, isMap := value.(Params)
		return row, isMap
	}
	row := make(Params, len(texts))
	for key, text := range texts {
		row[key] = text
	}
	return row, true
}

// normalize makes text fit for an object's name.
func normalize(text string) string {
	const maxName = 253
	text = strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '.' {
			return c
		}
		return '-'
	}, strings.ToLower(text))
	return strings.Trim(text[:min(len(text), maxName)], "-.")
}

func (r *run) selected(rows []Params, selector *metav1.LabelSelector) (kept []Params, err error) {
	if selector == nil {
		return rows, nil
	}
	if err := errors.Join(checkSelector(selector), r.work.spend(len(rows)*selector.Size())); err != nil {
		return nil, err
	}
	for _, row := range rows {
		flat, err := r.flatten(row)
		if err != nil {
			return nil, err
		}
		if selects(selector, flat) {
			kept = append(kept, row)
		}
	}
	return kept, nil
}

// checkSelector is Kubernetes' check less that of keys and values, which here may be paths and URLs.
func checkSelector(selector *metav1.LabelSelector) error {
	for _, e := range selector.MatchExpressions {
		compares := e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpNotIn
		looks := e.Operator == metav1.LabelSelectorOpExists || e.Operator == metav1.LabelSelectorOpDoesNotExist
		if compares && len(e.Values) > 0 || looks && len(e.Values) == 0 {
			continue
		}
		return fmt.Errorf("the selector's expression on %q must be In or NotIn with values, or Exists or DoesNotExist without", e.Key)
	}
	return nil
}

func selects(selector *metav1.LabelSelector, labels map[string]string) bool {
	for key, wanted := range selector.MatchLabels {
		if value, found := labels[key]; !found || value != wanted {
			return false
		}
	}
	return !slices.ContainsFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
		value, found := labels[e.Key]
		hit := found && (len(e.Values) == 0 || slices.Contains(e.Values, value))
		return hit != (e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpExists)
	})
}
