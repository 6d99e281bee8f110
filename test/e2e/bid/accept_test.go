package bid

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func writeAccept(t *testing.T, author *trading.Buyer, rfp, bid market.Ref, signing requester.Signing) market.Ref {
	accept, err := author.WriteAccept(t.Context(), rfp, bid, requester.AcceptOptions{Signing: signing})
	require.NoError(t, err)
	return accept.Ref()
}

func deliver(t *testing.T, caller *trading.Buyer, to *trading.Trader, accept market.Ref, options ...requester.TokenOption) string {
	reply, err := caller.SubmitAccept(t.Context(), to.Endpoint, accept, options...)
	require.NoError(t, err)
	return fmt.Sprint(reply.Status, " ", reply.Name)
}

func TestRefusedAcceptsChangeNothing(t *testing.T) {
	trader, buyer := meet(t)
	floor := trading.Shared(t)
	neighbour, stranger := floor.NewTrader(t), floor.NewBuyer(t)
	rfp, otherRFP := buyer.Post(t), buyer.Post(t)
	trader.Bid(t, "bid", rfp)
	bid := buyer.FirstBid(t, rfp).Ref()
	before := trader.WaitReason(t, "bid", api.ConditionSubmitted, api.ReasonSubmitted)
	neighbour.Bid(t, "bid", otherRFP)
	theirs := buyer.FirstBid(t, otherRFP).Ref()
	unsigned := writeAccept(t, buyer, rfp, bid, requester.Unsigned)
	absent := market.Ref{URI: bid.URI + "x", CID: bid.CID}
	spareRFP := buyer.Post(t)

	for name, tc := range map[string]struct{ got, want string }{
		"unsigned":                {deliver(t, buyer, trader, unsigned), "400 InvalidRequest"},
		"forged":                  {deliver(t, buyer, trader, writeAccept(t, buyer, rfp, bid, requester.Forged)), "400 InvalidRequest"},
		"without a token":         {deliver(t, buyer, trader, unsigned, requester.WithToken("")), "401 Unauthorized"},
		"relayed by a stranger":   {deliver(t, stranger, trader, unsigned), "403 Forbidden"},
		"by a stranger":           {deliver(t, stranger, trader, writeAccept(t, stranger, rfp, bid, requester.Signed)), "403 Forbidden"},
		"under a stranger's RFP":  {deliver(t, stranger, trader, writeAccept(t, stranger, stranger.Post(t), bid, requester.Signed)), "403 Forbidden"},
		"under another RFP":       {deliver(t, buyer, trader, writeAccept(t, buyer, spareRFP, bid, requester.Signed)), "400 InvalidRequest"},
		"another Bidder's bid":    {deliver(t, buyer, trader, writeAccept(t, buyer, otherRFP, theirs, requester.Signed)), "403 Forbidden"},
		"a bid that is not there": {deliver(t, buyer, trader, writeAccept(t, buyer, spareRFP, absent, requester.Signed)), "404 UnknownBid"},
	} {
		assert.Equal(t, tc.want, tc.got, name)
	}
	require.Equal(t, before.ResourceVersion, trader.WaitPhase(t, "bid", api.PhasePublished).ResourceVersion)

	expireAt(t, trader, before, time.Now())
	expired := trader.WaitPhase(t, "bid", api.PhaseExpired)
	require.Equal(t, "409 BidClosed", deliver(t, buyer, trader, writeAccept(t, buyer, rfp, bid, requester.Signed)))
	require.Equal(t, expired.ResourceVersion, trader.WaitPhase(t, "bid", api.PhaseExpired).ResourceVersion)
	require.Empty(t, trader.Account.Records(market.NSIDReceipt))
}

func TestAnAcceptAndTheDeadlineHaveOneWinner(t *testing.T) {
	trader, buyer := meet(t)
	const races = 12
	replies := make([]*requester.Reply, races)
	lead := 50 * time.Millisecond
	for i := range races {
		name, rfp := fmt.Sprint("race-", i), buyer.Post(t)
		bid := trader.Bid(t, name, rfp)
		offered := buyer.FirstBid(t, rfp).Ref()
		trader.WaitPhase(t, name, api.PhasePublished)
		accept := writeAccept(t, buyer, rfp, offered, requester.Signed)

		var race errgroup.Group
		race.Go(func() (err error) {
			replies[i], err = buyer.SubmitAccept(t.Context(), trader.Endpoint, accept)
			return err
		})
		expireAt(t, trader, bid, time.Now().Add(lead))
		require.NoError(t, race.Wait())
		// The deadline homes in on the moment at which accepts are stored, however fast the machine is.
		if replies[i].Status == http.StatusOK {
			lead /= 2
		} else {
			lead += lead*2/3 + 5*time.Millisecond
		}
	}

	won := 0
	for i, reply := range replies {
		name := fmt.Sprint("race-", i)
		if reply.Status == http.StatusOK {
			won++
			trader.WaitPhase(t, name, api.PhaseWon)
			trader.WaitMachine(t, name)
		} else {
			require.Equal(t, "BidClosed", reply.Name, reply.Message)
			require.Nil(t, trader.WaitPhase(t, name, api.PhaseExpired).Status.Accept)
		}
	}
	t.Logf("%d of %d accepts came first", won, races)
	var machines api.ComputeVMList
	require.NoError(t, trader.Client.List(t.Context(), &machines))
	require.Len(t, machines.Items, won)
	require.Len(t, trader.Account.Records(market.NSIDReceipt), won)
}

func TestAnAcceptThatWasNeverSentWinsForAWhile(t *testing.T) {
	trader, buyer := meet(t)
	forgotten, late := buyer.Post(t), buyer.Post(t)
	trader.Bid(t, "forgotten", forgotten)
	trader.Bid(t, "late", late)
	writeAccept(t, buyer, forgotten, buyer.FirstBid(t, forgotten).Ref(), requester.Signed)
	lateAccept := writeAccept(t, buyer, late, buyer.FirstBid(t, late).Ref(), requester.Signed)
	for _, name := range []string{"forgotten", "late"} {
		trader.WaitMachine(t, name)
		trader.WaitReason(t, name, api.ConditionConfirmed, api.ReasonReceiptNotDelivered)
	}
	require.Equal(t, "200 ", deliver(t, buyer, trader, lateAccept))

	trader.Patch(t, trading.Bidder(""), `{"spec":{"unconfirmedWinTimeout":"1ms"}}`)
	ended := trader.WaitReason(t, "forgotten", api.ConditionComplete, api.ReasonComputeVMGone)
	require.Equal(t, api.EndedNeverConfirmed, ended.Status.Terminated.Reason)
	require.True(t, trader.WaitReason(t, "late", api.ConditionConfirmed, api.ReasonReceiptDelivered).Running())
}

func TestOnlyTheRequesterEndsAContract(t *testing.T) {
	trader, buyer := meet(t)
	stranger := trading.Shared(t).NewBuyer(t)
	rfp := buyer.Post(t)
	trader.Bid(t, "bid", rfp)
	contract := buyer.Award(t, rfp)
	receipt := contract.Receipt.Ref()
	trader.WaitMachine(t, "bid")

	send := func(author *trading.Buyer, receipt market.Ref, payload market.Typed, signing requester.Signing) int {
		event, err := author.WriteEvent(t.Context(), receipt, payload, signing)
		require.NoError(t, err)
		reply, err := author.SubmitEvent(t.Context(), trader.Endpoint, event)
		require.NoError(t, err)
		return reply.Status
	}
	end := market.VMDelete{Reason: "done", CreatedAt: market.Timestamp(time.Now())}
	require.Equal(t, http.StatusForbidden, send(stranger, receipt, end, requester.Signed))
	require.Equal(t, http.StatusBadRequest, send(buyer, receipt, end, requester.Forged))
	require.Equal(t, http.StatusBadRequest, send(buyer, market.Ref{URI: receipt.URI + "x", CID: receipt.CID}, end, requester.Signed))
	require.Equal(t, http.StatusOK, send(buyer, receipt, market.VMStarted{CreatedAt: end.CreatedAt}, requester.Signed))
	require.True(t, trader.WaitPhase(t, "bid", api.PhaseWon).Running())

	// A delete whose call never arrived is found in the repository.
	_, err := buyer.WriteEnd(t.Context(), receipt, requester.Signed)
	require.NoError(t, err)
	require.Equal(t, api.EndedOnRequest, trader.WaitReason(t, "bid", api.ConditionComplete, api.ReasonComputeVMGone).Status.Terminated.Reason)
	require.Equal(t, "409 ContractEnded", deliver(t, buyer, trader, contract.Accept.Ref()))
}

func TestAForgedStatusGetsNothingSigned(t *testing.T) {
	trader, buyer := meet(t)
	rfp := buyer.Post(t)
	bid := trader.Bid(t, "bid", rfp)
	offered := buyer.FirstBid(t, rfp).Ref()
	trader.WaitReason(t, "bid", api.ConditionSubmitted, api.ReasonSubmitted)
	accept := writeAccept(t, buyer, buyer.Post(t), offered, requester.Signed)

	trader.PatchStatus(t, bid, `{"status":{"phase":"Won","accept":{"uri":%q,"cid":%q}}}`, accept.URI, accept.CID)
	bid = trader.WaitBid(t, "bid", "an error", func(bid *api.Bid) bool { return bid.Status.LastError != "" })
	require.Contains(t, bid.Status.LastError, "not an accept of this bid")
	require.Empty(t, trader.Account.Records(market.NSIDReceipt))
	require.Error(t, trader.Client.Get(t.Context(), client.ObjectKey{Name: "bid"}, &api.ComputeVM{}))
}
