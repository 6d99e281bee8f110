package bid

import (
	"net/http"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// liveBids gives a tenant the Bids "open" and "won", and returns the contract.
func liveBids(t *testing.T, trader *trading.Trader, buyer *trading.Buyer) *requester.Contract {
	rfp := buyer.Post(t)
	trader.Bid(t, "open", buyer.Post(t))
	trader.Bid(t, "won", rfp)
	contract := buyer.Award(t, rfp)
	trader.WaitMachine(t, "won")
	trader.WaitPhase(t, "open", api.PhasePublished)
	return contract
}

func remove(t *testing.T, trader *trading.Trader, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		require.NoError(t, trader.Client.Delete(t.Context(), obj))
	}
	for _, obj := range objects {
		framework.WaitGone(t, trader.Client, obj)
	}
}

func named(name string) *api.Bid { return trading.Bid(name, market.Ref{}) }

// requireCleanMarket checks what liveBids left: the win's record alone, and word to the requester.
func requireCleanMarket(t *testing.T, trader *trading.Trader, buyer *trading.Buyer, contract *requester.Contract) market.VMDelete {
	records := trader.Account.Records(market.NSIDBid)
	require.Len(t, records, 1)
	require.Equal(t, contract.Bid.URI, records[0].URI)
	events := buyer.Events(contract.Receipt.Ref())
	require.Len(t, events, 1)
	var end market.VMDelete
	require.NoError(t, events[0].Payload.Decode(&end))
	return end
}

func TestDeletingBidsWithdrawsThemAndEndsContracts(t *testing.T) {
	trader, buyer := meet(t)
	contract := liveBids(t, trader, buyer)
	machine := trader.WaitMachine(t, "won")
	remove(t, trader, named("open"), named("won"))

	require.Equal(t, api.EndedBidDeleted, requireCleanMarket(t, trader, buyer, contract).Reason)
	framework.WaitGone(t, trader.Client, machine)
	framework.WaitFor(t, trader.Client, trading.Bidder(""), "its capacity free", func(b *api.Bidder) bool { return len(b.Status.Reservations) == 0 })
}

func TestUnbindingWithLiveBids(t *testing.T) {
	trader, buyer := meet(t)
	contract := liveBids(t, trader, buyer)
	binding := &apisv1alpha1.APIBinding{}
	binding.Name = api.GroupName
	remove(t, trader, binding)
	requireCleanMarket(t, trader, buyer, contract)
}

func TestDeletingAWorkspaceWithLiveBids(t *testing.T) {
	trader, buyer := meet(t)
	liveBids(t, trader, buyer)
	require.NoError(t, trader.Delete(t.Context()))
	trader.WaitGone(t)
}

func TestADeletedBidderWaitsForItsBids(t *testing.T) {
	trader, buyer := meet(t)
	contract := liveBids(t, trader, buyer)
	require.NoError(t, trader.Client.Delete(t.Context(), trading.Bidder("")))
	trader.WaitBidder(t, api.ReasonDeleting)
	require.Empty(t, trader.Account.Records(market.NSIDOffering))

	remove(t, trader, named("open"), named("won"))
	requireCleanMarket(t, trader, buyer, contract)
	framework.WaitGone(t, trader.Client, trading.Bidder(""))
}

func TestCleanUpGivesUpWithoutCredentials(t *testing.T) {
	trader, buyer := meet(t)
	liveBids(t, trader, buyer)
	remove(t, trader, trading.Secret(""))
	trader.WaitBidder(t, api.ReasonSecretNotFound)

	remove(t, trader, named("open"), named("won"), trading.Bidder(""))
	trader.WaitEvents(t, "open", "CleanupAbandoned")
	trader.WaitEvents(t, "won", "CleanupAbandoned")
}

func TestCleanUpGivesUpInTime(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	floor.Run(t, "--cleanup-timeout=2s")
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)
	liveBids(t, trader, buyer)
	trader.Account.Inject(fault.Fault{Status: http.StatusBadGateway})

	remove(t, trader, named("open"), named("won"), trading.Bidder(""))
	trader.WaitEvents(t, "open", "CleanupAbandoned")
	trader.WaitEvents(t, trading.BidderName, "CleanupAbandoned")
}
