package gotemplate

import (
	"errors"
	"strings"
	"text/template"
	"unicode"

	"github.com/Masterminds/sprig/v3"
	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// slugLength is the length of a slug, unless the template gives another.
const slugLength = 50

func functions() template.FuncMap {
	all := sprig.TxtFuncMap()
	delete(all, "env")
	delete(all, "expandenv")
	delete(all, "getHostByName")
	all["normalize"] = Normalize
	all["slugify"] = slugify
	all["toYaml"] = toYAML
	all["fromYaml"] = fromYAML[map[string]any]
	all["fromYamlArray"] = fromYAML[[]any]
	return all
}

// Normalize makes a name fit for a Kubernetes object.
func Normalize(name string) string {
	name = strings.Map(func(r rune) rune {
		if isAlphanumeric(r) || r == '.' {
			return r
		}
		return '-'
	}, strings.ToLower(name))
	return strings.Trim(name[:min(len(name), validation.DNS1123SubdomainMaxLength)], "-.")
}

func isAlphanumeric(r rune) bool { return (r >= 'a' && r <= 'z') || (r >= '0' && r <= '9') }

// slugify is called as `slugify [length [whole words]] name`. A length of 0 is no limit.
func slugify(arguments ...any) (string, error) {
	name, length, wholeWords := "", slugLength, true
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case string:
			name = argument
		case int:
			length = argument
		case int64:
			length = int(argument)
		case bool:
			wholeWords = argument
		default:
			return "", errors.New("its arguments are a length, whether to keep words whole, and a name")
		}
	}
	unaccented := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(name))
	slug := strings.Join(strings.FieldsFunc(unaccented, func(r rune) bool { return !isAlphanumeric(r) }), "-")
	if length <= 0 || len(slug) <= length {
		return slug, nil
	}
	if end := strings.LastIndex(slug[:length+1], "-"); wholeWords && end > 0 {
		return slug[:end], nil
	}
	return strings.TrimSuffix(slug[:length], "-"), nil
}

func toYAML(value any) (string, error) {
	data, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(data), "\n"), err
}

func fromYAML[T any](text string) (value T, err error) {
	err = utilyaml.Unmarshal([]byte(text), &value)
	return value, err
}
