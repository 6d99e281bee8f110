package bundledeployment

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fleethub"
)

// setback is why a pass stopped short, as a condition says it.
type setback struct {
	reason string
	cause  error
	// isWait is set if nothing has failed, and a watch will tell when to go on.
	isWait bool
}

func (s *setback) Error() string { return s.cause.Error() }
func (s *setback) Unwrap() error { return s.cause }

func waiting(reason string, cause error) error { return &setback{reason, cause, true} }

func failure(reason string, cause error) error {
	if target.IsUnreachable(cause) {
		reason, cause = fleetv1.ReasonClusterUnreachable, target.Plain(cause)
	}
	return &setback{reason: reason, cause: cause}
}

// ifUnusable makes a setback of an error that is about the tenant's Secrets, and passes any other on.
func ifUnusable(err error) error {
	if fleethub.IsUnusable(err) {
		return failure(fleetv1.ReasonCredentialsUnusable, err)
	}
	return err
}

func conditionsOf(d *fleetv1.BundleDeployment) fleethub.Conditions {
	return fleethub.Conditions{List: &d.Status.Conditions, Generation: d.Generation}
}

// report puts a setback in the status, unless it is too early to believe it.
func (p *pass) report(stop *setback) (reported bool) {
	if !stop.isWait {
		p.again = errand.Backoff
	}
	if !fleethub.IsApplied(p.d) {
		reportUnapplied(p.d, stop)
		return true
	}
	if p.memory.blindSince.IsZero() {
		p.memory.blindSince = time.Now()
	}
	if left := doubt - time.Since(p.memory.blindSince); left > 0 && !fleethub.IsUnusable(stop) && p.stored.Ready && !isNewlyApplied(p.stored, &p.d.Status) {
		p.again = left
		return false
	}
	forgetLiveState(&p.d.Status)
	conditionsOf(p.d).True(fleetv1.ConditionDeployed)
	conditionsOf(p.d).False(fleetv1.ConditionMonitored, stop.reason, stop.Error())
	return true
}

func isNewlyApplied(before, after *fleetv1.BundleDeploymentStatus) bool {
	return before.AppliedSequence != after.AppliedSequence || before.AppliedContext != after.AppliedContext
}

func reportUnapplied(d *fleetv1.BundleDeployment, stop *setback) {
	deployed := metav1.ConditionFalse
	if stop.isWait {
		deployed = metav1.ConditionUnknown
	}
	forgetLiveState(&d.Status)
	conditionsOf(d).Set(fleetv1.ConditionDeployed, deployed, stop.reason, stop.Error())
	conditionsOf(d).Set(fleetv1.ConditionMonitored, metav1.ConditionUnknown, stop.reason, "")
}

func forgetLiveState(status *fleetv1.BundleDeploymentStatus) {
	status.Ready, status.NonModified, status.IncompleteState = false, false, false
	status.NonReadyStatus, status.ModifiedStatus = nil, nil
}

// conclude derives the state and the Ready condition from the rest of the status.
func conclude(d *fleetv1.BundleDeployment) {
	state := fleethub.State(d)
	if d.Status.Display.State = state; state == fleetv1.Ready {
		conditionsOf(d).True(fleetv1.ConditionReady)
	} else {
		conditionsOf(d).False(fleetv1.ConditionReady, string(state), complaint(&d.Status))
	}
}

// complaint is the weightiest thing that is wrong. A version that is merely held back has none.
func complaint(status *fleetv1.BundleDeploymentStatus) string {
	var complaints []string
	for _, kind := range []string{fleetv1.ConditionDeployed, fleetv1.ConditionMonitored} {
		if condition := meta.FindStatusCondition(status.Conditions, kind); condition != nil && condition.Status != metav1.ConditionTrue && condition.Message != "" {
			complaints = append(complaints, condition.Message)
		}
	}
	switch {
	case len(status.NonReadyStatus) > 0:
		first := status.NonReadyStatus[0]
		complaints = append(complaints, fmt.Sprintf("%s: %s", refOf(first.ResourceKey).Key, strings.Join(first.Summary.Message, ", ")))
	case len(status.ModifiedStatus) > 0:
		first, how := status.ModifiedStatus[0], "was changed on the cluster"
		if first.Exist {
			how = "is no longer this bundle's"
		} else if first.Missing {
			how = "is missing"
		}
		complaints = append(complaints, fmt.Sprintf("%s %s", refOf(first.ResourceKey).Key, how))
	}
	return strings.Join(complaints, "; ")
}
