package decide

import (
	"context"
	"errors"
	"time"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

// ErrUnserved is an RFP for something other than a virtual machine.
var ErrUnserved = errors.New("unserved payload")

// Reader reads the market's public records. A *network.Network is one.
type Reader interface {
	Fetch(ctx context.Context, ref market.Ref) (*market.Record, error)
	Get(ctx context.Context, did, collection, rkey string) (*market.Record, error)
	List(ctx context.Context, did, collection, cursor string) (network.Page, error)
}

// RFP is a verified request for proposal, with the machine that it asks for.
type RFP struct {
	market.RFP
	Record    *market.Record
	VM        market.VM
	Resources market.Resources
}

// LoadRFP reads an RFP from its author's repository, checks its signature and reads its payload.
func LoadRFP(ctx context.Context, reader Reader, ref market.Ref) (*RFP, error) {
	if ref.Collection() != market.NSIDRFP {
		return nil, market.Errorf(market.ErrInvalid, "%s is not a %s record", ref.URI, market.NSIDRFP)
	}
	var rfp RFP
	var err error
	if rfp.Record, err = FetchSigned(ctx, reader, ref, &rfp.RFP); err != nil {
		return nil, err
	}
	if kind := rfp.Payload.Collection(); kind != market.NSIDVM {
		return nil, market.Errorf(errors.Join(market.ErrInvalid, ErrUnserved), "the RFP asks for a %s, and only %s is served", kind, market.NSIDVM)
	}
	payload, err := reader.Fetch(ctx, rfp.Payload)
	if err == nil {
		err = payload.Decode(&rfp.VM)
	}
	if err == nil {
		rfp.Resources, err = rfp.VM.Resources()
	}
	if err != nil {
		return nil, err
	}
	return &rfp, nil
}

// FetchSigned reads a record from its author's repository, checks its signature and decodes it.
func FetchSigned(ctx context.Context, reader Reader, ref market.Ref, into market.Typed) (*market.Record, error) {
	record, err := reader.Fetch(ctx, ref)
	if err != nil {
		return nil, err
	}
	if _, err := record.Verify(); err != nil {
		return nil, err
	}
	return record, record.Decode(into)
}

// Freshness is how long an RFP is answered. No auction is known to run for nearly as long.
const Freshness = 10 * time.Minute

// IsStale reports whether the RFP is dated too far from now, either way. One without a date is not.
func (r *RFP) IsStale(now time.Time) bool {
	age, known := r.Record.Age(now)
	return known && age.Abs() > Freshness
}
