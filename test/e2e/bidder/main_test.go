// Package bidder tests Bidders that answer the market by themselves.
package bidder

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestMain(m *testing.M) { framework.Main(m) }

// pair is a tenant and a requester who deals with it.
type pair struct {
	*trading.Trader
	buyer *trading.Buyer
}

// meet returns a new tenant and a new requester on the shared floor.
func meet(t *testing.T, edits ...func(*api.BidderSpec)) pair {
	t.Parallel()
	return meetOn(t, trading.Shared(t), edits...)
}

func meetOn(t *testing.T, floor *trading.Floor, edits ...func(*api.BidderSpec)) pair {
	return pair{floor.NewTrader(t, edits...), floor.NewBuyer(t)}
}

// at returns the pair with its calls going to one replica.
func (p pair) at(replica *framework.Replica) pair {
	trader := *p.Trader
	trader.Endpoint = xrpc.Address{Cluster: p.Cluster.String(), Name: trading.BidderName}.URL(replica.URL)
	return pair{&trader, p.buyer}
}

// submit calls submitRfp. The Bidder's DID is an audience on every replica.
func (p pair) submit(t *testing.T, rfp market.Ref, options ...requester.TokenOption) *requester.Reply {
	t.Helper()
	reply, err := p.buyer.SubmitRFP(t.Context(), p.Endpoint, rfp, append([]requester.TokenOption{requester.WithAudience(p.DID)}, options...)...)
	require.NoError(t, err)
	return reply
}

func (p pair) answer(t *testing.T, rfp market.Ref) market.SubmitRFPOutput {
	t.Helper()
	output, err := p.buyer.Ask(t.Context(), p.Endpoint, rfp, requester.WithAudience(p.DID))
	require.NoError(t, err)
	return output
}

// offer posts an RFP that the Bidder must take.
func (p pair) offer(t *testing.T, options ...requester.RFPOptions) market.Ref {
	t.Helper()
	rfp := p.buyer.Post(t, options...)
	answer := p.answer(t, rfp)
	require.True(t, answer.OK, "%+v", answer)
	return rfp
}

// win takes a new RFP to a contract, and returns the name of its Bid too.
func (p pair) win(t *testing.T, options ...requester.RFPOptions) (string, *requester.Contract) {
	t.Helper()
	rfp := p.offer(t, options...)
	return p.BidName(rfp), p.buyer.Award(t, rfp)
}

// declined requires that a check declines an RFP, and returns its Bid and what the requester was told.
func (p pair) declined(t *testing.T, rfp market.Ref, check string) (*api.Bid, string) {
	t.Helper()
	var told string
	if check == "scope" {
		told = refused(t, p.submit(t, rfp), http.StatusForbidden).Message
	} else {
		answer := p.answer(t, rfp)
		require.False(t, answer.OK)
		require.Len(t, answer.Violations, 1)
		require.Equal(t, check, answer.Violations[0].PolicyID)
		told = answer.Violations[0].Message
	}
	bid := p.WaitPhase(t, p.BidName(rfp), api.PhaseFailed)
	require.Equal(t, api.VerdictDeny, bid.Spec.Policy.Verdict)
	require.Equal(t, check, bid.Spec.Policy.Rule)
	require.Contains(t, bid.Status.Message, "declined by "+check)
	require.EqualValues(t, 600, *bid.Spec.TTLSecondsAfterFinished)
	require.Nil(t, bid.Status.Bid)
	return bid, told
}

func refused(t *testing.T, reply *requester.Reply, status int) *requester.Reply {
	t.Helper()
	require.Equal(t, status, reply.Status, "%s", reply.Body)
	return reply
}

func (p pair) hasNoBid(t *testing.T, rfp market.Ref) {
	t.Helper()
	err := p.Client.Get(t.Context(), client.ObjectKey{Name: p.BidName(rfp)}, &api.Bid{})
	require.True(t, apierrors.IsNotFound(err), "reading the Bid: %v", err)
}

func (p pair) bids(t *testing.T) []api.Bid {
	t.Helper()
	var list api.BidList
	require.NoError(t, p.Client.List(t.Context(), &list))
	return list.Items
}

// edit merges JSON into the Bidder's spec, and waits until the Bidder is ready with it.
func (p pair) edit(t *testing.T, spec string, args ...any) *api.Bidder {
	t.Helper()
	p.Patch(t, trading.Bidder(""), `{"spec":`+spec+`}`, args...)
	return p.WaitBidder(t, api.ReasonLoggedIn)
}

func (p pair) waitStatus(t *testing.T, what string, done func(api.BidderStatus) bool) api.BidderStatus {
	t.Helper()
	return framework.WaitFor(t, p.Client, trading.Bidder(""), what, func(bidder *api.Bidder) bool { return done(bidder.Status) }).Status
}

func sized(cpus int64, memory string) requester.RFPOptions {
	return requester.RFPOptions{VM: market.VM{CPUs: cpus, Mem: memory}}
}

func TestThreeTenantsCompeteForAHundredRFPs(t *testing.T) {
	t.Parallel()
	floor := trading.Shared(t)
	competition := trading.Competition{
		Buyer:     floor.NewBuyer(t),
		NewTrader: func(edit func(*api.BidderSpec)) *trading.Trader { return floor.NewTrader(t, edit) },
	}
	competition.Run(t)
}
