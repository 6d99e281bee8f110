// Package rollout is the arithmetic of a rollout: from how a bundle stands on its
// clusters to which of them get the newest version now. It is pure.
package rollout

import (
	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
)

// Deployment is how a bundle stands on one cluster.
type Deployment struct {
	// Given is the ID of the version that the cluster is to apply, and Applied that of the last one that it did.
	Given, Applied string
	// Failed is set if the last attempt at Given failed.
	Failed bool
	// Ready is set if the cluster can be reached and its objects are healthy.
	Ready bool
	// Modified is set if they have drifted.
	Modified bool
}

// Member is a cluster that should have the bundle.
type Member struct {
	Cluster targeting.Cluster
	// Wanted is the ID of the newest version. It is empty if that could not be worked out for this cluster.
	Wanted string
	// Deployment is nil until the cluster has been given a version.
	Deployment *Deployment
}

// State sums the member up, for a bundle that is paused or not.
func (m Member) State(paused bool) v1alpha1.BundleState {
	d := m.Deployment
	switch {
	case m.Wanted == "" || d != nil && d.Failed:
		return v1alpha1.ErrApplied
	case d == nil && (paused || m.Cluster.Spec.Paused):
		return v1alpha1.OutOfSync
	case d == nil:
		return v1alpha1.Pending
	case d.Applied != d.Given:
		return v1alpha1.WaitApplied
	case d.Given != m.Wanted:
		return v1alpha1.OutOfSync
	case !d.Ready:
		return v1alpha1.NotReady
	case d.Modified:
		return v1alpha1.Modified
	}
	return v1alpha1.Ready
}

// unavailable is false for a cluster with no deployment, which has nothing that could be down.
func (m Member) unavailable() bool {
	d := m.Deployment
	return d != nil && (d.Failed || !d.Ready || d.Applied != d.Given)
}

func (m Member) outdated() bool {
	return m.Deployment == nil || m.Deployment.Given != m.Wanted
}

// States lists every state, worst first.
func States() []v1alpha1.BundleState {
	return []v1alpha1.BundleState{
		v1alpha1.ErrApplied, v1alpha1.WaitApplied, v1alpha1.Modified, v1alpha1.OutOfSync,
		v1alpha1.Pending, v1alpha1.NotReady, v1alpha1.Ready,
	}
}

func counter(counts *v1alpha1.StateCounts, state v1alpha1.BundleState) *int {
	switch state {
	case v1alpha1.ErrApplied:
		return &counts.ErrApplied
	case v1alpha1.WaitApplied:
		return &counts.WaitApplied
	case v1alpha1.Modified:
		return &counts.Modified
	case v1alpha1.OutOfSync:
		return &counts.OutOfSync
	case v1alpha1.NotReady:
		return &counts.NotReady
	case v1alpha1.Ready:
		return &counts.Ready
	}
	return &counts.Pending
}

// Count adds one deployment. An unknown state counts as Pending.
func Count(counts *v1alpha1.StateCounts, state v1alpha1.BundleState) {
	counts.DesiredReady++
	*counter(counts, state)++
}

// Add adds counts to a sum.
func Add(sum *v1alpha1.StateCounts, counts v1alpha1.StateCounts) {
	sum.DesiredReady += counts.DesiredReady
	for _, state := range States() {
		*counter(sum, state) += *counter(&counts, state)
	}
}

// Worst is the worst state counted, or Ready if none was.
func Worst(counts v1alpha1.StateCounts) v1alpha1.BundleState {
	for _, state := range States() {
		if *counter(&counts, state) > 0 {
			return state
		}
	}
	return v1alpha1.Ready
}
