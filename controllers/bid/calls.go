package bid

import (
	"context"
	"errors"
	"net/http"

	"github.com/kcp-dev/logicalcluster/v3"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

var errUnknownBid = xrpc.Errorf(http.StatusNotFound, "UnknownBid", "this Bidder has no such bid")

// SubmitAccept wins a Bid, and answers with its receipt. Any replica may answer: it relies on guarded writes alone.
func (c *Controller) SubmitAccept(ctx context.Context, to xrpc.Address, _ string, input market.SubmitAcceptInput) (market.SubmitAcceptOutput, error) {
	var none market.SubmitAcceptOutput
	ctx = fair.WithPriority(ctx, fair.Immediate)
	a, err := c.loadAccept(ctx, input.Ref())
	if err != nil {
		return none, err
	}
	p, record, err := c.findBid(ctx, to, a.Bid, a.record.Repo())
	if err != nil {
		return none, err
	}
	if err := p.win(ctx, a, record); err != nil {
		return none, unknownIfGone(err)
	}
	receipt, err := p.ensureReceipt(ctx)
	if err != nil {
		return none, err
	}
	if err := p.commit(ctx, facts{contractFacts: contractFacts{receipt: new(api.RecordRef(receipt)), confirmed: true}}); err != nil {
		return none, unknownIfGone(err)
	}
	return market.SubmitAcceptOutput{ID: receipt.RKey(), URI: receipt.URI, CID: receipt.CID, SubmitEvent: c.Endpoint(p.bidder)}, nil
}

// SubmitEvent ends a contract on its requester's delete. Other kinds of event are acknowledged.
func (c *Controller) SubmitEvent(ctx context.Context, to xrpc.Address, caller string, input market.SubmitRecordInput) (market.SubmitRecordOutput, error) {
	var none market.SubmitRecordOutput
	// The copy in the call may lack its signatures.
	var event market.Event
	if _, err := decide.FetchSigned(ctx, c.Network, input.Ref(), &event); err != nil {
		return none, trade.Unfetchable("event", err)
	}
	if event.Payload.Collection() != market.NSIDVMDelete {
		return market.SubmitRecordOutput{OK: true}, nil
	}
	receipt, err := c.ownRecord(ctx, to, event.Receipt)
	var contract market.Receipt
	if errors.Is(err, errUnknownBid) || (err == nil && receipt.Decode(&contract) != nil) {
		return none, xrpc.InvalidRequest("this Bidder has no such receipt")
	} else if err != nil {
		return none, err
	}
	// The event may have been found in the repository first, and the finished Bid deleted since.
	err = unknownIfGone(c.endOnRequest(ctx, to, caller, receipt.Ref(), contract.Bid, endRequest{api.RecordRef(input.Ref()), api.RecordRef(event.Payload)}))
	if err != nil && !errors.Is(err, errUnknownBid) {
		return none, err
	}
	return market.SubmitRecordOutput{OK: true}, nil
}

func (c *Controller) endOnRequest(ctx context.Context, to xrpc.Address, caller string, receipt, bid market.Ref, request endRequest) error {
	p, _, err := c.findBid(ctx, to, bid, caller)
	if err != nil {
		return err
	}
	if err := p.refresh(ctx); err != nil {
		return err
	}
	if p.bid.Status.Phase != api.PhaseWon {
		return xrpc.InvalidRequest("the receipt is not that of a contract")
	}
	return p.commit(ctx, facts{contractFacts: contractFacts{receipt: new(api.RecordRef(receipt)), endRequest: &request}})
}

// ownRecord reads a record from the repository of the Bidder that was called.
func (c *Controller) ownRecord(ctx context.Context, to xrpc.Address, ref market.Ref) (*market.Record, error) {
	bidder, err := c.Addressed(to)
	if err != nil {
		return nil, err
	}
	account, err := c.Account(ctx, bidder)
	if err != nil {
		return nil, err
	}
	if ref.Repo() != account.DID() {
		return nil, xrpc.Forbidden("%s is another bidder's", ref.URI)
	}
	record, err := c.Network.Fetch(ctx, ref)
	if market.IsPermanent(err) {
		return nil, errUnknownBid
	}
	return record, err
}

// findBid returns the Bid for which the called Bidder wrote a bid record, if caller is its requester.
func (c *Controller) findBid(ctx context.Context, to xrpc.Address, ref market.Ref, caller string) (*pass, *market.Record, error) {
	record, err := c.ownRecord(ctx, to, ref)
	if err != nil {
		return nil, nil, err
	}
	var published market.Bid
	if record.Decode(&published) != nil {
		return nil, nil, errUnknownBid
	}
	if published.RFP.Repo() != caller {
		return nil, nil, xrpc.Forbidden("only %s, the author of the RFP, may do that", published.RFP.Repo())
	}

	cluster := logicalcluster.Name(to.Cluster)
	p, err := c.ownerAmong(c.BidsByRFP.Find(cluster, published.RFP.URI), record)
	if errors.Is(err, errUnknownBid) {
		// Another replica may have published a Bid that this one's cache has yet to see.
		var live []*api.Bid
		if live, err = c.liveCandidates(ctx, cluster, record); err == nil {
			p, err = c.ownerAmong(live, record)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if p.bidder == nil || p.bidder.Name != to.Name {
		return nil, nil, xrpc.Forbidden("the bid is another Bidder's")
	}
	return p, record, nil
}

func (c *Controller) ownerAmong(bids []*api.Bid, record *market.Record) (*pass, error) {
	for _, bid := range bids {
		if p, err := c.begin(bid); err != nil || p.owns(record) {
			return p, err
		}
	}
	return nil, errUnknownBid
}

func unknownIfGone(err error) error {
	if errors.Is(err, errGone) {
		return errUnknownBid
	}
	return err
}
