package bundledeployment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/fleet/manifest"
	"github.com/kcp-tender/tender/internal/fleethub"
)

// removalRetry is the wait after a removal that has not ended.
const removalRetry = 5 * time.Second

// remove takes the bundle off the cluster, and lets the BundleDeployment go when that is done or hopeless.
func (p *pass) remove(ctx context.Context) (time.Duration, error) {
	if !slices.Contains(p.d.Finalizers, fleetv1.BundleDeploymentFinalizer) {
		return 0, nil
	}
	err := p.uninstall(ctx)
	stop, is := errors.AsType[*setback](err)
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case err == nil:
	case isHopeless(p.d, err, time.Now()):
		p.Manager.Event(p.d, corev1.EventTypeWarning, "LeftBehind", fmt.Sprintf("Objects of the bundle may remain on cluster %s: %v", p.d.Spec.Cluster, err))
	case is:
		reportUnapplied(p.d, stop)
		return removalRetry, p.save(ctx)
	default:
		return 0, err
	}
	return 0, p.Release(ctx, p.d, fleetv1.BundleDeploymentFinalizer)
}

// isHopeless reports whether to give a removal up: a finalizer must not hold a tenant's namespace or workspace for ever.
func isHopeless(d *fleetv1.BundleDeployment, cause error, now time.Time) bool {
	return fleethub.IsUnusable(cause) || now.Sub(d.DeletionTimestamp.Time) >= fleethub.RemovalPatience
}

// keepsResources asks the Bundle and the GitRepo too: a pause or a rollout may have held their word back.
func (p *pass) keepsResources() bool {
	b, hasBundle := p.Bundles.Get(fleethub.Beside(p.d, p.d.Spec.Bundle))
	repo, hasRepo := p.GitRepos.Get(fleethub.Beside(p.d, p.d.Spec.Source.GitRepo))
	return p.d.Spec.Options.KeepResources || hasBundle && b.Spec.KeepResources || hasRepo && repo.Spec.KeepResources
}

// deletesNamespace asks the Bundle too, for the same reason.
func (p *pass) deletesNamespace() bool {
	b, hasBundle := p.Bundles.Get(fleethub.Beside(p.d, p.d.Spec.Bundle))
	return p.d.Spec.Options.DeleteNamespace && (!hasBundle || b.Spec.DeleteNamespace ||
		slices.ContainsFunc(b.Spec.Targets, func(t fleetv1.BundleTarget) bool { return t.DeleteNamespace }))
}

func (p *pass) uninstall(ctx context.Context) error {
	status := &p.d.Status
	if p.keepsResources() || len(status.Resources) == 0 && status.AppliedDeploymentID == "" {
		return nil
	}
	if err := p.connect(ctx); err != nil {
		return err
	}
	v, err := p.deleteHooks(ctx)
	if err != nil {
		return err
	}
	live, err := p.follow(ctx, "objects", v.refs(status.Resources))
	if err != nil {
		return err
	}
	hooks := p.startHooks(v, live, "delete")
	if err := hooks.run(ctx, "pre"); err != nil {
		return err
	}
	if err := p.prune(ctx, live, nil); err != nil {
		return err
	}
	if err := hooks.run(ctx, "post"); err != nil {
		return err
	}
	return p.deleteNamespace(ctx)
}

// deleteHooks returns a version with the hooks alone. A bundle that no longer renders is removed without them.
func (p *pass) deleteHooks(ctx context.Context) (*version, error) {
	if !p.d.Status.Hooks.OnDelete {
		return &version{}, nil
	}
	v, err := p.render(ctx)
	if err == nil {
		return &version{hooks: v.hooks}, nil
	}
	if _, is := errors.AsType[*setback](err); !is || target.IsUnreachable(err) || ctx.Err() != nil {
		return nil, err
	}
	p.Manager.Event(p.d, corev1.EventTypeWarning, "HooksSkipped", "The bundle is removed without its hooks: "+err.Error())
	p.d.Status.Hooks.OnDelete = false
	return &version{}, nil
}

func (p *pass) deleteNamespace(ctx context.Context) error {
	name := manifest.Namespace(&p.d.Spec.Options)
	if !p.deletesNamespace() || !manifest.MayDeleteNamespace(name) {
		return nil
	}
	namespace, err := p.server.Get(ctx, namespaceRef(name))
	if err == nil && namespace != nil && namespace.GetDeletionTimestamp() == nil {
		err = p.delete(ctx, namespace)
	}
	if err != nil {
		return failure(fleetv1.ReasonApplyFailed, err)
	}
	return nil
}
