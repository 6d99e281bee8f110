package network

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/market"
)

func budgetOf(host string) *hostBudget {
	guard := egress.New(egress.Options{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}})
	return newBudgets(Options{Guard: guard, Now: time.Now}).of(&url.URL{Host: host})
}

// flood has ten workers take all they can until the test ends, and counts what they get.
func flood(ctx context.Context, budget *hostBudget) *atomic.Int64 {
	var taken atomic.Int64
	for range 10 {
		go func() {
			for ctx.Err() == nil {
				if budget.take(ctx) == nil {
					taken.Add(1)
				}
			}
		}()
	}
	return &taken
}

func TestBudgetHoldsAndIsSharedInTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := budgetOf("pds.example")
		taken := flood(egress.WithTenant(t.Context(), "greedy"), budget)
		<-time.After(5*time.Minute - time.Second)
		require.InDelta(t, 2990, taken.Load(), 10)

		before := taken.Load()
		require.NoError(t, budget.take(egress.WithTenant(t.Context(), "modest")))
		require.LessOrEqual(t, taken.Load()-before, int64(3), "it does not wait behind the other's ten")
	})
}

func TestBackgroundWorkLeavesTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := budgetOf("pds.example")
		taken := flood(fair.WithPriority(t.Context(), fair.Background), budget)
		<-time.After(5 * time.Minute)
		require.Positive(t, taken.Load())
		began := time.Now()
		for range 990 {
			require.NoError(t, budget.take(t.Context()))
		}
		require.Zero(t, time.Since(began))
	})
}

func TestLoopbackIsLimitedOnlyIfItSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, began := budgetOf("127.0.0.1:2583"), time.Now()
		for range 5000 {
			require.NoError(t, budget.take(t.Context()))
		}
		require.Zero(t, time.Since(began))

		header := http.Header{}
		for name, value := range map[string]string{"Limit": "3", "Remaining": "0", "Reset": "59", "Policy": "3;w=60"} {
			header.Set("RateLimit-"+name, value)
		}
		budget.learn(header, nil)
		require.Equal(t, time.Minute, market.RetryAfter(budget.take(t.Context())))
		<-time.After(time.Minute)
		require.NoError(t, budget.take(t.Context()))
		require.ErrorIs(t, budget.take(t.Context()), market.ErrRateLimited)
	})
}
