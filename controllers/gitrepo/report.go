package gitrepo

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleethub"
)

const maxBundleErrors = 20

// observation is what a status is made from.
type observation struct {
	failure *problem
	reading *reading
	refused map[string]string
	bundles []*fleetv1.Bundle
}

// report edits a GitRepo's status.
func report(repo *fleetv1.GitRepo, seen observation) {
	status := &repo.Status
	conditions := fleethub.Conditions{List: &status.Conditions, Generation: repo.Generation}
	status.ObservedGeneration, status.LastHandledRefresh = repo.Generation, repo.Annotations[fleetv1.RefreshAnnotation]
	summarize(status, seen.bundles)

	if seen.failure == nil {
		conditions.True(fleetv1.ConditionGitPolling)
	} else {
		conditions.False(fleetv1.ConditionGitPolling, seen.failure.reason, seen.failure.message)
	}

	cause := seen.failure
	switch {
	case seen.reading != nil:
		mistakes := seen.mistakes()
		status.Commit, status.BundleErrors = seen.reading.commit, mistakes[:min(len(mistakes), maxBundleErrors)]
		if len(mistakes) == 0 {
			conditions.Set(fleetv1.ConditionAccepted, metav1.ConditionTrue, fleetv1.ReasonSucceeded, seen.warning())
			break
		}
		conditions.False(fleetv1.ConditionAccepted, fleetv1.ReasonInvalidBundle, andMore(mistakes))
		if cause == nil {
			cause = &problem{fleetv1.ReasonInvalidBundle, andMore(mistakes)}
		}
	case cause.reason == fleetv1.ReasonInvalidSpec:
		conditions.False(fleetv1.ConditionAccepted, cause.reason, cause.message)
	default:
		conditions.Set(fleetv1.ConditionAccepted, metav1.ConditionUnknown, cause.reason, "the repository has not been read")
	}

	if cause == nil {
		cause = seen.straggler()
	}
	if cause == nil {
		conditions.Ready(status.Summary)
	} else {
		conditions.False(fleetv1.ConditionReady, cause.reason, cause.message)
	}
	conditions.Ignored(ignoredFields(&repo.Spec))
}

func summarize(status *fleetv1.GitRepoStatus, bundles []*fleetv1.Bundle) {
	summaries := map[string]fleetv1.BundleSummary{}
	var clusters, behind int
	for _, b := range bundles {
		if summary := b.Status.Summary; b.DeletionTimestamp == nil {
			summaries[b.Name] = summary
			clusters, behind = max(clusters, summary.DesiredReady), max(behind, summary.DesiredReady-summary.Ready)
		}
	}
	status.Summary = fleethub.Merge(summaries, func(bundle, cluster string) string { return bundle + "/" + cluster })
	status.DesiredReadyClusters, status.ReadyClusters = clusters, clusters-behind
	status.Display = fleetv1.GitRepoDisplay{
		ReadyBundleDeployments: fleethub.Fraction(status.Summary.Ready, status.Summary.DesiredReady),
		State:                  rollout.Worst(status.Summary.StateCounts),
	}
}

func (o observation) mistakes() (mistakes []string) {
	add := func(message string) { mistakes = append(mistakes, fleethub.Message(message)) }
	if o.reading.unreadable != nil {
		add(o.reading.unreadable.Error())
	}
	for _, b := range o.reading.bundles {
		for _, mistake := range b.Mistakes {
			add(mistake.Error())
		}
		if b.unpinned != nil {
			add(fmt.Sprintf("bundle %s: %v", b.Name, b.unpinned))
		}
		if cause := o.refused[b.Name]; cause != "" {
			add(fmt.Sprintf("bundle %s: %s", b.Name, cause))
		}
	}
	return mistakes
}

func (o observation) warning() string {
	var warnings []string
	for _, b := range o.reading.bundles {
		for _, warning := range b.Warnings {
			warnings = append(warnings, warning.Error())
		}
	}
	return andMore(warnings)
}

func andMore(messages []string) string {
	switch len(messages) {
	case 0:
		return ""
	case 1:
		return messages[0]
	}
	return fmt.Sprintf("%s (and %d more)", messages[0], len(messages)-1)
}

// straggler names a bundle whose counts do not tell the whole truth: it has not caught up with the commit, or cannot be rolled out.
func (o observation) straggler() *problem {
	for _, b := range o.reading.bundles {
		at := slices.IndexFunc(o.bundles, func(stored *fleetv1.Bundle) bool { return stored.Name == b.Name })
		if at < 0 || o.bundles[at].Status.ObservedGeneration != o.bundles[at].Generation {
			return &problem{string(fleetv1.Pending), fmt.Sprintf("the rollout of bundle %s has not begun", b.Name)}
		}
		if ready := meta.FindStatusCondition(o.bundles[at].Status.Conditions, fleetv1.ConditionReady); ready != nil && ready.Reason == fleetv1.ReasonInvalidBundle {
			return &problem{ready.Reason, fmt.Sprintf("bundle %s: %s", b.Name, ready.Message)}
		}
	}
	return nil
}

func ignoredFields(spec *fleetv1.GitRepoSpec) []string {
	return fleethub.Set(map[string]bool{
		"spec.imageScanInterval":                       spec.ImageScanInterval != "",
		"spec.ociRegistrySecret":                       spec.OCIRegistrySecret != "",
		"spec.webhookSecret":                           spec.WebhookSecret != "",
		"spec.correctDrift.keepFailHistory":            spec.CorrectDrift != nil && spec.CorrectDrift.KeepFailHistory,
		"spec.helmSecretName without helmRepoURLRegex": spec.HelmSecretName != "" && spec.HelmRepoURLRegex == "",
	})
}

func (r reconciler) announce(repo *fleetv1.GitRepo, before *fleetv1.GitRepoStatus) {
	if repo.Status.Commit != before.Commit {
		r.Manager.Event(repo, corev1.EventTypeNormal, "GotNewCommit", repo.Status.Commit)
	}
	r.Warn(repo, before.Conditions, repo.Status.Conditions, fleetv1.ConditionGitPolling, fleetv1.ConditionAccepted)
}
