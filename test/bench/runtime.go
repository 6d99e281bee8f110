package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/test/bench/trivial"
	"github.com/kcp-tender/tender/test/framework/trading"
)

var (
	cpuPerObject = figure{"Runtime CPU per object", "at most 1/4 of the peer's, and 1.2 times our own at 10 workspaces"}
	startUp      = figure{"Runtime memory, and CPU to start up", "at most 1/3 of the peer's"}
)

const fewWorkspaces = 10

// runtimeGroups must run before any other group that has the estate hold Bids.
func runtimeGroups(flags *flag.FlagSet, e *estate) (perObject, start group) {
	created := count(flags, "new-objects", 600, "objects over which CPU per object is measured")
	held := count(flags, "objects", 5000, "objects that a runtime finds at its start")
	var built programs
	perObject = group{name: "runtime", figures: []figure{cpuPerObject}, limit: 30 * time.Minute, run: func(ctx context.Context, b *bench) error {
		if err := built.build(ctx); err != nil {
			return err
		}
		return measurePerObject(ctx, b, e, built, *created)
	}}
	start = group{name: "startup", figures: []figure{startUp}, limit: 30 * time.Minute, run: func(ctx context.Context, b *bench) error {
		if err := built.build(ctx); err != nil {
			return err
		}
		return measureStartUp(ctx, b, e, built, *held)
	}}
	return perObject, start
}

func measurePerObject(ctx context.Context, b *bench, e *estate, built programs, n int) error {
	many, err := e.open(ctx, b)
	if err != nil {
		return err
	}
	few, err := b.newFloor(ctx, min(fewWorkspaces, b.workspaces))
	if err != nil {
		return err
	}
	oursAtFew, err := few.costPerObject(ctx, built.own, "own-few", n)
	if err != nil {
		return err
	}
	ours, err := many.costPerObject(ctx, built.own, "own", n)
	if err != nil {
		return err
	}
	peers, err := many.costPerObject(ctx, built.peer, "peer", n)
	if err != nil {
		return err
	}
	b.record(cpuPerObject, ratio(ours, peers) <= 0.25 && ratio(ours, oursAtFew) <= 1.2,
		"%s at %d workspaces: %.2f of the peer's %s, and %.2f times our %s at %d; %d objects",
		ms(ours), len(many.traders), ratio(ours, peers), ms(peers), ratio(ours, oursAtFew), ms(oursAtFew), len(few.traders), n)
	return nil
}

// costPerObject returns the CPU that a program spends on each of n new Bids. It leaves the floor without Bids.
func (f *floor) costPerObject(ctx context.Context, program, name string, n int) (_ time.Duration, err error) {
	bounded, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	s, err := f.start(program, name)
	if err != nil {
		return 0, err
	}
	defer func() {
		s.stop()
		if failure := f.clear(ctx); err == nil {
			err = failure
		}
	}()

	made := 0
	add := func(more int) error {
		rfp := market.Ref{URI: market.URI(f.trader(0).DID, market.NSIDRFP, "unposted"), CID: "unposted"}
		err := each(bounded, "", more, parallel, func(ctx context.Context, i int) error {
			return create(ctx, f.trader(i).Client, trading.Bid(fmt.Sprintf("object-%d", made+i), rfp))
		})
		if made += more; err != nil {
			return err
		}
		return s.awaitCount(bounded, trivial.Writes, made)
	}
	// What a program does once for each workspace, such as discovery, is not a cost per object.
	if err := add(len(f.traders)); err != nil {
		return 0, err
	}
	defer s.profileCPU(bounded, max(n/100, 1))()
	cpu, err := s.cpuDuring(func() error { return add(n) })
	progress("%s: %s of CPU for %d objects", name, cpu, n)
	return cpu / time.Duration(n), err
}

func (f *floor) clear(ctx context.Context) error {
	return each(ctx, "", len(f.traders), parallel, func(ctx context.Context, i int) error {
		return persist(ctx, func() error { return f.traders[i].Client.DeleteAllOf(ctx, &api.Bid{}) })
	})
}

func measureStartUp(ctx context.Context, b *bench, e *estate, built programs, n int) error {
	if err := e.hold(ctx, b, n); err != nil {
		return err
	}
	ourCPU, ours, err := e.costToStart(ctx, built.own, "own-start")
	if err != nil {
		return err
	}
	peerCPU, peers, err := e.costToStart(ctx, built.peer, "peer-start")
	if err != nil {
		return err
	}
	live, resident, cpu := ratio(ours.live(), peers.live()), ratio(ours.resident, peers.resident), ratio(ourCPU, peerCPU)
	b.record(startUp, max(live, resident, cpu) <= 1.0/3,
		"live memory %s against %s (%.2f), resident %s against %s (%.2f), CPU %s against %s (%.2f); %d workspaces, %d objects",
		mib(ours.live()), mib(peers.live()), live, mib(ours.resident), mib(peers.resident), resident,
		ms(ourCPU), ms(peerCPU), cpu, len(e.floor.traders), e.held)
	return nil
}

// costToStart returns what a program has used by the time it has reconciled every held Bid.
func (e *estate) costToStart(ctx context.Context, program, name string) (time.Duration, memory, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	s, err := e.floor.start(program, name)
	if err != nil {
		return 0, memory{}, err
	}
	defer s.stop()
	if err := s.awaitCount(ctx, trivial.Reconciles, e.held); err != nil {
		return 0, memory{}, err
	}
	cpu, err := s.cpu()
	if err != nil {
		return 0, memory{}, err
	}
	used, err := s.memory(ctx)
	return cpu, used, err
}
