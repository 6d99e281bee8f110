package bid

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

// facts are what one step observed or did outside kcp. The zero value is "nothing new".
type facts struct {
	// bidder names the Bidder that the Bid belongs to.
	bidder string
	// waiting is why the Bid cannot be published just now.
	waiting *trade.Cause
	// failure is why it never can be, or cannot be won.
	failure *trade.Cause
	// decidedAt is when the verdict and the RFP passed their checks.
	decidedAt time.Time
	// published is set when the bid is known to be in the Bidder's repository.
	published *publication
	// submit is the state of the bid's delivery after a try.
	submit *api.Delivery
	// accept is a verified accept of this bid, for which capacity is reserved.
	accept *api.RecordRef
	// rival is a verified accept of another bid.
	rival *api.RecordRef

	contractFacts
}

type publication struct {
	bid      api.RecordRef
	endpoint string // The RFP's submitBid.
	spec     string // The digest of the spec that was published.
}

// advance returns a Bid's next status. It is the whole lifecycle, and it is
// pure: when a guarded write loses, the same facts are applied to the winner's state.
func advance(bid *api.Bid, f facts, now time.Time) api.BidStatus {
	s := &draft{BidStatus: *bid.Status.DeepCopy(), bid: bid, now: now}
	s.Phase = cmp.Or(s.Phase, api.PhaseDeciding)
	if s.Timings.RFPSeenAt == "" {
		seen, _ := arrival(bid)
		s.Timings.RFPSeenAt = api.NewTimestamp(seen)
	}

	s.notePublication(f)
	if !s.Phase.Final() {
		s.settle(f)
	}
	switch s.Phase {
	case api.PhaseDeciding:
		s.wait(f.waiting)
	case api.PhaseWon:
		s.followContract(f.contractFacts)
	case api.PhaseLost, api.PhaseExpired, api.PhaseFailed:
		s.Timings.FinishedAt = cmp.Or(s.Timings.FinishedAt, s.timestamp())
	}
	s.noteSubmit(f.submit)
	s.noteEdits()
	s.observeGeneration()
	return s.BidStatus
}

// arrival is when Tender heard of a Bid's RFP or, if that is not known, when the Bid was made.
func arrival(bid *api.Bid) (at time.Time, known bool) {
	if at, known = api.Timestamp(bid.Annotations[api.SeenAtAnnotation]).Time(); known {
		return at, true
	}
	return bid.CreationTimestamp.Time, false
}

// screen judges a Deciding Bid by its spec alone. With both results nil, it may be published.
func screen(spec api.BidSpec) (waiting, failure *trade.Cause) {
	verdict := strings.ToLower(strings.TrimSpace(spec.Policy.Verdict))
	switch verdict {
	case api.VerdictDeny:
		return nil, denial(spec.Policy)
	case api.VerdictAllow, api.VerdictPending, "":
	default:
		return nil, trade.Because(api.ReasonInvalidSpec, "spec.policy.verdict %.64q is unknown: write allow, deny or pending", spec.Policy.Verdict)
	}
	switch kind := offerKind(spec); {
	case kind != api.OfferFree && kind != api.OfferX402:
		return nil, trade.Because(api.ReasonInvalidSpec, "spec.offer.kind %.64q is unknown: write free or x402", spec.Offer.Kind)
	case kind == api.OfferFree && spec.Offer.Cost != 0:
		return nil, trade.Because(api.ReasonInvalidSpec, "a free offer cannot cost %d: remove spec.offer.cost, or make the kind x402", spec.Offer.Cost)
	case spec.Offer.Cost < 0:
		return nil, trade.Because(api.ReasonInvalidSpec, "spec.offer.cost is %d, and cannot be negative", spec.Offer.Cost)
	}
	rfp := market.Ref(spec.RFP)
	if err := rfp.Validate(); err != nil {
		return nil, trade.Because(api.ReasonInvalidRFP, "spec.rfp: %v", err)
	}
	if rfp.Repo() != spec.Requester {
		return nil, trade.Because(api.ReasonInvalidRFP, "the RFP is by %s, not by spec.requester %.256q", rfp.Repo(), spec.Requester)
	}
	if verdict != api.VerdictAllow {
		return trade.Because(api.ReasonAwaitingVerdict, "waiting for a verdict: use `tender bid approve` or `tender bid deny`"), nil
	}
	return nil, nil
}

func offerKind(spec api.BidSpec) string { return strings.ToLower(strings.TrimSpace(spec.Offer.Kind)) }

func denial(policy api.Policy) *trade.Cause {
	reason, message := api.ReasonPolicyRejected, "the verdict is deny"
	if policy.Rule == decide.CheckScope {
		reason = api.ReasonScopeDenied
	}
	if policy.Rule != "" {
		message = "declined by " + policy.Rule
	}
	if policy.Message != "" {
		message += ": " + policy.Message
	}
	return trade.Because(reason, "%s", message)
}

func (s *draft) notePublication(f facts) {
	if s.Phase == api.PhaseDeciding {
		s.ClaimedBy = cmp.Or(f.bidder, s.ClaimedBy)
	}
	if !f.decidedAt.IsZero() {
		s.Timings.DecidedAt = cmp.Or(s.Timings.DecidedAt, api.NewTimestamp(f.decidedAt))
	}
	if f.published == nil {
		return
	}
	if s.Submit == nil && f.published.endpoint != "" {
		s.Submit = &api.Delivery{Endpoint: text.Message(f.published.endpoint)}
	}
	if s.Bid != nil && s.Phase != api.PhaseDeciding {
		return
	}
	s.Bid, s.PublishedSpec, s.LastError = &f.published.bid, f.published.spec, ""
	s.Timings.DecidedAt = cmp.Or(s.Timings.DecidedAt, s.timestamp())
	s.Timings.PublishedAt = cmp.Or(s.Timings.PublishedAt, s.timestamp())
	s.set(api.ConditionPublished, true, api.ReasonPublished, "the bid is in the Bidder's repository")
	if s.has(api.ConditionStalled) {
		s.set(api.ConditionStalled, false, api.ReasonPublished, "")
	}
	if s.Phase == api.PhaseDeciding {
		s.Phase, s.Message = api.PhasePublished, ""
	}
}

// settle moves an open Bid to its final phase, if it has reached one.
func (s *draft) settle(f facts) {
	if s.Phase == api.PhaseDeciding {
		if _, failure := screen(s.bid.Spec); failure != nil {
			s.close(api.PhaseFailed, failure)
			return
		}
	}
	deadline, err := s.bid.Spec.Deadline()
	switch {
	case err != nil:
		s.close(api.PhaseFailed, trade.Because(api.ReasonInvalidSpec, "%v", err))
	case !s.now.Before(deadline):
		s.close(api.PhaseExpired, s.expiry(deadline))
	case f.accept != nil && s.Bid != nil && s.bid.DeletionTimestamp == nil:
		s.Phase, s.Message, s.Accept = api.PhaseWon, "", f.accept
		s.Timings.AcceptedAt = s.timestamp()
		s.set(api.ConditionWon, true, api.ReasonAccepted, "the requester accepted this bid")
		s.set(api.ConditionConfirmed, false, api.ReasonReceiptNotDelivered,
			"the requester has not collected its receipt; unless it does, the contract ends after the Bidder's unconfirmedWinTimeout")
	case f.rival != nil:
		s.close(api.PhaseLost, trade.Because(api.ReasonLost, "the requester accepted another bid in %s", f.rival.URI))
	case f.failure != nil:
		s.close(api.PhaseFailed, f.failure)
	}
}

func (s *draft) expiry(deadline time.Time) *trade.Cause {
	message := "no accept came by " + deadline.UTC().Format(time.RFC3339)
	if s.Phase == api.PhaseDeciding {
		message = "not published by " + deadline.UTC().Format(time.RFC3339)
		if s.Message != "" {
			message += ": " + s.Message
		}
	}
	return trade.Because(api.ReasonDeadline, "%s", message)
}

// close ends a Bid that did not win.
func (s *draft) close(phase api.BidPhase, cause *trade.Cause) {
	s.Phase, s.Message = phase, cause.Message
	s.Timings.FinishedAt = s.timestamp()
	s.set(api.ConditionWon, false, string(phase), "")
	if s.Bid == nil {
		s.set(api.ConditionPublished, false, string(phase), "")
	}
	if s.has(api.ConditionStalled) {
		s.set(api.ConditionStalled, false, string(phase), "")
	}
	switch phase {
	case api.PhaseFailed:
		s.set(api.ConditionFailed, true, cause.Reason, cause.Message)
	case api.PhaseExpired:
		s.set(api.ConditionExpired, true, cause.Reason, cause.Message)
		s.set(api.ConditionComplete, true, api.ReasonExpired, "")
	default:
		s.set(api.ConditionComplete, true, cause.Reason, cause.Message)
	}
}

// stalledAfter is the number of failed writes from which a Bid counts as stalled.
const stalledAfter = 3

// wait says why a Deciding Bid goes no further.
func (s *draft) wait(cause *trade.Cause) {
	if verdict, _ := screen(s.bid.Spec); verdict != nil {
		cause = verdict
	}
	if cause == nil {
		return
	}
	// A network error's text varies from try to try, and is not worth a write each time.
	if cause.Reason == api.ReasonRFPUnavailable && s.reason(api.ConditionPublished) == cause.Reason {
		return
	}
	s.Message = cause.Message
	s.set(api.ConditionPublished, false, cause.Reason, cause.Message)
	if cause.Reason == api.ReasonPublishFailed {
		s.PublishAttempts++
		s.LastError = cause.Message
		if s.PublishAttempts >= stalledAfter {
			s.set(api.ConditionStalled, true, cause.Reason, fmt.Sprintf("%d tries to publish have failed", s.PublishAttempts))
		}
	}
}

// noteEdits tells a tenant whose edit came too late.
func (s *draft) noteEdits() {
	switch {
	case s.PublishedSpec == "":
	case s.PublishedSpec != specDigest(s.bid.Spec):
		s.set(api.ConditionSpecIgnored, true, api.ReasonEditedAfterPublish,
			"the bid is published: of the spec, only expiresAt and ttlSecondsAfterFinished still take effect")
	default:
		s.clear(api.ConditionSpecIgnored)
	}
}

// specDigest covers the fields that have no more effect once a Bid is published.
// It is stored, so its input is spelled out here rather than following the type.
func specDigest(spec api.BidSpec) string {
	fields := []string{spec.PayloadNSID, spec.Offer.Kind, fmt.Sprint(spec.Offer.Cost), spec.Provider,
		spec.Policy.Scope, spec.Policy.Verdict, spec.Policy.Rule, spec.Policy.Message}
	for _, policy := range spec.Policy.Attached {
		fields = append(fields, policy.URI, policy.CID)
	}
	encoded, _ := json.Marshal(fields) // Strings always encode.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}
