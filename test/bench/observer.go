package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

// An observer watches a floor's Bids and Bidders, so that waiting for them costs kcp no requests.
type observer struct {
	bids          *workspace.Cache[*api.Bid]
	bidders       *workspace.Cache[*api.Bidder]
	bidderChanges atomic.Int64
	stop          func()

	mu      sync.Mutex
	reached map[milestone]time.Time
}

type milestone struct {
	bid   workspace.Request
	phase api.BidPhase
}

// gone is the phase of a Bid that has been removed from kcp.
const gone api.BidPhase = "gone"

func (f *floor) observe(ctx context.Context) (*observer, error) {
	config, err := connect.Flags{Kubeconfig: f.provider.ControllerKubeconfig}.Config()
	if err != nil {
		return nil, err
	}
	m, err := workspace.New(config, workspace.Options{Export: api.GroupName, Scheme: connect.Scheme(api.AddToScheme)})
	if err != nil {
		return nil, err
	}
	o := &observer{
		bids:    workspace.Watch(m, &api.Bid{}, "bids", meta.RESTScopeRoot),
		bidders: workspace.Watch(m, &api.Bidder{}, "bidders", meta.RESTScopeRoot),
		reached: map[milestone]time.Time{},
	}
	o.bids.OnChange(o.note)
	o.bidders.OnChange(func(_, _ *api.Bidder) { o.bidderChanges.Add(1) })
	running, stop := context.WithCancel(ctx)
	o.stop = stop
	go m.Run(running)
	return o, await(ctx, 100*time.Millisecond, func() error {
		if !m.Synced() {
			return errors.New("the benchmark's own watches have not caught up")
		}
		return nil
	})
}

func (o *observer) note(before, after *api.Bid) {
	m := milestone{workspace.RequestFor(workspace.Either(before, after)), gone}
	if after != nil {
		m.phase = after.Status.Phase
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, known := o.reached[m]; !known {
		o.reached[m] = time.Now()
	}
}

// await returns when the watch first showed a Bid in a phase.
func (o *observer) await(ctx context.Context, bid workspace.Request, phase api.BidPhase) (at time.Time, err error) {
	err = await(ctx, 20*time.Millisecond, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		if at = o.reached[milestone{bid, phase}]; !at.IsZero() {
			return nil
		}
		if current, found := o.bids.Get(bid); found {
			return fmt.Errorf("waiting until Bid %s is %s: it is %s, with the message %q", bid.Name, phase, current.Status.Phase, current.Status.Message)
		}
		return fmt.Errorf("waiting until Bid %s is %s: it does not exist", bid.Name, phase)
	})
	return at, err
}

func (o *observer) awaitAll(ctx context.Context, offers []offer, phase api.BidPhase) error {
	for _, offer := range offers {
		if _, err := o.await(ctx, offer.bid, phase); err != nil {
			return err
		}
	}
	return nil
}

func (o *observer) readyBidders() (ready int) {
	for _, bidder := range o.bidders.All() {
		if trade.NotReady(bidder) == nil {
			ready++
		}
	}
	return ready
}
