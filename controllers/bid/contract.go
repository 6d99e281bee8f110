package bid

import (
	"context"
	"errors"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

// runContract gives a Won Bid its receipt and its ComputeVM, notices the end of
// the contract, and then removes the machine. The end is stored before it is acted on.
func (p *pass) runContract(ctx context.Context) error {
	if p.bid.Status.Phase != api.PhaseWon || p.bid.Finished() {
		return p.commitIfFinal(ctx)
	}
	if p.bid.Running() {
		f, err := p.observeContract(ctx)
		if err == nil {
			err = p.commit(ctx, facts{contractFacts: f})
		}
		if err != nil {
			return err
		}
	}
	if p.bid.Running() {
		p.watchContract()
		return nil
	}
	f, err := p.removeMachine(ctx)
	if err != nil {
		return err
	}
	return p.commit(ctx, facts{contractFacts: f})
}

// commitIfFinal keeps a finished Bid's conditions in step with edits of its spec.
func (p *pass) commitIfFinal(ctx context.Context) error {
	if !p.bid.Status.Phase.Final() {
		return nil
	}
	return p.commit(ctx, facts{})
}

func (p *pass) observeContract(ctx context.Context) (contractFacts, error) {
	f, err := p.findMachine(ctx, p.bid.Status.ComputeVM != "")
	if err != nil {
		return f, err
	}
	if p.bidder != nil {
		f.terms = &p.bidder.Spec
	}
	if p.bid.DeletionTimestamp != nil || p.held() {
		return f, nil
	}

	receipt, err := p.ensureReceipt(ctx)
	if err != nil {
		p.hold(ctx, err)
		f.writeError = text.Message("the receipt could not be written: " + err.Error())
		return f, nil
	}
	f.receipt = new(api.RecordRef(receipt))
	if f.endRequest, err = p.findEndRequest(ctx, receipt); err != nil {
		p.hold(ctx, err)
	}
	if f.endRequest != nil || f.machine != nil || p.bid.Status.ComputeVM != "" {
		return f, nil
	}

	rfp, err := decide.LoadRFP(ctx, p.Network, market.Ref(p.bid.Spec.RFP))
	if err != nil {
		p.hold(ctx, err)
		return f, nil
	}
	// No guard covers the create, so a stale cache could bring back a machine that was deleted.
	if err := p.refresh(ctx); err != nil {
		return f, err
	}
	if !p.bid.Running() || p.bid.DeletionTimestamp != nil {
		return f, nil
	}
	if p.bid.Status.ComputeVM != "" {
		return p.observeContract(ctx)
	}
	f.machine, err = p.createMachine(ctx, rfp)
	return f, err
}

// watchContract has a running Bid woken by its time limit, and by a delete that was written but never sent.
func (p *pass) watchContract() {
	status := p.bid.Status
	if p.bidder != nil {
		at, _ := timeLimit(status, &p.bidder.Spec)
		p.wake(at)
	}
	if accepted, _ := status.Timings.AcceptedAt.Time(); status.Receipt != nil {
		p.requesters.watch(p.eventsTopic(market.Ref(*status.Receipt)), p.req, accepted)
	}
}

func (p *pass) eventsTopic(receipt market.Ref) topic {
	return topic{feed{p.bid.Spec.Requester, market.NSIDEvent}, receipt.URI}
}

func (p *pass) findEndRequest(ctx context.Context, receipt market.Ref) (*endRequest, error) {
	for _, ref := range p.requesters.found(p.eventsTopic(receipt)) {
		var event market.Event
		if _, err := decide.FetchSigned(ctx, p.Network, ref, &event); err == nil {
			return &endRequest{api.RecordRef(ref), api.RecordRef(event.Payload)}, nil
		} else if !market.IsPermanent(err) {
			return nil, err
		}
	}
	return nil, nil
}

// ensureReceipt returns the contract's one receipt, and writes it if need be.
func (p *pass) ensureReceipt(ctx context.Context) (market.Ref, error) {
	status := p.bid.Status
	if status.Receipt != nil {
		return market.Ref(*status.Receipt), nil
	}
	account, a, err := p.contractParties(ctx)
	if err != nil {
		return market.Ref{}, err
	}
	receipt := market.Receipt{
		RFP: a.RFP, Bid: a.Bid, Accept: a.record.Ref(), Payload: a.Payload,
		SubmitEvent: p.Endpoint(p.bidder), CreatedAt: market.Timestamp(time.Now()), BidUID: string(p.bid.UID),
	}
	if receipt.Proof, err = market.RemoteProof(receipt, a.record); err != nil {
		return market.Ref{}, err
	}
	record, err := account.Sign(ctx, receipt, p.recordKey(account))
	if err == nil {
		record, err = account.Ensure(ctx, record)
	}
	if err != nil {
		p.ReportTrouble(p.bidder)
		return market.Ref{}, err
	}
	return record.Ref(), nil
}

// contractParties returns the account and the accept of a Won Bid. The tenant can
// write the status, so nothing is signed on its word: the accept is checked again.
func (p *pass) contractParties(ctx context.Context) (*trade.Account, *accept, error) {
	status := p.bid.Status
	if status.Accept == nil || status.Bid == nil {
		return nil, nil, errors.New("the status names no accept or no bid")
	}
	account, err := p.account(ctx)
	if err != nil {
		return nil, nil, err
	}
	a, err := p.loadAccept(ctx, market.Ref(*status.Accept))
	if err != nil {
		return nil, nil, err
	}
	if a.record.Repo() != p.bid.Spec.Requester || a.RFP.URI != p.bid.Spec.RFP.URI || a.Bid.URI != status.Bid.URI {
		return nil, nil, errors.New("status.accept is not an accept of this bid")
	}
	return account, a, nil
}
