package render

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDirectoryChoosesFiles(t *testing.T) {
	source := files{
		"app/a.yaml":         configMap("a"),
		"app/b.yml":          configMap("b"),
		"app/c.json":         `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}`,
		"app/d.jsonnet":      `{apiVersion: "v1", kind: "ConfigMap", metadata: {name: "d"}}`,
		"app/README.md":      "# not: [yaml",
		"app/.hidden/h.yaml": configMap("h"),
		"app/.git/g.yaml":    configMap("g"),
		"app/sub/e.yaml":     "# +skip\n" + configMap("e"),
		"app/sub/in/f.yaml":  configMap("f"),
		"other.yaml":         configMap("other"),
	}.at(t, "app")
	for name, c := range map[string]struct {
		options Directory
		ignore  []string
		want    string
	}{
		"top level":          {want: "a b c d"},
		"recurse":            {options: Directory{Recurse: true}, want: "h a b c d e f"},
		"include":            {options: Directory{Recurse: true, Include: "{*.yml,sub/*}"}, want: "b e f"},
		"exclude wins":       {options: Directory{Recurse: true, Include: "*.yaml", Exclude: "{a.yaml,sub/in/*}"}, want: "h e"},
		"no hidden, Jsonnet": {options: Directory{Recurse: true, SkipHidden: true, SkipJsonnet: true}, want: "a b c e f"},
		"marker":             {options: Directory{Recurse: true, Include: "sub/*", SkipMarker: "+skip"}, want: "f"},
		"file list":          {options: Directory{Files: []string{"sub/in/f.yaml", "./a.yaml", "a.yaml", "README.md"}}, want: "a f"},
		"empty file list":    {options: Directory{Files: []string{}}, want: ""},
		"ignore list":        {options: Directory{Recurse: true}, ignore: []string{"sub/in", "b.yml", ".hidden"}, want: "a c d e"},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.want, names(rendered(t, Request{Source: source, Directory: &c.options, Ignore: c.ignore})))
		})
	}
	refused(t, Request{Source: source, Directory: &Directory{Include: "[a"}}, `include: "[a" is not a valid glob`)
	refused(t, Request{Source: source, Directory: &Directory{Files: []string{"gone.yaml"}}}, "app/gone.yaml does not exist")
	refused(t, Request{Source: source, Directory: &Directory{}, Helm: &Helm{}}, "cannot be a plain directory and use Helm")
	// A path that is gone must not look like a source with no objects.
	source.Path = "ap"
	refused(t, Request{Source: source}, "ap does not exist")
	refused(t, Request{Source: source, Directory: &Directory{}}, "ap does not exist")
}

func TestDocuments(t *testing.T) {
	two := configMap("a") + "---\n" + configMap("b")
	const a, b = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}`
	for name, content := range map[string]string{
		"empty documents": "---\n# nothing\n---\n" + two + "...\n---\n",
		"byte-order mark": "\uFEFF" + two,
		"CRLF":            strings.ReplaceAll(two, "\n", "\r\n"),
		"UTF-16":          utf16LE(two),
		"JSON in UTF-16":  utf16LE("[" + a + ",\r\n\t" + b + "]"),
		"JSON stream":     a + "\n" + b,
		"JSON documents":  a + "\n---\n" + b,
		"nested lists":    `{"apiVersion": "v1", "kind": "List", "items": [` + a + `, {"kind": "List", "items": [` + b + `]}]}`,
		"typed list":      "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}",
		"null fields":     configMap("a") + "  labels:\n  namespace:\n---\n" + configMap("b"),
	} {
		t.Run(name, func(t *testing.T) {
			want := rendered(t, Request{Source: files{"x.yaml": two}.at(t, "")})
			require.Equal(t, "a b", names(want))
			require.Equal(t, want, rendered(t, Request{Source: files{"x.yaml": content}.at(t, "")}))
		})
	}
}

func TestValuesKeepTheirTypes(t *testing.T) {
	result := rendered(t, Request{Source: files{"x.yaml": `
apiVersion: example.com/v1
kind: AllowList
metadata: {name: a}
items: [x]
spec: {big: 9007199254740993, mode: 0644, ratio: 0.5, day: 2026-01-02, flag: yes, 80: port, html: <&>}
`}.at(t, "")})
	require.Equal(t, map[string]any{
		"big": int64(9007199254740993), "mode": int64(420), "ratio": 0.5, "day": "2026-01-02", "flag": true, "80": "port", "html": "<&>",
	}, field(t, result, "a", "spec"))
}

func TestOtherDocumentsAreNamedAndPassedOver(t *testing.T) {
	result := rendered(t, Request{Source: files{"a.yaml": configMap("a") + "---\nreplicas: 2\n", "package.json": `{"name": "x"}`, "b.YAML": configMap("b")}.at(t, "")})
	require.Equal(t, "a", names(result))
	require.Equal(t, []string{"b.YAML (its ending is not in lower case)", "a.yaml:6", "package.json:1"}, result.Skipped)
}

func TestFaultsNameFileAndLine(t *testing.T) {
	first := configMap("a") + "---\n"
	for _, c := range []struct{ file, content, want string }{
		{"x.yaml", first + "a: b\nc: d: e\n", "app/x.yaml:7: not valid YAML"},
		{"x.yaml", first + "# note\napiVersion: v1\nKind: Secret\nmetadata: {name: b}", "app/x.yaml:7: the object has no kind"},
		{"x.yaml", first + "apiVersion: v1\nkind: Secret", "app/x.yaml:6: the Secret has no metadata.name"},
		{"x.yaml", configMap("12"), "app/x.yaml:1: metadata.name of the ConfigMap must be a string"},
		{"x.yaml", configMap("a") + "  labels: {version: 1.0}", "app/x.yaml:1: metadata.labels[version] of ConfigMap a must be a string"},
		{"x.yaml", first + configMap("b") + "data: {a: .inf}", "app/x.yaml:6: +Inf is not a number"},
		{"x.yaml", "  apiVersion: v1\n  kind: Secret\n  metadata: {name: a}\ndata: {}\n", "app/x.yaml:4: not valid YAML"},
		{"x.yaml", configMap("a") + " labels: {}\n", "app/x.yaml:5: not valid YAML: did not find expected key"},
		{"x.yaml", "```yaml\n" + configMap("a"), "app/x.yaml:1: not valid YAML"},
		{"x.yaml", "{{{", "not valid YAML"},
		{"x.json", "{\n\"a\": 1,\n\"b\" 2 \"c\"]\n}", "app/x.json:3: not valid JSON"},
		{"x.jsonnet", "{\n  a: error 'no'\n}", "app/x.jsonnet:2"},
		{"x.jsonnet", "{a: 1}", "app/x.jsonnet (output):1: the object has no apiVersion"},
	} {
		refused(t, Request{Source: files{"app/" + c.file: c.content}.at(t, "app")}, c.want)
	}
}

func TestJsonnet(t *testing.T) {
	source := files{
		"app/main.jsonnet": `function(name, count) [
			(import "make.libsonnet")(name + i) + {data: {env: std.extVar("env"), sum: std.extVar("sum"), text: importstr "../note.txt"}}
			for i in std.range(1, count)]`,
		"old/make.libsonnet":    `error "the last library wins"`,
		"vendor/make.libsonnet": "\uFEFF" + `function(name) (import "kind.libsonnet") + {metadata: {name: name}}`,
		"vendor/kind.libsonnet": `{apiVersion: "v1", kind: "ConfigMap"}`,
		"note.txt":              "hello",
	}.at(t, "app")
	options := Directory{Jsonnet: Jsonnet{
		ExtVars: []Variable{{Name: "env", Value: "1+1"}, {Name: "sum", Value: "1+1", Code: true}},
		TLAs:    []Variable{{Name: "name", Value: "cm"}, {Name: "count", Value: "2", Code: true}},
		Libs:    []string{"old", "vendor"},
	}}
	result := rendered(t, Request{Source: source, Directory: &options})
	require.Equal(t, "cm1 cm2", names(result))
	require.Equal(t, map[string]any{"env": "1+1", "sum": int64(2), "text": "hello"}, field(t, result, "cm2", "data"))

	options.Jsonnet.Libs = nil
	refused(t, Request{Source: source, Directory: &options}, "make.libsonnet is neither beside")
}

func TestOverlays(t *testing.T) {
	source := files{
		"web.yaml":        deployment,
		"sub/widget.yaml": "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: widget}\nspec: {parts: [a, b], size: 1, color: red}",
		"two.yaml":        configMap("a") + "---\n" + configMap("b"),

		"overlays/strategic/web_patch.yaml":    "spec: {template: {spec: {containers: [{name: web, image: 'nginx:2'}]}}}",
		"overlays/merge/sub/widget_patch.yaml": "spec: {parts: [c], color: null}",
		"overlays/three/web_patch.yaml":        "- {op: replace, path: /spec/replicas, value: 3}",
		"overlays/five/web_patch.yaml":         "spec: {replicas: 5}",
		"overlays/swap/two.yaml":               "",
		"overlays/swap/z.yaml":                 configMap("z"),
		"overlays/swap/z_patch.yaml":           "data: {k: v}",
		"overlays/named/two_patch.yaml":        "metadata: {name: b}\ndata: {k: v}",
		"overlays/vague/two_patch.yaml":        "data: {k: v}",
		"overlays/stray/gone_patch.yaml":       "data: {k: v}",
		"overlays/wrong/web_patch.yaml":        "- {op: remove, path: /spec/paused}",
	}.at(t, "")
	with := func(overlays ...string) Request {
		return Request{Source: source, Directory: &Directory{Recurse: true, OverlayDir: "overlays", Overlays: overlays}}
	}
	require.Equal(t, "widget a b web", names(rendered(t, with())))

	result := rendered(t, with("strategic", "merge", "five", "three", "swap", "absent"))
	require.Equal(t, "widget web z", names(result))
	require.Equal(t, []string{"nginx:2", "registry.example:5000/proxy:1"}, images(t, result, "web"))
	require.Equal(t, int64(3), field(t, result, "web", "spec.replicas"))
	require.Equal(t, map[string]any{"parts": []any{"c"}, "size": int64(1)}, field(t, result, "widget", "spec"))
	require.Equal(t, "v", field(t, result, "z", "data.k"))
	require.Equal(t, []string{"overlays/absent (an overlay with no files)"}, result.Skipped)

	result = rendered(t, with("named"))
	require.Nil(t, field(t, result, "a", "data"))
	require.Equal(t, "v", field(t, result, "b", "data.k"))

	refused(t, with("vague"), "overlays/vague/two_patch.yaml:1: patching two.yaml: it holds 2 objects")
	refused(t, with("stray"), "overlays/stray/gone_patch.yaml patches gone.yaml, which does not exist")
	refused(t, with("wrong"), "overlays/wrong/web_patch.yaml:1: patching web.yaml")
	refused(t, with("../sub"), `overlay "../sub" is not in`)
}

func TestTypeIsDetected(t *testing.T) {
	source := files{
		"both/kustomization.yml": "resources: []", "both/Chart.yaml": chartYAML("both"),
		"chart/Chart.yaml": chartYAML("chart"),
		"plain/a.yaml":     configMap("a"),
	}.at(t, "")
	for path, want := range map[string]Type{"both": TypeKustomize, "chart": TypeHelm, "plain": TypeDirectory, "/plain/": TypeDirectory} {
		source.Path = path
		detected, err := Detect(source)
		require.NoError(t, err)
		require.Equal(t, want, detected)
		require.Equal(t, want, rendered(t, Request{Source: source}).Type)
	}
	source.Path = "both"
	require.Equal(t, TypeHelm, rendered(t, Request{Source: source, Ignore: []string{"kustomization.yml"}}).Type)
}
