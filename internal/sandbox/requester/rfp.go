package requester

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kcp-tender/tender/internal/market"
)

// RFPOptions describe an RFP. The zero value is a good RFP for a VM of the default size.
type RFPOptions struct {
	VM market.VM
	// Payload stands in place of VM.
	Payload market.Typed
	// Policy is written in the reference's spelling, and Policies in the Go port's.
	// Each needs its NSID; RequesterDID and CreatedAt are filled in where empty.
	Policy   *market.Policy
	Policies []market.Policy
	// CreatedAt is now by default.
	CreatedAt time.Time
	// SubmitBid stands in place of the requester's endpoint: try URL or DeadEndpoint.
	SubmitBid string
	// NoSubmitBid leaves the endpoint out.
	NoSubmitBid bool
	Signing     Signing
}

func (o RFPOptions) payload() market.Typed {
	if o.Payload != nil {
		return o.Payload
	}
	o.VM.Role, o.VM.CreatedAt = cmp.Or(o.VM.Role, "sandbox"), cmp.Or(o.VM.CreatedAt, now())
	return o.VM
}

// PostRFP writes an RFP with its payload and policies. It notifies nobody.
func (r *Requester) PostRFP(ctx context.Context, opts RFPOptions) (*market.Record, error) {
	b := r.batch()
	rfp := market.RFP{Payload: b.add(opts.payload(), Unsigned), Domain: "compute", CreatedAt: now()}
	if !opts.CreatedAt.IsZero() {
		rfp.CreatedAt = market.Timestamp(opts.CreatedAt)
	}
	if !opts.NoSubmitBid {
		rfp.SubmitBid = cmp.Or(opts.SubmitBid, r.bidEndpoint)
	}
	addPolicy := func(policy market.Policy) market.Ref {
		policy.RequesterDID, policy.CreatedAt = cmp.Or(policy.RequesterDID, r.DID()), cmp.Or(policy.CreatedAt, rfp.CreatedAt)
		return b.add(policy, Unsigned)
	}
	if opts.Policy != nil {
		rfp.Policy = new(addPolicy(*opts.Policy))
	}
	for _, policy := range opts.Policies {
		rfp.Policies = append(rfp.Policies, addPolicy(policy))
	}
	b.add(rfp, opts.Signing)
	return b.commit(ctx)
}

// Offering is a bidder's offering.
type Offering struct {
	market.Offering
	DID string
}

// Offerings finds the offerings of some bidders that apply to a payload, such as market.NSIDVM.
func (r *Requester) Offerings(ctx context.Context, payloadNSID string, dids ...string) ([]Offering, error) {
	var found []Offering
	for _, did := range dids {
		// A bidder keeps one offering, so one page is plenty.
		page, err := r.network.List(ctx, did, market.NSIDOffering, "")
		if err != nil {
			return nil, err
		}
		for _, record := range page.Records {
			var offering market.Offering
			if record.Decode(&offering) == nil && slices.Contains(offering.AppliesTo, payloadNSID) {
				found = append(found, Offering{offering, did})
			}
		}
	}
	return found, nil
}

// SubmitRFP tells a bidder's endpoint of an RFP.
func (r *Requester) SubmitRFP(ctx context.Context, endpoint string, rfp market.Ref, options ...TokenOption) (*Reply, error) {
	return r.Call(ctx, endpoint, market.NSIDSubmitRFP, market.SubmitRFPInput{RFPURI: rfp.URI, RFPCID: rfp.CID}, options...)
}

// FetchBid reads a bid from its author's repository and verifies it, for one that was never submitted.
func (r *Requester) FetchBid(ctx context.Context, ref market.Ref) (Bid, error) {
	record, err := r.network.Fetch(ctx, ref)
	if err != nil {
		return Bid{}, err
	}
	bid := Bid{Record: record}
	return bid, r.verify(ctx, record, &bid.Fields)
}
