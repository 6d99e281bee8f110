package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func chartYAML(name string) string { return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" }

// printing returns a template of a ConfigMap that is named after its chart, and holds the expression as JSON.
func printing(expression string) string {
	return configMap("{{ .Chart.Name }}") + "data:\n  out: {{ " + expression + " | toJson | quote }}\n"
}

func packed(t *testing.T, content files) string {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressed)
	for name, data := range content {
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: "chart/" + name, Size: int64(len(data)), Mode: 0o644}))
		_, err := writer.Write([]byte(data))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	require.NoError(t, compressed.Close())
	return archive.String()
}

func TestHelmValuesRiseInPrecedence(t *testing.T) {
	source := files{
		"chart/Chart.yaml":       chartYAML("c"),
		"chart/values.yaml":      "a: chart\nb: chart\nc: chart\nd: chart\ne: chart\ndeep: {x: 1}\ndropped: 1",
		"chart/templates/a.yaml": printing(".Values"),
		"prod.yaml":              "b: near\nc: near\nd: near\ne: near\ndeep: {z: 2}\ndropped: null",
		"cert.pem":               "one,\ntwo",
	}.at(t, "chart")
	near := func(path string) *Location { return &Location{Checkout: source.Checkout, Path: path} }
	far := files{"env/v.yaml": utf16LE("c: far\r\nd: far\r\ne: far")}.at(t, "env/v.yaml")
	result := rendered(t, Request{Source: source, Helm: &Helm{
		Values: []Values{{File: near("chart/../prod.yaml")}, {File: near("gone.yaml"), Optional: true}, {File: &far}, {Inline: `{"d": "inline", "e": "inline"}`}},
		Parameters: []Parameter{
			{Name: "e", Value: `x,y=z\,`}, {Name: "n", Value: "1"}, {Name: "s", Value: "1", ForceString: true}, {Name: "l", Value: "{a,b}"},
			{Name: `m[0].k\.x`, Value: "{open"}, {Name: "f", File: near("cert.pem")},
		},
	}})
	require.JSONEq(t, `{"a": "chart", "b": "near", "c": "far", "d": "inline", "e": "x,y=z,", "deep": {"x": 1, "z": 2},
		"n": 1, "s": "1", "l": ["a", "b"], "m": [{"k.x": "{open"}], "f": "one,\ntwo"}`, field(t, result, "c", "data.out").(string))

	long := "a: " + strings.Repeat("x", 4093)
	require.Contains(t, field(t, rendered(t, Request{Source: source, Helm: &Helm{Values: []Values{{Inline: long}}}}), "c", "data.out"), long[3:])

	refused(t, Request{Source: source, Helm: &Helm{Values: []Values{{File: near("gone.yaml")}}}}, "values file gone.yaml does not exist")
	refused(t, Request{Source: source, Helm: &Helm{Values: []Values{{Inline: "a: b\nc: d: e"}}}}, "the inline values:2: not valid YAML")
	refused(t, Request{Source: source, Helm: &Helm{Values: []Values{{Inline: "- a"}}}}, "must be a map")
	refused(t, Request{Source: source, Helm: &Helm{Parameters: []Parameter{{Name: "f", File: near("gone")}}}}, "parameter f: gone does not exist")
}

func TestHelmRelease(t *testing.T) {
	source := files{
		"Chart.yaml": chartYAML("c") + "kubeVersion: '>=1.25.0'",
		"templates/a.yaml": printing(`list .Release.Name .Release.Namespace .Capabilities.KubeVersion.Minor ` +
			`(.Capabilities.APIVersions.Has "example.com/v1/Widget") (.Capabilities.APIVersions.Has "apps/v1") ` +
			`(lookup "v1" "Secret" "" "") (getHostByName "localhost")`),
	}.at(t, "")
	release := Release{Name: "shop", Namespace: "prod", KubeVersion: "v1.31.0+kcp-v0.26.0", APIVersions: []string{"example.com/v1/Widget"}}
	require.Equal(t, `["shop","prod","31",true,true,{},""]`, field(t, rendered(t, Request{Source: source, Release: release}), "c", "data.out"))
	require.Equal(t, `["release-name","default","25",false,true,{},""]`,
		field(t, rendered(t, Request{Source: source, Release: Release{KubeVersion: "1.25"}}), "c", "data.out"))

	refused(t, Request{Source: source, Release: Release{KubeVersion: "v1.24.1"}}, "needs Kubernetes >=1.25.0, and the target has v1.24.1")
	refused(t, Request{Source: source, Release: Release{Name: strings.Repeat("a", 54)}}, "at most 53 characters")
}

func TestHelmOutput(t *testing.T) {
	chart := files{
		"Chart.yaml":             utf16LE(chartYAML("c")),
		"crds/widget.yaml":       "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets, annotations: {a: '{{ x }}'}}",
		"templates/NOTES.txt":    "Thanks: [",
		"templates/_helpers.tpl": `{{ define "name" }}helped{{ end }}`,
		"templates/a.yaml":       "  " + configMap(`{{ include "name" . }}`) + "---\n{{- if true -}}\n" + configMap("glued") + "{{ end }}",
		"templates/empty.yaml":   "{{ if false }}x{{ end }}\n# nothing",
		"templates/hook.yaml":    configMap("hook") + "  annotations: {helm.sh/hook: pre-install}",
	}
	archive := files{"c.tgz": packed(t, chart)}.at(t, "c.tgz")
	chart[".helmignore"], chart["templates/x.bak"], chart["templates/old.yaml"] = "*.bak", "{{", configMap("old")
	request := Request{Source: chart.at(t, ""), Ignore: []string{"templates/old.yaml"}}

	result := rendered(t, request)
	require.Equal(t, "widgets helped glued hook", names(result))
	require.Equal(t, map[string]any{"helm.sh/hook": "pre-install"}, field(t, result, "hook", "metadata.annotations"))
	require.Equal(t, result, rendered(t, Request{Source: request.Source, Helm: &Helm{Chart: &archive}}))
	request.Helm = &Helm{SkipCRDs: true}
	require.Equal(t, "helped glued hook", names(rendered(t, request)))

	for template, want := range map[string]string{
		"\n{{ required \"give a host\" .Values.host }}": "c/templates/a.yaml:2:3): give a host",
		"a: b\nc: {{ \"d: e\" }}":                       "c/templates/a.yaml (rendered):2: not valid YAML",
		"name: x":                                       "the object has no apiVersion",
		`{{ env "HOME" }}`:                              `function "env" not defined`,
	} {
		refused(t, Request{Source: files{"Chart.yaml": chartYAML("c"), "templates/a.yaml": template}.at(t, "")}, want)
	}
	refused(t, Request{Source: files{"Chart.yaml": chartYAML("c") + "type: library"}.at(t, "")}, "is a library chart")
	refused(t, Request{Source: files{"a/b": ""}.at(t, "a"), Helm: &Helm{}}, "a/Chart.yaml does not exist")
}

func TestHelmSchema(t *testing.T) {
	source := files{
		"Chart.yaml":                    chartYAML("c"),
		"values.schema.json":            `{"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"size": {"$ref": "schemas/size.json"}}}`,
		"schemas/size.json":             `{"type": "integer"}`,
		"templates/a.yaml":              configMap("a"),
		"charts/sub/Chart.yaml":         chartYAML("sub"),
		"charts/sub/values.schema.json": `{"properties": {"port": {"maximum": 9}}}`,
	}.at(t, "")
	with := func(values string, skip bool) Request {
		return Request{Source: source, Helm: &Helm{Values: []Values{{Inline: values}}, SkipSchemaValidation: skip}}
	}
	require.Equal(t, "a", names(rendered(t, with("size: 1", false))))
	require.Equal(t, "a", names(rendered(t, with("size: big", true))))
	refused(t, with("size: big", false), "schema of chart c: - at '/size': got string, want integer")
	refused(t, with("sub: {port: 10}", false), "schema of chart sub: - at '/port'")
}

func TestSubcharts(t *testing.T) {
	sub := func(name string) files {
		return files{"Chart.yaml": chartYAML(name), "values.yaml": "exports: {data: {port: 5432}}", "templates/a.yaml": printing("list .Values.size .Values.global.env")}
	}
	source := files{
		"Chart.yaml": chartYAML("app") + `dependencies:
- {name: db, version: 1.x, alias: first, import-values: [data]}
- {name: db, version: 1.x, alias: second, condition: second.enabled}
- {name: cache, version: 1.x, tags: [fast]}`,
		"values.yaml":      "global: {env: prod}\nfirst: {size: 3}\nsecond: {enabled: false}\ntags: {fast: false}",
		"templates/a.yaml": printing(".Values.port"),
		"charts/db.tgz":    packed(t, sub("db")),
		"charts/cache.tgz": packed(t, sub("cache")),
	}.at(t, "")
	result := rendered(t, Request{Source: source})
	require.Equal(t, "first app", names(result))
	require.Equal(t, `[3,"prod"]`, field(t, result, "first", "data.out"))
	require.Equal(t, "5432", field(t, result, "app", "data.out"))
	require.Equal(t, "cache first second app",
		names(rendered(t, Request{Source: source, Helm: &Helm{Values: []Values{{Inline: "second: {enabled: true}\ntags: {fast: true}"}}}})))
}

func TestMissingDependenciesAreFetched(t *testing.T) {
	release := func(name, version string) Checkout {
		return files{"Chart.yaml": strings.Replace(chartYAML(name), "1.0.0", version, 1), "templates/a.yaml": printing(".Chart.Version")}.checkout(t)
	}
	fetcher := &shelved{holds: map[string]Checkout{
		"https://example.test db 1.2.0": release("db", "1.2.0"),
		"https://example.test db 2.x":   release("db", "2.5.0"),
		"oci://example.test/c queue ^3": release("queue", "3.1.0"),
	}}
	source := files{
		"app/Chart.yaml": chartYAML("app") + `dependencies:
- {name: db, version: 1.x, repository: "https://example.test", alias: pinned}
- {name: db, version: 2.x, repository: "https://example.test", alias: ranged}
- {name: common, repository: "file://../common", alias: shared}`,
		"app/Chart.lock":          `dependencies: [{name: db, version: 1.2.0, repository: "https://example.test"}]`,
		"common/Chart.yaml":       chartYAML("common") + `dependencies: [{name: queue, version: ^3, repository: "oci://example.test/c"}]`,
		"common/templates/a.yaml": printing(".Chart.Version"),
	}.at(t, "app")
	r, runs := unconfined()
	result, err := r.Render(t.Context(), "alice", Request{Source: source, Fetcher: fetcher})
	require.NoError(t, err)
	require.Equal(t, "pinned ranged queue shared", names(result))
	require.Equal(t, `"1.2.0"`, field(t, result, "pinned", "data.out"))
	require.Equal(t, `"2.5.0"`, field(t, result, "ranged", "data.out"))
	require.EqualValues(t, 2, runs.Load(), "all are asked for at once")
	require.Zero(t, fetcher.held)

	refused(t, Request{Source: source}, "the dependency db 1.2.0 from https://example.test cannot be fetched")
	refused(t, Request{Source: source, Fetcher: fetcher, Helm: &Helm{SkipDependencyFetch: true}}, "dependency db of chart app: it is not in charts/")
}

func TestDependenciesThatCannotBeHad(t *testing.T) {
	var many []map[string]string
	for i := range remoteLimit + 1 {
		many = append(many, map[string]string{"name": strings.Repeat("x", i+1), "repository": "https://example.test"})
	}
	tooMany, err := json.Marshal(many)
	require.NoError(t, err)
	for dependencies, want := range map[string]string{
		`[{name: db}]`:                                        "names no repository",
		`[{name: db, repository: "@stable"}]`:                 "give its URL",
		`[{name: app, repository: "file://."}]`:               "look for a cycle",
		`[{name: db, version: 2.x, repository: "file://db"}]`: "it asks for db 2.x, and file://db holds db 1.0.0",
		string(tooMany):                                       "more than the limit of 50 charts",
	} {
		refused(t, Request{Source: files{"Chart.yaml": chartYAML("app") + "dependencies: " + dependencies, "db/Chart.yaml": chartYAML("db")}.at(t, "")}, want)
	}
}
