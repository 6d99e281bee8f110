package main

import (
	"context"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

// An estate is the floor of all -workspaces, and the settled Bids that it holds. It takes minutes
// to build, so the groups that need it share it, and it only grows.
type estate struct {
	like  *specimen
	floor *floor
	held  int
	// empty is Tender's memory with every Bidder, and no Bid.
	empty memory
}

// open returns the floor, whose tenants have no Bidders until the first hold.
func (e *estate) open(ctx context.Context, b *bench) (*floor, error) {
	if e.floor != nil {
		return e.floor, nil
	}
	tenants, err := b.tenants(ctx, api.GroupName, b.workspaces)
	if err != nil {
		return nil, err
	}
	e.floor, err = b.floorOf(b.providers[api.GroupName], tenants)
	return e.floor, err
}

// hold adds copies of a real Lost Bid, while no controller runs, until there are n.
func (e *estate) hold(ctx context.Context, b *bench, n int) error {
	f, err := e.open(ctx, b)
	if err != nil {
		return err
	}
	if e.empty.heap == 0 {
		if err := e.prepare(ctx, f); err != nil {
			return err
		}
	}
	if n <= e.held {
		return nil
	}
	err = each(ctx, "settled Bids", n-e.held, parallel, func(ctx context.Context, i int) error {
		t := f.trader(e.held + i)
		return persist(ctx, func() error {
			bid := e.like.newBid(t.DID, e.like.numberedRFP(e.held+i))
			if err := create(ctx, t.Client, bid); err != nil {
				return err
			}
			bid.Status = statusLike(e.like.lost, bid, t.DID)
			return t.Client.Status().Update(ctx, bid)
		})
	})
	if err == nil {
		e.held = n
	}
	return err
}

// prepare has every tenant's Bidder log in, and notes what Tender needs without Bids.
func (e *estate) prepare(ctx context.Context, f *floor) error {
	if err := f.addBidders(ctx); err != nil {
		return err
	}
	s, err := f.open(ctx, "empty")
	if err != nil {
		return err
	}
	defer s.close()
	if _, err := s.settle(ctx); err != nil {
		return err
	}
	progress("%d Bidders are ready", len(f.traders))
	if e.like.lost == nil {
		apart, err := f.bench.newSession(ctx, "specimen", 1)
		if err != nil {
			return err
		}
		defer apart.close()
		if err := apart.takeSpecimen(ctx, e.like); err != nil {
			return err
		}
	}
	e.empty, err = s.tender.memory(ctx)
	return err
}
