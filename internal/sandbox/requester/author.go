package requester

import (
	"context"
	"fmt"
	"time"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

// Signing is how a record is signed.
type Signing int

const (
	// Signed records carry a signature that holds, by a key that its issuer lists.
	Signed Signing = iota
	// Unsigned records carry none.
	Unsigned
	// Forged records carry one that was made for another repository.
	Forged
)

// Author writes market records to one account's repository.
type Author struct {
	session *network.Session
	signer  market.Signer
}

// As logs in to another account, to play a bidder's operator or payment service, or a rival bidder.
func (r *Requester) As(ctx context.Context, did, password string) (*Author, error) {
	return login(ctx, r.network, r.signer, did, password)
}

func login(ctx context.Context, n *network.Network, signer market.Signer, did, password string) (*Author, error) {
	session, err := n.Login(ctx, "", did, password)
	if err != nil {
		return nil, err
	}
	return &Author{session, signer}, nil
}

// DID is the account's DID.
func (a *Author) DID() string { return a.session.DID() }

// Session is the login to the account.
func (a *Author) Session() *network.Session { return a.session }

// Write creates a record under a new TID.
func (a *Author) Write(ctx context.Context, value market.Typed, signing Signing) (*market.Record, error) {
	b := a.batch()
	b.add(value, signing)
	return b.commit(ctx)
}

// Vouch records the author's opinion of a DID: "vouch" or "denounce". It replaces an earlier one.
func (a *Author) Vouch(ctx context.Context, did, kind string) (*market.Record, error) {
	record, err := market.NewRecord(market.Vouch{Kind: kind, CreatedAt: now()}, a.DID())
	if err != nil {
		return nil, err
	}
	record = record.WithKey(did)
	return record, a.session.Put(ctx, record)
}

// Associate records that a participant belongs to an operator. The service is
// market.RequesterAssociate or market.BidderAssociate.
func (a *Author) Associate(ctx context.Context, service, participant, operator string) (*market.Record, error) {
	return a.Write(ctx, market.BadgeBlueKeys{Service: service, Challenge: participant, KeyID: operator, CreatedAt: now()}, Unsigned)
}

// PromisePayment writes the accepts.x402 by which a requester asks to pay for a bid.
func (a *Author) PromisePayment(ctx context.Context, bid Bid, signing Signing) (*market.Record, error) {
	return a.Write(ctx, market.X402Accept{Bid: bid.Ref(), Payload: &bid.Fields.Payload, CreatedAt: now()}, signing)
}

// ConfirmPayment writes the receipts.x402 for a promise, as a payment service
// does in the bidder's repository. It is the proof for AcceptOptions.Payment.
func (a *Author) ConfirmPayment(ctx context.Context, promise *market.Record, signing Signing) (*market.Record, error) {
	receipt := market.X402Receipt{Accept: promise.Ref(), CreatedAt: now()}
	var err error
	if receipt.Proof, err = market.RemoteProof(receipt, promise); err != nil {
		return nil, err
	}
	return a.Write(ctx, receipt, signing)
}

// batch gathers records that refer to each other, and writes them in one commit.
type batch struct {
	*Author
	records []*market.Record
	err     error
}

func (a *Author) batch() *batch { return &batch{Author: a} }

// add returns the new record's ref. A failure is kept for commit.
func (b *batch) add(value market.Typed, signing Signing) market.Ref {
	record, err := b.encode(value, signing)
	if err != nil {
		b.err = fmt.Errorf("making a %s record: %w", value.Collection(), err)
		return market.Ref{}
	}
	b.records = append(b.records, record)
	return record.Ref()
}

// commit returns the last record that was added.
func (b *batch) commit(ctx context.Context) (*market.Record, error) {
	if b.err != nil {
		return nil, b.err
	}
	if err := b.session.Create(ctx, b.records...); err != nil {
		return nil, err
	}
	return b.records[len(b.records)-1], nil
}

func (a *Author) encode(value market.Typed, signing Signing) (*market.Record, error) {
	switch signing {
	case Unsigned:
		return market.NewRecord(value, a.DID())
	case Forged:
		record, err := a.signer.Sign(value, "did:web:elsewhere.invalid")
		if err != nil {
			return nil, err
		}
		return &market.Record{URI: market.URI(a.DID(), record.Collection(), record.RKey()), CID: record.CID, Value: record.Value}, nil
	default:
		return a.signer.Sign(value, a.DID())
	}
}

func now() string { return market.Timestamp(time.Now()) }
