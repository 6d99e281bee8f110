package render

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKustomizeOptions(t *testing.T) {
	const kustomization = `resources: [../base]
namePrefix: old-
commonLabels: {tier: old}
commonAnnotations: {note: old}
images: [{name: nginx, newName: mirror/nginx, newTag: "5"}]
replicas: [{name: web, count: 2}]
`
	source := files{
		"base/kustomization.yaml":  "bases: [web.yaml]",
		"base/web.yaml":            deployment,
		"extra/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [cm.yaml]",
		"extra/cm.yaml":            utf16LE(configMap("extra")),
		"prod/kustomization.yaml":  kustomization,
		"prod/pause.yaml":          "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {paused: true}",
	}.at(t, "prod")
	with := func(options Kustomize) Request { return Request{Source: source, Kustomize: &options} }

	result := rendered(t, with(Kustomize{
		NamePrefix: "new-", NameSuffix: "-x", Namespace: "shop", Replicas: []Replicas{{Name: "web", Count: 0}},
		CommonLabels: map[string]string{"tier": "new", "on": "yes"}, ForceCommonLabels: true,
		CommonAnnotations: map[string]string{"note": "1"}, ForceCommonAnnotations: true,
		Components: []string{"../extra"},
		Patches: []Patch{
			{Path: "pause.yaml"},
			{Patch: "- {op: add, path: /data, value: {k: v}}", Target: &Selector{Kind: "ConfigMap"}, Options: map[string]bool{"allowNameChange": true}},
		},
	}))
	require.Equal(t, "new-extra-x new-web-x", names(result))
	require.Equal(t, "shop", field(t, result, "new-web-x", "metadata.namespace"))
	require.Equal(t, int64(0), field(t, result, "new-web-x", "spec.replicas"))
	require.Equal(t, true, field(t, result, "new-web-x", "spec.paused"))
	require.Equal(t, map[string]any{"tier": "new", "on": "yes"}, field(t, result, "new-web-x", "spec.selector.matchLabels"))
	require.Equal(t, map[string]any{"note": "1"}, field(t, result, "new-web-x", "metadata.annotations"))
	require.Equal(t, "v", field(t, result, "new-extra-x", "data.k"))
	onDisk, err := os.ReadFile(filepath.Join(source.Checkout.Dir, "prod/kustomization.yaml"))
	require.NoError(t, err)
	require.Equal(t, kustomization, string(onDisk))

	const proxy = "registry.example:5000/proxy"
	for override, want := range map[string][]string{
		"nginx:7":                  {"nginx:7", proxy + ":1"},
		"nginx=*:7":                {"mirror/nginx:7", proxy + ":1"},
		"nginx=other:*":            {"other:5", proxy + ":1"},
		"nginx=other@sha256:abc":   {"other@sha256:abc", proxy + ":1"},
		proxy + ":2":               {"mirror/nginx:5", proxy + ":2"},
		proxy + "=localhost:1/new": {"mirror/nginx:5", "localhost:1/new:1"},
	} {
		require.Equal(t, want, images(t, rendered(t, with(Kustomize{Images: []string{override}})), "old-web"), override)
	}

	refused(t, with(Kustomize{Images: []string{proxy}}), "must be name:tag")
	refused(t, with(Kustomize{CommonLabels: map[string]string{"tier": "new"}}), "prod/kustomization.yaml: it already has the common label tier")
	refused(t, with(Kustomize{CommonAnnotations: map[string]string{"note": "new"}}), "already has the common annotation note")
	refused(t, with(Kustomize{Patches: []Patch{{Options: map[string]bool{"force": true}}}}), `the patch option "force"`)
	require.Equal(t, "web", names(rendered(t, with(Kustomize{Dir: "../base"}))))
}

func TestKustomizeGeneratorsReadFilesAsTheyAre(t *testing.T) {
	result := rendered(t, Request{Source: files{
		"app/kustomization.yaml": "secretGenerator: [{name: s, files: [../data.yaml]}]\ngeneratorOptions: {disableNameSuffixHash: true}\n" +
			"transformers:\n- |\n  apiVersion: builtin\n  kind: PrefixTransformer\n  metadata: {name: p}\n  prefix: p-\n  fieldSpecs: [{path: metadata/name}]\n",
		"data.yaml": "\uFEFF",
	}.at(t, "app")})
	require.Equal(t, map[string]any{"data.yaml": "77u/"}, field(t, result, "p-s", "data"))
}

func TestKustomizeRefusals(t *testing.T) {
	for kustomization, want := range map[string]string{
		"resources: [gone.yaml]":    "kustomization.yaml: gone.yaml does not exist",
		"resources: [empty]":        "empty has no kustomization.yaml",
		"resources: [broken.yaml]":  "broken.yaml:2: not valid YAML",
		"a: b\nc: d: e":             "kustomization.yaml:2: not valid YAML",
		"resourcez: []":             `unknown field "resourcez"`,
		"resources: [.]":            "cycle detected",
		"helmCharts: [{name: x}]":   "helmCharts is not supported",
		"generators: [plugin.yaml]": "plugins and functions are not supported",
		"resources: [https://example.test/a/b/install.yaml]": "the remote file https://example.test/a/b/install.yaml is not supported",
		"resources: [https://me:secret@example.test/a/b]":    "the remote base https://example.test/a/b cannot be fetched",
	} {
		refused(t, Request{Source: files{
			"kustomization.yaml": kustomization, "empty/a": "", "broken.yaml": "a: b\nc: d: e",
			"plugin.yaml": "apiVersion: example.com/v1\nkind: Run\nmetadata:\n  name: p\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./run}'",
		}.at(t, "")}, want)
	}
}

func TestRemoteBaseAddresses(t *testing.T) {
	base := files{"deploy/kustomization.yaml": "resources: [a.yaml]", "deploy/a.yaml": configMap("a")}.checkout(t)
	for entry, asked := range map[string]string{
		"https://example.test/org/repo/deploy":                      "https://example.test/org/repo ",
		"https://example.test/group/org/repo//deploy?ref=v1":        "https://example.test/group/org/repo v1",
		"git::https://example.test/repo.git/deploy?version=v2":      "https://example.test/repo.git v2",
		"https://example.test/org/project/_git/repo/deploy":         "https://example.test/org/project/_git/repo ",
		"ssh://git@example.test:22/org/repo.git//deploy?timeout=90": "ssh://git@example.test:22/org/repo.git ",
		"git@example.test:org/repo/deploy?ref=feature/x":            "git@example.test:org/repo feature/x",
		"github.com/org/repo/deploy?ref=main":                       "https://github.com/org/repo main",
	} {
		source := files{"kustomization.yaml": "resources:\n- " + entry}.at(t, "")
		require.Equal(t, "a", names(rendered(t, Request{Source: source, Fetcher: &shelved{holds: map[string]Checkout{asked: base}}})), entry)
	}
}

func TestRemoteBasesAreAskedForEveryTimeButRenderedOnce(t *testing.T) {
	inner := func(name string) Checkout {
		return files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap(name)}.checkout(t)
	}
	fetcher := &shelved{holds: map[string]Checkout{
		"https://example.test/o/outer ":     files{"kustomization.yaml": "resources: ['https://example.test/o/inner?ref=main']\nnamePrefix: o-"}.checkout(t),
		"https://example.test/o/inner main": inner("first"),
	}}
	request := Request{Source: files{"a/b/kustomization.yaml": "resources: [https://example.test/o/outer]"}.at(t, "a/b"), Fetcher: fetcher}
	r, runs := unconfined()
	expect := func(want string, total int) {
		t.Helper()
		result, err := r.Render(t.Context(), "alice", request)
		require.NoError(t, err)
		require.Equal(t, want, names(result))
		require.EqualValues(t, total, runs.Load())
	}
	expect("o-first", 3)
	expect("o-first", 3)
	fetcher.holds["https://example.test/o/inner main"] = inner("moved")
	expect("o-moved", 4)

	delete(fetcher.holds, "https://example.test/o/inner main")
	_, err := r.Render(t.Context(), "alice", request)
	require.ErrorIs(t, err, os.ErrPermission)
	require.ErrorContains(t, err, "fetching the remote base https://example.test/o/inner")
	require.Zero(t, fetcher.held)
}

func TestHelmFeedsKustomize(t *testing.T) {
	chart := files{
		"Chart.yaml":          chartYAML("shop"),
		"templates/web.yaml":  deployment,
		"templates/hook.yaml": "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: migrate-}",
	}.at(t, "")
	result := rendered(t, Request{
		Source: files{
			"app/prod/kustomization.yaml": "resources: [a.yaml]\nreplicas: [{name: web, count: 4}]\nnamePrefix: p-",
			"app/prod/a.yaml":             configMap("a"),
		}.at(t, "app"),
		Helm: &Helm{Chart: &chart}, Kustomize: &Kustomize{Dir: "prod"},
	})
	require.Equal(t, TypeHelm, result.Type)
	require.Equal(t, "p-a p-web migrate-", names(result))
	require.Equal(t, int64(4), field(t, result, "p-web", "spec.replicas"))
}
