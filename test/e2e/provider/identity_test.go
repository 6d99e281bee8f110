package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/test/framework"
)

func secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func identitySecret(export string) *corev1.Secret { return secret("kcp-system", export) }

func attestationSecret() *corev1.Secret {
	return secret(installation.Namespace, installation.AttestationSecret)
}

func backUp(t *testing.T, ws *framework.Workspace) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "keys.json")
	ws.Tender(t, "backup", file).Succeeds(t)
	return file
}

// lose deletes an export with its identity and its schemas. Were the schemas
// kept, kcp would go on showing tenants their objects until it restarted.
func lose(t *testing.T, ws *framework.Workspace, export string) {
	t.Helper()
	endpoints := get(t, ws, &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: named(export)}).Status.APIExportEndpoints
	for _, name := range schemaNames(t, ws) {
		remove(t, ws, &apisv1alpha1.APIResourceSchema{ObjectMeta: named(name)})
	}
	remove(t, ws, &apisv1alpha1.APIExport{ObjectMeta: named(export)}, identitySecret(export))

	// kcp's cache server would keep the old export for good, were it made again within a moment.
	admin, err := rest.HTTPClientFor(ws.Config)
	require.NoError(t, err)
	for _, endpoint := range endpoints {
		framework.Eventually(t, "the export is withdrawn", func(context.Context) error {
			reply, err := admin.Get(endpoint.URL + "/clusters/*/apis/apis.kcp.io/v1alpha1/apibindings")
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if reply.StatusCode == http.StatusOK {
				return errors.New("it is still served")
			}
			return nil
		})
	}
}

// requireStill waits until a tenant sees the very object that it stored.
func requireStill(t *testing.T, tenant *framework.Workspace, stored *unstructured.Unstructured) {
	t.Helper()
	framework.WaitFor(t, tenant.Client, stored.DeepCopy(), "the stored object", func(got *unstructured.Unstructured) bool {
		return got.GetUID() == stored.GetUID()
	})
}

func TestRestoreBeforeInstallKeepsTenantsObjects(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	ws.Tender(t, "backup", "-").Fails(t, "no export or key")
	install(t, ws).Succeeds(t)
	tenant, stored := newTenant(t, ws, market), bid("precious", nil)
	store(t, tenant, stored)
	hash, keys := exportOf(t, ws, market).Status.IdentityHash, get(t, ws, attestationSecret()).Data

	file := backUp(t, ws)
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	ws.Tender(t, "backup", file).Fails(t, "name a new file")

	lose(t, ws, market)
	remove(t, ws, attestationSecret())
	install(t, ws, "--force").Fails(t, hash[:12], "kcp-system/"+market+" is gone", "attestation key", "tender restore")
	require.Empty(t, schemaNames(t, ws))
	ws.Tender(t, "backup", "-").Fails(t, "not saved", market, "attestation")

	require.Contains(t, ws.Tender(t, "restore", file).Succeeds(t), "now install or publish")
	require.Contains(t, install(t, ws).Succeeds(t), "up to date in 1 of 1 binding")
	require.Equal(t, hash, exportOf(t, ws, market).Status.IdentityHash)
	require.Equal(t, keys, get(t, ws, attestationSecret()).Data)
	requireStill(t, tenant, stored)

	for _, result := range decode[[]provider.Restored](t, ws.Tender(t, "restore", file, "-o", "json").Succeeds(t)) {
		require.Equal(t, provider.AlreadyThere, result.Outcome, result.Name)
	}
}

func TestRestoreIntoARecreatedExportBringsBackEveryObject(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	publish(t, ws, crd("Widget", size), "--claim", "secrets").Succeeds(t)
	stored := map[*framework.Workspace]*unstructured.Unstructured{}
	for range 2 {
		tenant := newTenant(t, ws, shop)
		stored[tenant] = widget("precious", fields{"size": int64(7)})
		store(t, tenant, stored[tenant])
	}
	original, backup := exportOf(t, ws, shop), ws.Tender(t, "backup", "-").Succeeds(t)
	restore := func(flags ...string) framework.Result {
		return framework.Command{Args: append([]string{"restore", "-"}, flags...), Kubeconfig: ws.Kubeconfig, Stdin: backup}.Run(t)
	}

	lose(t, ws, shop)
	store(t, ws, imported(t, crd("Widget", size))[0], &apisv1alpha1.APIExport{ObjectMeta: named(shop), Spec: apisv1alpha1.APIExportSpec{
		LatestResourceSchemas: original.Spec.LatestResourceSchemas, PermissionClaims: original.Spec.PermissionClaims,
	}})
	var newcomer *framework.Workspace
	for tenant := range stored {
		newcomer = tenant
		framework.Eventually(t, "the objects are stranded", func(ctx context.Context) error {
			list := &unstructured.UnstructuredList{Object: fields{"apiVersion": "example.com/v1", "kind": "WidgetList"}}
			if err := tenant.Client.List(ctx, list); err != nil || len(list.Items) == 0 {
				return err
			}
			return fmt.Errorf("%d are still shown", len(list.Items))
		})
	}
	publish(t, ws, crd("Widget", size)).Fails(t, "it now has identity", "tender restore")
	require.Contains(t, ws.Tender(t, "status").Succeeds(t), "the export no longer has")

	// Creation times count in seconds, and restore tells the new identity's objects from the old by theirs.
	recreated, late := exportOf(t, ws, shop).CreationTimestamp, widget("late", nil)
	framework.Eventually(t, "the clock moves on", func(context.Context) error {
		if time.Since(recreated.Time) <= time.Second {
			return errors.New("it is the same second")
		}
		return nil
	})
	store(t, newcomer, late)
	restore().Fails(t, "1 object", "--force")
	remove(t, newcomer, late)

	displacedKey := get(t, ws, identitySecret(shop)).Data
	result := decode[[]provider.Restored](t, restore("-o", "json").Succeeds(t))[0]
	require.Equal(t, provider.ExportRecreated, result.Outcome)
	require.Equal(t, &provider.Rollout{Bindings: 2, Lagging: []provider.Lag{}}, result.Rollout)
	require.Equal(t, displacedKey, get(t, ws, secret("kcp-system", filepath.Base(result.DisplacedTo))).Data)
	restored := exportOf(t, ws, shop)
	require.Equal(t, original.Status.IdentityHash, restored.Status.IdentityHash)
	require.Equal(t, original.Spec, restored.Spec)
	for tenant, obj := range stored {
		requireStill(t, tenant, obj)
	}
	status := decode[provider.Status](t, ws.Tender(t, "status", "-o", "json").Succeeds(t)).Exports[0]
	require.Equal(t, new(2), status.Resources[0].Objects, "through the virtual workspace: %v", status.Problems)

	// Another workspace's backup must not displace an identity in use.
	other := framework.NewWorkspace(t)
	publish(t, other, crd("Widget", size)).Succeeds(t)
	ws.Tender(t, "restore", backUp(t, other)).Fails(t, "2 objects", "the right backup")
}

func TestRestoreIntoARecreatedWorkspace(t *testing.T) {
	t.Parallel()
	lost := framework.NewWorkspace(t)
	publish(t, lost, crd("Widget", size), "--claim", "secrets").Succeeds(t)
	tenant, stored := newTenant(t, lost, shop), widget("precious", nil)
	store(t, tenant, stored, secret("default", "password"))
	file := backUp(t, lost)
	require.NoError(t, lost.Delete(t.Context()))
	lost.WaitGone(t)

	ws := framework.NewWorkspace(t, framework.Named(lost.Path.Base()))
	restored := ws.Tender(t, "restore", file)
	restored.Succeeds(t)
	require.Contains(t, restored.Stderr, "must run `tender bind` again")
	publish(t, ws, crd("Widget", size), "--claim", "secrets").Succeeds(t)
	framework.WaitFor(t, tenant.Client, &apisv1alpha1.APIBinding{ObjectMeta: named(shop)}, "the new export", func(b *apisv1alpha1.APIBinding) bool {
		return b.Status.APIExportClusterName == ws.Cluster.String()
	})
	rebound := tenant.Tender(t, "bind", "--yes", ws.Path.String()+":"+shop)
	rebound.Succeeds(t)
	require.Contains(t, rebound.Stderr, "ALL Secrets")

	requireStill(t, tenant, stored)
	export := decode[provider.Status](t, ws.Tender(t, "status", "-o", "json").Succeeds(t)).Exports[0]
	require.Len(t, export.Workspaces, 1)
	require.Equal(t, 1, *export.Resources[0].Objects)
	framework.Eventually(t, "the provider reads the claimed Secret", func(ctx context.Context) error {
		return readThrough(ctx, ws.Config, export.Endpoints[0], tenant.Cluster.Path().RequestPath()+"/api/v1/namespaces/default/secrets/password")
	})
}

func TestALostKeyIsWarnedOfAndCanBeGivenUp(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	install(t, ws).Succeeds(t)
	hash, file := exportOf(t, ws, market).Status.IdentityHash, backUp(t, ws)

	remove(t, ws, identitySecret(market))
	warned := install(t, ws)
	warned.Succeeds(t)
	require.Contains(t, warned.Stderr, "no longer holds the identity")
	require.Contains(t, ws.Tender(t, "restore", file).Succeeds(t), market+": key restored")

	lose(t, ws, market)
	install(t, ws, "--new-identity", market).Succeeds(t)
	require.NotEqual(t, hash, exportOf(t, ws, market).Status.IdentityHash)
	install(t, ws).Succeeds(t)
}

func TestUninstallWaitsForTenantsAndKeepsTheKeys(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	install(t, ws, "--allow-bind", "team-a").Succeeds(t)
	publish(t, ws, crd("Widget", size)).Succeeds(t)
	tenant, hash := newTenant(t, ws, market), exportOf(t, ws, market).Status.IdentityHash
	requireGone := func(objects ...client.Object) {
		for _, obj := range objects {
			err := ws.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj)
			require.True(t, apierrors.IsNotFound(err), "%T %s: %v", obj, obj.GetName(), err)
		}
	}

	ws.Tender(t, "uninstall", "--exports", shop+","+market, "--purge").Fails(t, tenant.Path.String()+" binds "+market, "nothing was removed")
	ws.Tender(t, "uninstall", "--exports", "nonesuch").Fails(t, `no export "nonesuch"`)
	exportOf(t, ws, shop)

	remove(t, tenant, &apisv1alpha1.APIBinding{ObjectMeta: named(market)})
	require.Contains(t, ws.Tender(t, "uninstall").Succeeds(t), "Removed "+market+".")
	requireGone(&apisv1alpha1.APIExport{ObjectMeta: named(market)}, &rbacv1.ClusterRole{ObjectMeta: named("tender:controller")},
		&rbacv1.ClusterRoleBinding{ObjectMeta: named("tender:bind")}, secret(installation.Namespace, "tender-controller-token"))
	require.Equal(t, []string{widgets1}, schemaNames(t, ws), "a published export stays")

	install(t, ws).Succeeds(t)
	require.Equal(t, hash, exportOf(t, ws, market).Status.IdentityHash)

	ws.Tender(t, "uninstall").Succeeds(t)
	ws.Tender(t, "uninstall", "--purge").Succeeds(t)
	ws.Tender(t, "uninstall", "--exports", shop, "--purge").Succeeds(t)
	requireGone(identitySecret(market), identitySecret(shop), attestationSecret())
	require.Empty(t, schemaNames(t, ws))
	install(t, ws).Succeeds(t)
	require.NotEqual(t, hash, exportOf(t, ws, market).Status.IdentityHash)
}
