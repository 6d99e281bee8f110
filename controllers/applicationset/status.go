package applicationset

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/controllers/applicationset/rollout"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/workspace"
)

type fault struct{ reason, message string }

// outcome is what a pass has to report.
type outcome struct {
	// fault is nil if all is well. ungenerated says that it kept the Applications from being worked out.
	fault       *fault
	ungenerated bool

	applications int
	notes        []string
	// rollout is nil if the pass did not get as far as that.
	rollout []argov1.ApplicationSetApplicationStatus
}

// statusFor returns the status that tells of an outcome.
func statusFor(set *argov1.ApplicationSet, result outcome, now *metav1.Time) argov1.ApplicationSetStatus {
	status := argov1.ApplicationSetStatus{ObservedGeneration: set.Generation}
	add := func(conditionType argov1.ApplicationSetConditionType, holds bool, why fault) {
		condition := argov1.ApplicationSetCondition{
			Type: conditionType, Status: argov1.ApplicationSetConditionStatusFalse,
			Reason: why.reason, Message: text.Message(why.message), LastTransitionTime: now,
		}
		if holds {
			condition.Status = argov1.ApplicationSetConditionStatusTrue
		}
		for _, old := range set.Status.Conditions {
			if old.Type == condition.Type && old.Status == condition.Status && old.LastTransitionTime != nil {
				condition.LastTransitionTime = old.LastTransitionTime
			}
		}
		status.Conditions = append(status.Conditions, condition)
	}

	overall := fault{argov1.ApplicationSetReasonApplicationSetUpToDate, "all Applications are as the template says"}
	if result.fault != nil {
		overall = *result.fault
	}
	generation := overall
	if !result.ungenerated {
		said := append([]string{fmt.Sprintf("the generators give %d Application(s)", result.applications)}, result.notes...)
		generation = fault{argov1.ApplicationSetReasonParametersGenerated, strings.Join(said, "; ")}
	}
	add(argov1.ApplicationSetConditionErrorOccurred, result.fault != nil, overall)
	add(argov1.ApplicationSetConditionParametersGenerated, !result.ungenerated, generation)
	add(argov1.ApplicationSetConditionResourcesUpToDate, result.fault == nil, overall)
	if !isRolling(set) {
		return status
	}

	if status.ApplicationStatus = result.rollout; result.rollout == nil {
		status.ApplicationStatus = set.Status.ApplicationStatus
	}
	if step, unfinished := rollout.Current(status.ApplicationStatus); unfinished {
		add(argov1.ApplicationSetConditionRolloutProgressing, true,
			fault{argov1.ApplicationSetReasonApplicationSetModified, "the rollout is at step " + step})
	} else if result.rollout != nil {
		add(argov1.ApplicationSetConditionRolloutProgressing, false,
			fault{argov1.ApplicationSetReasonApplicationSetRolloutComplete, "the Applications of all steps are Healthy"})
	} else {
		add(argov1.ApplicationSetConditionRolloutProgressing, false, overall)
	}
	return status
}

func hasError(set *argov1.ApplicationSet) bool { return errorOf(set.Status) != nil }

func errorOf(status argov1.ApplicationSetStatus) *fault {
	i := slices.IndexFunc(status.Conditions, func(c argov1.ApplicationSetCondition) bool {
		return c.Type == argov1.ApplicationSetConditionErrorOccurred && c.Status == argov1.ApplicationSetConditionStatusTrue
	})
	if i < 0 {
		return nil
	}
	return &fault{status.Conditions[i].Reason, status.Conditions[i].Message}
}

// report stores the status, if it has changed.
func (p *pass) report(ctx context.Context, result outcome) error {
	status := statusFor(p.set, result, new(metav1.Now()))
	if equality.Semantic.DeepEqual(status, p.set.Status) {
		return nil
	}
	before, set := errorOf(p.set.Status), p.set.DeepCopy()
	set.Status = *status.DeepCopy()
	if err := p.kube.Status().Patch(ctx, set, client.MergeFromWithOptions(p.set, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	p.set = set
	if now := errorOf(status); now != nil && (before == nil || *before != *now) {
		p.manager.Event(set, corev1.EventTypeWarning, now.reason, now.message)
	}
	return nil
}

// reportUnreadable keeps a set with a value of the wrong type in a generator's template from claiming to be up to date.
// Its status cannot be read either, so the patch has no time in it: sent again, it changes nothing.
func (r *reconciler) reportUnreadable(ctx context.Context, set *argov1.ApplicationSet) error {
	req := workspace.RequestFor(set)
	r.tracker.forget(req)
	c, err := r.manager.Client(req.Cluster)
	if err != nil {
		return err
	}
	if set.DeletionTimestamp != nil {
		return workspace.RemoveFinalizer(ctx, c, set, argov1.ResourcesFinalizerName)
	}
	_, cause := r.sets.Unreadable(req)
	why := &fault{argov1.ApplicationSetReasonApplicationValidationError, fmt.Sprintf("the set cannot be read: %v", cause)}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]string{"resourceVersion": set.ResourceVersion},
		"status":   statusFor(set, outcome{fault: why, ungenerated: true}, nil),
	})
	if err != nil {
		return err
	}
	target, err := workspace.Untyped(c, set)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(c.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)))
}
