package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
)

const (
	sceneTimeout   = 90 * time.Second
	biddersTimeout = 30 * time.Second
	failedSubmits  = 2
	shortLifetime  = 4 * time.Second
	shortTTL       = 2
)

// marketDemo takes Bids through their life. It plays the requester and, for Bids by
// hand, the tenants; what it says of a Bid, it has read from kcp.
type marketDemo struct {
	*marketPeer
	*narrator
	alice, bob *tenant
	contracts  []*requester.Contract
	// retried is the RFP whose Bid has a short TTL.
	retried market.Ref
}

func (m *marketPeer) demo(ctx context.Context, s *sandbox) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	narrator, err := newNarrator(ctx, s.Out, s.tenants)
	if err != nil {
		return err
	}
	d := &marketDemo{marketPeer: m, narrator: narrator, alice: s.tenants[0], bob: s.tenants[1]}
	for i, scene := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Both tenants' Bidders answer an RFP by themselves. The first bid wins.", d.compete},
		{"alice writes a Bid by hand. The requester is down at first, so Tender retries.", d.retry},
		{"bob writes a Bid that nobody accepts in time.", d.expire},
		{fmt.Sprintf("The requester ends both contracts. The Bid that alice wrote has a TTL of %d seconds.", shortTTL), d.finish},
	} {
		fmt.Fprintf(s.Out, "\n%d. %s\n", i+1, scene.title)
		ctx, cancel := context.WithTimeout(ctx, sceneTimeout)
		err := scene.play(ctx)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *marketDemo) compete(ctx context.Context) error {
	rfp, err := d.post(ctx, "and tells the Bidders")
	if err != nil {
		return err
	}
	// Just after a restart, kcp may not have shown Tender the Bidders yet.
	if err := kcp.Retry(ctx, biddersTimeout, func(ctx context.Context) error {
		if refusals := d.notify(ctx, rfp); len(refusals) > 0 {
			return fmt.Errorf("it needs both Bidders to bid, but %s", strings.Join(refusals, "; "))
		}
		return nil
	}); err != nil {
		return err
	}
	if err := d.await(ctx, rfp, "submitted", submitted, d.alice.name, d.bob.name); err != nil {
		return err
	}
	winner, err := d.accept(ctx, rfp)
	if err != nil {
		return err
	}
	loser := d.alice.name
	if winner == loser {
		loser = d.bob.name
	}
	return d.await(ctx, rfp, "Lost", inPhase(socialweb.PhaseLost), loser)
}

func (d *marketDemo) retry(ctx context.Context) (err error) {
	if d.retried, err = d.post(ctx, "and tells nobody"); err != nil {
		return err
	}
	// The user may be bidding already, and must not meet this outage.
	uri := []byte(d.retried.URI)
	outage := d.requester.Inject(fault.Fault{
		Methods: []string{requester.SubmitBid}, Match: func(call fault.Call) bool { return bytes.Contains(call.Body, uri) },
		Status: http.StatusServiceUnavailable, Times: failedSubmits,
	})
	defer outage.Clear()

	bid := bidByHand(d.retried, sceneTimeout)
	bid.Spec.TTLSecondsAfterFinished = new(int32(shortTTL))
	if err := d.apply(ctx, d.alice, bid); err != nil {
		return err
	}
	if err := d.await(ctx, d.retried, "submitted", submitted, d.alice.name); err != nil {
		return err
	}
	_, err = d.accept(ctx, d.retried)
	return err
}

func (d *marketDemo) expire(ctx context.Context) error {
	rfp, err := d.post(ctx, "and tells nobody")
	if err != nil {
		return err
	}
	if err := d.apply(ctx, d.bob, bidByHand(rfp, shortLifetime)); err != nil {
		return err
	}
	return d.await(ctx, rfp, "Expired", inPhase(socialweb.PhaseExpired), d.bob.name)
}

// finish leaves no contract running, so that no number of demos fills a Bidder.
func (d *marketDemo) finish(ctx context.Context) error {
	for _, contract := range d.contracts {
		var accept market.Accept
		if err := contract.Accept.Decode(&accept); err != nil {
			return err
		}
		winner := d.tenantOf(contract.Bid.Repo())
		d.say("requester", "ends its contract with "+winner)
		if _, err := d.requester.End(ctx, contract); err != nil {
			return err
		}
		if err := d.await(ctx, accept.RFP, "finished", finished, winner); err != nil {
			return err
		}
	}
	return d.await(ctx, d.retried, "deleted", func(s sighting) bool { return s.deleted }, d.alice.name)
}

func (d *marketDemo) post(ctx context.Context, how string) (market.Ref, error) {
	vm := market.VM{CPUs: market.DefaultCPUs, Mem: market.DefaultMemory}
	rfp, err := d.requester.PostRFP(ctx, requester.RFPOptions{VM: vm})
	if err != nil {
		return market.Ref{}, err
	}
	d.follow(rfp.Ref())
	d.say("requester", fmt.Sprintf("posts an RFP for %d CPUs and %s of memory, %s", vm.CPUs, vm.Mem, how))
	return rfp.Ref(), nil
}

func (d *marketDemo) apply(ctx context.Context, t *tenant, bid *socialweb.Bid) error {
	c, err := marketClient(t)
	if err != nil {
		return err
	}
	return c.Create(ctx, bid)
}

// accept accepts the first bid on rfp, and waits until its tenant has the machine.
func (d *marketDemo) accept(ctx context.Context, rfp market.Ref) (winner string, err error) {
	bids, err := d.requester.WaitForBids(ctx, rfp, 1)
	if err != nil {
		return "", err
	}
	winner = d.tenantOf(bids[0].Repo())
	d.say("requester", "accepts "+winner+"'s bid")
	contract, err := d.requester.Accept(ctx, bids[0], requester.AcceptOptions{})
	if err != nil {
		return "", err
	}
	d.contracts = append(d.contracts, contract)
	return winner, d.await(ctx, rfp, "Won", func(s sighting) bool { return s.Status.ComputeVM != "" }, winner)
}

func submitted(s sighting) bool { return s.Status.Submit != nil && s.Status.Submit.SubmittedAt != "" }

func finished(s sighting) bool { return s.Status.Timings.FinishedAt != "" }

func inPhase(phase socialweb.BidPhase) func(sighting) bool {
	return func(s sighting) bool { return s.Status.Phase == phase }
}
