package bid

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

// draft is the status that advance is working out.
type draft struct {
	api.BidStatus
	bid *api.Bid
	now time.Time
}

var ownConditions = []string{
	api.ConditionPublished, api.ConditionSubmitted, api.ConditionStalled, api.ConditionWon, api.ConditionConfirmed,
	api.ConditionReleasing, api.ConditionExpired, api.ConditionFailed, api.ConditionComplete, api.ConditionSpecIgnored,
}

func (s *draft) timestamp() api.Timestamp { return api.NewTimestamp(s.now) }

func (s *draft) set(kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&s.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: message,
		LastTransitionTime: metav1.NewTime(s.now.Truncate(time.Second)),
	})
}

func (s *draft) clear(kind string) { meta.RemoveStatusCondition(&s.Conditions, kind) }

func (s *draft) has(kind string) bool { return meta.FindStatusCondition(s.Conditions, kind) != nil }

func (s *draft) reason(kind string) string { return reasonOf(s.BidStatus, kind) }

func reasonOf(status api.BidStatus, kind string) string {
	if condition := meta.FindStatusCondition(status.Conditions, kind); condition != nil {
		return condition.Reason
	}
	return ""
}

// observeGeneration keeps `kubectl wait` working after an edit: it ignores a condition of an older generation.
func (s *draft) observeGeneration() {
	for i, condition := range s.Conditions {
		if slices.Contains(ownConditions, condition.Type) {
			s.Conditions[i].ObservedGeneration = s.bid.Generation
		}
	}
}
