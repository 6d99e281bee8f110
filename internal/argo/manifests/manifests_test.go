package manifests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/delivery/render"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

var own, other = render.Checkout{ID: "own"}, render.Checkout{ID: "other"}

func translate(t *testing.T, kind render.Type, source string) (render.Request, error) {
	t.Helper()
	app := &argov1.Application{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	app.Spec.Destination.Namespace = "prod"
	return translation{
		app: app, instance: "shop", source: parse[argov1.ApplicationSource](t, source), revision: "0123456789abcdef",
		at: render.Location{Checkout: own, Path: "charts/web"}, refs: map[string]render.Checkout{"config": other},
	}.request(kind)
}

func TestValidate(t *testing.T) {
	for spec, want := range map[string]string{
		"{}":                   "there is no source",
		"source: {path: .}":    "spec.source.repoURL is empty",
		"source: {repoURL: r}": "needs a chart or a path",
		"sources: [{repoURL: r, ref: a}, {repoURL: r, ref: a}]":                           "spec.sources[1].ref",
		"sources: [{repoURL: r, ref: a, chart: c}]":                                       "only a Git repository",
		"source: {repoURL: r, path: ., plugin: {}}":                                       "spec.source.plugin is set",
		"source: {repoURL: r, chart: c, directory: {recurse: true}}":                      "more than one of",
		"source: {repoURL: r, path: ., helm: {skipCrds: true}, directory: {jsonnet: {}}}": "",
		"{source: {}, sources: [{repoURL: r, ref: a}, {repoURL: 'oci://r/c'}]}":           "",
	} {
		err := Validate(operation.Latest(new(parse[argov1.ApplicationSpec](t, spec))))
		if want == "" {
			require.NoError(t, err, spec)
		} else {
			require.ErrorContains(t, err, want, spec)
		}
	}
}

func TestHelmOptions(t *testing.T) {
	request, err := translate(t, render.TypeHelm, `
helm:
  valueFiles: [a.yaml, /b.yaml, $config/env/$ARGOCD_APP_NAMESPACE.yaml, $ARGOCD_APP_NAME.yaml]
  ignoreMissingValueFiles: true
  values: "ignored: true"
  valuesObject: {size: null}
  parameters: [{name: tag, value: "${ARGOCD_APP_REVISION_SHORT}$HOME-$$1", forceString: true}]
  fileParameters: [{name: script, path: ../run.sh}]`)
	require.NoError(t, err)
	file := func(checkout render.Checkout, path string) render.Values {
		return render.Values{File: &render.Location{Checkout: checkout, Path: path}, Optional: true}
	}
	require.Equal(t, []render.Values{
		file(own, "charts/web/a.yaml"), file(own, "b.yaml"), file(other, "env/prod.yaml"), file(own, "charts/web/shop.yaml"), {Inline: `{"size":null}`},
	}, request.Helm.Values)
	require.Equal(t, []render.Parameter{
		{Name: "tag", Value: "0123456-$1", ForceString: true}, {Name: "script", File: file(own, "charts/run.sh").File},
	}, request.Helm.Parameters)
	require.Equal(t, render.Release{Name: "shop", Namespace: "prod"}, request.Release)

	_, err = translate(t, render.TypeHelm, "helm: {valueFiles: [$values/a.yaml]}")
	require.ErrorContains(t, err, "no source has ref: values")
	_, err = translate(t, render.TypeHelm, "helm: {valueFiles: ['https://values.example/a.yaml']}")
	require.ErrorContains(t, err, "is an address")
}

func TestKustomizeAndJsonnetOptions(t *testing.T) {
	request, err := translate(t, render.TypeKustomize, `
kustomize:
  images: ["web:$ARGOCD_APP_REVISION_SHORT_8"]
  commonLabels: {app: $ARGOCD_APP_NAME}
  commonAnnotations: {price: $5}
  replicas: [{name: web, count: "3"}]
  patches: [{path: p.yaml, target: {kind: Deployment}}]`)
	require.NoError(t, err)
	require.Equal(t, &render.Kustomize{
		Images: []string{"web:01234567"}, CommonLabels: map[string]string{"app": "shop"}, CommonAnnotations: map[string]string{"price": "$5"},
		Replicas: []render.Replicas{{Name: "web", Count: 3}}, Patches: []render.Patch{{Path: "p.yaml", Target: &render.Selector{Kind: "Deployment"}}},
	}, request.Kustomize)
	_, err = translate(t, render.TypeKustomize, "kustomize: {replicas: [{name: web, count: many}]}")
	require.ErrorContains(t, err, "whole number")

	request, err = translate(t, render.TypeDirectory, "directory: {jsonnet: {tlas: [{name: project, value: $ARGOCD_APP_PROJECT_NAME}]}}")
	require.NoError(t, err)
	require.Equal(t, []render.Variable{{Name: "project", Value: "default"}}, request.Directory.Jsonnet.TLAs)
}

func TestOverrides(t *testing.T) {
	src := parse[argov1.ApplicationSource](t, "{repoURL: mine, path: ., kustomize: {namePrefix: a-, nameSuffix: -a, namespace: a}}")
	dir := t.TempDir()
	write := func(name, content string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	write(".argocd-source.yaml", "\uFEFFrepoURL: theirs\r\nkustomize: {namePrefix: b-, nameSuffix: -b, colour: red}\r\n")
	write(".argocd-source-shop.yaml", "kustomize: {nameSuffix: -c}")
	merged, unknown, err := override(src, dir, "shop")
	require.NoError(t, err)
	require.Equal(t, parse[argov1.ApplicationSource](t, "{repoURL: mine, path: ., kustomize: {namePrefix: b-, nameSuffix: -c, namespace: a}}"), merged)
	require.Equal(t, []string{`unknown field "kustomize.colour" in .argocd-source.yaml`}, unknown)
	require.Equal(t, "a-", src.Kustomize.NamePrefix)

	for content, want := range map[string]string{"[a]": "must be a map", "helm: 3": "helm", strings.Repeat("#", maxOverrideBytes+1): "limit"} {
		write(".argocd-source.yaml", content)
		_, _, err = override(src, dir, "shop")
		require.ErrorContains(t, err, want)
	}
	src.Path = "../" + filepath.Base(dir)
	_, _, err = override(src, dir, "shop")
	require.ErrorContains(t, err, "escapes")
	require.NotContains(t, err.Error(), dir)
}

func TestInline(t *testing.T) {
	const one = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}`
	objects, err := Inline([]string{one, "# a note\n---\n" + one + "\n---\n" + one})
	require.NoError(t, err)
	require.Len(t, objects, 3)
	for _, bad := range []string{"", "stringData: {password: hunter2}", "hunter2: ["} {
		_, err := Inline([]string{bad})
		require.ErrorContains(t, err, "manifests[0]")
		require.NotContains(t, err.Error(), "hunter2")
	}
}
