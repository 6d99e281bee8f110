package requester

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/kcp-tender/tender/internal/market"
)

// AcceptOptions describe an accept. The zero value is a good accept of a free bid.
type AcceptOptions struct {
	Signing Signing
	// Payment is the proof of payment, from Author.ConfirmPayment.
	Payment *market.Ref
	// SubmitEvent stands in place of the requester's endpoint: try URL or DeadEndpoint.
	SubmitEvent string
	// NoSubmitEvent leaves the endpoint out.
	NoSubmitEvent bool
}

// Contract is an accept and the verified receipt for it.
type Contract struct {
	Bid     market.Ref
	Accept  *market.Record
	Receipt *market.Record
	// SubmitEvent is where the bidder takes the contract's events. It may be empty.
	SubmitEvent string
}

// Accept writes an accept of a bid and delivers it. A bidder's no is a *Refusal.
func (r *Requester) Accept(ctx context.Context, bid Bid, opts AcceptOptions) (*Contract, error) {
	if bid.Fields.SubmitAccept == "" {
		return nil, fmt.Errorf("the bid %s names no submitAccept endpoint", bid.URI)
	}
	accept, err := r.WriteAccept(ctx, bid.Fields.RFP, bid.Ref(), opts)
	if err != nil {
		return nil, err
	}
	return r.DeliverAccept(ctx, bid.Fields.SubmitAccept, accept)
}

// WriteAccept writes an accept and tells nobody. It does not check that the bid is on the RFP, or exists.
func (r *Requester) WriteAccept(ctx context.Context, rfp, bid market.Ref, opts AcceptOptions) (*market.Record, error) {
	accept := market.Accept{RFP: rfp, Bid: bid, Payload: opts.Payment, CreatedAt: now()}
	if !opts.NoSubmitEvent {
		accept.SubmitEvent = cmp.Or(opts.SubmitEvent, r.eventEndpoint)
	}
	return r.Write(ctx, accept, opts.Signing)
}

// SubmitAccept tells a bidder's endpoint of an accept, and returns whatever it answers.
func (r *Requester) SubmitAccept(ctx context.Context, endpoint string, accept market.Ref, options ...TokenOption) (*Reply, error) {
	return r.Call(ctx, endpoint, market.NSIDSubmitAccept, market.SubmitAcceptInput{AcceptURI: accept.URI, AcceptCID: accept.CID}, options...)
}

// DeliverAccept is SubmitAccept and then VerifyReceipt. A bidder's no is a *Refusal.
func (r *Requester) DeliverAccept(ctx context.Context, endpoint string, accept *market.Record, options ...TokenOption) (*Contract, error) {
	reply, err := r.SubmitAccept(ctx, endpoint, accept.Ref(), options...)
	if err != nil {
		return nil, err
	}
	var output market.SubmitAcceptOutput
	if err := reply.Decode(&output); err != nil {
		return nil, fmt.Errorf("delivering the accept %s: %w", accept.URI, err)
	}
	contract, err := r.VerifyReceipt(ctx, market.Ref{URI: output.URI, CID: output.CID}, accept)
	if err != nil {
		return nil, err
	}
	contract.SubmitEvent = output.SubmitEvent
	return contract, nil
}

// VerifyReceipt reads a receipt from its author's repository. It demands an
// inline signature and the remote proof over the accept, as the reference
// does, and also that the bid's author wrote it for this very accept.
func (r *Requester) VerifyReceipt(ctx context.Context, receipt market.Ref, accept *market.Record) (*Contract, error) {
	record, err := r.network.FetchSigned(ctx, receipt)
	if err != nil {
		return nil, fmt.Errorf("the receipt: %w", err)
	}
	if err := record.VerifyProof(accept); err != nil {
		return nil, err
	}
	var accepted market.Accept
	var confirmed market.Receipt
	if err := cmp.Or(accept.Decode(&accepted), record.Decode(&confirmed)); err != nil {
		return nil, err
	}
	if record.Repo() != accepted.Bid.Repo() || !accept.Is(confirmed.Accept) || confirmed.Bid != accepted.Bid || confirmed.RFP != accepted.RFP {
		return nil, market.Errorf(market.ErrInvalid, "%s is not the bidder's receipt for the RFP, bid and accept of %s", record.URI, accept.URI)
	}
	return &Contract{Bid: accepted.Bid, Accept: accept, Receipt: record, SubmitEvent: confirmed.SubmitEvent}, nil
}

// End writes the event that ends a contract and delivers it. A bidder's no is a *Refusal.
func (r *Requester) End(ctx context.Context, contract *Contract) (*market.Record, error) {
	if contract.SubmitEvent == "" {
		return nil, fmt.Errorf("the bidder gave no submitEvent endpoint with %s", contract.Receipt.URI)
	}
	event, err := r.WriteEnd(ctx, contract.Receipt.Ref(), Signed)
	if err != nil {
		return nil, err
	}
	reply, err := r.SubmitEvent(ctx, contract.SubmitEvent, event)
	if err != nil {
		return event, err
	}
	return event, reply.Decode(&market.SubmitRecordOutput{})
}

// WriteEnd writes the event that ends a contract, and tells nobody.
func (a *Author) WriteEnd(ctx context.Context, receipt market.Ref, signing Signing) (*market.Record, error) {
	return a.WriteEvent(ctx, receipt, market.VMDelete{Reason: "session_ended", CreatedAt: now()}, signing)
}

// WriteEvent writes an event with any payload, and tells nobody.
func (a *Author) WriteEvent(ctx context.Context, receipt market.Ref, payload market.Typed, signing Signing) (*market.Record, error) {
	b := a.batch()
	b.add(market.Event{Receipt: receipt, Payload: b.add(payload, signing), CreatedAt: now()}, signing)
	return b.commit(ctx)
}

// SubmitEvent tells a bidder's endpoint of an event, and returns whatever it
// answers. As with the reference, the copy in the call has no signatures.
func (r *Requester) SubmitEvent(ctx context.Context, endpoint string, event *market.Record, options ...TokenOption) (*Reply, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(event.Value, &members); err != nil {
		return nil, err
	}
	delete(members, "signatures")
	unsigned, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	return r.Call(ctx, endpoint, market.NSIDSubmitEvent, market.SubmitRecordInput{URI: event.URI, CID: event.CID, Record: unsigned}, options...)
}
