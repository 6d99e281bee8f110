package bundledeployment

import (
	"maps"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// anyCluster finds the waiting deployments of a whole namespace. No Cluster can have this name.
const anyCluster = "*"

// watchDependencies has the deployments that wait for others reconciled when those change.
func (r *reconciler) watchDependencies() {
	waitingOn := r.Deployments.Refer(func(d *fleetv1.BundleDeployment) []string {
		if len(d.Spec.DependsOn) == 0 || fleethub.IsApplied(d) {
			return nil
		}
		return []string{d.Spec.Cluster, anyCluster}
	})
	r.Deployments.OnChange(func(before, after *fleetv1.BundleDeployment) {
		if before != nil && after != nil && fleethub.State(before) == fleethub.State(after) {
			return
		}
		changed := workspace.Either(before, after)
		// This wakes one that has just begun to wait too, as its dependency may have become ready before the index had it.
		fleethub.Wake(r.controller, 0, waitingOn.Find(fleethub.Beside(changed, changed.Spec.Cluster))...)
	})
	r.Bundles.OnChange(func(before, after *fleetv1.Bundle) {
		if before == nil || after == nil || before.Status.ObservedGeneration != after.Status.ObservedGeneration || !maps.Equal(before.Labels, after.Labels) {
			fleethub.Wake(r.controller, 0, waitingOn.Find(fleethub.Beside(workspace.Either(before, after), anyCluster))...)
		}
	})
}

// blocked returns what the deployment waits for on its cluster, or nil.
func (p *pass) blocked() error {
	if len(p.d.Spec.DependsOn) == 0 {
		return nil
	}
	var others []rollout.Dependency
	for _, b := range p.Bundles.Around(p.d) {
		d, _ := p.Deployments.Get(fleethub.Beside(p.d, fleethub.DeploymentName(b.Name, p.d.Spec.Cluster)))
		if state, counts := dependencyState(b, d); counts && b.Name != p.d.Spec.Bundle {
			others = append(others, rollout.Dependency{Name: b.Name, Labels: b.Labels, State: state})
		}
	}
	return rollout.Blocked(p.d.Spec.DependsOn, others)
}

// dependencyState is how a bundle stands on a cluster, given its deployment there or nil.
// When one commit changes a bundle and its dependant, the old version must not pass for Ready.
func dependencyState(b *fleetv1.Bundle, d *fleetv1.BundleDeployment) (_ fleetv1.BundleState, isOnCluster bool) {
	unseen := b.Status.ObservedGeneration != b.Generation
	if d == nil {
		return fleetv1.Pending, unseen
	}
	state := fleethub.State(d)
	if state == fleetv1.Ready && (unseen || d.Spec.Source.Digest != b.Spec.Source.Digest) {
		state = fleetv1.OutOfSync
	}
	return state, true
}
