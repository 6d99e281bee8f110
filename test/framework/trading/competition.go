package trading

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
)

// auctionsAtOnce is how many auctions a competition's buyer works on together.
const auctionsAtOnce = 10

// competitionRooms are the competitors' capacities. There are as many RFPs as they add up to.
var competitionRooms = []int32{34, 33, 33}

// Competition has three tenants compete for 100 RFPs, with no hand on their Bids.
type Competition struct {
	Buyer *Buyer
	// NewTrader returns a ready tenant whose Bidder has had the edit.
	NewTrader func(edit func(*api.BidderSpec)) *Trader
	// Overheard leaves the RFPs to the firehose. Otherwise each offering is called.
	Overheard bool

	traders   []*Trader
	offerings []requester.Offering
}

// Run holds the auctions, and checks their outcome in every workspace.
func (c *Competition) Run(t testing.TB) {
	t.Helper()
	free, total := map[string]int32{}, int32(0)
	for _, room := range competitionRooms {
		trader := c.NewTrader(func(spec *api.BidderSpec) {
			spec.Capacity.Contracts, spec.BidLifetime = &room, &metav1.Duration{Duration: time.Hour}
		})
		offerings, err := c.Buyer.Offerings(t.Context(), market.NSIDVM, trader.DID)
		require.NoError(t, err)
		require.Len(t, offerings, 1)
		c.traders, c.offerings = append(c.traders, trader), append(c.offerings, offerings...)
		free[trader.DID], total = room, total+room
	}

	// All bids are in before any is accepted, or a Bidder that filled up would decline instead of losing.
	rfps := make([]market.Ref, total)
	together(t, len(rfps), func(ctx context.Context, i int) (err error) {
		if rfps[i], err = c.post(ctx); err == nil {
			_, err = c.Buyer.WaitForBids(ctx, rfps[i], len(c.traders))
		}
		return err
	})
	var mu sync.Mutex
	winners := map[string]string{}
	together(t, len(rfps), func(ctx context.Context, i int) error {
		bids := c.Buyer.Bids(rfps[i])
		mu.Lock()
		first := bids[slices.IndexFunc(bids, func(bid requester.Bid) bool { return free[bid.Repo()] > 0 })]
		free[first.Repo()]--
		winners[rfps[i].URI] = first.Repo()
		mu.Unlock()
		return c.accept(ctx, first)
	})
	for i, trader := range c.traders {
		requireOutcome(t, trader, winners, competitionRooms[i])
	}

	extra, err := c.post(t.Context())
	require.NoError(t, err)
	for _, trader := range c.traders {
		require.Equal(t, "capacity", trader.WaitPhase(t, trader.BidName(extra), api.PhaseFailed).Spec.Policy.Rule)
	}
}

func (c *Competition) post(ctx context.Context) (market.Ref, error) {
	rfp, err := c.Buyer.PostRFP(ctx, requester.RFPOptions{})
	if err != nil {
		return market.Ref{}, err
	}
	var calls errgroup.Group
	for _, offering := range c.offerings {
		if !c.Overheard {
			calls.Go(func() error {
				_, err := c.Buyer.Ask(ctx, offering.EndpointURL, rfp.Ref())
				return err
			})
		}
	}
	return rfp.Ref(), calls.Wait()
}

// accept asks again after a 503, which is what a Bidder answers when its kcp is too busy.
func (c *Competition) accept(ctx context.Context, bid requester.Bid) error {
	accept, err := c.Buyer.WriteAccept(ctx, bid.Fields.RFP, bid.Ref(), requester.AcceptOptions{})
	for err == nil {
		_, err = c.Buyer.DeliverAccept(ctx, bid.Fields.SubmitAccept, accept)
		if refusal, refused := errors.AsType[*requester.Refusal](err); !refused || refusal.Status != http.StatusServiceUnavailable {
			break
		}
		err = ctx.Err()
	}
	return err
}

func together(t testing.TB, count int, step func(ctx context.Context, i int) error) {
	t.Helper()
	steps, ctx := errgroup.WithContext(t.Context())
	steps.SetLimit(auctionsAtOnce)
	for i := range count {
		steps.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, framework.Patience)
			defer cancel()
			return step(ctx, i)
		})
	}
	require.NoError(t, steps.Wait())
}

// requireOutcome needs no watch to show that capacity was never exceeded: no contract ends, so use only grows.
func requireOutcome(t testing.TB, trader *Trader, winners map[string]string, room int32) {
	t.Helper()
	bidder := framework.WaitFor(t, trader.Client, Bidder(""), "no open Bids", func(bidder *api.Bidder) bool {
		return bidder.Status.OpenBids == 0 && bidder.Status.Wins >= room
	})
	require.Equal(t, room, bidder.Status.Wins)
	require.Equal(t, room, bidder.Status.InUse.Contracts)

	var bids api.BidList
	require.NoError(t, trader.Client.List(t.Context(), &bids))
	require.Len(t, bids.Items, len(winners))
	for _, bid := range bids.Items {
		want := api.PhaseLost
		if winners[bid.Spec.RFP.URI] == trader.DID {
			want = api.PhaseWon
		}
		require.Equal(t, want, bid.Status.Phase, "%s: %s", bid.Name, bid.Status.Message)
	}
	framework.Eventually(t, "each win has its machine", func(ctx context.Context) error {
		var machines api.ComputeVMList
		if err := trader.Client.List(ctx, &machines); err != nil || len(machines.Items) == int(room) {
			return err
		}
		return fmt.Errorf("there are %d machines for %d wins", len(machines.Items), room)
	})
}
