// Package bundle rolls each Bundle out: it gives its version to the clusters whose turn it is, as BundleDeployments.
//
// A rollout has no memory. Each pass works out what comes next from the BundleDeployments alone.
package bundle

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// gather is how long a pass waits for the changes of more clusters, since each pass looks at all of them.
const gather = 50 * time.Millisecond

// anyBundle finds the Bundles of a namespace that depend on any other. None can have this name.
const anyBundle = "*"

type reconciler struct {
	*fleethub.Hub
	dependants fleethub.Referrers[*fleetv1.Bundle]
}

// Setup declares the controller.
func Setup(hub *fleethub.Hub) {
	dependants := hub.Bundles.Refer(func(b *fleetv1.Bundle) []string {
		if len(b.Spec.DependsOn) == 0 {
			return nil
		}
		return []string{anyBundle}
	})
	controller := errand.NewController(hub.Manager, errand.Options[*fleetv1.Bundle, fleethub.Pace]{
		Name: "bundle", For: hub.Bundles.Cache, Pass: reconciler{hub, dependants}.pass,
		Unreadable: func(ctx context.Context, b *fleetv1.Bundle) error {
			return hub.Release(ctx, b, fleetv1.BundleFinalizer)
		},
	})
	hub.Deployments.OnChange(func(before, after *fleetv1.BundleDeployment) {
		d := workspace.Either(before, after)
		controller.EnqueueAfter(fleethub.Beside(d, d.Spec.Bundle), gather)
	})
	// A cycle of dependencies can close, or open, in another GitRepo.
	hub.Bundles.OnChange(func(before, after *fleetv1.Bundle) {
		if before != nil && after != nil && equality.Semantic.DeepEqual(before.Spec.DependsOn, after.Spec.DependsOn) && maps.Equal(before.Labels, after.Labels) {
			return
		}
		fleethub.Wake(controller, gather, dependants.Find(fleethub.Beside(workspace.Either(before, after), anyBundle))...)
	})
	hub.GitRepos.OnChange(func(before, after *fleetv1.GitRepo) {
		if before == nil || after == nil || before.Spec.Paused != after.Spec.Paused {
			fleethub.Wake(controller, 0, hub.BundlesOfRepo.Find(workspace.RequestFor(workspace.Either(before, after)))...)
		}
	})
	wakeAround(hub, controller, hub.Clusters)
	wakeAround(hub, controller, hub.Groups)
	for kind, onChange := range map[string]func(func(workspace.Request)){
		fleethub.KindSecret: hub.Secrets.OnChange, fleethub.KindConfigMap: hub.ConfigMaps.OnChange,
	} {
		copiers := hub.Bundles.Refer(func(b *fleetv1.Bundle) []string { return copied(b, kind) })
		onChange(func(original workspace.Request) { fleethub.Wake(controller, 0, copiers.Find(original)...) })
	}
}

// wakeAround has a namespace's Bundles reconciled when anything but the status of a Cluster or ClusterGroup there changes.
func wakeAround[T client.Object](hub *fleethub.Hub, controller *workspace.Controller, kind fleethub.Kind[T]) {
	var none T
	kind.OnChange(func(before, after T) {
		if any(before) == any(none) || any(after) == any(none) || before.GetGeneration() != after.GetGeneration() ||
			!maps.Equal(before.GetLabels(), after.GetLabels()) || !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
			fleethub.Wake(controller, gather, hub.Bundles.Around(workspace.Either(before, after))...)
		}
	})
}

// copied names the downstream resources of one kind that any cluster may get.
func copied(b *fleetv1.Bundle, kind string) []string {
	names := fleethub.Downstream(&b.Spec.BundleDeploymentOptions, kind)
	for i := range b.Spec.Targets {
		names = append(names, fleethub.Downstream(&b.Spec.Targets[i].BundleDeploymentOptions, kind)...)
	}
	return names
}

func (r reconciler) pass(ctx context.Context, b *fleetv1.Bundle, pace *fleethub.Pace) (time.Duration, error) {
	c, err := r.Client(b)
	if err != nil {
		return 0, err
	}
	cached := r.DeploymentsOfBundle.Find(workspace.RequestFor(b))
	live := func() ([]*fleetv1.BundleDeployment, error) { return liveDeployments(ctx, c, b) }
	if b.DeletionTimestamp != nil {
		return fleethub.Dismantle(ctx, r.Hub, b, fleetv1.BundleFinalizer, cached, live)
	}

	before := b.Status.DeepCopy()
	var again time.Duration
	p, mistake := r.newPlan(ctx, b)
	if mistake == nil {
		mistake = p.decide(cached)
	}
	if mistake == nil && p.needsFreshFacts() {
		fresh, err := live()
		if err != nil {
			return 0, err
		}
		mistake = p.decide(fresh)
	}
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case mistake != nil:
		reportMistake(b, mistake)
		again = errand.Backoff
	default:
		if err := r.carryOut(ctx, p); err != nil {
			return 0, err
		}
		report(b, p, r.cycle(p))
	}

	if equality.Semantic.DeepEqual(before, &b.Status) {
		return again, nil
	}
	if wait := pace.Wait(before.Conditions, b.Status.Conditions); wait > 0 {
		return wait, nil
	}
	return again, r.WriteStatus(ctx, b)
}

func liveDeployments(ctx context.Context, c client.Client, b *fleetv1.Bundle) (deployments []*fleetv1.BundleDeployment, _ error) {
	var list fleetv1.BundleDeploymentList
	err := c.List(ctx, &list, client.InNamespace(b.Namespace), client.MatchingLabels{fleetv1.BundleLabel: fleethub.LabelValue(b.Name)})
	for i := range list.Items {
		if list.Items[i].Spec.Bundle == b.Name {
			deployments = append(deployments, &list.Items[i])
		}
	}
	return deployments, err
}
