package manifest

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/fleettest"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

type files = fleettest.Files

var configMap = fleettest.ConfigMap

func newBuilder() Builder { return Builder{Tenant: "tenant", Renderer: render.New(render.Limits{})} }

// inputs takes the bundle app/ through every step before rendering, for the clusters eu and us.
func inputs(t *testing.T, b Builder, content files) []Input {
	t.Helper()
	dir := fleettest.Checkout(t, content)
	bundles, err := bundle.Read(dir, fleettest.Repo(t, "{bundles: [base: app], targets: [clusterSelector: {}]}"))
	require.NoError(t, err)
	app := bundles[0]
	require.Empty(t, app.Mistakes)
	require.NoError(t, b.Pin(t.Context(), &app.Settings))
	clusters := targeting.Clusters([]*v1alpha1.Cluster{fleettest.Cluster(t, "eu", "env=prod"), fleettest.Cluster(t, "us", "env=prod")}, nil)
	targets, err := targeting.Match(&app.Settings, app.Chosen, clusters)
	require.NoError(t, err)
	require.NoError(t, b.Expand(t.Context(), targets))
	var all []Input
	for _, target := range targets {
		require.NoError(t, target.Err)
		all = append(all, Input{CheckoutDir: dir, Name: app.Name, Dir: app.Dir, Digest: app.Digest, Options: &target.Options})
	}
	return all
}

// rendered gives each object's name and data.
func rendered(t *testing.T, b Builder, in Input) (lines []string) {
	t.Helper()
	objects, err := b.Render(t.Context(), in)
	require.NoError(t, err)
	for _, object := range objects {
		lines = append(lines, fmt.Sprint(object.GetName(), " ", object.Object["data"]))
	}
	return lines
}

func chartAt(dir, version, data string, more files) files {
	content := files{
		dir + "Chart.yaml":        "{apiVersion: v2, name: web, version: " + version + "}",
		dir + "templates/cm.yaml": configMap("{{ .Release.Name }}", data),
	}
	maps.Copy(content, more)
	return content
}

func TestStyles(t *testing.T) {
	for name, c := range map[string]struct {
		content files
		want    []string
	}{
		"plain manifests with overlays": {files{
			"app/fleet.yaml": "{yaml: {overlays: [one]}, targets: [{clusterName: eu, yaml: {overlays: [two]}}]}",
			"app/a.yaml":     configMap("a", `x: base, text: "${ .ClusterName }"`), "app/sub/b.yml": configMap("b", "x: base"),
			"app/overlays/one/a_patch.yaml": "data: {x: one, kept: one}", "app/overlays/one/sub/b.yml": configMap("b", "x: one"),
			"app/overlays/two/a_patch.yaml": "[{op: replace, path: /data/x, value: two}]", "app/overlays/unused/c.yaml": configMap("unused", ""),
			"app/.fleetignore": "draft.yaml", "app/draft.yaml": "[", "app/.hidden.yaml": "[", "app/a.jsonnet": "[",
			"app/inner/fleet.yaml": "", "app/inner/d.yaml": configMap("inner", ""),
		}, []string{"a map[kept:one text:${ .ClusterName } x:two]", "b map[x:one]"}},
		"no files": {files{"app/fleet.yaml": "", "app/.hidden.yaml": configMap("hidden", "")}, nil},
		"Kustomize with a base outside the bundle": {files{
			"app/fleet.yaml": "kustomize: {dir: ./prod}", "app/prod/kustomization.yaml": "{namePrefix: prod-, resources: [../../base]}",
			"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a", "x: base"),
		}, []string{"prod-a map[x:base]"}},
		"Helm, without its tests and what is ignored": {chartAt("app/", "1.0.0", "ns: {{ .Release.Namespace }}", files{
			"app/fleet.yaml": "defaultNamespace: store", "app/.fleetignore": "draft.yaml", "app/templates/draft.yaml": "{{",
			"app/templates/test.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}}",
		}), []string{"shop-app map[ns:store]"}},
		"Helm into Kustomize": {chartAt("app/chart/", "1.0.0", "x: chart", files{
			"app/fleet.yaml": "helm: {chart: ./chart, releaseName: own}", "app/kustomization.yaml": "namePrefix: k-",
		}), []string{"k-own map[x:chart]"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBuilder()
			require.Equal(t, c.want, rendered(t, b, inputs(t, b, c.content)[0]))
		})
	}
}

func TestThePrecedenceOfValues(t *testing.T) {
	b := newBuilder()
	in := inputs(t, b, chartAt("app/", "1.0.0", "{{ range $k, $v := .Values }}{{ $k }}: {{ $v }}, {{ end }}", files{
		"app/values.yaml": "{a: chart, b: chart}",
		"app/file.yaml":   "{c: file, d: file}",
		"app/own.yaml":    "{e: own-file, f: own-file}",
		"app/fleet.yaml": `
helm:
  values: {b: inline, c: inline}
  valuesFiles: [file.yaml]
  templateValues: {f: "${ .ClusterName }", g: template}
targetCustomizations:
- {clusterName: eu, helm: {values: {d: own, e: own}, valuesFiles: [own.yaml]}}`,
	}))[0]
	in.ValuesFrom = [][]byte{[]byte("{g: first, h: first}"), []byte("h: second")}
	require.Equal(t, []string{"shop-app map[a:chart b:inline c:file d:own e:own-file f:eu g:first h:second]"}, rendered(t, b, in))
}

func TestClustersThatRenderAlikeShareARequest(t *testing.T) {
	request := func(in Input) render.Request {
		request, _, err := in.request()
		require.NoError(t, err)
		return request
	}
	helm := inputs(t, newBuilder(), chartAt("app/", "1.0.0", "", files{"app/fleet.yaml": `
helm: {values: {env: "${ .ClusterLabels.env }", same: 1}}
targets: [{clusterName: eu, keepResources: true, namespaceLabels: {a: b}, helm: {force: true, values: {same: 1}}}]`}))
	helm[0].APIVersions, helm[1].APIVersions = []string{"a/v1", "b/v1"}, []string{"b/v1", "a/v1"}
	require.Equal(t, request(helm[0]), request(helm[1]))

	plain := inputs(t, newBuilder(), files{"app/fleet.yaml": "targets: [{clusterName: eu, namespace: other, yaml: {}}]", "app/a.yaml": ""})
	plain[0].KubeVersion = "v1.31.0"
	require.Equal(t, request(plain[0]), request(plain[1]))
}

func TestRemoteChartsArePinned(t *testing.T) {
	server, err := gitserver.Start(gitserver.Options{})
	require.NoError(t, err)
	defer server.Close()
	loopback, err := egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	b := newBuilder()
	b.Sources, err = source.New(source.Options{Dir: t.TempDir(), Guard: egress.New(egress.Options{Allow: loopback})})
	require.NoError(t, err)
	defer b.Sources.Close()
	b.Credentials = func(string) source.Credentials { return source.Credentials{Username: "user", Password: "word"} }

	charts, repo := server.Charts("charts"), server.Repo("git-charts")
	charts.RequireLogin("user", "word")
	publish := func(version string) {
		require.NoError(t, charts.Add(chartAt("", version, "v: {{ .Chart.Version }}", nil)))
		_, err := repo.Commit(chartAt("web/", version, "v: {{ .Chart.Version }}", nil))
		require.NoError(t, err)
	}
	publish("0.9.0")
	publish("1.0.0")
	var pinned []Input
	for _, helm := range []string{
		fmt.Sprintf("{repo: %q, chart: web, version: 1.x}", charts.URL()),
		fmt.Sprintf("{repo: %q}", charts.OCIURL()+"/web"),
		fmt.Sprintf("{chart: %q}", charts.ArchiveURL("web", "1.0.0")),
		fmt.Sprintf("{chart: %q}", repo.URL()+"//web?ref=main"),
	} {
		pinned = append(pinned, inputs(t, b, files{"app/fleet.yaml": "helm: " + helm})[0])
	}
	older := inputs(t, b, files{"app/fleet.yaml": fmt.Sprintf("{helm: {repo: %q, chart: web}, targets: [{clusterName: eu, helm: {version: 0.x}}]}", charts.URL())})
	publish("1.1.0")
	newer := inputs(t, b, files{"app/fleet.yaml": fmt.Sprintf("helm: {repo: %q, chart: web, version: 1.x}", charts.URL())})

	for _, in := range append(pinned, older[1]) {
		require.Equal(t, []string{"shop-app map[v:1.0.0]"}, rendered(t, b, in), in.Options.Helm)
	}
	require.Equal(t, []string{"shop-app map[v:0.9.0]"}, rendered(t, b, older[0]))
	require.Equal(t, []string{"shop-app map[v:1.1.0]"}, rendered(t, b, newer[0]))
}

func TestPlace(t *testing.T) {
	place := func(options, objects string) (namespaces []string, err error) {
		var all []*unstructured.Unstructured
		for _, object := range *fleettest.Parse[[]map[string]any](t, objects) {
			all = append(all, &unstructured.Unstructured{Object: object})
		}
		err = Place(all, fleettest.Parse[v1alpha1.BundleDeploymentOptions](t, options), func(kind schema.GroupVersionKind) (bool, error) {
			return kind.Kind != "CustomResourceDefinition", nil
		})
		for _, object := range all {
			namespaces = append(namespaces, object.GetNamespace())
		}
		return namespaces, err
	}
	const namespaced = "- {kind: Secret}\n- {kind: Secret, metadata: {namespace: own}}\n"
	const global = `- {apiVersion: a.io/v1, kind: Zone, metadata: {name: z, namespace: stray}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: a.io, scope: Cluster, names: {kind: Zone}}}`
	for _, c := range []struct {
		options, objects string
		want             []string
	}{
		{"", namespaced, []string{"default", "own"}},
		{"defaultNamespace: d", namespaced + global, []string{"d", "own", "", ""}},
		{"{defaultNamespace: d, namespace: all}", namespaced, []string{"all", "all"}},
	} {
		got, err := place(c.options, c.objects)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
	_, err := place("namespace: all", global)
	require.ErrorContains(t, err, "Zone z is cluster-scoped")

	for name, want := range map[string]bool{"shop": true, "default": false, "kube-system": false, "cattle-fleet-system": false, "tender-deployer": false} {
		require.Equal(t, want, MayDeleteNamespace(name), name)
	}
}

func TestReferences(t *testing.T) {
	options := fleettest.Parse[v1alpha1.BundleDeploymentOptions](t, `
defaultNamespace: shop
helm: {valuesFrom: [secretKeyRef: {name: a}, configMapKeyRef: {name: b, namespace: other, key: k}]}`)
	require.Equal(t, []Reference{{"Secret", "shop", "a", "values.yaml"}, {"ConfigMap", "other", "b", "k"}}, References(options))
}
