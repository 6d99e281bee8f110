package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/schema"
)

// ErrDowngrade is the refusal to install older schemas than the workspace serves.
var ErrDowngrade = errors.New("this would be a downgrade")

// InstallOptions say what Install puts in the provider workspace. The zero value installs every export.
type InstallOptions struct {
	ChangeOptions
	// Exports are the names of the exports to install; none means all. Those installed earlier stay.
	Exports []string
	// AllowBind are groups that may bind the installed exports, besides those allowed earlier.
	AllowBind []string
	// AllowDowngrade lets an export move to an earlier revision, under the usual checks.
	AllowDowngrade bool
	// NewIdentity names the exports, or AttestationIdentity, whose lost identity is to be abandoned.
	NewIdentity []string
	// Catalog replaces the built-in exports and schemas.
	Catalog *Catalog
}

// Installation is the result of Install.
type Installation struct {
	Workspace string    `json:"workspace"`
	Exports   []*Change `json:"exports"`
	// AllowBind are all the groups that may bind.
	AllowBind []string `json:"allowBind"`
	// Controller is nil after a dry run or a refusal.
	Controller *Controller `json:"-"`
}

// Install makes the workspace that cfg points at a provider workspace, or brings it up to date. It
// checks every export before it moves any. When it returns, tenants can bind and the controller's
// credentials work. With ErrUnsafe it returns the report too.
func Install(ctx context.Context, cfg *rest.Config, opts InstallOptions) (*Installation, error) {
	if err := checkGroups(opts.AllowBind); err != nil {
		return nil, err
	}
	w, err := open(cfg, opts.Progress)
	if err != nil {
		return nil, err
	}
	plans, err := w.planInstall(ctx, opts)
	if err != nil {
		return nil, err
	}
	result := &Installation{Workspace: w.path.String(), AllowBind: []string{}}
	for _, p := range plans {
		result.Exports = append(result.Exports, &p.Change)
	}
	// A release's breaking changes were made on purpose; what only this workspace can tell is whom they harm.
	switch err := w.run(ctx, opts.ChangeOptions, true, plans...); {
	case !reportable(err):
		return nil, err
	case err != nil || opts.DryRun:
		return result, err
	}
	if err := w.installAccess(ctx, result, opts.AllowBind); err != nil {
		return nil, err
	}
	return result, nil
}

func (w *workspace) planInstall(ctx context.Context, opts InstallOptions) (plans []*plan, err error) {
	if opts.Catalog == nil {
		if opts.Catalog, err = BuiltIn(); err != nil {
			return nil, err
		}
	}
	exports, err := opts.Catalog.pick(opts.Exports)
	if err != nil {
		return nil, err
	}
	var refusals []error
	if !slices.Contains(opts.NewIdentity, AttestationIdentity) {
		refusals = append(refusals, w.guardAttestation(ctx))
	}
	for _, ours := range exports {
		p, err := w.planExport(ctx, ours, opts)
		if err != nil && !errors.Is(err, ErrIdentityInUse) && !errors.Is(err, ErrDowngrade) {
			return nil, err
		}
		plans, refusals = append(plans, p), append(refusals, err)
	}
	return plans, errors.Join(refusals...)
}

func (w *workspace) planExport(ctx context.Context, ours *apisv1alpha1.APIExport, opts InstallOptions) (*plan, error) {
	if !slices.Contains(opts.NewIdentity, ours.Name) {
		if err := w.guardIdentity(ctx, ours.Name, "--new-identity "+ours.Name); err != nil {
			return nil, err
		}
	}
	export, err := w.export(ctx, ours.Name)
	if err != nil {
		return nil, err
	}
	targets, err := opts.Catalog.schemasOf(ours)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		if served := servedName(export, resourceOf(target.Name)); revisionOf(served) > revisionOf(target.Name) && !opts.AllowDowngrade {
			return nil, fmt.Errorf("%w: export %s serves %s, and this tender has %s; use a newer tender, or pass --allow-downgrade",
				ErrDowngrade, ours.Name, served, target.Name)
		}
		switch existing, err := w.schema(ctx, target.Name); {
		case err != nil:
			return nil, err
		case existing != nil && !schema.Equal(existing, target):
			return nil, nameTaken(target.Name)
		}
	}
	p := newPlan(ours.Name, export, targets)
	p.NewClaims = unclaimed(export, ours.Spec.PermissionClaims)
	p.edit = func(export *apisv1alpha1.APIExport, replaced []string) {
		metav1.SetMetaDataLabel(&export.ObjectMeta, partOfLabel, partOfTender)
		setOwnClaims(export, ours.Spec.PermissionClaims)
		remember(export, replaced)
	}
	return p, nil
}

// installAccess sets up what the controller and the tenants need, once the exports are there.
func (w *workspace) installAccess(ctx context.Context, result *Installation, allowBind []string) (err error) {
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
	exports, err := w.installed(ctx)
	if err != nil {
		return err
	}
	result.Controller, err = w.controller(ctx, exports)
	return err
}
