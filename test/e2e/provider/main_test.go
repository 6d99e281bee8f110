// Package provider tests the provider's commands, and `tender bind`, on a real kcp.
package provider

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/test/framework"
)

func TestMain(m *testing.M) {
	// These tests mostly wait: kcp takes five seconds to serve a changed schema. A -parallel flag still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	framework.Main(m)
}

const (
	market = "socialweb.computer"
	shop   = "shop.example.com"

	// Fields of a spec, for crd.
	size      = "size: {type: integer}"
	smallSize = "size: {type: integer, maximum: 10}"
	color     = "color: {type: string}"
	weight    = "weight: {type: integer}"
)

// crd returns a cluster-scoped CRD in example.com whose spec has the given fields.
func crd(kind string, fields ...string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.example.com}
spec:
  group: example.com
  names: {kind: %[1]s, plural: %[2]ss}
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {%[3]s}}
          status: {type: object, properties: {phase: {type: string}}}
`, kind, strings.ToLower(kind), strings.Join(fields, ", "))
}

func imported(t testing.TB, source string) []*apisv1alpha1.APIResourceSchema {
	t.Helper()
	result, err := schema.Import([]schema.Source{{Name: "test.yaml", Data: []byte(source)}}, schema.Options{})
	require.NoError(t, err)
	return result.Schemas
}

// publish runs `tender publish` on source, for the export shop.
func publish(t testing.TB, ws *framework.Workspace, source string, flags ...string) framework.Result {
	t.Helper()
	file := filepath.Join(t.TempDir(), "api.yaml")
	require.NoError(t, os.WriteFile(file, []byte(source), 0o600))
	return ws.Tender(t, append([]string{"publish", file, "--export", shop}, flags...)...)
}

// install runs `tender install` for the market export alone.
func install(t testing.TB, ws *framework.Workspace, flags ...string) framework.Result {
	t.Helper()
	return ws.Tender(t, append([]string{"install", "--exports", market, "--controller-kubeconfig="}, flags...)...)
}

// newTenant makes a workspace that binds an export and accepts its claims.
func newTenant(t testing.TB, of *framework.Workspace, export string, opts ...framework.Option) *framework.Workspace {
	t.Helper()
	tenant := framework.NewWorkspace(t, opts...)
	require.NoError(t, kcp.Bind(patient(t), tenant.Config, binding.Reference{Path: of.Path, Export: export}))
	return tenant
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), framework.Patience)
	t.Cleanup(cancel)
	return ctx
}

type fields = map[string]any

func widget(name string, spec fields) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: fields{
		"apiVersion": "example.com/v1", "kind": "Widget", "metadata": fields{"name": name}, "spec": spec,
	}}
}

// store creates objects. It tries again because a client's discovery may trail a new binding.
func store(t testing.TB, ws *framework.Workspace, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		framework.Eventually(t, obj.GetName()+" is stored", func(ctx context.Context) error { return ws.Client.Create(ctx, obj) })
	}
}

// storeWidgets creates the widgets numbered from first up to, but not including, end.
func storeWidgets(t testing.TB, ws *framework.Workspace, first, end int) {
	t.Helper()
	numbered := func(i int) client.Object {
		return widget(fmt.Sprintf("w-%05d", i), fields{"size": int64(1), "color": strings.Repeat("blue ", 200)})
	}
	store(t, ws, numbered(first))
	var group errgroup.Group
	group.SetLimit(4)
	for i := first + 1; i < end; i++ {
		group.Go(func() error { return ws.Client.Create(t.Context(), numbered(i)) })
	}
	require.NoError(t, group.Wait())
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func get[T client.Object](t testing.TB, ws *framework.Workspace, obj T) T {
	t.Helper()
	require.NoError(t, ws.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	return obj
}

func exportOf(t testing.TB, ws *framework.Workspace, name string) *apisv1alpha1.APIExport {
	t.Helper()
	return get(t, ws, &apisv1alpha1.APIExport{ObjectMeta: named(name)})
}

// edit changes an object that kcp may be changing too.
func edit[T client.Object](t testing.TB, ws *framework.Workspace, obj T, change func(T)) {
	t.Helper()
	before := get(t, ws, obj).DeepCopyObject().(T)
	change(obj)
	require.NoError(t, ws.Client.Patch(t.Context(), obj, client.MergeFrom(before)))
}

func remove(t testing.TB, ws *framework.Workspace, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		require.NoError(t, ws.Client.Delete(t.Context(), obj))
		framework.WaitGone(t, ws.Client, obj)
	}
}

func schemaNames(t testing.TB, ws *framework.Workspace) (names []string) {
	t.Helper()
	var list apisv1alpha1.APIResourceSchemaList
	require.NoError(t, ws.Client.List(t.Context(), &list))
	for _, s := range list.Items {
		names = append(names, s.Name)
	}
	return names
}

func decode[T any](t testing.TB, output string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(output), &value), output)
	return value
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// intercepted returns a copy of cfg that shows each request to before, and fails those for which it returns an error.
func intercepted(cfg *rest.Config, before func(*http.Request) error) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if err := before(r); err != nil {
				return nil, err
			}
			return next.RoundTrip(r)
		})
	})
	return cfg
}
