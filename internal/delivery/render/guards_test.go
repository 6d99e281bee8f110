package render

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

func chartOf(template string) files {
	return files{"Chart.yaml": chartYAML("c"), "templates/a.yaml": template}
}

func TestEveryTypeRendersInAChild(t *testing.T) {
	count := func() float64 {
		var metric dto.Metric
		require.NoError(t, renders.WithLabelValues(kindSource, "ok").Write(&metric))
		return metric.GetCounter().GetValue()
	}
	before, r := count(), New(Limits{})
	chart := chartOf(printing(`dateInZone "15:04" (int64 0) "Asia/Kolkata" | cat .Values.at`)).at(t, "")
	values := files{"v.yaml": "at: at"}.at(t, "v.yaml")
	result, err := r.Render(t.Context(), "alice", Request{
		Source: files{"kustomization.yaml": "bases: [a.yaml]", "a.yaml": configMap("a")}.at(t, ""),
		Helm:   &Helm{Chart: &chart, Values: []Values{{File: &values}}}, Kustomize: &Kustomize{},
	})
	require.NoError(t, err)
	require.Equal(t, "a c", names(result))
	require.Equal(t, `"at 05:30"`, field(t, result, "c", "data.out"))

	result, err = r.Render(t.Context(), "alice", Request{Source: files{"a.yaml": configMap("a"), "b.jsonnet": `std.trace("noise", [])`}.at(t, "")})
	require.NoError(t, err)
	require.Equal(t, "a", names(result))
	require.Equal(t, before+2, count())
}

func TestLinksWithinACheckoutWork(t *testing.T) {
	source := files{
		"shared/a.yaml": configMap("a"), "shared/dir/b.yaml": configMap("b"), "shared/dir/again": "-> .",
		"plain/a.yaml": "-> ../shared/a.yaml", "plain/dir": "-> ../shared/dir", "plain/README": "-> gone",
		"chart/Chart.yaml": chartYAML("c"), "chart/templates": "-> ../shared/dir",
		"shared/base/kustomization.yaml": "resources: [../a.yaml]",
		"overlay/kustomization.yaml":     "resources: [base]", "overlay/base": "-> ../shared/base",
		"current": "-> overlay", "loop/a.yaml": "-> a.yaml",
	}.at(t, "plain")
	require.Equal(t, "a b", names(rendered(t, Request{Source: source, Directory: &Directory{Recurse: true}})))
	for path, want := range map[string]string{"chart": "b", "overlay": "a", "current": "a"} {
		source.Path = path
		require.Equal(t, want, names(rendered(t, Request{Source: source})), path)
	}
	source.Path = "plain/dir"
	require.Empty(t, rendered(t, Request{Source: source, Ignore: []string{"b.yaml"}}).Objects)
	source.Path = "loop"
	refused(t, Request{Source: source}, "loop/a.yaml is a loop of symbolic links")
}

// These run without the kernel's help, as they would on a machine that has none.
func TestNothingOutsideACheckoutIsRead(t *testing.T) {
	other := files{
		"a.yaml": configMap("private"), "a.json": "{}", "kustomization.yaml": "resources: [a.yaml]", "Chart.yaml": chartYAML("private"),
	}.checkout(t).Dir
	// A test's temporary directories are siblings.
	for _, outside := range []string{"../" + filepath.Base(other), other} {
		for _, content := range []files{
			{"a.yaml": "-> " + outside + "/a.yaml"},
			{"dir": "-> " + outside},
			{"a.jsonnet": fmt.Sprintf("import %q", outside+"/a.json")},
			{"a.jsonnet": fmt.Sprintf("importstr %q", outside+"/a.yaml")},
			{"kustomization.yaml": "resources: [" + outside + "]"},
			{"kustomization.yaml": "resources: ['file://" + outside + "']"},
			{"kustomization.yaml": "resources: [base]", "base": "-> " + outside},
			{"kustomization.yaml": "secretGenerator: [{name: s, files: [" + outside + "/a.yaml]}]"},
			{"kustomization.yaml": "patches: [{path: p.yaml}]", "p.yaml": "-> " + outside + "/a.yaml"},
			{"Chart.yaml": chartYAML("c"), "values.yaml": "-> " + outside + "/a.yaml"},
			{"Chart.yaml": chartYAML("c"), "templates": "-> " + outside},
			{"Chart.yaml": chartYAML("c") + "dependencies: [{name: private, repository: 'file://" + outside + "'}]"},
		} {
			refused(t, Request{Source: content.at(t, "")}, "leads outside the repository")
		}
	}

	outside := "../" + filepath.Base(other)
	source := files{"Chart.yaml": chartYAML("c"), "a.jsonnet": `import "a.json"`}.at(t, "")
	file := &Location{Checkout: source.Checkout, Path: outside + "/a.yaml"}
	for _, request := range []Request{
		{Source: Location{Checkout: source.Checkout, Path: outside}},
		{Source: source, Helm: &Helm{Values: []Values{{File: file, Optional: true}}}},
		{Source: source, Helm: &Helm{Parameters: []Parameter{{Name: "a", File: file}}}},
		{Source: source, Helm: &Helm{Chart: &Location{Checkout: source.Checkout, Path: outside}}},
		{Source: source, Kustomize: &Kustomize{Dir: outside}},
		{Source: source, Directory: &Directory{Files: []string{file.Path}}},
		{Source: source, Directory: &Directory{Jsonnet: Jsonnet{Libs: []string{outside}}}},
	} {
		refused(t, request, "leads outside the repository")
	}
	refused(t, Request{Source: files{"Chart.yaml": chartYAML("c"), "values.schema.json": `{"$ref": "file://` + other + `/a.json"}`}.at(t, "")},
		"only to files in its chart")
}

func TestSourcesHaveNoNetwork(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	for want, content := range map[string]files{
		"rendering has no network":   {"kustomization.yaml": "configMapGenerator: [{name: a, files: ['a=" + server.URL + "/a']}]"},
		"only to files in its chart": {"Chart.yaml": chartYAML("c"), "values.schema.json": `{"$ref": "` + server.URL + `/a.json"}`},
	} {
		_, err := New(Limits{}).Render(t.Context(), "alice", Request{Source: content.at(t, "")})
		require.ErrorContains(t, err, want)
	}
	require.Zero(t, requests.Load())
}

func aliasBomb() string {
	bomb := configMap("bomb") + "data:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("  a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return bomb
}

func TestLimits(t *testing.T) {
	const endless = "local f(n) = if n == 0 then 0 else f(n - 1) + f(n - 1); f(60)"
	const spin = "{{ range 1000000000000 }}{{ end }}"
	small := Limits{Memory: 64 << 20, Output: 1 << 20}
	for name, c := range map[string]struct {
		content files
		limits  Limits
		want    string
	}{
		"endless Jsonnet":         {files{"a.jsonnet": endless}, Limits{Time: time.Second}, "time"},
		"one huge allocation":     {chartOf(`{{ $held := repeat 200000000 "x" }}` + spin + `{{ len $held }}`), small, "memory"},
		"alias bomb in Kustomize": {files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": aliasBomb()}, small, "memory"},
		"huge output":             {chartOf(printing(`repeat 1100000 "x"`)), small, "output"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := New(c.limits).Render(t.Context(), "alice", Request{Source: c.content.at(t, "")})
			var fault *Error
			require.ErrorAs(t, err, &fault)
			require.Equal(t, c.want, fault.Limit, fault.Message)
		})
	}

	_, err := New(small).Evaluate(t.Context(), "alice", Syntax{}, []Template{{Texts: []string{"{{ range until 20000000 }}" + spin + "{{ end }}"}}})
	require.ErrorContains(t, err, "more memory than the limit of 64 MiB")

	refused(t, Request{Source: files{"a.yaml": aliasBomb()}.at(t, "")}, "excessive aliasing")
	refused(t, Request{Source: files{"a.yaml": strings.Repeat(" ", tree.FileLimit+1)}.at(t, "")}, "a.yaml is larger than the limit of 16 MiB")
	nested := strings.Repeat("[", manifest.DepthLimit) + strings.Repeat("]", manifest.DepthLimit)
	refused(t, Request{Source: files{"a.yaml": configMap("a") + "data: " + nested}.at(t, "")}, "nests deeper than the limit of 200")
	require.ErrorContains(t, manifest.CheckLimits(make([]manifest.Object, manifest.ObjectLimit+1)), "more than the limit of 10000")
	require.ErrorContains(t, manifest.CheckLimits([]manifest.Object{{"a": make([]any, manifest.ValueLimit)}}), "limit of 1000000 values")
	_, err = New(Limits{}).spawn(t.Context(), "alice", task{input: make([]byte, inputLimit+1)})
	require.ErrorContains(t, err, "more than the limit of 32 MiB")
}

// BenchmarkChild measures the least that a render costs.
func BenchmarkChild(b *testing.B) {
	r, request := New(Limits{}), Request{Source: files{"a.yaml": configMap("a")}.at(b, ""), Fresh: true}
	for b.Loop() {
		_, err := r.Render(b.Context(), "alice", request)
		require.NoError(b, err)
	}
}
