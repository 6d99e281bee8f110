package schema

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/utils/ptr"
)

var (
	celStringPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//.*`)
	oldSelfPattern   = regexp.MustCompile(`(^|[^.\w])oldSelf\b`)
)

// constraints compares what two schemas demand of a value itself, for the types that it could have before.
func (d *differ) constraints(before, after *props, path string) {
	types := typesOf(before)
	d.enum(before, after, path)
	d.format(before, after, path)
	d.defaults(before, after, path)
	d.rules(before.XValidations, after.XValidations, path)
	d.logic(before, after, path)
	if types.has(typeNumber) {
		d.bound(path, "minimum", boundOf(before.Minimum, before.ExclusiveMinimum), boundOf(after.Minimum, after.ExclusiveMinimum), 1)
		d.bound(path, "maximum", boundOf(before.Maximum, before.ExclusiveMaximum), boundOf(after.Maximum, after.ExclusiveMaximum), -1)
		d.multipleOf(before.MultipleOf, after.MultipleOf, path)
	}
	if types.has(typeString) {
		d.span(path, "Length", span{before.MinLength, before.MaxLength}, span{after.MinLength, after.MaxLength})
		d.pattern(before.Pattern, after.Pattern, path)
	}
	if types.has(typeArray) {
		d.span(path, "Items", span{before.MinItems, before.MaxItems}, span{after.MinItems, after.MaxItems})
	}
	if types.has(typeObject) {
		d.span(path, "Properties", span{before.MinProperties, before.MaxProperties}, span{after.MinProperties, after.MaxProperties})
	}
}

// withPlainEnum undoes the way in which import writes the enum of a nullable field.
// It also reads a nullable field with a plain enum as what it is: one that refuses null.
func withPlainEnum(p props) props {
	switch {
	case len(p.Enum) > 0:
		p.Nullable = false
	case len(p.AllOf) > 0 && len(p.AllOf[0].Enum) > 0 && jsonText(p.AllOf[0]) == jsonText(props{Enum: p.AllOf[0].Enum}):
		p.Enum, p.AllOf = p.AllOf[0].Enum, p.AllOf[1:]
	}
	return p
}

func jsonTexts[T any](values []T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(canonicalJSON([]byte(jsonText(value))))
	}
	return texts
}

func (d *differ) enum(before, after *props, path string) {
	had, has := jsonTexts(before.Enum), jsonTexts(after.Enum)
	switch {
	case len(had) == 0 && len(has) > 0:
		d.add(Breaking, path, "enum added: only %s", strings.Join(has, ", "))
	case len(had) > 0 && len(has) == 0:
		d.add(Safe, path, "enum removed")
	default:
		if removed := without(had, has); len(removed) > 0 {
			d.add(Breaking, path, "enum narrowed: %s removed", strings.Join(removed, ", "))
		}
		if added := without(has, had); len(added) > 0 {
			d.add(Safe, path, "enum widened: %s added", strings.Join(added, ", "))
		}
	}
}

func (d *differ) format(before, after *props, path string) {
	had, has := before.Format, after.Format
	checked := has == "int32" || has == "float" || has != "password" && strfmt.Default.ContainsName(has) || strings.HasPrefix(has, "k8s-")
	switch {
	case had == has:
	case has == "":
		d.add(Safe, path, "format %s removed", had)
	case !checked:
		d.add(Safe, path, "format changed to %s, which refuses no more values", has)
	case had == "":
		d.add(Breaking, path, "format %s added", has)
	default:
		d.changed(Breaking, path, "format", had, has)
	}
}

func (d *differ) defaults(before, after *props, path string) {
	texts := jsonTexts([]*apiextensionsv1.JSON{before.Default, after.Default})
	switch had, has := texts[0], texts[1]; {
	case had == has:
	case before.Default == nil:
		d.add(Warning, path, "default %s added: objects that lack the field now read with it", has)
	case after.Default == nil:
		d.add(Warning, path, "default %s removed", had)
	default:
		d.changed(Warning, path, "default", had, has)
	}
}

func (d *differ) rules(before, after []apiextensionsv1.ValidationRule, path string) {
	find := func(rules []apiextensionsv1.ValidationRule, wanted apiextensionsv1.ValidationRule) int {
		return slices.IndexFunc(rules, func(rule apiextensionsv1.ValidationRule) bool {
			return strings.TrimSpace(rule.Rule) == strings.TrimSpace(wanted.Rule) &&
				ptr.Deref(rule.OptionalOldSelf, false) == ptr.Deref(wanted.OptionalOldSelf, false)
		})
	}
	for _, rule := range after {
		switch i := find(before, rule); {
		case i >= 0 && jsonText(before[i]) != jsonText(rule):
			d.add(Safe, path, "message of a rule changed: %s", rule.Rule)
		case i >= 0:
		case limitsOnlyUpdates(rule):
			d.add(Warning, path, "transition rule added, which limits updates but refuses no stored object: %s", rule.Rule)
		default:
			d.add(Breaking, path, "validation rule added: %s", rule.Rule)
		}
	}
	for _, rule := range before {
		if find(after, rule) < 0 {
			d.add(Safe, path, "rule removed: %s", rule.Rule)
		}
	}
}

func limitsOnlyUpdates(rule apiextensionsv1.ValidationRule) bool {
	return !ptr.Deref(rule.OptionalOldSelf, false) && oldSelfPattern.MatchString(celStringPattern.ReplaceAllString(rule.Rule, " "))
}

// logic compares allOf, anyOf, oneOf and not by their text.
func (d *differ) logic(before, after *props, path string) {
	compare := func(keyword string, had, has []string, looser bool) {
		switch {
		case slices.Equal(slices.Sorted(slices.Values(had)), slices.Sorted(slices.Values(has))):
		case len(has) == 0:
			d.add(Safe, path, "%s removed", keyword)
		case looser:
			d.add(Safe, path, "%s loosened", keyword)
		default:
			d.add(Breaking, path, "%s added or changed", keyword)
		}
	}
	had, has := jsonTexts(before.AllOf), jsonTexts(after.AllOf)
	compare("allOf", had, has, len(without(has, had)) == 0)
	had, has = anyOfTexts(before), anyOfTexts(after)
	compare("anyOf", had, has, len(had) > 0 && len(without(had, has)) == 0)
	compare("oneOf", jsonTexts(before.OneOf), jsonTexts(after.OneOf), false)
	compare("not", notTexts(before), notTexts(after), false)
}

// anyOfTexts leaves out the anyOf that only repeats x-kubernetes-int-or-string.
func anyOfTexts(p *props) []string {
	texts := jsonTexts(p.AnyOf)
	if p.XIntOrString && slices.Equal(texts, []string{`{"type":"integer"}`, `{"type":"string"}`}) {
		return nil
	}
	return texts
}

func notTexts(p *props) []string {
	if p.Not == nil {
		return nil
	}
	return jsonTexts([]*props{p.Not})
}

func boundOf(value *float64, exclusive bool) *bound {
	if value == nil {
		return nil
	}
	return &bound{*value, exclusive}
}

func (b *bound) String() string {
	text := strconv.FormatFloat(b.value, 'f', -1, 64)
	if b.exclusive {
		return text + " (exclusive)"
	}
	return text
}

func (d *differ) bound(path, keyword string, before, after *bound, direction float64) {
	switch {
	case ptr.Equal(before, after):
	case after == nil:
		d.add(Safe, path, "%s %s removed", keyword, before)
	case before == nil:
		d.add(Breaking, path, "%s %s added", keyword, after)
	case tighter(before, after, direction) == after:
		d.add(Breaking, path, "%s narrowed from %s to %s", keyword, before, after)
	case after.exclusive && math.Trunc(after.value) == math.Trunc(before.value):
		// Kubernetes cuts the fraction off the bound when the value is whole.
		d.add(Warning, path, "%s widened from %s to %s, which may refuse the whole number next to it", keyword, before, after)
	default:
		d.add(Safe, path, "%s widened from %s to %s", keyword, before, after)
	}
}

func (d *differ) span(path, noun string, before, after span) {
	asBound := func(count *int64, none int64) *bound {
		if count == nil || *count == none {
			return nil
		}
		return &bound{value: float64(*count)}
	}
	d.bound(path, "min"+noun, asBound(before.min, 0), asBound(after.min, 0), 1)
	d.bound(path, "max"+noun, asBound(before.max, math.MaxInt64), asBound(after.max, math.MaxInt64), -1)
}

func (d *differ) multipleOf(before, after *float64, path string) {
	switch {
	case ptr.Equal(before, after):
	case after == nil:
		d.add(Safe, path, "multipleOf %g removed", *before)
	case before == nil:
		d.add(Breaking, path, "multipleOf %g added", *after)
	case math.Mod(*before, *after) == 0 && *after == math.Trunc(*after):
		d.add(Safe, path, "multipleOf widened from %g to %g", *before, *after)
	default:
		d.add(Breaking, path, "multipleOf changed from %g to %g", *before, *after)
	}
}

func (d *differ) pattern(before, after, path string) {
	switch {
	case before == after:
	case after == "":
		d.add(Safe, path, "pattern removed")
	case before == "":
		d.add(Breaking, path, "pattern %s added", after)
	default:
		d.changed(Breaking, path, "pattern", before, after)
	}
}
