package main

import (
	"context"
	"flag"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
)

var (
	timeToSubmit = figure{"Time from submitRfp to submitBid, unloaded", "median at most 1.5 times, p99 at most 3 times the bare calls"}
	quietTenant  = figure{"A quiet tenant's p99 beside Bids that wait on a dead endpoint", "at most 2 times its p99 alone"}
)

const (
	// warmUps are not timed: they open connections, and fill the caches of identities and tokens.
	warmUps = 5
	// breather lets the Event of one sample be written before the next begins.
	breather = 25 * time.Millisecond
)

func latencyGroups(flags *flag.FlagSet, like *specimen) (unloaded, fairness group) {
	samples := count(flags, "samples", 300, "RFPs behind each median and p99")
	waiting := count(flags, "dead-bids", 2000, "Bids that wait on a dead endpoint")
	unloaded = group{name: "latency", figures: []figure{timeToSubmit}, limit: 10 * time.Minute, run: func(ctx context.Context, b *bench) error {
		return measureLatency(ctx, b, *samples, like)
	}}
	fairness = group{name: "fairness", figures: []figure{quietTenant}, limit: 10 * time.Minute, run: func(ctx context.Context, b *bench) error {
		return measureFairness(ctx, b, *samples, *waiting)
	}}
	return unloaded, fairness
}

// sample times one RFP to the first tenant, and waits until Tender is done with it.
func (s *session) sample(ctx context.Context) (time.Duration, error) {
	o, err := s.buyer.ask(ctx, s.trader(0))
	if err != nil {
		return 0, err
	}
	if _, err := s.seen.await(ctx, o.bid, api.PhasePublished); err != nil {
		return 0, err
	}
	return o.latency(), pause(ctx, breather)
}

func (s *session) samples(ctx context.Context, n int) ([]time.Duration, error) {
	times := make([]time.Duration, n)
	return times, each(ctx, "", n, 1, func(ctx context.Context, i int) (err error) {
		times[i], err = s.sample(ctx)
		return err
	})
}

func measureLatency(ctx context.Context, b *bench, n int, like *specimen) error {
	s, err := b.newSession(ctx, "latency", 1)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.takeSpecimen(ctx, like); err != nil {
		return err
	}
	bare, err := b.newBareBidder(ctx, 1, like)
	if err != nil {
		return err
	}
	defer s.tender.profileCPU(ctx, 10)()

	// The two take turns, so that whatever else the machine does meets both.
	var ours, baseline []time.Duration
	for range warmUps + n {
		took, err := s.sample(ctx)
		if err != nil {
			return err
		}
		bid, err := bare.ask(ctx, 0)
		if err != nil {
			return err
		}
		ours, baseline = append(ours, took), append(baseline, bid.offer.latency())
		if err := pause(ctx, breather); err != nil {
			return err
		}
	}
	ours, baseline = ours[warmUps:], baseline[warmUps:]
	median, p99, sum := percentile(ours, 50), percentile(ours, 99), percentile(baseline, 50)
	b.record(timeToSubmit, ratio(median, sum) <= 1.5 && ratio(p99, sum) <= 3,
		"median %s (%.2f times), p99 %s (%.2f times); the bare calls take %s, and %s at their own p99; %d RFPs",
		ms(median), ratio(median, sum), ms(p99), ratio(p99, sum), ms(sum), ms(percentile(baseline, 99)), n)
	return nil
}

func measureFairness(ctx context.Context, b *bench, n, waiting int) error {
	s, err := b.newSession(ctx, "fairness", 2)
	if err != nil {
		return err
	}
	defer s.close()
	alone, err := s.samples(ctx, warmUps+n)
	if err != nil {
		return err
	}
	if err := s.strand(ctx, waiting); err != nil {
		return err
	}

	// Tries are up to a minute apart, and each wakes every waiting Bid: sampling goes on until it has met one.
	before, err := s.tender.metrics(ctx)
	if err != nil {
		return err
	}
	defer s.tender.profileCPU(ctx, 10)()
	var beside []time.Duration
	for tries := 0.0; len(beside) < n || tries == 0; {
		now, err := s.tender.metrics(ctx)
		if err != nil {
			return err
		}
		tries = now.failedDeliveries() - before.failedDeliveries()
		more, err := s.samples(ctx, min(n, 25))
		if err != nil {
			return err
		}
		beside = append(beside, more...)
	}
	p99Alone, p99Beside := percentile(alone[warmUps:], 99), percentile(beside, 99)
	b.record(quietTenant, ratio(p99Beside, p99Alone) <= 2, "%s beside %d Bids, %s alone (%.2f times); %d and %d RFPs",
		ms(p99Beside), waiting, ms(p99Alone), ratio(p99Beside, p99Alone), len(beside), n)
	return nil
}

func (m metrics) failedDeliveries() float64 { return m.sum("tender_deliveries_total", "result=failed") }

// strand gives the second tenant Published Bids whose requester drops every connection.
func (s *session) strand(ctx context.Context, n int) error {
	absent, err := s.newBuyer(ctx)
	if err != nil {
		return err
	}
	offers := make([]offer, n)
	err = each(ctx, "RFPs with a dead endpoint", n, parallel, func(ctx context.Context, i int) error {
		rfp, err := absent.PostRFP(ctx, requester.RFPOptions{SubmitBid: absent.DeadEndpoint()})
		if err == nil {
			offers[i], err = absent.notify(ctx, s.trader(1), rfp.Ref())
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := s.seen.awaitAll(ctx, offers, api.PhasePublished); err != nil {
		return err
	}
	_, err = s.settle(ctx)
	return err
}
