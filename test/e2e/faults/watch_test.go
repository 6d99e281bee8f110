package faults_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// tradeThroughALine starts a replica whose way to kcp the test can disturb.
func tradeThroughALine(t *testing.T) (*chaos.Line, *framework.Replica, *trading.Trader, *trading.Buyer) {
	t.Helper()
	floor := trading.NewFloor(t)
	line := chaos.NewProxy(t, floor.Provider).NewLine(t)
	replica := floor.Run(t, "--kubeconfig", line.Kubeconfig)
	return line, replica, floor.NewTrader(t), floor.NewBuyer(t)
}

func TestDeletionWhileTheWatchIsDown(t *testing.T) {
	t.Parallel()
	line, _, trader, buyer := tradeThroughALine(t)
	rfp := buyer.Post(t)
	trader.Bid(t, "won", rfp)
	contract := buyer.Award(t, rfp)
	machine := trader.WaitMachine(t, "won")
	// Once the requester has heard, the machine is known to be in the cache.
	trader.PatchStatus(t, machine, `{"status":{"phase":"Running"}}`)
	_, err := buyer.WaitForEvent(trading.Patient(t), contract.Receipt.Ref(), market.NSIDVMStarted)
	require.NoError(t, err)

	outage := line.CutWatches("computevms")
	require.NoError(t, trader.Client.Delete(t.Context(), machine))
	// The first refusal may be of a watch that would resume. The second is of a list.
	awaitHits(t, outage, 2)
	require.True(t, trader.WaitPhase(t, "won", api.PhaseWon).Running(), "the deletion was heard of with the watch down")
	outage.End()

	bid := trader.WaitBid(t, "won", "finished", (*api.Bid).Finished)
	require.Equal(t, api.EndedVMDeleted, bid.Status.Terminated.Reason)
	_, err = buyer.WaitForEvent(trading.Patient(t), contract.Receipt.Ref(), market.NSIDVMDelete)
	require.NoError(t, err)
}

func TestMachineThatComesAndGoesWhileTheWatchIsDown(t *testing.T) {
	t.Parallel()
	line, _, trader, buyer := tradeThroughALine(t)
	rfp := buyer.Post(t)
	trader.Bid(t, "won", rfp)
	buyer.FirstBid(t, rfp)

	outage := line.CutWatches("computevms")
	awaitHits(t, outage, 2)
	buyer.Award(t, rfp)
	trader.WaitBid(t, "won", "naming its machine", func(bid *api.Bid) bool { return bid.Status.ComputeVM != "" })
	// The reconciles that the Bid's own writes caused are over by then, and have found the machine in kcp.
	awaitHits(t, outage, outage.Hits()+2)
	require.NoError(t, trader.Client.Delete(t.Context(), trader.WaitMachine(t, "won")))
	outage.End()

	bid := trader.WaitBid(t, "won", "finished", (*api.Bid).Finished)
	require.Equal(t, api.EndedVMDeleted, bid.Status.Terminated.Reason)
}

// kcp answers 404 for a while after it has started. The restart test meets that only by chance.
func TestNotFoundEmptiesNoCache(t *testing.T) {
	t.Parallel()
	line, _, trader, buyer := tradeThroughALine(t)
	rfp := buyer.Post(t)
	trader.Bid(t, "open", rfp)
	buyer.FirstBid(t, rfp)

	for _, resource := range []string{"apibindings", "secrets", "bidders", "bids"} {
		notFound := line.Inject(fault.Fault{
			Methods: []string{http.MethodGet}, Collection: resource, Status: http.StatusNotFound,
			Match: func(call fault.Call) bool { return chaos.Name(call) == "" },
		})
		outage := line.CutWatches(resource)
		awaitHits(t, outage, 2)
		outage.End()
		awaitHits(t, notFound, 2) // By the second, the replica has acted on the first.
	}
	buyer.Award(t, rfp)
}

func TestNothingIsReconciledWhileAKindIsNotServed(t *testing.T) {
	t.Parallel()
	line, replica, trader, buyer := tradeThroughALine(t)
	replica.Stop(t)
	made := trader.Bid(t, "open", buyer.Post(t))

	notFound := line.Inject(fault.Fault{Methods: []string{http.MethodGet}, Collection: "bidders", Status: http.StatusNotFound})
	replica.Start(t)
	awaitHits(t, notFound, notFound.Hits()+3)
	require.Equal(t, made.ResourceVersion, trader.WaitBid(t, "open", "there", func(*api.Bid) bool { return true }).ResourceVersion)
	notFound.Clear()
	trader.WaitPhase(t, "open", api.PhasePublished)
}

func TestStaleCacheBringsNoMachineBack(t *testing.T) {
	t.Parallel()
	line, _, trader, buyer := tradeThroughALine(t)
	// The replica's cache never learns that the Bid names its machine.
	line.Inject(fault.Fault{
		Collection: "bids/status", Times: 1, DropReply: true,
		Match:  func(call fault.Call) bool { return bytes.Contains(call.Body, []byte(`"computeVM"`)) },
		Before: func(fault.Call) { line.HoldWatches("bids") },
	})
	rfp := buyer.Post(t)
	trader.Bid(t, "won", rfp)
	_, err := buyer.WriteAccept(t.Context(), rfp, buyer.FirstBid(t, rfp).Ref(), requester.AcceptOptions{})
	require.NoError(t, err)

	first := trader.WaitMachine(t, "won")
	require.NoError(t, trader.Client.Delete(t.Context(), first))
	bid := trader.WaitBid(t, "won", "finished", func(bid *api.Bid) bool {
		var machines api.ComputeVMList
		require.NoError(t, trader.Client.List(t.Context(), &machines))
		require.Empty(t, machines.Items, "a second ComputeVM was made")
		return bid.Finished()
	})
	require.Equal(t, api.EndedVMDeleted, bid.Status.Terminated.Reason)
}

func TestStaleReplicaHonoursAnAccept(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	proxy := chaos.NewProxy(t, floor.Provider)
	current, stale := proxy.NewLine(t), proxy.NewLine(t)
	floor.Run(t, "--kubeconfig", current.Kubeconfig)
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)

	seenWaiting, unseen, unseenByHand := buyer.Post(t), buyer.Post(t), buyer.Post(t)
	waiting := trader.Bid(t, "waiting", seenWaiting, func(spec *api.BidSpec) { spec.Policy.Verdict = api.VerdictPending })
	trader.WaitReason(t, waiting.Name, api.ConditionPublished, api.ReasonAwaitingVerdict)
	replica := floor.Run(t, "--kubeconfig", stale.Kubeconfig)
	outage := stale.HoldWatches("bids", "bidders", "computevms")
	defer outage.End()

	trader.Patch(t, waiting, `{"spec":{"policy":{"verdict":"allow"}}}`)
	trader.Bid(t, "by-hand", unseenByHand)
	_, err := buyer.SubmitRFP(t.Context(), trader.Endpoint, unseen)
	require.NoError(t, err)
	awaitHits(t, outage, 1)

	endpoint := replica.URL + trader.Endpoint[len(floor.PublicURL):]
	audience := requester.WithAudience(trader.DID)
	for name, rfp := range map[string]market.Ref{"waiting": seenWaiting, "by-hand": unseenByHand, trader.BidName(unseen): unseen} {
		accept, err := buyer.WriteAccept(t.Context(), rfp, buyer.FirstBid(t, rfp).Ref(), requester.AcceptOptions{})
		require.NoError(t, err)
		contract, err := buyer.DeliverAccept(t.Context(), endpoint, accept, audience)
		require.NoError(t, err, name)
		trader.WaitMachine(t, name)
		status := trader.WaitPhase(t, name, api.PhaseWon).Status
		require.Equal(t, contract.Receipt.Ref(), market.Ref(*status.Receipt), name)
		require.Equal(t, api.ReasonReceiptDelivered, trading.Reason(status.Conditions, api.ConditionConfirmed), name)
	}
	require.Len(t, trader.Account.Records(market.NSIDReceipt), 3)
	require.Len(t, trader.WaitBidder(t, api.ReasonLoggedIn).Status.Reservations, 3)
}

func awaitHits(t *testing.T, outage interface{ Hits() int }, hits int) {
	t.Helper()
	framework.Eventually(t, "the replica has met the outage", func(context.Context) error {
		if outage.Hits() < hits {
			return errors.New("not yet")
		}
		return nil
	})
}
