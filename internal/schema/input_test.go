package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestMessyFilesGiveTheSameResult(t *testing.T) {
	clean := widgetCRD("{type: object, description: Größe/😀, properties: {a: {type: string}, b: {type: string}}}")
	asJSON := jsonText(parse(t, clean))
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		return encoded
	}
	want := mustImport(t, clean, Options{})
	for name, text := range map[string]string{
		"byte-order mark":   "\uFEFF" + clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16LE":          utf16(unicode.LittleEndian),
		"UTF-16BE":          utf16(unicode.BigEndian),
		"comments":          "# About.\n" + strings.ReplaceAll(clean, "true\n", "true # yes\n"),
		"anchors":           strings.Replace(clean, "a: {type: string}, b: {type: string}", "a: &text {type: string}, b: {<<: *text}", 1),
		"YAML 1.1 booleans": strings.ReplaceAll(clean, "true", "yes"),
		"empty documents":   "---\n---\n# nothing\n---\n" + clean + "---\n",
		"other kinds":       "apiVersion: v1\nkind: Secret\ntype: Opaque\n---\n" + clean,
		"given twice":       clean + "---\n" + clean,
		"from a server":     strings.Replace(clean, "metadata:\n", "status: {storedVersions: [v1]}\nmetadata:\n  uid: abc\n", 1),
		"JSON":              "\uFEFF" + asJSON,
		"JSON escapes":      strings.Replace(asJSON, "/😀", `\/\ud83d\ude00`, 1),
		"JSON comments":     "// About \"it\".\n/* More, */" + strings.TrimSuffix(asJSON, "}") + ",\n}",
		"JSON documents":    "---\n" + asJSON + "\n---\n{}",
		"JSON lines":        `{"kind": "Namespace"}` + "\n" + asJSON,
		"List":              `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + "]}",
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, want, mustImport(t, text, Options{})) })
	}
}

func TestBadInputNamesThePlaceAndTheFix(t *testing.T) {
	crd := widgetCRD("{type: object}")
	field := func(schema string) string { return "properties: {f: " + schema + "}" }
	for name, c := range map[string]struct {
		text    string
		options Options
		want    []string
	}{
		"empty":                   {"", Options{}, []string{"in.yaml: found no CRD"}},
		"text above":              {"Here is the schema\n" + crd, Options{}, []string{"in.yaml:2", "text above"}},
		"text above a separator":  {"Here is the schema\n---\n" + crd, Options{}, []string{"in.yaml:1", "text above"}},
		"label above":             {"Source: the wiki\n" + crd, Options{}, []string{"in.yaml:1", `"Source"`, "text above"}},
		"text above JSON":         {"Here it is\n{\n\"type\": \"object\"\n}", Options{}, []string{"in.yaml:3", "text above"}},
		"Markdown fence":          {"```yaml\n" + crd + "```", Options{}, []string{"in.yaml:1", "text above"}},
		"tabs":                    {strings.ReplaceAll(crd, "  ", "\t"), Options{}, []string{"in.yaml:4", "not tabs"}},
		"broken JSON":             {"{\n\"a\": 1\n\"b\": 2}", Options{}, []string{"in.yaml:3: not valid JSON"}},
		"cut short":               {"{\n\"a\": [", Options{}, []string{"in.yaml:2", "cut short"}},
		"Latin-1":                 {"type: object\ntitle: Gr\xf6\xdfe", Options{}, []string{"in.yaml:2", "UTF-8"}},
		"no separator":            {crd + crd, Options{}, []string{"in.yaml:18", "appears twice"}},
		"duplicate JSON key":      {`{"type": "object", "type": "string"}`, widgetOptions, []string{"in.yaml:1", `duplicate field "type"`}},
		"misspelt CRD field":      {strings.Replace(crd, "scope", "skope", 1), Options{}, []string{"in.yaml:1", "spec.skope"}},
		"no storage version":      {strings.Replace(crd, "storage: true", "storage: false", 1), Options{}, []string{"in.yaml:1", "storage version"}},
		"bad CEL":                 {widgetCRD("{type: integer, x-kubernetes-validations: [{rule: self +}]}"), Options{}, []string{"in.yaml:1", "compilation failed"}},
		"unknown type":            {widgetCRD("{type: int}"), Options{}, []string{"in.yaml#/spec/versions/0/schema/openAPIV3Schema/properties/spec", `"int"`}},
		"wrong keyword type":      {field("{minimum: low}"), widgetOptions, []string{"in.yaml#/properties/f/minimum: must be a number"}},
		"no group":                {field("{}"), Options{Kind: "Widget"}, []string{"in.yaml:1", "--group"}},
		"no group in a CRD":       {strings.Replace(crd, "  group: example.com\n", "", 1), Options{}, []string{"in.yaml:1", "--group"}},
		"no kind":                 {field("{}"), Options{Group: "example.com"}, []string{"in.yaml:1", "--kind"}},
		"only parts":              {"definitions: {Part: {type: object}}", Options{}, []string{"in.yaml", "--kind: Part"}},
		"bad group":               {field("{}"), Options{Group: "example", Kind: "Widget"}, []string{"--group", "example.com"}},
		"bad scope":               {crd, Options{Scope: "global"}, []string{"--scope", "Namespaced or Cluster"}},
		"kcp's own group":         {field("{}"), Options{Group: "apis.kcp.io", Kind: "Widget"}, []string{"reserved for kcp"}},
		"two definitions":         {crd + "---\n" + widgetCRD("{type: string}"), Options{}, []string{"in.yaml:1 and in.yaml:19", "differently"}},
		"broken $ref":             {field(`{$ref: "#/$defs/gone"}`), widgetOptions, []string{"in.yaml#/properties/f", `broken $ref "#/$defs/gone"`}},
		"missing sibling":         {field(`{$ref: gone.json}`), widgetOptions, []string{"in.yaml#/properties/f", `file "gone.json"`}},
		"$ref to a URL":           {field(`{$ref: "https://schemas.example/a.json"}`), widgetOptions, []string{"in.yaml#/properties/f", "never the network"}},
		"$ref to no schema file":  {field(`{$ref: input_test.go}`), widgetOptions, []string{"no .json, .yaml or .yml file"}},
		"unknown Kubernetes type": {field(`{$ref: "#/definitions/io.k8s.api.core.v1.Podd"}`), widgetOptions, []string{"broken $ref"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := importText(c.text, c.options)
			for _, want := range c.want {
				require.ErrorContains(t, err, want)
			}
		})
	}
}

func TestNotesAreSafeToPrint(t *testing.T) {
	result := mustImport(t, `{"properties": {"a\u001b[2J\nb": {"not": {}}}}`, widgetOptions)
	require.Equal(t, `Widget v1 .spec["a\x1b[2J\nb"]: not is not checked`, result.Notes[0].String())
}

type bomb struct{ name, text, limit string }

// bombs are files that are small, or cheap to make, and that would expand without end.
func bombs() []bomb {
	chain := func(length int, link, last string) string {
		var text strings.Builder
		text.WriteString("$ref: '#/$defs/d0'\n$defs:\n")
		for i := range length {
			fmt.Fprintf(&text, "  d%d: %s\n", i, strings.ReplaceAll(link, "NEXT", fmt.Sprintf("{$ref: '#/$defs/d%d'}", i+1)))
		}
		return fmt.Sprintf("%s  d%d: %s\n", &text, length, last)
	}
	const fork = "{type: object, properties: {a: NEXT, b: NEXT}}"
	laughs := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	long := strings.Repeat("x", 50_000)
	return []bomb{
		{"aliases", laughs, "aliases expand"},
		{"alias to itself", "a: &a [*a]", "nested deeper"},
		{"deep JSON", strings.Repeat(`{"items":`, 5000) + "{}" + strings.Repeat("}", 5000), "nested deeper"},
		{"endless brackets", strings.Repeat("[", 1<<20), "depth"},
		{"forking $refs", chain(40, fork, "{type: string}"), "too large for kcp"},
		{"forking $refs with defaults", chain(40, "{type: object, default: {}, properties: {a: NEXT, b: NEXT}}", "{type: string, default: a}"), "limit of"},
		{"forking $refs with rules", chain(40, fork, "{type: string, default: a, x-kubernetes-validations: [{rule: self != 'b'}]}"), "limit of"},
		{"forking $refs to long text", chain(40, fork, "{type: string, enum: ["+long+"]}"), "too large for kcp"},
		{"forking $refs to a long default", chain(40, fork, "{type: integer, default: "+long+"}"), "too large for kcp"},
		{"forking merges", chain(40, "{allOf: [{properties: {a: NEXT, b: NEXT}}, {properties: {a: {minProperties: 1, allOf: [NEXT]}, b: {maxProperties: 9, allOf: [NEXT]}}}]}", "{type: string}"), "limit of"},
		{"defaults that just fit", chain(13, "{type: object, default: {}, properties: {a: NEXT, b: NEXT}}", "{type: string, default: a}"), "expand to more"},
		{"rules that just fit", chain(13, fork, "{type: string, x-kubernetes-validations: [{rule: self != 'b'}]}"), "expand to more"},
		{"patterns that just fit", chain(13, fork, "{type: string, pattern: '[a-z]{1000}[0-9]{1000}'}"), "expand to more"},
		{"long chain of $refs", chain(1000, "NEXT", "{type: string}"), "limit of 512"},
		{"deep fields", chain(100, "{properties: {a: NEXT}}", "{type: string}"), "limit of 64 levels"},
		{"large file", strings.Repeat(" ", MaxFileSize+1), "limit of 16 MiB"},
	}
}

func TestFilesBuiltToExplodeAreRefused(t *testing.T) {
	t.Parallel()
	for _, bomb := range bombs() {
		_, err := importText(bomb.text, widgetOptions)
		require.ErrorContains(t, err, bomb.limit, bomb.name)
		require.ErrorContains(t, err, "in.yaml", bomb.name)
	}
}

func BenchmarkRefusal(b *testing.B) {
	for _, bomb := range bombs() {
		b.Run(bomb.name, func(b *testing.B) {
			for b.Loop() {
				_, err := importText(bomb.text, widgetOptions)
				require.Error(b, err)
			}
		})
	}
}
