package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

var bidRate = figure{"Bids per second, from RFP to final phase", "at least 80% of what kcp's bare rate allows"}

const (
	// auctionsAtOnce are between their RFP and their accept at any time.
	auctionsAtOnce = 32
	// A Bid that loses is created, and has a status and an Event for each of two phases.
	eventsPerBid, bareWritesPerBid = 2, 5
)

func throughputGroup(flags *flag.FlagSet, like *specimen) group {
	bids := count(flags, "rate-bids", 600, "Bids over which the rate is timed")
	tenants := count(flags, "rate-workspaces", 8, "workspaces that share those Bids")
	return group{name: "throughput", figures: []figure{bidRate}, limit: 10 * time.Minute, run: func(ctx context.Context, b *bench) error {
		rate, writes, err := tenderRate(ctx, b, *bids, *tenants, like)
		if err != nil {
			return err
		}
		bare, err := bareWriteRate(ctx, b, *bids, *tenants, like)
		if err != nil {
			return err
		}
		share := rate / (bare / writes)
		b.record(bidRate, share >= 0.8, "%.1f a second, %.0f%% of the %.1f that %.0f bare writes a second allow at %.2f writes a Bid; %d Bids",
			rate, 100*share, bare/writes, bare, writes, *bids)
		return nil
	}}
}

// tenderRate returns Bids per second, and the writes that kcp stored for each, Events included.
func tenderRate(ctx context.Context, b *bench, n, tenants int, like *specimen) (rate, writes float64, err error) {
	s, err := b.newSession(ctx, "throughput", tenants)
	if err != nil {
		return 0, 0, err
	}
	defer s.close()
	if err := s.takeSpecimen(ctx, like); err != nil {
		return 0, 0, err
	}
	before, err := s.settle(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer s.tender.profileCPU(ctx, 10)()

	start, offers := time.Now(), make([]offer, n)
	err = each(ctx, "", n, auctionsAtOnce, func(ctx context.Context, i int) (err error) {
		if offers[i], err = s.buyer.ask(ctx, s.trader(i)); err == nil {
			_, err = s.buyer.turnDown(ctx, offers[i])
		}
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	if err := s.seen.awaitAll(ctx, offers, api.PhaseLost); err != nil {
		return 0, 0, err
	}
	// The clock runs until the last Event is written too.
	var after metrics
	err = await(ctx, 100*time.Millisecond, func() (err error) {
		if after, err = s.tender.metrics(ctx); err == nil && after.events()-before.events() < float64(eventsPerBid*n) {
			return fmt.Errorf("%.0f of %d Events are written", after.events()-before.events(), eventsPerBid*n)
		}
		return err
	})
	return float64(n) / time.Since(start).Seconds(), (after.stored() - before.stored()) / float64(n), err
}

// stored counts the writes that succeeded. One that lost a race must not lower the bar.
func (m metrics) stored() float64 {
	return m.sum(kcpRequests, "verb=write", "code=200") + m.sum(kcpRequests, "verb=write", "code=201") + m.sum(kcpRequests, "verb=event", "code=201")
}

// bareWriteRate returns kcp's writes per second while the bare bidder goes through the same auctions.
func bareWriteRate(ctx context.Context, b *bench, n, tenants int, like *specimen) (float64, error) {
	bare, err := b.newBareBidder(ctx, tenants, like)
	if err != nil {
		return 0, err
	}
	// kcp feeds the benchmark's watch in both halves of the comparison.
	seen, err := bare.observe(ctx)
	if err != nil {
		return 0, err
	}
	defer seen.stop()

	start := time.Now()
	err = each(ctx, "", n, auctionsAtOnce, func(ctx context.Context, i int) error {
		bid, err := bare.ask(ctx, i)
		if err != nil {
			return err
		}
		if err := bid.enter(ctx, like.published); err != nil {
			return err
		}
		accept, err := bare.buyer.turnDown(ctx, bid.offer)
		if err != nil {
			return err
		}
		if err := bare.read(ctx, accept.Ref()); err != nil {
			return err
		}
		return bid.enter(ctx, like.lost)
	})
	return float64(bareWritesPerBid*n) / time.Since(start).Seconds(), err
}
