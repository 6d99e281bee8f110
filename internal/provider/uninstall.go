package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/installation"
)

// ErrTenantsBound is the refusal to remove an export that has bindings.
var ErrTenantsBound = errors.New("tenants are still bound")

// UninstallOptions say what Uninstall removes.
type UninstallOptions struct {
	// Exports are installed or published exports; none means all that were installed.
	Exports []string
	// Purge also deletes their identities and, with the last installed export, the attestation key.
	Purge bool
}

// Uninstall removes exports from the workspace that cfg points at, and returns their names. With
// the last installed one go the controller's account and roles. It removes nothing while any has a tenant.
func Uninstall(ctx context.Context, cfg *rest.Config, opts UninstallOptions) ([]string, error) {
	w, err := open(cfg, nil)
	if err != nil {
		return nil, err
	}
	names, err := w.toUninstall(ctx, opts.Exports)
	if err != nil {
		return nil, err
	}
	if err := w.guardUninstall(ctx, names); err != nil {
		return nil, err
	}
	removed := []string{}
	for _, name := range names {
		existed, err := w.removeExport(ctx, name, opts.Purge)
		if err != nil {
			return removed, err
		}
		if existed {
			removed = append(removed, name)
		}
	}
	return removed, w.shrinkAccess(ctx, opts.Purge)
}

// toUninstall includes exports that are gone but for their identities, so that a second run can finish or purge.
func (w *workspace) toUninstall(ctx context.Context, asked []string) ([]string, error) {
	known, err := w.identityNames(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range asked {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("workspace %s has no export %q: `tender status` lists those it has", w.path, name)
		}
	}
	if len(asked) > 0 {
		return asked, nil
	}
	catalog, err := BuiltIn()
	if err != nil {
		return nil, err
	}
	installed, err := w.installed(ctx)
	return slices.DeleteFunc(known, func(name string) bool {
		return !slices.Contains(installed, name) && !slices.Contains(catalog.Names(), name)
	}), err
}

func (w *workspace) guardUninstall(ctx context.Context, names []string) error {
	var bound []string
	for _, name := range names {
		export, err := w.export(ctx, name)
		if err != nil {
			return err
		}
		if export == nil {
			continue
		}
		if err := w.ensureSlice(ctx, name); err != nil {
			return err
		}
		tenants, err := w.tenants(ctx, export)
		if err != nil {
			return err
		}
		for _, b := range tenants.bindings() {
			bound = append(bound, fmt.Sprintf("  %s binds %s as APIBinding %s", w.tenantOf(ctx, b), name, b.Name))
		}
	}
	if len(bound) == 0 {
		return nil
	}
	slices.Sort(bound)
	return fmt.Errorf("%w, so nothing was removed:\n%s\nEach must delete its APIBinding first, while the controller still runs to release its objects",
		ErrTenantsBound, strings.Join(bound, "\n"))
}

func (w *workspace) removeExport(ctx context.Context, name string, purge bool) (existed bool, err error) {
	export, err := w.export(ctx, name)
	if err != nil {
		return false, err
	}
	var doomed []client.Object
	if export != nil {
		doomed = append(doomed, export)
		schemas, err := w.schemasOnlyOf(ctx, export)
		if err != nil {
			return false, err
		}
		doomed = append(doomed, schemas...)
	}
	doomed = append(doomed, &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: named(name)},
		&rbacv1.ClusterRoleBinding{ObjectMeta: named(publishedBindRole(name))}, &rbacv1.ClusterRole{ObjectMeta: named(publishedBindRole(name))})
	if !purge {
		return export != nil, w.remove(ctx, doomed...)
	}
	// A Secret that the export named elsewhere is somebody's own, and may serve other exports.
	if err := w.remove(ctx, append(doomed, identitySecret(name, nil))...); err != nil {
		return false, err
	}
	return export != nil, w.forgetIdentity(ctx, name)
}

// schemasOnlyOf returns every revision of the resources that export serves and no other export does.
func (w *workspace) schemasOnlyOf(ctx context.Context, export *apisv1alpha1.APIExport) ([]client.Object, error) {
	exports, err := w.exports(ctx)
	if err != nil {
		return nil, err
	}
	names, err := w.schemaNames(ctx)
	if err != nil {
		return nil, err
	}
	var schemas []client.Object
	for _, name := range names {
		shared := slices.ContainsFunc(exports, func(other apisv1alpha1.APIExport) bool {
			return other.Name != export.Name && servedName(&other, resourceOf(name)) != ""
		})
		if !shared && servedName(export, resourceOf(name)) != "" {
			schemas = append(schemas, &apisv1alpha1.APIResourceSchema{ObjectMeta: named(name)})
		}
	}
	return schemas, nil
}

// shrinkAccess takes away the rights over exports that are no longer installed.
func (w *workspace) shrinkAccess(ctx context.Context, purge bool) error {
	workspaceType := &tenancyv1alpha1.WorkspaceType{ObjectMeta: named(installation.WorkspaceType)}
	everInstalled, err := w.find(ctx, workspaceType)
	if err != nil || !everInstalled {
		return err
	}
	if err := w.syncAccess(ctx); err != nil {
		return err
	}
	if left, err := w.installed(ctx); err != nil || len(left) > 0 {
		return err
	}
	own := func(name string) metav1.ObjectMeta { return namedIn(installation.Namespace, name) }
	err = w.remove(ctx,
		&rbacv1.ClusterRoleBinding{ObjectMeta: named(bindRole)}, &rbacv1.ClusterRole{ObjectMeta: named(bindRole)},
		&rbacv1.ClusterRoleBinding{ObjectMeta: named(controllerRole)}, &rbacv1.ClusterRole{ObjectMeta: named(controllerRole)},
		&rbacv1.RoleBinding{ObjectMeta: own(controllerRole)}, &rbacv1.Role{ObjectMeta: own(controllerRole)},
		&corev1.Secret{ObjectMeta: own(tokenSecret)}, &corev1.ServiceAccount{ObjectMeta: own(installation.ServiceAccount)},
		&corev1.ConfigMap{ObjectMeta: own(installation.FirehoseConfigMap)})
	// The type stays, binding nothing: without it, kcp lets no workspace of that type have children.
	if err != nil || !purge {
		return err
	}
	if err := w.remove(ctx, attestationSecret()); err != nil {
		return err
	}
	if err := w.forgetIdentity(ctx, attestationEntry); err != nil {
		return err
	}
	return w.remove(ctx, workspaceType)
}
