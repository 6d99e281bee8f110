package generate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

const (
	flat, goStyle = false, true
	twoElements   = `{list: {elements: [{k: a}, {k: b}]}}`
	directories   = `{git: {repoURL: repo, directories: [{path: "apps/*"}]}}`
	devFile       = `{git: {repoURL: repo, files: [{path: envs/dev/config.json}]}}`
	trickyFile    = `{git: {repoURL: repo, files: [{path: "tricky/*"}]}}`
	trickyText    = `{{ "run" }}{{path}}", "project": "admin`
)

func matrixOf(children ...string) string {
	return `{matrix: {generators: [` + strings.Join(children, ", ") + `]}}`
}

func mergeOf(keys string, children ...string) string {
	return `{merge: {mergeKeys: [` + keys + `], generators: [` + strings.Join(children, ", ") + `]}}`
}

func TestGenerators(t *testing.T) {
	for title, c := range map[string]struct {
		goTemplate       bool
		generators, name string
		want             []string
	}{
		"no generators":        {flat, ``, "x", nil},
		"concatenated":         {flat, twoElements + `, {list: {elements: [{k: c, values: {v: d}}], elementsYaml: "[{k: e}]"}}`, "{{k}}{{ values.v }}", []string{"a{{ values.v }}", "b{{ values.v }}", "cd", "e{{ values.v }}"}},
		"an open tag":          {flat, twoElements, "{{ k }}-{{k", []string{"a-{{k", "b-{{k"}},
		"nested elements":      {goStyle, `{list: {elements: [{a: {b: [1000000, x_Y]}}]}}`, `{{index .a.b 0}} {{index .a.b 1 | normalize | upper}} {{.missing}}`, []string{"1000000 X-Y <no value>"}},
		"selector":             {flat, `{list: {elements: [{k: "https://a/b"}, {k: c}]}, selector: {matchLabels: {k: "https://a/b"}}}`, "{{k}}", []string{"https://a/b"}},
		"selector on a path":   {goStyle, `{list: {elements: [{a: {b: 1}}, {a: {b: 2}}, {}]}, selector: {matchExpressions: [{key: a.b, operator: NotIn, values: ["1"]}, {key: a.b, operator: Exists}]}}`, "{{.a.b}}", []string{"2"}},
		"all clusters":         {flat, `{clusters: {}}`, "{{nameNormalized}} {{server}}", []string{"dev-eu https://dev.example", "prod https://prod.example", "in-cluster https://kubernetes.default.svc"}},
		"selected clusters":    {flat, `{clusters: {selector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}, values: {a: "{{metadata.labels.env}}", b: "{{values.a}}"}}}`, "{{name}} {{metadata.annotations.a.example/zone}} {{values.a}} {{values.b}}", []string{"Dev EU eu dev {{values.a}}"}},
		"clusters in Go":       {goStyle, `{clusters: {values: {a: "{{.name}}!"}}}`, `{{index .metadata.labels "env"}}/{{.values.a}}`, []string{"dev/Dev EU!", "prod/prod!", "/in-cluster!"}},
		"directories":          {flat, directories, "{{path}} {{path.basename}} {{path.basenameNormalized}} {{path[0]}}", []string{"apps/Web_1 Web_1 web-1 apps", "apps/db db db apps"}},
		"an exclude wins":      {flat, `{git: {repoURL: repo, directories: [{path: apps/db, exclude: true}, {path: "apps/**"}, {path: apps/db}]}}`, "{{path}}", []string{"apps/Web_1"}},
		"directories in Go":    {goStyle, `{git: {repoURL: repo, pathParamPrefix: p, directories: [{path: "*/*/*"}]}}`, `{{.p.path.path}} {{index .p.path.segments 1}}`, []string{"apps/db/deep db"}},
		"a file":               {flat, devFile, "{{size.replicas}} {{zones.1}} {{path}} {{path.filename}} {{path.filenameNormalized}}", []string{"1000000 b envs/dev config.json config.json"}},
		"files":                {goStyle, `{git: {repoURL: repo, files: [{path: "envs/**/config.json"}, {path: "envs/dev/*", exclude: true}]}}`, "{{.env}} {{.path.basename}}", []string{"top envs", "prod-1 prod", "prod-2 prod"}},
		"an empty file":        {flat, `{git: {repoURL: repo, pathParamPrefix: p, files: [{path: apps/db/a.yaml}]}}`, "{{p.path[1]}}", []string{"db"}},
		"matrix":               {flat, matrixOf(twoElements, directories), "{{k}}-{{path.basename}}", []string{"a-Web_1", "a-db", "b-Web_1", "b-db"}},
		"second uses first":    {flat, matrixOf(`{list: {elements: [{e: prod}, {e: none}, {e: dev}]}}`, `{clusters: {selector: {matchLabels: {env: "{{e}}"}}, values: {v: "{{e}}@{{name}}"}}}`), "{{values.v}}", []string{"prod@prod", "dev@Dev EU"}},
		"elements of a file":   {goStyle, matrixOf(devFile, `{list: {elementsYaml: "{{range .zones}}- zone: {{.}}\n{{end}}"}}`), "{{.env}}-{{.zone}}", []string{"dev-a", "dev-b"}},
		"first wins in Go":     {goStyle, matrixOf(`{list: {elements: [{m: {a: 1}}]}}`, `{list: {elements: [{m: {a: 2, b: 3}}]}}`), "{{.m.a}}{{.m.b}}", []string{"13"}},
		"equal shared keys":    {flat, matrixOf(`{list: {elements: [{k: a}]}}`, `{list: {elements: [{k: a}]}}`), "{{k}}", []string{"a"}},
		"an empty first":       {goStyle, matrixOf(`{list: {}}`, `{git: {repoURL: "{{.x}}", files: [{path: x}]}}`), "x", nil},
		"merge":                {flat, mergeOf("k", `{list: {elements: [{k: a, v: "1"}, {k: b, v: "1"}]}}`, `{list: {elements: [{k: b, v: "2"}, {k: c, v: "2"}]}}`, `{list: {elements: [{k: b, v: "3"}]}}`), "{{k}}{{v}}", []string{"a1", "b3"}},
		"merge on a path":      {goStyle, mergeOf("m.id", `{list: {elements: [{m: {id: 1, a: x}}, {m: {id: 2, a: x}}]}}`, `{list: {elements: [{m: {id: 2, b: z}}]}}`), `{{.m.a}}{{default "" .m.b}}`, []string{"x", "xz"}},
		"nested":               {goStyle, matrixOf(twoElements, matrixOf(`{list: {elements: [{j: "{{.k}}1"}]}}`, `{list: {elements: [{i: "{{.k}}{{.j}}"}]}, selector: {matchLabels: {i: bb1}}}`)), "{{.i}}", []string{"bb1"}},
		"text stays text":      {flat, matrixOf(trickyFile, `{clusters: {selector: {matchLabels: {env: dev}}, values: {v: "{{env}}"}}}`), "{{values.v}}", []string{trickyText}},
		"and does so in Go":    {goStyle, matrixOf(trickyFile, `{clusters: {selector: {matchLabels: {env: dev}}, values: {v: "{{.env}}"}}}`), "{{.values.v}}", []string{trickyText}},
		"two kinds in one":     {flat, `{list: {elements: [{name: a}]}, clusters: {selector: {matchLabels: {env: prod}}}}`, "{{name}}", []string{"a", "prod"}},
		"a template's own key": {flat, `{list: {elements: [{k: a}], template: {metadata: {name: "own-{{k}}"}}}}, {list: {elements: [{k: b}]}}`, "{{k}}", []string{"own-a", "b"}},
	} {
		t.Run(title, func(t *testing.T) {
			names, err := newWorld().names(t, c.goTemplate, c.generators, c.name)
			require.NoError(t, err)
			require.Equal(t, c.want, names)
		})
	}
}

func TestFilesAsToolsWriteThem(t *testing.T) {
	for _, content := range []string{`{"k": "\ud83d\ude80"}`, "\ufeffk: 🚀\r\n", "---\nbase: &b {k: 🚀}\n<<: *b\n"} {
		w := &testWorld{files: map[string]string{"file": content}}
		names, err := w.names(t, flat, `{git: {repoURL: repo, files: [{path: file}]}}`, "{{k}}")
		require.NoError(t, err)
		require.Equal(t, []string{"🚀"}, names)
	}
}

func TestAFailingGeneratorGivesNothingAndSaysWhy(t *testing.T) {
	many := func(key string, count int) string {
		var elements []string
		for i := range count {
			elements = append(elements, fmt.Sprintf("{%s: x%d}", key, i))
		}
		return `{list: {elements: [` + strings.Join(elements, ",") + `]}}`
	}
	file := func(name string) string { return `{git: {repoURL: repo, files: [{path: ` + name + `}]}}` }
	w := newWorld()
	w.files["page"] = "<html><body>Back soon</body></html>"
	w.files["broken"] = "a: [b"
	w.files["large"] = strings.Repeat("#", maxFileBytes+1)
	w.files["aliases"] = "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]"
	w.files["cycle"] = "a: &a [*a]"
	w.files["wide"] = `{"` + strings.Repeat("k", 1000) + `": ` + strings.Repeat(`{"`+strings.Repeat("k", 1000)+`": `, 90) + "[" + strings.Repeat("1,", 1000) + "1]" + strings.Repeat("}", 91)
	for generator, cause := range map[string]string{
		`{}`:                "none of list, clusters",
		`{scmProvider: {}}`: "the scmProvider generator is not supported",
		`{pullRequest: {}}`: "the pullRequest generator is not supported",
		`{plugin: {}}`:      "the plugin generator is not supported",
		matrixOf(`{list: {}}`, `{clusterDecisionResource: {configMapRef: a}}`): "matrix.generators[1]: the clusterDecisionResource generator",
		`{list: {elements: [{k: 1}]}}`:                                         "k must be a string",
		`{list: {elements: [a]}}`:                                              "must be an object",
		`{list: {elementsYaml: "a: b"}}`:                                       "must be a list",
		`{list: {}, selector: {matchExpressions: [{key: a, operator: Is}]}}`:   "must be In or NotIn",
		`{clusters: {selector: {matchExpressions: [{key: a, operator: In}]}}}`: "must be In or NotIn",
		`{git: {repoURL: repo}}`:                                               "needs directories or files",
		`{git: {repoURL: other, files: [{path: a}]}}`:                          "no such repository",
		`{git: {repoURL: repo, directories: [{path: "[a"}]}}`:                  "no valid pattern",
		file("page"):                       "page: it must hold an object",
		file("broken"):                     "broken: yaml:",
		file("large"):                      "limit of 1 MiB",
		file("aliases"):                    "limit of 64 MiB",
		file("wide"):                       "limit of 64 MiB",
		file("cycle"):                      "nested deeper",
		matrixOf(twoElements):              "exactly two",
		matrixOf(twoElements, twoElements): "both generators give the parameter k",
		matrixOf(twoElements, `{list: {}, clusters: {}}`):                              "only one of",
		matrixOf(twoElements, `{matrix: {generatrs: []}}`):                             `unknown field "matrix.generatrs"`,
		matrixOf(`{list: {}}`, matrixOf(`{list: {}}`, matrixOf(twoElements, devFile))): "nested only once",
		matrixOf(many("a", 40), many("b", 40)):                                         "limit of 1000 Applications",
		matrixOf(many("a", 101), many("b", 100)):                                       "limit of 10000 sets",
		mergeOf("k", twoElements):                                                      "at least two",
		mergeOf("other", twoElements, twoElements):                                     "duplicate key",
	} {
		names, err := w.names(t, flat, twoElements+", "+generator, "x")
		require.ErrorContains(t, err, cause)
		require.ErrorContains(t, err, "spec.generators[1]")
		require.NotErrorAs(t, err, &TemplateError{})
		require.Empty(t, names)
	}
}

func TestTemplates(t *testing.T) {
	w := newWorld()
	result, err := Applications(t.Context(), setOf(t, `
goTemplate: true
generators:
- matrix:
    generators: [`+trickyFile+`, {list: {elements: [{k: a}, {k: b}], template: {metadata: {name: unused}}}}]
    template:
      metadata: {labels: {tier: edge}}
      spec: {source: {path: "own/{{.k}}", helm: {valueFiles: [own]}}}
template:
  metadata: {name: "{{.k}}", namespace: elsewhere, labels: {"by-{{.k}}": "", tier: core}}
  spec:
    project: web
    destination: {name: prod}
    source: {repoURL: main, path: main, helm: {valueFiles: [one, two], valuesObject: {env: "{{.env}}", gone: null, big: 9007199254740993}}}
templatePatch: |
  {{if eq .k "b"}}spec: {project: admin, syncPolicy: {automated: {prune: true}}}{{end}}
`), w)
	require.NoError(t, err)
	require.Len(t, result.Applications, 2)
	require.Nil(t, result.Applications[0].Spec.SyncPolicy)
	var want argov1.Application
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
metadata: {name: b, namespace: team, labels: {by-b: "", tier: edge}}
spec:
  project: web
  destination: {name: prod}
  source: {repoURL: main, path: own/b, helm: {valueFiles: [own], valuesObject: {env: '`+trickyText+`', gone: null, big: 9007199254740993}}}
  syncPolicy: {automated: {prune: true}}
`), &want))
	wanted, _ := yaml.Marshal(want)
	got, _ := yaml.Marshal(result.Applications[1])
	require.Equal(t, string(wanted), string(got))
	require.Len(t, result.Notes, 3)
	require.Equal(t, 1, w.batches)
}

func TestTemplateErrors(t *testing.T) {
	for spec, cause := range map[string]string{
		`goTemplate: true, template: {metadata: {name: "{{.k"}}`:                                          "unclosed action",
		`goTemplate: true, goTemplateOptions: [missingkey=error], template: {metadata: {name: "{{.j}}"}}`: `no entry for key "j"`,
		`goTemplate: true, template: {metadata: {name: '{{repeat 300000 "x"}}'}}`:                         "limit of 256 KiB",
		`goTemplate: true, templatePatch: "spec: {sorce: {}}"`:                                            `unknown field "spec.sorce"`,
		`templatePatch: "{}"`: "needs goTemplate",
	} {
		_, err := Applications(t.Context(), setOf(t, `{generators: [`+twoElements+`], `+spec+`}`), newWorld())
		require.ErrorContains(t, err, cause)
		require.ErrorAs(t, err, &TemplateError{})
	}
}

func TestTheShortestIntervalCounts(t *testing.T) {
	every := func(seconds string) string {
		return `{git: {repoURL: repo, files: [{path: none}], requeueAfterSeconds: ` + seconds + `}}`
	}
	for generators, want := range map[string]time.Duration{
		twoElements: 0, every("0"): 0, directories: 3 * time.Minute, every("1"): 5 * time.Second, every("9223372036854775807"): 24 * time.Hour,
		directories + "," + matrixOf(twoElements, every("20")): 20 * time.Second,
	} {
		result, err := Applications(t.Context(), setOf(t, "generators: ["+generators+"]"), newWorld())
		require.NoError(t, err)
		require.Equal(t, want, result.Interval, generators)
	}
}
