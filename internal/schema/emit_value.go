package schema

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// maxExactInteger is where a float64, in which Kubernetes keeps bounds, stops being exact.
const maxExactInteger = 1 << 53

// sharedFormats are the formats, by type, that mean in Kubernetes what they mean elsewhere.
// Its uri, email, hostname, duration and byte refuse values that the standards allow.
var sharedFormats = map[string][]string{
	"string":  {"date-time", "date", "uuid", "ipv4", "ipv6", "cidr", "mac", "password"},
	"integer": {"int32", "int64"},
	"number":  {"double"},
}

func (e *emitter) format(p *props, s *shape, path string) {
	switch {
	case s.format == "":
	case e.dialect.crd && p.Type != "" || slices.Contains(sharedFormats[p.Type], s.format):
		p.Format = s.format
	default:
		e.note(path, "the format %q is not checked: Kubernetes lacks it or reads it differently", line(s.format))
	}
}

func (e *emitter) enum(p *props, s *shape, path string) {
	var values []apiextensionsv1.JSON
	for _, value := range s.enum {
		if strings.ContainsAny(value[:1], "{[") {
			// Defaults and pruning act inside such a value before it is compared.
			e.note(path, "enum and const are not checked for objects and lists")
			return
		}
		if value != "null" {
			values = append(values, apiextensionsv1.JSON{Raw: []byte(value)})
		}
	}
	switch {
	case len(values) == 0 && s.enum != nil:
		e.note(path, "the value is not checked to be null")
	case p.Nullable && len(values) > 0:
		// Kubernetes refuses null wherever there is an enum, but does not look into allOf for a null.
		p.AllOf = append(p.AllOf, props{Enum: values})
	default:
		p.Enum = values
	}
}

func (e *emitter) strings(p *props, s *shape) {
	p.MinLength, p.MaxLength = s.length.min, s.length.max
	for i, pattern := range s.patterns {
		e.spendOnPattern(pattern)
		if i == 0 {
			p.Pattern = pattern
		} else {
			p.AllOf = append(p.AllOf, props{Pattern: pattern})
		}
	}
}

// numbers works around Kubernetes cutting the fraction off a bound or a factor when the value is whole.
func (e *emitter) numbers(p *props, s *shape, path string) {
	limit := float64(maxExactInteger)
	if p.Format == "int32" {
		limit = math.MaxInt32
	}
	write := func(b *bound, keyword string, round func(float64) float64) (*float64, bool) {
		switch {
		case b == nil:
			return nil, false
		case math.Abs(b.value) > limit:
			e.note(path, "the %s %g is not checked: it is too large to compare exactly", keyword, b.value)
			return nil, false
		case b.value == math.Trunc(b.value):
			return &b.value, b.exclusive
		case !s.types.has(typeFraction):
			return new(round(b.value)), false
		case b.exclusive:
			e.note(path, "the exclusive %s %g is itself accepted", keyword, b.value)
		}
		return &b.value, false
	}
	p.Minimum, p.ExclusiveMinimum = write(s.minimum, "minimum", math.Ceil)
	p.Maximum, p.ExclusiveMaximum = write(s.maximum, "maximum", math.Floor)
	if factor := s.multipleOf; factor != nil && (*factor != math.Trunc(*factor) || *factor > limit) {
		e.note(path, "multipleOf %g is not checked: Kubernetes handles only whole factors", *factor)
	} else {
		p.MultipleOf = factor
	}
}

// defaultValue sets the default if p, which is otherwise complete, would keep it whole and accept it.
// fields is about how many fields p has in all.
func (e *emitter) defaultValue(p *props, s *shape, path string, fields int) {
	if s.defaultValue == nil || e.err != nil {
		return
	}
	text := jsonText(s.defaultValue)
	e.size += len(text)
	fault, checked := e.defaultFaults[s]
	if !checked && e.spend(defaultCost*(fields+len(text)/fieldSize)) {
		fault = defaultFault(p, s.defaultValue)
		e.defaultFaults[s] = fault
	}
	switch {
	case fault != "":
		e.note(path, "the default %s is dropped: %s", line(text), fault)
	case e.dialect.generated && (text == `""` || text == "{}"):
		e.emptyDefaults++
	default:
		// Validation will check it again, at each place.
		e.spend(defaultCost * fields)
		p.Default = &apiextensionsv1.JSON{Raw: []byte(text)}
	}
}

// defaultFault says why value cannot be the default of p, or returns "".
func defaultFault(p *props, value any) string {
	rules, err := compileRules(partFor(p, value), false)
	if err != nil {
		return err.Error()
	}
	if lost := rules.prune(deepCopy(value)); len(lost) > 0 {
		return "it has the unknown field " + lost[0]
	}
	// It must be valid as it is written, and again with the defaults below it filled in.
	faults := rules.validate(value)
	if filled := rules.withDefaults(deepCopy(value)); len(faults) == 0 && !reflect.DeepEqual(filled, value) {
		faults = rules.validate(filled)
	}
	if len(faults) > 0 {
		return "it is not valid (" + strings.TrimPrefix(faults[0], ".: ") + ")"
	}
	return ""
}

// partFor leaves out the fields of p that cannot bear on value, which may be most of a large schema.
func partFor(p *props, value any) *props {
	fields, isObject := value.(object)
	if !isObject || len(p.XValidations) > 0 {
		return p
	}
	part := *p
	part.Properties = maps.Clone(p.Properties)
	maps.DeleteFunc(part.Properties, func(name string, property props) bool {
		_, present := fields[name]
		return !present && property.Default == nil
	})
	return &part
}
