package sandbox

import (
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
)

// A sighting is one state of a tenant's Bid.
type sighting struct {
	tenantBid
	deleted bool
}

// A narrator watches the tenants' Bids, and prints each step of those that it follows.
type narrator struct {
	out       io.Writer
	began     time.Time
	sightings chan sighting
	broken    chan error
	// latest has an entry for each RFP that is followed, by URI: the last sighting for each tenant.
	latest map[string]map[string]sighting
	told   map[[2]string]bool
}

// newNarrator watches until ctx ends.
func newNarrator(ctx context.Context, out io.Writer, tenants []*tenant) (*narrator, error) {
	n := &narrator{
		out: out, began: time.Now(), sightings: make(chan sighting), broken: make(chan error, len(tenants)),
		latest: map[string]map[string]sighting{}, told: map[[2]string]bool{},
	}
	for _, t := range tenants {
		c, err := marketClient(t)
		if err != nil {
			return nil, err
		}
		watcher, err := c.Watch(ctx, &socialweb.BidList{})
		if err != nil {
			return nil, fmt.Errorf("watching %s's Bids: %w", t.name, err)
		}
		go n.relay(ctx, t.name, watcher)
	}
	return n, nil
}

func (n *narrator) relay(ctx context.Context, tenant string, watcher watch.Interface) {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		bid, ok := event.Object.(*socialweb.Bid)
		if !ok {
			break
		}
		select {
		case n.sightings <- sighting{tenantBid{tenant, bid}, event.Type == watch.Deleted}:
		case <-ctx.Done():
			return
		}
	}
	n.broken <- fmt.Errorf("the watch on %s's Bids ended", tenant)
}

func (n *narrator) follow(rfp market.Ref) { n.latest[rfp.URI] = map[string]sighting{} }

func (n *narrator) say(who, what string) {
	fmt.Fprintf(n.out, "  %5.1fs  %-9s  %s\n", time.Since(n.began).Seconds(), who, text.Message(what))
}

// await tells what happens until each tenant's Bid on rfp has reached a goal.
func (n *narrator) await(ctx context.Context, rfp market.Ref, goal string, reached func(sighting) bool, tenants ...string) error {
	for _, tenant := range tenants {
		for {
			last, seen := n.latest[rfp.URI][tenant]
			if seen && reached(last) {
				break
			}
			if seen && (last.deleted || last.Status.Phase == socialweb.PhaseFailed) {
				return missed(tenant, goal, last)
			}
			select {
			case s := <-n.sightings:
				n.tell(s)
			case err := <-n.broken:
				return err
			case <-ctx.Done():
				return missed(tenant, goal, last)
			}
		}
	}
	return nil
}

func missed(tenant, goal string, last sighting) error {
	if last.Bid == nil {
		return fmt.Errorf("%s has no Bid on the RFP", tenant)
	}
	return fmt.Errorf("%s's Bid %s was never %s; it was last %s: %s", tenant, last.Name, goal, last.Status.Phase, text.Message(last.Status.Message))
}

func (n *narrator) tell(s sighting) {
	latest, followed := n.latest[s.Spec.RFP.URI]
	if !followed {
		return
	}
	latest[s.tenant] = s
	for _, step := range steps(s) {
		if key := [2]string{string(s.UID), step}; !n.told[key] {
			n.told[key] = true
			n.say(s.tenant, fmt.Sprintf("%-24s  %s", s.Name, step))
		}
	}
}

// steps lists what a Bid's status shows to have happened, in order.
func steps(s sighting) []string {
	var steps []string
	step := func(happened bool, format string, args ...any) {
		if happened {
			steps = append(steps, fmt.Sprintf(format, args...))
		}
	}
	status := s.Status
	won := status.Phase == socialweb.PhaseWon
	step(true, "Deciding: the verdict is %q", s.Spec.Policy.Verdict)
	step(status.Bid != nil, "Published: the signed bid is in %s's repository", s.tenant)
	if submit := status.Submit; submit != nil {
		step(submit.LastError != "", "submit %d failed: %s", submit.Attempts, submit.LastError)
		step(submit.SubmittedAt != "", "submit %d reached the requester", submit.Attempts)
	}
	step(won, "Won")
	step(status.Receipt != nil, "the signed receipt is written")
	step(status.ComputeVM != "", "its ComputeVM is made")
	if ended := status.Terminated; ended != nil {
		step(true, "the contract has ended: %s", ended.Reason)
	}
	step(won && finished(s), "its ComputeVM is gone, so its TTL starts")
	step(status.Phase.Final() && !won, "%s: %s", status.Phase, status.Message)
	step(s.deleted, "deleted")
	return steps
}
