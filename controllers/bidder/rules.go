package bidder

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

// observation is all that a Bidder's status is derived from.
type observation struct {
	endpoint, directory string
	standing            standing
	// invalid is why the Bidder's expressions do not compile.
	invalid error
	// bids are the Bidder's own, without those that finished without a win.
	bids         []*api.Bid
	reservations []api.Reservation
}

func wantsOffering(bidder *api.Bidder) bool {
	return !bidder.Spec.Suspend && bidder.DeletionTimestamp == nil
}

// isKnownUnready gives a new or just edited Bidder the benefit of the doubt: its
// offering is out before its status says so, and a requester calls only once.
func isKnownUnready(bidder *api.Bidder) bool {
	return bidder.Status.ObservedGeneration == bidder.Generation && meta.IsStatusConditionFalse(bidder.Status.Conditions, api.ConditionReady)
}

// describe returns a Bidder's next status.
func describe(bidder *api.Bidder, seen observation, now time.Time) api.BidderStatus {
	status := api.BidderStatus{
		ObservedGeneration: bidder.Generation,
		Conditions:         slices.Clone(bidder.Status.Conditions),
		DID:                seen.standing.did,
		PDS:                text.Message(seen.standing.pds),
		Directory:          seen.directory,
		Endpoint:           seen.endpoint,
		Reservations:       seen.reservations,
		InUse:              decide.Usage(seen.reservations),
	}
	for _, bid := range seen.bids {
		switch phase := bid.Status.Phase; {
		case phase == api.PhaseWon:
			status.Wins++
		case !phase.Final():
			status.OpenBids++
		}
	}
	set := func(kind string, holds metav1.ConditionStatus, reason, message string) {
		// A network error's text varies from try to try, and is not worth a write each time.
		if old := meta.FindStatusCondition(status.Conditions, kind); old != nil && old.Reason == reason &&
			old.ObservedGeneration == bidder.Generation && (reason == api.ReasonPDSUnreachable || reason == api.ReasonRateLimited) {
			message = old.Message
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: holds, Reason: reason, Message: text.Message(message),
			ObservedGeneration: bidder.Generation, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
		})
	}

	fault := seen.standing.fault
	switch {
	case bidder.DeletionTimestamp != nil:
		set(api.ConditionReady, metav1.ConditionFalse, api.ReasonDeleting, "the Bidder waits because "+unfinished(seen))
	case seen.invalid != nil:
		set(api.ConditionReady, metav1.ConditionFalse, api.ReasonInvalidRule, seen.invalid.Error())
	case fault != nil:
		set(api.ConditionReady, metav1.ConditionFalse, fault.Reason, fault.Message)
	default:
		set(api.ConditionReady, metav1.ConditionTrue, api.ReasonLoggedIn, "logged in as "+seen.standing.did)
	}
	switch {
	case fault != nil:
		set(api.ConditionOffering, metav1.ConditionUnknown, api.ReasonNotReady, "the repository cannot be reached")
	case bidder.DeletionTimestamp != nil:
		set(api.ConditionOffering, metav1.ConditionFalse, api.ReasonDeleting, "")
	case bidder.Spec.Suspend:
		set(api.ConditionOffering, metav1.ConditionFalse, api.ReasonSuspended, "spec.suspend is set")
	case seen.invalid != nil:
		set(api.ConditionOffering, metav1.ConditionFalse, api.ReasonInvalidRule, "")
	default:
		set(api.ConditionOffering, metav1.ConditionTrue, api.ReasonAdvertised, "requesters can find this Bidder")
	}
	return status
}

// unfinished says what a deleted Bidder still waits for, if anything.
func unfinished(seen observation) string {
	needy := 0
	for _, bid := range seen.bids {
		isOut := bid.Status.Phase == api.PhasePublished || (bid.Status.Phase == api.PhaseWon && !bid.Finished())
		if isOut || (bid.DeletionTimestamp != nil && slices.Contains(bid.Finalizers, api.BidFinalizer)) {
			needy++
		}
	}
	switch {
	case needy > 0:
		return fmt.Sprintf("%d of its Bids have not finished", needy)
	case seen.standing.fault != nil:
		return "its offering may still be on the market"
	}
	return ""
}
