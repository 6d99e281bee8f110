package bid

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

// transition is a change of status that is worth an Event.
type transition struct{ kind, reason, message string }

// transitions compares two states of one Bid. A Bid that is submitted at once and loses has two.
func transitions(before, after api.BidStatus) []transition {
	var all []transition
	note := func(happened bool, kind, reason, message string) {
		if happened {
			all = append(all, transition{kind, reason, message})
		}
	}
	const normal, warning = corev1.EventTypeNormal, corev1.EventTypeWarning
	became := func(kind string) string {
		if reason := reasonOf(after, kind); reason != reasonOf(before, kind) {
			return reason
		}
		return ""
	}

	if reason := became(api.ConditionPublished); after.Phase == api.PhaseDeciding && reason != "" {
		note(reason == api.ReasonAwaitingVerdict, normal, reason, after.Message)
		note(reason != api.ReasonAwaitingVerdict, warning, reason, after.Message)
	}
	if before.Bid == nil && after.Bid != nil {
		note(true, normal, string(api.PhasePublished), "published as "+after.Bid.URI)
	}
	if submit := after.Submit; submit != nil {
		switch reason := became(api.ConditionSubmitted); reason {
		case api.ReasonSubmitted:
			note(submit.Attempts > 1, normal, reason, fmt.Sprintf("the requester took the bid at try %d", submit.Attempts))
		case api.ReasonRetrying, api.ReasonRefused, api.ReasonUnresolvable:
			note(true, warning, "Submit"+reason, submit.LastError)
		case api.ReasonWindowOver:
			note(after.Phase == api.PhasePublished, warning, "Submit"+reason, "the requester never took the bid: "+submit.LastError)
		}
	}
	if before.Phase != after.Phase {
		note(after.Phase == api.PhaseWon, normal, string(after.Phase), "the requester accepted this bid")
		note(after.Phase == api.PhaseLost || after.Phase == api.PhaseExpired, normal, string(after.Phase), after.Message)
		note(after.Phase == api.PhaseFailed, warning, string(after.Phase), after.Message)
	}
	note(before.ComputeVM == "" && after.ComputeVM != "", normal, "ComputeVMCreated", "made ComputeVM "+after.ComputeVM)
	note(before.Terminated == nil && after.Terminated != nil, normal, "ContractEnded", after.Message)
	note(after.Phase == api.PhaseWon && became(api.ConditionComplete) != "", normal, "Released", "the ComputeVM is gone, and the TTL starts")
	note(became(api.ConditionSpecIgnored) != "", warning, api.ConditionSpecIgnored, "the spec was edited after the bid was published")
	return all
}
