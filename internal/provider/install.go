package provider

import (
	"context"
	"io"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/installation"
)

// InstallOptions say what Install puts in the provider workspace. The zero value installs every export.
type InstallOptions struct {
	// Exports are the names of the exports to install; none means all. Those installed earlier stay.
	Exports []string
	// AllowBind are groups that may bind the installed exports, besides those allowed earlier.
	AllowBind []string
	// NewIdentity names the exports, or AttestationIdentity, whose lost identity is to be abandoned.
	NewIdentity []string
	// Catalog replaces the built-in exports and schemas.
	Catalog *Catalog
	// Progress, if set, is told of each step.
	Progress io.Writer
}

// Installation is the result of Install.
type Installation struct {
	Workspace string `json:"workspace"`
	// AllowBind are all the groups that may bind.
	AllowBind  []string    `json:"allowBind"`
	Controller *Controller `json:"-"`
}

// Install makes the workspace that cfg points at a provider workspace, or brings it up to date.
// When it returns, tenants can bind and the controller's credentials work.
func Install(ctx context.Context, cfg *rest.Config, opts InstallOptions) (*Installation, error) {
	w, err := open(cfg, opts.Progress)
	if err != nil {
		return nil, err
	}
	if err := checkGroups(opts.AllowBind); err != nil {
		return nil, err
	}
	if opts.Catalog == nil {
		if opts.Catalog, err = BuiltIn(); err != nil {
			return nil, err
		}
	}
	exports, err := opts.Catalog.pick(opts.Exports)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, export := range exports {
		names = append(names, export.Name)
		if !slices.Contains(opts.NewIdentity, export.Name) {
			if err := w.guardIdentity(ctx, export.Name); err != nil {
				return nil, err
			}
		}
	}
	if !slices.Contains(opts.NewIdentity, AttestationIdentity) {
		if err := w.guardAttestation(ctx); err != nil {
			return nil, err
		}
	}
	for _, export := range exports {
		schemas, err := opts.Catalog.schemasOf(export)
		if err != nil {
			return nil, err
		}
		for _, s := range schemas {
			if err := createIfAbsent(ctx, w, s); err != nil {
				return nil, err
			}
		}
		if _, err := ensure(ctx, w, &apisv1alpha1.APIExport{ObjectMeta: named(export.Name)}, func(e *apisv1alpha1.APIExport) error {
			e.Labels = map[string]string{partOfLabel: partOfTender}
			e.Spec.LatestResourceSchemas, e.Spec.PermissionClaims = export.Spec.LatestResourceSchemas, export.Spec.PermissionClaims
			return nil
		}); err != nil {
			return nil, err
		}
		if err := w.finishExport(ctx, export.Name); err != nil {
			return nil, err
		}
	}
	result := &Installation{Workspace: w.path.String()}
	return result, w.installAccess(ctx, result, names, opts.AllowBind)
}

// installAccess sets up what the controller and the tenants need, once the exports are there.
func (w *workspace) installAccess(ctx context.Context, result *Installation, exports, allowBind []string) (err error) {
	if err := w.ensureNamespace(ctx, installation.Namespace); err != nil {
		return err
	}
	if err := w.ensureAttestation(ctx); err != nil {
		return err
	}
	if err := w.syncAccess(ctx); err != nil {
		return err
	}
	if result.AllowBind, err = w.grant(ctx, bindRole, groupSubjects(allowBind)...); err != nil {
		return err
	}
	if err := w.ensureControllerAccount(ctx); err != nil {
		return err
	}
	result.Controller, err = w.controller(ctx, exports)
	return err
}
