package bid

import (
	"context"
	"net/http"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

// checkPayment demands, for a bid on x402 terms, a proof of payment that the
// tenant's own payment service wrote. The terms are read from the published
// bid, since the spec may have been edited since.
func (p *pass) checkPayment(ctx context.Context, a *accept, record *market.Record) error {
	var bid market.Bid
	if err := record.Decode(&bid); err != nil {
		return trade.Unfetchable("bid", err)
	}
	if bid.Payload.Collection() != market.NSIDX402Terms {
		return nil
	}
	if a.Payload == nil || a.Payload.Repo() != record.Repo() || a.Payload.Collection() != market.NSIDX402Receipt {
		return unpaid("the accept's payload must be a %s record in the bidder's repository", market.NSIDX402Receipt)
	}

	var receipt market.X402Receipt
	proof, err := decide.FetchSigned(ctx, p.Network, *a.Payload, &receipt)
	if err != nil {
		return unproven(err)
	}
	if receipt.Accept.Repo() != p.bid.Spec.Requester {
		return unpaid("the proof of payment is for another requester")
	}
	var promise market.X402Accept
	promised, err := decide.FetchSigned(ctx, p.Network, receipt.Accept, &promise)
	if err != nil {
		return unproven(err)
	}
	if !record.Is(promise.Bid) {
		return unpaid("the proof of payment is for another bid")
	}
	return unproven(proof.VerifyProof(promised))
}

func unpaid(format string, args ...any) error {
	return xrpc.Errorf(http.StatusPaymentRequired, "PaymentRequired", format, args...)
}

func unproven(err error) error {
	switch {
	case err == nil:
		return nil
	case market.IsPermanent(err):
		return unpaid("the proof of payment is not valid: %v", err)
	}
	return trade.Unfetchable("proof of payment", err)
}
