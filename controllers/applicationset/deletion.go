package applicationset

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

// owned returns the Applications that the set controls, by name.
func (p *pass) owned() []*argov1.Application {
	apps := p.appsBySet.Find(workspace.RequestFor(p.set).Cluster, p.set.Namespace+"/"+string(p.set.UID))
	slices.SortFunc(apps, func(a, b *argov1.Application) int { return strings.Compare(a.Name, b.Name) })
	return apps
}

// prune deletes the set's Applications that a generation no longer gives.
func (p *pass) prune(ctx context.Context, g *generation) error {
	wanted := make(map[string]bool, len(g.Applications))
	for _, app := range g.Applications {
		wanted[app.Name] = true
	}
	// With its cluster's Secret gone, an Application can never clean up, and its finalizers would keep it for ever.
	stranded := func(app *argov1.Application) bool {
		return g.clusters != nil && !g.clusters.Has(app.Spec.Destination) && slices.ContainsFunc(app.Finalizers, needsCluster)
	}
	surplus := slices.DeleteFunc(p.owned(), func(app *argov1.Application) bool {
		return wanted[app.Name] || app.DeletionTimestamp != nil && !stranded(app)
	})
	if len(surplus) > 0 && g.clusters != nil {
		if err := p.store.ConfirmClusters(ctx, scopeOf(workspace.RequestFor(p.set)), *g.clusters); err != nil {
			return err
		}
	}
	for _, app := range surplus {
		p.write("Deleted", argov1.ApplicationSetReasonDeleteApplicationError, app.Name, func() error {
			app, err := workspace.Patch(ctx, p.kube, app, func(app *argov1.Application) bool {
				changed := stranded(app)
				app.Finalizers = slices.DeleteFunc(app.Finalizers, needsCluster)
				return changed
			})
			if err != nil {
				return err
			}
			return client.IgnoreNotFound(p.kube.Delete(ctx, app, client.Preconditions{UID: &app.UID, ResourceVersion: &app.ResourceVersion}))
		})
	}
	return nil
}

// release lets a deleted set go. kcp's garbage collector deletes its Applications, so a set needs no
// finalizer. If the tenant gave it one, a set that may not delete Applications first disowns them.
func (p *pass) release(ctx context.Context) error {
	if !slices.Contains(p.set.Finalizers, argov1.ResourcesFinalizerName) {
		return nil
	}
	if _, deletes := policyOf(p.set); !deletes {
		var failures []error
		for _, app := range p.owned() {
			_, err := workspace.Patch(ctx, p.kube, app, func(app *argov1.Application) bool {
				app.OwnerReferences = slices.DeleteFunc(app.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == p.set.UID })
				return true
			})
			failures = append(failures, client.IgnoreNotFound(err))
		}
		if err := errors.Join(failures...); err != nil {
			return err
		}
	}
	return workspace.RemoveFinalizer(ctx, p.kube, p.set, argov1.ResourcesFinalizerName)
}
