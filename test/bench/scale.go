package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

var (
	idleRequests = figure{"kcp requests while idle with settled Bids", "none but watches and Leases"}
	memoryHeld   = figure{"Memory", "at most 6 KiB of live heap per cached Bid, and 150 MiB in all"}
	lateness     = figure{"TTL and expiry lateness", "p99 at most 1 s"}
)

// duePerSecond is shared equally between expiries and TTLs.
const duePerSecond = 20

func scaleGroup(flags *flag.FlagSet, e *estate) group {
	bids := count(flags, "bids", 10000, "settled Bids that Tender holds")
	idle := count(flags, "idle-seconds", 30, "seconds in which idle requests are counted")
	due := count(flags, "due-seconds", 20, "seconds in which Bids fall due")
	figures := []figure{idleRequests, memoryHeld, lateness}
	return group{name: "scale", figures: figures, limit: 30 * time.Minute, run: func(ctx context.Context, b *bench) error {
		if err := e.hold(ctx, b, *bids); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Minute+time.Duration(*idle+*due)*time.Second)
		defer cancel()
		s, err := e.floor.open(ctx, "scale")
		if err != nil {
			return err
		}
		defer s.close()
		return errors.Join(measureIdle(ctx, s, e, time.Duration(*idle)*time.Second), measureLateness(ctx, s, e.held, *due))
	}}
}

func measureIdle(ctx context.Context, s *session, e *estate, window time.Duration) error {
	// A Tender that never settles is a figure to report, not a reason to wait.
	brief, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, _ = s.settle(brief)
	before, err := s.tender.metrics(ctx)
	if err != nil {
		return err
	}
	if cached := int(before.sum("tender_bids", "phase="+string(api.PhaseLost))); cached != e.held {
		return fmt.Errorf("tender holds %d Lost Bids, not %d", cached, e.held)
	}
	cpu, err := s.tender.cpuDuring(func() error { return pause(ctx, window) })
	if err != nil {
		return err
	}
	after, err := s.tender.metrics(ctx)
	if err != nil {
		return err
	}
	requests := after.work() - before.work()
	s.bench.record(idleRequests, requests == 0, "%.0f in %s with %d Bids, at %.1f%% of a core", requests, window, e.held, 100*ratio(cpu, window))

	full, err := s.tender.memory(ctx)
	if err != nil {
		return err
	}
	perBid := float64(full.heap-e.empty.heap) / float64(e.held) / (1 << 10)
	s.bench.record(memoryHeld, perBid <= 6 && full.resident <= 150<<20,
		"%.1f KiB a Bid; %s resident (peak %s), %s of it live heap, at %d workspaces with a Bidder each and %d Bids",
		perBid, mib(full.resident), mib(full.peak), mib(full.heap), len(s.traders), e.held)
	return nil
}

// A deadline is when a Bid must reach a phase.
type deadline struct {
	offer
	phase api.BidPhase
	at    time.Time
}

func measureLateness(ctx context.Context, s *session, held, seconds int) error {
	// These are real Bids, on top of those held: every other one loses, and the rest stay Published.
	began := time.Now()
	deadlines := make([]deadline, seconds*duePerSecond)
	err := each(ctx, "Bids that will fall due", len(deadlines), parallel, func(ctx context.Context, i int) (err error) {
		d := &deadlines[i]
		if d.offer, err = s.buyer.ask(ctx, s.trader(i)); err != nil {
			return err
		}
		if d.phase = api.PhaseExpired; i%2 == 1 {
			d.phase = gone
			_, err = s.buyer.turnDown(ctx, d.offer)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, d := range deadlines {
		from := api.PhasePublished
		if d.phase == gone {
			from = api.PhaseLost
		}
		if _, err := s.seen.await(ctx, d.bid, from); err != nil {
			return err
		}
	}
	// Setting the deadlines takes fewer writes than making the Bids did, so it is over when the first is due.
	lead := time.Since(began) + time.Second
	if _, err := s.settle(ctx); err != nil {
		return err
	}
	start := time.Now().Add(lead)
	err = each(ctx, "", len(deadlines), parallel, func(ctx context.Context, i int) error {
		return s.arm(ctx, i, &deadlines[i], start.Add(time.Duration(i)*time.Second/duePerSecond))
	})
	if err != nil {
		return err
	}
	if err := pause(ctx, time.Until(start)); err != nil {
		return err
	}
	defer s.tender.profileCPU(ctx, seconds)()

	before, err := s.tender.metrics(ctx)
	if err != nil {
		return err
	}
	cpuBefore, err := s.tender.cpu()
	if err != nil {
		return err
	}

	late := map[api.BidPhase][]time.Duration{}
	for _, d := range deadlines {
		at, err := s.seen.await(ctx, d.bid, d.phase)
		if err != nil {
			return err
		}
		if at.Before(d.at) {
			return fmt.Errorf("%s was %s %s early", d.bid.Name, d.phase, d.at.Sub(at))
		}
		late[d.phase] = append(late[d.phase], at.Sub(d.at))
	}
	window := time.Since(start)
	cpuAfter, err := s.tender.cpu()
	if err != nil {
		return err
	}
	after, err := s.tender.metrics(ctx)
	if err != nil {
		return err
	}
	ttl, expiry := percentile(late[gone], 99), percentile(late[api.PhaseExpired], 99)
	s.bench.record(lateness, max(ttl, expiry) <= time.Second,
		"p99 %s for TTL, %s for expiry (medians %s and %s); %d Bids held, %d due a second for %d s; kcp answered 99%% of the writes within %s, and Tender used %.0f%% of a core",
		ms(ttl), ms(expiry), ms(percentile(late[gone], 50)), ms(percentile(late[api.PhaseExpired], 50)), held, duePerSecond, seconds,
		ms(after.p99Since(before, "tender_kcp_write_seconds")), 100*ratio(cpuAfter-cpuBefore, window))
	return nil
}

// arm makes a Bid fall due at a time or, since a TTL has whole seconds, within the second after it.
func (s *session) arm(ctx context.Context, item int, d *deadline, at time.Time) error {
	bid, found := s.seen.bids.Get(d.bid)
	if !found {
		return fmt.Errorf("%s was deleted before it had a deadline", d.bid.Name)
	}
	d.at = at.Truncate(time.Millisecond)
	patch := fmt.Appendf(nil, `{"spec":{"expiresAt":%q}}`, api.NewTimestamp(d.at))
	if finished, ok := bid.Status.Timings.FinishedAt.Time(); ok {
		ttl := at.Sub(finished).Truncate(time.Second) + time.Second
		d.at, patch = finished.Add(ttl), fmt.Appendf(nil, `{"spec":{"ttlSecondsAfterFinished":%d}}`, ttl/time.Second)
	}
	return s.trader(item).Client.Patch(ctx, bid.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}
