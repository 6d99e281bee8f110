package main

import (
	"context"
	"errors"
	"flag"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

var writesPerBid = figure{
	"kcp writes in the life of a Bid that loses",
	"at most 6, Events aside; at most 3 Events, none before the submit",
}

// auctionWindow is how long the reference requester collects bids.
const auctionWindow = 10 * time.Second

func writesGroup(flags *flag.FlagSet) group {
	bids := count(flags, "writes-bids", 20, "Bids whose writes are counted")
	return group{name: "writes", figures: []figure{writesPerBid}, limit: 10 * time.Minute, run: func(ctx context.Context, b *bench) error {
		return measureWrites(ctx, b, *bids)
	}}
}

func measureWrites(ctx context.Context, b *bench, n int) error {
	s, err := b.newSession(ctx, "writes", 1, func(spec *api.BidderSpec) { spec.BidTTLSeconds = new(int32(1)) })
	if err != nil {
		return err
	}
	defer s.close()
	firstEvents, err := watchEvents(ctx, s)
	if err != nil {
		return err
	}
	before, err := s.settle(ctx)
	if err != nil {
		return err
	}
	bidderBefore := s.seen.bidderChanges.Load()

	offers := make([]offer, n)
	for i := range offers {
		if offers[i], err = s.buyer.ask(ctx, s.trader(0)); err != nil {
			return err
		}
	}
	if err := pause(ctx, auctionWindow); err != nil {
		return err
	}
	for _, o := range offers {
		if _, err := s.buyer.turnDown(ctx, o); err != nil {
			return err
		}
	}
	if err := errors.Join(s.seen.awaitAll(ctx, offers, api.PhaseLost), s.seen.awaitAll(ctx, offers, gone)); err != nil {
		return err
	}
	after, err := s.settle(ctx)
	if err != nil {
		return err
	}

	early := 0
	for _, o := range offers {
		first, seen := firstEvents.Load(o.bid.Name)
		if !seen {
			return errors.New("the watch on Events missed those of Bid " + o.bid.Name)
		}
		if at, _ := first.(time.Time); at.Before(o.submitted) {
			early++
		}
	}
	writes, events := (after.writes()-before.writes())/float64(n), (after.events()-before.events())/float64(n)
	b.record(writesPerBid, writes <= 6 && events <= 3 && early == 0,
		"%.2f writes a Bid, with its share of the %d that %d Bids caused to their Bidder's counts; %.2f Events, %d before the submit",
		writes, s.seen.bidderChanges.Load()-bidderBefore, n, events, early)
	return nil
}

// watchEvents notes when the first Event about each object of the first tenant is seen, by the object's name.
func watchEvents(ctx context.Context, s *session) (*sync.Map, error) {
	changes, err := s.trader(0).Client.Watch(ctx, &corev1.EventList{})
	if err != nil {
		return nil, err
	}
	first := &sync.Map{}
	go func() {
		for change := range changes.ResultChan() {
			if event, ok := change.Object.(*corev1.Event); ok {
				first.LoadOrStore(event.InvolvedObject.Name, time.Now())
			}
		}
	}()
	return first, nil
}
