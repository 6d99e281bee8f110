package provider

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/test/framework"
)

func TestInstallGivesTheControllerTheLeastRights(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	file := filepath.Join(t.TempDir(), "controller.kubeconfig")
	require.NoError(t, os.WriteFile(file, nil, 0o644))
	require.Contains(t, install(t, ws, "--controller-kubeconfig", file).Succeeds(t), "tender run --kubeconfig "+file+" --exports "+market+" --listen :8080 --public-url ")

	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	cfg, err := connect.Flags{Kubeconfig: file}.Config()
	require.NoError(t, err)

	const own, apis = installation.Namespace, "apis.kcp.io"
	type right = authorizationv1.ResourceAttributes
	for asked, want := range map[right]bool{
		{Verb: "update", Group: apis, Resource: "apiexports", Subresource: "content", Name: market}:    true,
		{Verb: "watch", Group: apis, Resource: "apiexportendpointslices", Name: market}:                true,
		{Verb: "watch", Resource: "secrets", Namespace: own, Name: installation.AttestationSecret}:     true,
		{Verb: "delete", Group: "coordination.k8s.io", Resource: "leases", Namespace: own}:             true,
		{Verb: "update", Resource: "configmaps", Namespace: own, Name: installation.FirehoseConfigMap}: true,

		{Verb: "get", Group: apis, Resource: "apiexports", Subresource: "content", Name: shop}:      false,
		{Verb: "update", Group: apis, Resource: "apiexports", Name: market}:                         false,
		{Verb: "delete", Group: apis, Resource: "apiexportendpointslices", Name: market}:            false,
		{Verb: "get", Resource: "secrets", Namespace: "kcp-system", Name: market}:                   false,
		{Verb: "list", Resource: "secrets", Namespace: own}:                                         false,
		{Verb: "update", Resource: "secrets", Namespace: own, Name: installation.AttestationSecret}: false,
		{Verb: "update", Resource: "configmaps", Namespace: own, Name: "tender-identities"}:         false,
		{Verb: "create", Group: "coordination.k8s.io", Resource: "leases", Namespace: "default"}:    false,
	} {
		require.Equal(t, want, allowed(t, cfg, asked), "%+v", asked)
	}

	controller, err := connect.Client(cfg)
	require.NoError(t, err)
	slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: named(market)}
	slice.Spec.APIExport = apisv1alpha1.ExportBindingReference{Path: ws.Path.String(), Name: market}
	require.Equal(t, slice.Spec, get(t, ws, slice.DeepCopy()).Spec, "without the path, newer kcp never fills the slice")
	require.NoError(t, ws.Client.Delete(t.Context(), slice))
	// Newer kcp may bring the slice back first.
	require.NoError(t, client.IgnoreAlreadyExists(controller.Create(t.Context(), slice)))

	newTenant(t, ws, market)
	framework.WaitFor(t, controller, slice, "an endpoint", func(s *apisv1alpha1.APIExportEndpointSlice) bool { return len(s.Status.APIExportEndpoints) > 0 })
	framework.Eventually(t, "the controller reads Bids", func(ctx context.Context) error {
		return readThrough(ctx, cfg, slice.Status.APIExportEndpoints[0].URL, "/clusters/*/apis/socialweb.computer/v1alpha1/bids")
	})
}

// readThrough gets a path from an export's virtual workspace.
func readThrough(ctx context.Context, cfg *rest.Config, endpoint, path string) error {
	cfg = rest.CopyConfig(cfg)
	cfg.Host = endpoint
	return discovery.NewDiscoveryClientForConfigOrDie(cfg).RESTClient().Get().AbsPath(path).Do(ctx).Error()
}

func allowed(t *testing.T, cfg *rest.Config, right authorizationv1.ResourceAttributes) bool {
	t.Helper()
	c, err := connect.Client(cfg)
	require.NoError(t, err)
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	require.NoError(t, c.Create(t.Context(), review))
	return review.Status.Allowed
}

// catalogOf returns a release with one export for each schema, named after its resource.
func catalogOf(schemas ...*apisv1alpha1.APIResourceSchema) *provider.Catalog {
	catalog := &provider.Catalog{Schemas: schemas}
	for _, s := range schemas {
		catalog.Exports = append(catalog.Exports, &apisv1alpha1.APIExport{
			ObjectMeta: named(s.Spec.Names.Plural), Spec: apisv1alpha1.APIExportSpec{LatestResourceSchemas: []string{s.Name}},
		})
	}
	return catalog
}

func TestInstallAddsToWhatIsThereAndRepeatsWithoutWriting(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	catalog := catalogOf(imported(t, crd("Widget", size)+crd("Gadget", size))...)
	first, err := provider.Install(patient(t), ws.Config, provider.InstallOptions{Catalog: catalog, Exports: []string{"widgets"}, AllowBind: []string{"red"}})
	require.NoError(t, err)
	require.Equal(t, []string{"v1-1.widgets.example.com"}, schemaNames(t, ws))
	second, err := provider.Install(patient(t), ws.Config, provider.InstallOptions{Catalog: catalog, Exports: []string{"gadgets"}, AllowBind: []string{"blue"}})
	require.NoError(t, err)
	require.Equal(t, []string{"red", "blue"}, second.AllowBind)

	cfg, err := first.Controller.Config()
	require.NoError(t, err)
	for _, export := range catalog.Names() {
		require.True(t, allowed(t, cfg, authorizationv1.ResourceAttributes{Verb: "list", Group: "apis.kcp.io", Resource: "apiexports", Subresource: "content", Name: export}))
	}
	require.Equal(t, []string{"gadgets", "widgets"}, get(t, ws, &rbacv1.ClusterRole{ObjectMeta: named("tender:bind")}).Rules[0].ResourceNames)
	require.Len(t, get(t, ws, &tenancyv1alpha1.WorkspaceType{ObjectMeta: named(installation.WorkspaceType)}).Spec.DefaultAPIBindings, 2)

	readOnly := intercepted(ws.Config, func(r *http.Request) error {
		if r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "selfsubjectaccessreviews") {
			return errors.New("a repeated install must not write")
		}
		return nil
	})
	_, err = provider.Install(patient(t), readOnly, provider.InstallOptions{Catalog: catalog, AllowBind: []string{"red"}})
	require.NoError(t, err)

	edited := catalogOf(imported(t, crd("Widget", size, color))...)
	_, err = provider.Install(patient(t), ws.Config, provider.InstallOptions{Catalog: edited})
	require.ErrorContains(t, err, "v1-1.widgets.example.com that differs from this release's")
}

func TestInstallRefusesBadInputBeforeItWrites(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	ws.Tender(t, "install", "--exports", "nonesuch").Fails(t, `no built-in export "nonesuch"`, market)
	install(t, ws, "--allow-bind", "").Fails(t, "not a group's name")
	install(t, ws, "--controller-kubeconfig", ws.Kubeconfig).Fails(t, "something other than the controller's kubeconfig")
	install(t, ws, "--controller-kubeconfig", filepath.Join(t.TempDir(), "absent", "file")).Fails(t, "--controller-kubeconfig", "no such file")
	install(t, ws, "--workspace", ws.Path.Join("absent").String()).Fails(t, "check that workspace")
	require.Contains(t, install(t, ws, "--dry-run").Succeeds(t), "bids.socialweb.computer: new")
	require.Empty(t, schemaNames(t, ws))
}

// bidRevision returns this release's Bid under another number, with a field that the release lacks.
func bidRevision(t *testing.T, revision int) *apisv1alpha1.APIResourceSchema {
	t.Helper()
	catalog, err := provider.BuiltIn()
	require.NoError(t, err)
	bid := catalog.Schemas[slices.IndexFunc(catalog.Schemas, func(s *apisv1alpha1.APIResourceSchema) bool { return s.Spec.Names.Kind == "Bid" })]
	root, err := bid.Spec.Versions[0].GetSchema()
	require.NoError(t, err)
	root.Properties["spec"].Properties["legacy"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	require.NoError(t, bid.Spec.Versions[0].SetSchema(root))
	bid.Name = schema.RevisionName(bid, revision)
	return bid
}

func bid(name string, more fields) *unstructured.Unstructured {
	spec := fields{
		"requester": "did:web:requester.example.com", "rfp": fields{"uri": "at://did:web:requester.example.com/com.example.rfp/1", "cid": "bafy"},
		"provider": "main", "offer": fields{"kind": "free"}, "policy": fields{"verdict": "pending"}, "expiresAt": "2100-01-01T00:00:00Z",
	}
	maps.Copy(spec, more)
	return &unstructured.Unstructured{Object: fields{"apiVersion": "socialweb.computer/v1alpha1", "kind": "Bid", "metadata": fields{"name": name}, "spec": spec}}
}

func TestInstallUpgradesRevision9InPlace(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	old, theirs := bidRevision(t, 9), imported(t, crd("Widget", size))[0]
	theirClaim, err := provider.ParseClaim("configmaps")
	require.NoError(t, err)
	store(t, ws, old, theirs, &apisv1alpha1.APIExport{ObjectMeta: named(market), Spec: apisv1alpha1.APIExportSpec{
		LatestResourceSchemas: []string{old.Name, theirs.Name}, PermissionClaims: []apisv1alpha1.PermissionClaim{theirClaim},
	}})
	tenant := newTenant(t, ws, market)
	kept, harmed := bid("kept", nil), bid("harmed", fields{"legacy": "yes"})
	store(t, tenant, kept, harmed)
	before := exportOf(t, ws, market)

	refused := install(t, ws)
	refused.Fails(t, "1 stored object", "--force")
	require.Contains(t, refused.Stdout, tenant.Path.String()+" harmed: would lose .spec.legacy")
	require.Equal(t, before.Spec, exportOf(t, ws, market).Spec)

	remove(t, tenant, harmed)
	output := install(t, ws).Succeeds(t)
	require.Contains(t, output, "replaces v1alpha1-9.bids.socialweb.computer")
	require.Contains(t, output, "up to date in 1 of 1 binding")
	after := exportOf(t, ws, market)
	require.Equal(t, before.Status.IdentityHash, after.Status.IdentityHash)
	require.NotContains(t, after.Spec.LatestResourceSchemas, old.Name)
	require.Contains(t, after.Spec.LatestResourceSchemas, theirs.Name)
	require.Contains(t, after.Spec.PermissionClaims, theirClaim)
	upgraded := get(t, tenant, bid("kept", nil))
	require.Equal(t, kept.GetUID(), upgraded.GetUID())
	require.Equal(t, kept.Object["spec"], upgraded.Object["spec"])

	// The upgrade brought claims, which the tenant has yet to answer.
	bound := decode[[]binding.Result](t, tenant.Tender(t, "bind", "--yes", "-o", "json", ws.Path.String()+":"+market).Succeeds(t))
	require.Len(t, binding.InState(bound[0].Claims, binding.Accepted), len(after.Spec.PermissionClaims))
}

func TestInstallRefusesASilentDowngrade(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	newer := bidRevision(t, 1000)
	store(t, ws, newer, &apisv1alpha1.APIExport{ObjectMeta: named(market), Spec: apisv1alpha1.APIExportSpec{LatestResourceSchemas: []string{newer.Name}}})

	install(t, ws).Fails(t, "downgrade", newer.Name, "--allow-downgrade")
	install(t, ws, "--force").Fails(t, "downgrade")
	require.Equal(t, []string{newer.Name}, exportOf(t, ws, market).Spec.LatestResourceSchemas)

	install(t, ws, "--allow-downgrade").Succeeds(t)
	require.NotContains(t, exportOf(t, ws, market).Spec.LatestResourceSchemas, newer.Name)
}
