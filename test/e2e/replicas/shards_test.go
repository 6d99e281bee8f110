package replicas_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/replica"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// It runs alone, because a starting kcp could starve the other tests' replicas of their Leases.
func TestTwoReplicasDivideTwoShards(t *testing.T) {
	server := framework.NewKCP(t, 2)
	floor := trading.NewFloor(t, framework.On(server), framework.OnShard(0))
	first := floor.Run(t, "--replica-name=first")
	buyer := floor.NewBuyer(t)
	traders := []*trading.Trader{
		floor.TraderIn(t, floor.NewTenant(t, framework.OnShard(0))),
		floor.TraderIn(t, floor.NewTenant(t, framework.OnShard(1))),
	}
	waitLeads(t, first, 2)

	second := floor.Run(t, "--replica-name=second")
	leases := waitHolders(t, floor, replica.KindShard, "first", "second")
	require.NotEqual(t, leases[0].Annotations[replica.ShardAnnotation], leases[1].Annotations[replica.ShardAnnotation])
	waitLeads(t, first, 1)
	waitLeads(t, second, 1)
	for _, trader := range traders {
		// The first takes both accepts, although it leads one shard.
		rfp := buyer.Post(t)
		trader.Bid(t, "shared", rfp)
		buyer.Award(t, rfp)
		trader.WaitMachine(t, "shared")
	}

	first.Stop(t)
	waitLeads(t, second, 2)
	for _, trader := range traders {
		requireServed(t, trader, buyer, "alone")
	}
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
