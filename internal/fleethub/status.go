package fleethub

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// ListLimit is how many examples a list in a status gives.
	ListLimit = 10
	// messageLimit leaves room for a bundle, a cluster, an object and a server's refusal.
	messageLimit = 1024
	// summaryInterval is the least time between two writes that only move counts.
	summaryInterval = time.Second
)

// Message makes text fit for a status.
func Message(message string) string { return text.Clean(message, messageLimit) }

// Conditions edits the conditions of one generation of an object.
type Conditions struct {
	List       *[]metav1.Condition
	Generation int64
}

// Set sets a condition.
func (c Conditions) Set(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(c.List, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: Message(message), ObservedGeneration: c.Generation,
	})
}

// True makes a condition true.
func (c Conditions) True(kind string) { c.Set(kind, metav1.ConditionTrue, fleetv1.ReasonSucceeded, "") }

// False makes a condition false.
func (c Conditions) False(kind, reason, message string) {
	c.Set(kind, metav1.ConditionFalse, reason, message)
}

// Ready sets Ready by the worst state in a summary.
func (c Conditions) Ready(summary fleetv1.BundleSummary) {
	worst := rollout.Worst(summary.StateCounts)
	if worst == fleetv1.Ready {
		c.True(fleetv1.ConditionReady)
		return
	}
	message := Fraction(summary.Ready, summary.DesiredReady) + " ready"
	if len(summary.NonReadyResources) > 0 {
		first := summary.NonReadyResources[0]
		message += strings.TrimSuffix(fmt.Sprintf("; %s is %s: %s", first.Name, first.State, first.Message), ": ")
	}
	c.False(fleetv1.ConditionReady, string(worst), message)
}

// Ignored names the fields that are set and have no effect.
func (c Conditions) Ignored(fields []string) {
	if len(fields) == 0 {
		meta.RemoveStatusCondition(c.List, fleetv1.ConditionFieldsIgnored)
		return
	}
	c.Set(fleetv1.ConditionFieldsIgnored, metav1.ConditionTrue, fleetv1.ReasonUnsupported, "no effect: "+strings.Join(fields, ", "))
}

// Fraction writes a count for a table.
func Fraction(ready, all int) string { return fmt.Sprintf("%d/%d", ready, all) }

// Summarize joins counts to the worst few of the deployments that are not Ready.
func Summarize(counts fleetv1.StateCounts, deployments []fleetv1.NonReadyResource) fleetv1.BundleSummary {
	states := rollout.States()
	deployments = slices.DeleteFunc(deployments, func(d fleetv1.NonReadyResource) bool { return d.State == fleetv1.Ready })
	slices.SortFunc(deployments, func(a, b fleetv1.NonReadyResource) int {
		// One that is held back has no message, and says less than the one that holds it back.
		return cmp.Or(cmp.Compare(min(len(b.Message), 1), min(len(a.Message), 1)),
			cmp.Compare(slices.Index(states, a.State), slices.Index(states, b.State)), cmp.Compare(a.Name, b.Name))
	})
	deployments = deployments[:min(len(deployments), ListLimit)]
	for i := range deployments {
		deployments[i].Message = Message(deployments[i].Message)
	}
	return fleetv1.BundleSummary{StateCounts: counts, NonReadyResources: deployments}
}

// Merge sums summaries. name says what a deployment is called in the sum, given its summary's key and its name there.
func Merge(summaries map[string]fleetv1.BundleSummary, name func(key, inner string) string) fleetv1.BundleSummary {
	var (
		counts      fleetv1.StateCounts
		deployments []fleetv1.NonReadyResource
	)
	for key, summary := range summaries {
		rollout.Add(&counts, summary.StateCounts)
		for _, deployment := range summary.NonReadyResources {
			deployment.Name = name(key, deployment.Name)
			deployments = append(deployments, deployment)
		}
	}
	return Summarize(counts, deployments)
}

// IsApplied reports whether the version that a cluster was last given has been applied.
func IsApplied(d *fleetv1.BundleDeployment) bool {
	return d.Status.AppliedDeploymentID == d.Spec.DeploymentID && d.Status.AppliedSequence == d.Spec.Sequence
}

// Standing is a BundleDeployment as the rollout sees it.
func Standing(d *fleetv1.BundleDeployment) *rollout.Deployment {
	standing := &rollout.Deployment{Given: d.Spec.DeploymentID, Ready: d.Status.Ready, Modified: !d.Status.NonModified}
	if IsApplied(d) && d.DeletionTimestamp == nil {
		standing.Applied = standing.Given
	}
	if deployed := meta.FindStatusCondition(d.Status.Conditions, fleetv1.ConditionDeployed); deployed != nil {
		standing.Failed = deployed.Status == metav1.ConditionFalse && deployed.ObservedGeneration == d.Generation
	}
	return standing
}

// State is how a BundleDeployment stands, by its own account.
func State(d *fleetv1.BundleDeployment) fleetv1.BundleState {
	return rollout.Member{Wanted: cmp.Or(d.Spec.StagedDeploymentID, d.Spec.DeploymentID), Deployment: Standing(d)}.State(false)
}

// Complaint is the message of a Ready condition that speaks of the given generation.
func Complaint(conditions []metav1.Condition, generation int64) string {
	if ready := meta.FindStatusCondition(conditions, fleetv1.ConditionReady); ready != nil && ready.ObservedGeneration == generation {
		return ready.Message
	}
	return ""
}

// Warn records an Event for each condition of the given types that has become false, or false for another reason.
func (h *Hub) Warn(obj client.Object, before, after []metav1.Condition, kinds ...string) {
	for _, kind := range kinds {
		was, is := meta.FindStatusCondition(before, kind), meta.FindStatusCondition(after, kind)
		if is != nil && is.Status == metav1.ConditionFalse && (was == nil || was.Reason != is.Reason) {
			h.Manager.Event(obj, corev1.EventTypeWarning, is.Reason, is.Message)
		}
	}
}

// Pace spaces the writes of a summary, which would otherwise follow each cluster's change.
type Pace struct{ last time.Time }

// Wait returns how long a write should wait, or 0 and notes it. It need not if Ready flips or is for a new generation.
func (p *Pace) Wait(before, after []metav1.Condition) time.Duration {
	was, is := meta.FindStatusCondition(before, fleetv1.ConditionReady), meta.FindStatusCondition(after, fleetv1.ConditionReady)
	same := was != nil && is != nil && was.Status == is.Status && was.ObservedGeneration == is.ObservedGeneration
	if left := summaryInterval - time.Since(p.last); same && left > 0 {
		return left
	}
	p.last = time.Now()
	return 0
}

// Set returns the fields that are set, in order.
func Set(fields map[string]bool) []string {
	maps.DeleteFunc(fields, func(_ string, set bool) bool { return !set })
	return slices.Sorted(maps.Keys(fields))
}
