package bidder

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// hideAccepts fails the polls of a buyer's accepts until the test ends.
func hideAccepts(t *testing.T, buyer *trading.Buyer) {
	t.Cleanup(buyer.Account.Inject(fault.Fault{
		Methods: []string{localmarket.ListRecords}, Collection: market.NSIDAccept, Status: http.StatusBadGateway,
	}).Clear)
}

func TestAPaidBidIsWonOnlyWithItsProofOfPayment(t *testing.T) {
	p := meet(t, func(spec *api.BidderSpec) {
		spec.Pricing.X402 = &api.X402Pricing{Cost: new(int64(7)), Currency: "USDC", Frequency: "hourly", Prepay: true, URL: "https://pay.example"}
	})
	terms := func(bid requester.Bid) (terms market.X402Terms) {
		record, err := p.buyer.Network().FetchSigned(t.Context(), bid.Fields.Payload)
		require.NoError(t, err)
		require.NoError(t, record.Decode(&terms))
		terms.CreatedAt, terms.BidUID = "", ""
		return terms
	}
	other := p.buyer.FirstBid(t, p.offer(t))
	require.Equal(t, market.X402Terms{Cost: "7", Currency: "USDC", Frequency: "hourly", Prepay: true, URL: "https://pay.example"}, terms(other))

	p.edit(t, `{"pricing":{"x402":{"cost":null,"costExpression":"10 * cpus + memory / GiB"}}}`)
	rfp := p.offer(t, sized(4, "8G"))
	bid := p.buyer.FirstBid(t, rfp)
	require.Equal(t, market.Cost("48"), terms(bid).Cost)

	till, err := p.buyer.As(t.Context(), p.DID, p.Account.Password())
	require.NoError(t, err)
	stranger := trading.Shared(t).NewBuyer(t)
	proof := func(payer *requester.Author, paidFor requester.Bid, promised requester.Signing, payee *requester.Author, confirmed requester.Signing) *market.Ref {
		promise, err := payer.PromisePayment(t.Context(), paidFor, promised)
		require.NoError(t, err)
		receipt, err := payee.ConfirmPayment(t.Context(), promise, confirmed)
		require.NoError(t, err)
		return new(receipt.Ref())
	}
	const signed = requester.Signed
	payer := p.buyer.Author
	promise, err := payer.PromisePayment(t.Context(), bid, signed)
	require.NoError(t, err)
	unbound, err := till.Write(t.Context(), market.X402Receipt{Accept: promise.Ref(), Proof: promise.CID}, signed)
	require.NoError(t, err)

	for name, payment := range map[string]*market.Ref{
		"none":                        nil,
		"not a receipt":               &bid.Fields.Payload,
		"one that does not exist":     {URI: market.URI(p.DID, market.NSIDX402Receipt, "3mq4gera4j323"), CID: rfp.CID},
		"written by the requester":    proof(payer, bid, signed, payer, signed),
		"for another bid":             proof(payer, other, signed, till, signed),
		"paid by someone else":        proof(stranger.Author, bid, signed, till, signed),
		"an unsigned receipt":         proof(payer, bid, signed, till, requester.Unsigned),
		"a forged promise":            proof(payer, bid, requester.Forged, till, signed),
		"without the promise's proof": new(unbound.Ref()),
	} {
		_, err := p.buyer.Accept(t.Context(), bid, requester.AcceptOptions{Payment: payment})
		var refusal *requester.Refusal
		require.ErrorAs(t, err, &refusal, name)
		require.Equal(t, http.StatusPaymentRequired, refusal.Status, "%s: %s", name, refusal.Body)
	}
	open := p.WaitPhase(t, p.BidName(rfp), api.PhasePublished)
	require.Equal(t, api.Offer{Kind: api.OfferX402, Cost: 48}, open.Spec.Offer)
	require.Empty(t, p.Account.Records(market.NSIDReceipt))

	_, err = p.buyer.Accept(t.Context(), bid, requester.AcceptOptions{Payment: proof(payer, bid, signed, till, signed)})
	require.NoError(t, err)
	p.WaitMachine(t, p.BidName(rfp))
}

// heard waits for a verified event under a contract, and decodes its payload.
func heard[T market.Typed](t *testing.T, p pair, contract *requester.Contract) (payload T) {
	t.Helper()
	event, err := p.buyer.WaitForEvent(trading.Patient(t), contract.Receipt.Ref(), payload.Collection())
	require.NoError(t, err)
	require.Equal(t, p.DID, event.Repo())
	require.NoError(t, json.Unmarshal(event.Payload.Value, &payload))
	return payload
}

func TestTheRequesterHearsOfItsMachine(t *testing.T) {
	p := meet(t)
	name, contract := p.win(t)
	machine := p.WaitMachine(t, name)
	p.buyer.Inject(fault.Fault{Methods: []string{requester.SubmitEvent}, Status: http.StatusServiceUnavailable, Times: 1})
	p.PatchStatus(t, machine, `{"status":{"phase":"Running"}}`)
	heard[market.VMStarted](t, p, contract)
	p.PatchStatus(t, machine, `{"status":{"address":"192.0.2.7"}}`)
	require.Equal(t, "192.0.2.7", heard[market.VMOnNetwork](t, p, contract).Address)

	bid := p.WaitBid(t, name, "both events are delivered", func(bid *api.Bid) bool {
		return len(bid.Status.Reports) == 2 && bid.Status.Reports[1].Delivery.SubmittedAt != ""
	})
	require.EqualValues(t, 2, bid.Status.Reports[0].Delivery.Attempts)
	require.Len(t, p.Account.Records(market.NSIDEvent), 2, "a retry writes no second event")
}

func TestTheTenantsSideEndsAContractWithASignedEvent(t *testing.T) {
	p := meet(t)
	for _, c := range []struct {
		reason string
		end    func(*api.ComputeVM)
	}{
		{api.EndedVMFailed, func(machine *api.ComputeVM) { p.PatchStatus(t, machine, `{"status":{"phase":"Failed"}}`) }},
		{api.EndedVMDeleted, func(machine *api.ComputeVM) { require.NoError(t, p.Client.Delete(t.Context(), machine)) }},
		{api.EndedTimeLimit, func(*api.ComputeVM) { p.edit(t, `{"maxContractDuration":"2s"}`) }},
	} {
		name, contract := p.win(t)
		machine := p.WaitMachine(t, name)
		c.end(machine)
		require.Equal(t, c.reason, heard[market.VMDelete](t, p, contract).Reason)
		bid := p.WaitBid(t, name, "finished", (*api.Bid).Finished)
		require.Equal(t, api.PhaseWon, bid.Status.Phase)
		require.Equal(t, c.reason, bid.Status.Terminated.Reason)
		framework.WaitGone(t, p.Client, machine)
	}
	p.waitStatus(t, "all capacity is free", func(s api.BidderStatus) bool { return s.InUse.Contracts == 0 })
}
