package bundle

import (
	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleethub"
)

// maxPartitions bounds the list in a status.
const maxPartitions = 100

// report edits a Bundle's status to say how things stand once a plan is carried out.
func report(b *fleetv1.Bundle, p *plan, cycle []string) {
	deployments := make([]fleetv1.NonReadyResource, len(p.targets))
	for i := range p.targets {
		t := &p.targets[i]
		deployments[i] = fleetv1.NonReadyResource{Name: t.Cluster.Name, State: p.member(t).State(p.settings.Paused)}
		if d := p.deployments[t.name]; t.Err != nil {
			deployments[i].Message = t.Err.Error()
		} else if d != nil {
			deployments[i].Message = fleethub.Complaint(d.Status.Conditions, d.Generation)
		}
	}
	b.Status = fleetv1.BundleStatus{
		Conditions: b.Status.Conditions, ObservedGeneration: b.Generation,
		Summary:     fleethub.Summarize(p.step.Counts, deployments),
		Unavailable: p.step.Unavailable, MaxUnavailable: p.step.MaxUnavailable,
		UnavailablePartitions: p.step.UnavailablePartitions, MaxUnavailablePartitions: p.step.MaxUnavailablePartitions,
		Display: fleetv1.BundleDisplay{
			ReadyClusters: fleethub.Fraction(p.step.Counts.Ready, p.step.Counts.DesiredReady), State: rollout.Worst(p.step.Counts),
		},
	}
	for _, part := range p.step.Partitions[:min(len(p.step.Partitions), maxPartitions)] {
		b.Status.Partitions = append(b.Status.Partitions, fleetv1.PartitionStatus{
			Name: part.Name, Count: len(part.Clusters), MaxUnavailable: part.MaxUnavailable, Unavailable: part.Unavailable, Summary: part.Counts,
		})
	}
	conditions := fleethub.Conditions{List: &b.Status.Conditions, Generation: b.Generation}
	if cycle != nil {
		conditions.False(fleetv1.ConditionReady, fleetv1.ReasonInvalidBundle, bundle.CycleMessage(cycle))
	} else {
		conditions.Ready(b.Status.Summary)
	}
	conditions.Ignored(bundle.Inert(&b.Spec.BundleSettings))
}

// reportMistake says why nothing was changed. The counts stay as they were.
func reportMistake(b *fleetv1.Bundle, mistake error) {
	b.Status.ObservedGeneration = b.Generation
	fleethub.Conditions{List: &b.Status.Conditions, Generation: b.Generation}.False(fleetv1.ConditionReady, fleetv1.ReasonInvalidBundle, mistake.Error())
}

// cycle returns the way by which a bundle waits for itself through those of other GitRepos, if it does.
func (r reconciler) cycle(p *plan) []string {
	if len(p.settings.DependsOn) == 0 || p.step.Counts.WaitApplied == 0 {
		return nil
	}
	var nodes []rollout.Node
	for _, other := range r.Bundles.Around(p.bundle) {
		if len(other.Spec.DependsOn) > 0 {
			nodes = append(nodes, rollout.Node{Name: other.Name, Labels: other.Labels, DependsOn: other.Spec.DependsOn})
		}
	}
	return rollout.Cycles(nodes)[p.bundle.Name]
}
