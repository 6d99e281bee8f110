package bid

import (
	"context"
	"errors"
	"net/http"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

// accept is an accept whose signature holds, read from its author's repository.
type accept struct {
	market.Accept
	record *market.Record
}

func (c *Controller) loadAccept(ctx context.Context, ref market.Ref) (*accept, error) {
	var a accept
	var err error
	if a.record, err = decide.FetchSigned(ctx, c.Network, ref, &a.Accept); err != nil {
		return nil, trade.Unfetchable("accept", err)
	}
	if a.RFP.Repo() != ref.Repo() {
		return nil, xrpc.Forbidden("only %s, the author of the RFP, may accept a bid on it", a.RFP.Repo())
	}
	return &a, nil
}

// watchAuction has an open Bid woken by its deadline, and by accepts in its requester's repository.
func (p *pass) watchAuction(context.Context) error {
	if p.bid.Status.Phase.Final() {
		return nil
	}
	if deadline, err := p.bid.Spec.Deadline(); err == nil {
		p.wake(deadline)
	}
	p.requesters.watch(p.acceptsTopic(), p.req, p.bid.CreationTimestamp.Time)
	return nil
}

func (p *pass) acceptsTopic() topic {
	return topic{feed{p.bid.Spec.Requester, market.NSIDAccept}, p.bid.Spec.RFP.URI}
}

// stillWaits reports whether a Bid still needs news of a collection from this replica.
func (c *Controller) stillWaits(req workspace.Request, collection string) bool {
	bid, found := c.Bids.Get(req)
	if !found || !c.Leads(req.Cluster) {
		return false
	}
	if collection == market.NSIDAccept {
		return !bid.Status.Phase.Final()
	}
	return bid.Running()
}

// followAuction acts on the accepts that were found in the requester's repository. Losers are told nothing else.
func (p *pass) followAuction(ctx context.Context) error {
	if p.bid.Status.Phase.Final() {
		return nil
	}
	found := p.requesters.found(p.acceptsTopic())
	if len(found) == 0 || p.held() {
		return nil
	}
	var rival *api.RecordRef
	for _, ref := range found {
		isRival, err := p.weigh(ctx, ref)
		if refusal, refused := errors.AsType[*xrpc.Error](err); refused && refusal.Status < http.StatusInternalServerError {
			continue // A false or unpaid accept changes nothing.
		}
		if errors.Is(err, errGone) || p.bid.Status.Phase.Final() {
			return err
		}
		if err != nil {
			p.hold(ctx, err)
			return nil
		}
		if isRival {
			rival = new(api.RecordRef(ref))
		}
	}
	if rival == nil {
		return nil
	}
	return p.commit(ctx, facts{rival: rival})
}

// weigh wins the Bid if an accept names it, and otherwise reports whether the accept is a rival's.
func (p *pass) weigh(ctx context.Context, ref market.Ref) (isRival bool, err error) {
	a, err := p.loadAccept(ctx, ref)
	if err != nil {
		return false, err
	}
	if _, err := p.rfpOf(ctx, a); err != nil {
		return false, err
	}
	if published := p.bid.Status.Bid; published != nil && published.URI != a.Bid.URI {
		return true, nil
	}
	if p.bid.Status.Bid == nil && a.Bid.RKey() != market.BidKey(a.Bid.Repo(), market.Ref(p.bid.Spec.RFP)) {
		return true, nil
	}
	if p.bid.Status.Bid == nil {
		// A Deciding Bid's record may be out already, unless the account is not its Bidder's.
		if p.bidder == nil {
			return true, nil
		}
		if did, err := p.ClaimedDID(ctx, p.bidder); err != nil || did != a.Bid.Repo() {
			return err == nil, err
		}
	}
	record, err := p.Network.Fetch(ctx, a.Bid)
	if err != nil {
		return false, trade.Unfetchable("bid", err)
	}
	if !p.owns(record) {
		return true, nil
	}
	return false, p.win(ctx, a, record)
}

// rfpOf returns the Bid's RFP, if that is the one that an accept names.
func (p *pass) rfpOf(ctx context.Context, a *accept) (*decide.RFP, error) {
	if a.record.Repo() != p.bid.Spec.Requester || a.RFP.URI != p.bid.Spec.RFP.URI {
		return nil, xrpc.InvalidRequest("the accept names another RFP than the bid does")
	}
	rfp, err := decide.LoadRFP(ctx, p.Network, market.Ref(p.bid.Spec.RFP))
	if err != nil {
		return nil, trade.Unfetchable("RFP", err)
	}
	if !rfp.Record.Is(a.RFP) {
		return nil, xrpc.InvalidRequest("the accept names another version of the RFP than the bid does")
	}
	return rfp, nil
}

// win makes the Bid Won by an accept of its record, or says why it cannot be. It can be repeated.
func (p *pass) win(ctx context.Context, a *accept, record *market.Record) error {
	if !p.isOpen() {
		if err := p.confirmClosure(ctx); err != nil {
			return err
		}
		if !p.isOpen() {
			return p.outcome(a)
		}
	}
	rfp, err := p.rfpOf(ctx, a)
	if err != nil {
		return err
	}
	// No receipt could follow a win without the account.
	if account, err := p.account(ctx); err != nil {
		return err
	} else if account.DID() != record.Repo() {
		return xrpc.Forbidden("the bid is another bidder's")
	}
	if err := p.checkPayment(ctx, a, record); err != nil {
		return err
	}

	f := facts{published: p.publication(record, rfp)}
	err = p.Reserve(ctx, p.bidder, p.bid, rfp.Resources)
	if full, isFull := errors.AsType[*trade.Cause](err); isFull {
		f.failure = full
	} else if err != nil {
		return err
	} else {
		f.accept = new(api.RecordRef(a.record.Ref()))
	}
	if err := p.commit(ctx, f); err != nil {
		return err
	}
	return p.outcome(a)
}

// confirmClosure has kcp decide whether the Bid is closed, because an accept is never sent twice. The cache may
// be stale, and the write of a win that was found in time may be on its way: only a stored expiry rules that out.
func (p *pass) confirmClosure(ctx context.Context) error {
	if err := p.refresh(ctx); err != nil || p.isOpen() || p.bid.Status.Phase.Final() || p.bid.DeletionTimestamp != nil {
		return err
	}
	return p.commit(ctx, facts{})
}

func (p *pass) isOpen() bool {
	deadline, err := p.bid.Spec.Deadline()
	return !p.bid.Status.Phase.Final() && p.bid.DeletionTimestamp == nil && err == nil && time.Now().Before(deadline)
}

// outcome is nil if the Bid was won by this accept, and otherwise the refusal.
func (p *pass) outcome(a *accept) error {
	status := p.bid.Status
	switch {
	case status.Phase == api.PhaseWon && (status.Accept == nil || !a.record.Is(market.Ref(*status.Accept))):
		return xrpc.Errorf(http.StatusConflict, "BidClosed", "the bid was already won by another accept")
	case status.Phase == api.PhaseWon && !p.bid.Running():
		return xrpc.Errorf(http.StatusConflict, "ContractEnded", "the contract has ended")
	case status.Phase == api.PhaseWon:
		return nil
	case reasonOf(status, api.ConditionFailed) == api.ReasonNoCapacity:
		return xrpc.Errorf(http.StatusConflict, "NoCapacity", "the bidder has no room left")
	case status.Phase.Final():
		return xrpc.Errorf(http.StatusConflict, "BidClosed", "the bid is closed: it is %s", status.Phase)
	case p.bid.DeletionTimestamp != nil:
		return xrpc.Errorf(http.StatusConflict, "BidClosed", "the bid is being withdrawn")
	}
	return xrpc.Errorf(http.StatusConflict, "BidClosed", "the bid's deadline has passed")
}
