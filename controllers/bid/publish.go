package bid

import (
	"context"
	"errors"
	"strconv"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

// What a bid and a contract cost an account, in its PDS's write points.
const (
	bidPoints      = 2 * network.CreatePoints
	contractPoints = (1 + 3*2) * network.CreatePoints // A receipt, and three events with their payloads.
)

// publish writes a Deciding Bid's records, and offers them to the requester.
func (p *pass) publish(ctx context.Context) error {
	if p.bid.Status.Phase.Final() || p.bid.Status.Phase == api.PhasePublished {
		return nil
	}
	if waiting, _ := screen(p.bid.Spec); waiting != nil || advance(p.bid, facts{}, time.Now()).Phase != api.PhaseDeciding {
		return p.commit(ctx, facts{})
	}
	if p.held() {
		return nil
	}
	account, waiting, err := p.clearance(ctx)
	if err != nil {
		return err
	}
	if waiting != nil {
		return p.commit(ctx, facts{waiting: waiting})
	}

	rfp, err := decide.LoadRFP(ctx, p.Network, market.Ref(p.bid.Spec.RFP))
	switch {
	case errors.Is(err, market.ErrForged):
		return p.commit(ctx, facts{failure: trade.Because(api.ReasonInvalidSignature, "the RFP is forged: %v", err)})
	case errors.Is(err, market.ErrInvalid):
		return p.commit(ctx, facts{failure: trade.Because(api.ReasonInvalidRFP, "the RFP is not valid: %v", err)})
	case err != nil:
		p.hold(ctx, err)
		return p.commit(ctx, facts{waiting: trade.Because(api.ReasonRFPUnavailable, "the RFP cannot be fetched just now: %v", err)})
	}
	f := facts{decidedAt: time.Now()}

	// The finalizer is stored before anything that it has to clean up.
	p.bid, err = workspace.Patch(ctx, p.kube, p.bid, func(bid *api.Bid) bool {
		lacksPayload := bid.Spec.PayloadNSID != rfp.Payload.Collection()
		bid.Spec.PayloadNSID = rfp.Payload.Collection()
		return controllerutil.AddFinalizer(bid, api.BidFinalizer) || lacksPayload
	})
	if err != nil {
		return goneIfNotFound(err)
	}

	record, err := p.writeBid(ctx, account)
	switch {
	case err != nil:
		p.hold(ctx, err)
		p.ReportTrouble(p.bidder)
		f.waiting = trade.Because(api.ReasonPublishFailed, "the bid could not be written: %v", err)
	case !p.owns(record):
		f.failure = trade.Because(api.ReasonDuplicate, "another Bid has already answered this RFP for %s, as %s", account.DID(), record.URI)
	default:
		p.holds.lift(p.req)
		f.published = p.publication(record, rfp)
		return p.submitFirst(ctx, f, account, record)
	}
	return p.commit(ctx, f)
}

// clearance returns the account to publish with, or what to wait for.
func (p *pass) clearance(ctx context.Context) (*trade.Account, *trade.Cause, error) {
	if p.bidder == nil {
		return nil, p.noBidder, nil
	}
	if cause := trade.NotReady(p.bidder); cause != nil {
		return nil, cause, nil
	}
	if offerKind(p.bid.Spec) == api.OfferX402 && p.bidder.Spec.Pricing.X402 == nil {
		return nil, trade.Because(api.ReasonPricingMissing, "an x402 offer needs spec.pricing.x402 on Bidder %q", p.bidder.Name), nil
	}
	account, err := p.account(ctx)
	if fault, ok := errors.AsType[*trade.Fault](err); ok {
		// The Bidder still says that it is ready, so no change of its status may come to wake this Bid.
		p.hold(ctx, err)
		return nil, trade.Because(api.ReasonBidderNotReady, "Bidder %q is not ready: %s", p.bidder.Name, fault.Message), nil
	} else if err != nil {
		return nil, nil, err
	}
	owed := contractPoints * (1 + p.owing.Count(p.req.Cluster, p.bidder.Name))
	if remaining, resetAt, known := account.WritePoints(); known && remaining < bidPoints+owed {
		// Bids that finish meanwhile free their share, so look again before the reset.
		p.wake(resetAt)
		p.wake(time.Now().Add(longestHold))
		return nil, trade.Because(api.ReasonQuotaReserved, "what is left of the account's write quota is kept for the receipts and events of its other Bids"), nil
	}
	return account, nil, nil
}

// writeBid creates the terms and the bid, and returns the bid that the repository then holds.
func (p *pass) writeBid(ctx context.Context, account *trade.Account) (*market.Record, error) {
	key, uid, createdAt := p.recordKey(account), string(p.bid.UID), market.Timestamp(p.bid.CreationTimestamp.Time)
	var offer market.Typed = market.FreeTerms{Reason: api.OfferFree, CreatedAt: createdAt, BidUID: uid}
	if x402 := p.bidder.Spec.Pricing.X402; offerKind(p.bid.Spec) == api.OfferX402 {
		offer = market.X402Terms{
			Cost:     market.Cost(strconv.FormatInt(p.bid.Spec.Offer.Cost, 10)),
			Currency: x402.Currency, Frequency: x402.Frequency, Prepay: x402.Prepay, URL: x402.URL,
			CreatedAt: createdAt, BidUID: uid,
		}
	}
	terms, err := account.Sign(ctx, offer, market.TermsKey(key))
	if err != nil {
		return nil, err
	}
	bid, err := account.Sign(ctx, market.Bid{
		RFP: market.Ref(p.bid.Spec.RFP), Payload: terms.Ref(), SubmitAccept: p.Endpoint(p.bidder), CreatedAt: createdAt, BidUID: uid,
	}, key)
	if err != nil {
		return nil, err
	}
	return account.Ensure(ctx, terms, bid)
}

// owns reports whether a bid record was written for this Bid. One that another
// implementation wrote names no UID, and is known only by the status.
func (p *pass) owns(record *market.Record) bool {
	var bid market.Bid
	if record.Decode(&bid) != nil {
		return false
	}
	if bid.BidUID == "" {
		return p.bid.Status.Bid != nil && record.Is(market.Ref(*p.bid.Status.Bid))
	}
	return bid.BidUID == string(p.bid.UID)
}

func (p *pass) publication(record *market.Record, rfp *decide.RFP) *publication {
	return &publication{bid: api.RecordRef(record.Ref()), endpoint: rfp.SubmitBid, spec: specDigest(p.bid.Spec)}
}
