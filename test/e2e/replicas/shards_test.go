package replicas_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	topologyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/topology/v1alpha1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/replica"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// stuckCalls is how many market calls are left waiting on the frozen shard.
const stuckCalls = 8

// A sharded kcp is costly to start, so this is one story in which each step builds on the last.
// It runs alone, because a starting kcp could starve the other tests' replicas of their Leases.
func TestTwoShards(t *testing.T) {
	server := framework.NewKCP(t, 2)
	floor := trading.NewFloor(t, framework.On(server), framework.OnShard(0), framework.WithScheme(topologyv1alpha1.AddToScheme))
	buyer := floor.NewBuyer(t)
	near := floor.TraderIn(t, floor.NewTenant(t, framework.OnShard(0)))
	first := floor.Run(t, "--replica-name=first")
	// The second shard gets its first tenant while the provider runs.
	far := floor.TraderIn(t, floor.NewTenant(t, framework.OnShard(1)))
	farShard := server.Shards[1]
	step := func(name string, f func(*testing.T)) {
		if !t.Run(name, f) {
			t.FailNow()
		}
	}

	step("each tenant is on its own shard only", func(t *testing.T) {
		require.NoError(t, readFrom(t, server.Shards[0], near))
		require.Error(t, readFrom(t, farShard, near))
		require.NoError(t, readFrom(t, farShard, far))
		require.Error(t, readFrom(t, server.Shards[0], far))
	})

	step("two replicas divide the shards, and one takes the calls for both", func(t *testing.T) {
		waitLeads(t, first, 2)
		second := floor.Run(t, "--replica-name=second")
		leases := waitHolders(t, floor, replica.KindShard, "first", "second")
		require.NotEqual(t, leases[0].Annotations[replica.ShardAnnotation], leases[1].Annotations[replica.ShardAnnotation])
		waitLeads(t, first, 1)
		waitLeads(t, second, 1)
		wins(t, near, buyer)
		wins(t, far, buyer)

		second.Stop(t)
		waitLeads(t, first, 2)
	})

	step("a shard is dropped when it leaves the endpoint slice, and served again when it joins", func(t *testing.T) {
		require.NoError(t, floor.Client.Create(t.Context(), &topologyv1alpha1.Partition{
			ObjectMeta: metav1.ObjectMeta{Name: "near"},
			Spec:       topologyv1alpha1.PartitionSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": kcp.ShardName(0)}}},
		}))
		narrow := func(partition string) {
			slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: api.GroupName}}
			patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"partition":`+partition+`}}`))
			require.NoError(t, floor.Client.Patch(t.Context(), slice, patch))
		}
		narrow(`"near"`)
		waitLeads(t, first, 1)
		rfp := buyer.Post(t)
		framework.Eventually(t, "the far Bidder is unknown", func(ctx context.Context) error {
			reply, err := buyer.SubmitRFP(ctx, far.Endpoint, rfp)
			if err == nil && reply.Status != http.StatusNotFound {
				return fmt.Errorf("the answer is %d", reply.Status)
			}
			return err
		})
		far.Bid(t, "meanwhile", buyer.Post(t))

		narrow("null")
		far.WaitPhase(t, "meanwhile", api.PhasePublished)
	})

	step("a frozen shard does not hold up the other", func(t *testing.T) {
		require.NoError(t, farShard.Freeze())
		defer func() { require.NoError(t, farShard.Thaw()) }()
		var stuck sync.WaitGroup
		defer stuck.Wait()
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		for range stuckCalls {
			rfp := buyer.Post(t)
			stuck.Go(func() { _, _ = buyer.SubmitRFP(ctx, far.Endpoint, rfp) }) // Any outcome will do.
		}
		wins(t, near, buyer)
		require.NoError(t, first.Ready(t.Context()))
	})
	step("service resumes after the thaw", func(t *testing.T) { wins(t, far, buyer) })

	step("a provider that starts while a shard is down serves the other", func(t *testing.T) {
		farShard.Kill()
		first.Stop(t)
		first.Start(t)
		wins(t, near, buyer)
	})

	step("service resumes when that shard returns", func(t *testing.T) {
		require.NoError(t, farShard.Start(t.Context()))
		wins(t, far, buyer)
	})
}

// readFrom asks one shard, not the proxy, for a trader's Bidders.
func readFrom(t *testing.T, shard *kcp.Component, trader *trading.Trader) error {
	t.Helper()
	cfg := rest.CopyConfig(trader.Config)
	cfg.Host = shard.URL
	c, err := connect.Client(connect.In(cfg, trader.Cluster.Path()), api.AddToScheme)
	require.NoError(t, err)
	return c.List(t.Context(), &api.BidderList{})
}

// wins takes a trader through a contract, which needs each of the market's calls to find it.
func wins(t *testing.T, trader *trading.Trader, buyer *trading.Buyer) {
	t.Helper()
	trader.WaitBidder(t, api.ReasonLoggedIn)
	rfp := buyer.Post(t)
	// The provider may still be finding its way back to a shard.
	framework.Eventually(t, "the Bidder takes the RFP", func(ctx context.Context) error {
		reply, err := buyer.SubmitRFP(ctx, trader.Endpoint, rfp)
		if err != nil {
			return err
		}
		return reply.Decode(&market.SubmitRFPOutput{})
	})
	contract, name := buyer.Award(t, rfp), trader.BidName(rfp)
	trader.WaitBid(t, name, "naming its machine", func(bid *api.Bid) bool { return bid.Status.ComputeVM != "" })
	_, err := buyer.End(t.Context(), contract)
	require.NoError(t, err)
	require.Equal(t, api.PhaseWon, trader.WaitBid(t, name, "finished", (*api.Bid).Finished).Status.Phase)
}

func waitLeads(t *testing.T, r *framework.Replica, shards float64) {
	t.Helper()
	framework.Eventually(t, fmt.Sprintf("%s leads %g shards", r.URL, shards), func(context.Context) error {
		if led := scrape(t, r).sum("tender_shard_led"); led != shards {
			return fmt.Errorf("it leads %g", led)
		}
		return nil
	})
}
