// Package bid takes each Bid from Deciding to its final phase, runs the contract
// of one that wins, and deletes it when its TTL has run out.
//
// The rules_*.go files and rules.go hold the lifecycle as pure functions. The
// other files take one step each on the market or in kcp, and hand what they
// learned to those rules through pass.commit. Every step can be repeated, so the
// process may be killed between any two.
package bid

import (
	"context"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

// Controller reconciles Bids, and answers the market's calls about them.
type Controller struct {
	*trade.Desk
	queue    *workspace.Controller
	machines *workspace.Cache[*api.ComputeVM]
	// owing finds, by their Bidder's name, the Bids that may yet need a receipt or events.
	owing workspace.Index[*api.Bid]

	holds      holds
	probes     probes
	requesters *requesterWatch
}

// Setup declares the lifecycle controller and the TTL controller.
func Setup(desk *trade.Desk) *Controller {
	c := &Controller{Desk: desk, machines: workspace.Watch(desk.Manager, &api.ComputeVM{}, "computevms", meta.RESTScopeRoot)}
	c.owing = desk.Bids.AddIndex(func(bid *api.Bid) []string {
		if bid.Status.Phase == api.PhasePublished || bid.Running() {
			return []string{bid.Status.ClaimedBy}
		}
		return nil
	})
	c.queue = workspace.NewController(desk.Manager, workspace.ControllerOptions[*api.Bid]{
		Name:     "bid",
		For:      desk.Bids,
		Priority: priority,
		// Workers mostly wait for the market, some of them for a whole time-out.
		Workers:          256,
		WorkersPerTenant: 16,
		Unreadable:       c.releaseUnreadable,
	}, c)
	c.probes.wake = c.queue.Enqueue
	c.requesters = newRequesterWatch(desk.Network, c.stillWaits, c.queue.Enqueue)
	desk.Go(c.requesters.run)

	c.machines.OnChange(func(before, after *api.ComputeVM) {
		machine := workspace.Either(before, after)
		if owner := metav1.GetControllerOfNoCopy(machine); owner != nil {
			c.queue.Enqueue(workspace.Request{Cluster: logicalcluster.From(machine), Name: owner.Name})
		}
	})
	desk.Bidders.OnChange(c.bidderChanged)
	countPhases(desk.Bids)
	setUpTTL(desk)
	return c
}

// priority puts first publishes and wins before retries and clean-up.
func priority(bid *api.Bid) fair.Priority {
	status := bid.Status
	isFirstPublish := status.Phase == api.PhaseDeciding && status.PublishAttempts == 0
	if bid.DeletionTimestamp == nil && (isFirstPublish || bid.Running()) {
		return fair.Urgent
	}
	return fair.Background
}

// bidderChanged wakes the Bids that may have waited for a Bidder.
func (c *Controller) bidderChanged(before, after *api.Bidder) {
	if before != nil && after != nil && before.Generation == after.Generation && readiness(before) == readiness(after) {
		return
	}
	for _, bid := range c.Bids.List(logicalcluster.From(workspace.Either(before, after))) {
		if !bid.Finished() || bid.DeletionTimestamp != nil || owesReports(bid.Status, time.Now()) {
			req := workspace.RequestFor(bid)
			c.holds.lift(req)
			c.queue.Enqueue(req)
		}
	}
}

func readiness(bidder *api.Bidder) trade.Cause {
	if cause := trade.NotReady(bidder); cause != nil {
		return *cause
	}
	return trade.Cause{}
}

// Reconcile takes a Bid as far as it can go just now.
func (c *Controller) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	bid, found := c.Bids.Get(req)
	if !found {
		c.holds.lift(req)
		return reconcile.Result{}, nil
	}
	p, err := c.begin(bid)
	if err != nil {
		return reconcile.Result{}, err
	}
	ctx = trade.ForTenant(ctx, req.Cluster)

	steps := []func(context.Context) error{p.followAuction, p.publish, p.submit, p.watchAuction, p.runContract, p.report}
	if bid.DeletionTimestamp != nil {
		steps = []func(context.Context) error{p.finalize}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return reconcile.Result{}, ignoreGone(err)
		}
	}
	return p.result(), nil
}
