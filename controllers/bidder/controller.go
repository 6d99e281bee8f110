// Package bidder keeps each Bidder logged in and on the market, and makes its Bids from the RFPs that arrive.
package bidder

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

// countDelay gathers the changes of many Bids into one write of their Bidder's counts.
const countDelay = 3 * time.Second

// Controller reconciles Bidders, and takes RFPs for them.
type Controller struct {
	*trade.Desk
	queue     *workspace.Controller
	presences sync.Map // workspace.Request -> *presence
	programs  programs
	intake    *intake
}

// Setup declares the controller.
func Setup(desk *trade.Desk) *Controller {
	c := &Controller{Desk: desk, intake: newIntake(desk)}
	c.queue = workspace.NewController(desk.Manager, workspace.ControllerOptions[*api.Bidder]{
		Name: "bidder",
		For:  desk.Bidders,
		// A status write is followed up only after countDelay. Otherwise each would start the
		// next for as long as Bids change, and accepts would lose their reservations' races to them.
		Changed: func(before, after *api.Bidder) bool {
			c.queue.EnqueueAfter(workspace.RequestFor(after), countDelay)
			return before.Generation != after.Generation || !slices.Equal(before.Finalizers, after.Finalizers)
		},
		Priority: func(bidder *api.Bidder) fair.Priority {
			if trade.NotReady(bidder) == nil && bidder.Status.ObservedGeneration == bidder.Generation {
				return fair.Spare
			}
			return fair.Urgent
		},
		Unreadable: c.releaseUnreadable,
	}, c)

	desk.OnTrouble(func(req workspace.Request) {
		if held, known := c.presences.Load(req); known {
			held.(*presence).troubled.Store(true)
		}
		c.queue.EnqueueAfter(req, time.Second)
	})
	desk.OnClaimsChange(func(cluster logicalcluster.Name) { c.wakeAll(cluster, 0) })
	desk.Secrets.OnChange(func(before, after *metav1.PartialObjectMetadata) {
		secret := workspace.RequestFor(workspace.Either(before, after))
		for _, bidder := range desk.Bidders.List(secret.Cluster) {
			if trade.SecretOf(bidder) == secret {
				c.queue.Enqueue(workspace.RequestFor(bidder))
			}
		}
	})
	desk.Bidders.OnChange(func(before, after *api.Bidder) {
		if after == nil {
			c.presences.Delete(workspace.RequestFor(before))
			c.programs.forget(before)
		}
	})
	desk.Bids.OnChange(c.bidChanged)
	return c
}

func (c *Controller) wakeAll(cluster logicalcluster.Name, delay time.Duration) {
	for _, bidder := range c.Bidders.List(cluster) {
		c.queue.EnqueueAfter(workspace.RequestFor(bidder), delay)
	}
}

func (c *Controller) bidChanged(before, after *api.Bid) {
	cluster := logicalcluster.From(workspace.Either(before, after))
	switch {
	case before != nil && before.Status.Phase == api.PhaseWon && !before.Finished() && (after == nil || after.Finished()):
		c.wakeAll(cluster, 0) // Its capacity is free.
	case before == nil || after == nil || before.Status.Phase != after.Status.Phase || before.Spec.Provider != after.Spec.Provider:
		c.wakeAll(cluster, countDelay)
	}
}

// Reconcile brings a Bidder's presence on the market, and its status, up to date.
func (c *Controller) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	bidder, found := c.Bidders.Get(req)
	if !found || (bidder.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(bidder, api.BidderFinalizer)) {
		c.presences.Delete(req)
		return reconcile.Result{}, nil
	}
	kube, err := c.Client(req.Cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	ctx = trade.ForTenant(ctx, req.Cluster)
	if bidder, err = workspace.AddFinalizer(ctx, kube, bidder, api.BidderFinalizer); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	seen := observation{endpoint: c.Endpoint(bidder), directory: c.Options.PLCURL, bids: c.bidsOf(bidder)}
	_, seen.invalid = c.programs.of(bidder)
	if seen.standing, err = c.attend(ctx, bidder, wantsOffering(bidder) && seen.invalid == nil); err != nil {
		return reconcile.Result{}, err
	}
	if seen.reservations, err = c.reservations(ctx, kube, bidder, seen.bids); err != nil {
		return reconcile.Result{}, err
	}

	wakeAt := seen.standing.nextAt
	if bidder.DeletionTimestamp != nil {
		// Twice a Bid's time, so that Bids deleted together with their Bidder are done first.
		giveUpAt := bidder.DeletionTimestamp.Add(2 * c.Options.CleanupTimeout)
		left := unfinished(seen)
		if left == "" || !time.Now().Before(giveUpAt) || (seen.standing.fault != nil && seen.standing.fault.Credentials) {
			if left != "" {
				c.Event(bidder, corev1.EventTypeWarning, "CleanupAbandoned", "the Bidder goes although "+left)
			}
			return reconcile.Result{}, workspace.RemoveFinalizer(ctx, kube, bidder, api.BidderFinalizer)
		}
		if wakeAt.IsZero() || giveUpAt.Before(wakeAt) {
			wakeAt = giveUpAt
		}
	}
	if err := c.writeStatus(ctx, kube, bidder, describe(bidder, seen, time.Now())); err != nil || wakeAt.IsZero() {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: max(time.Until(wakeAt), time.Millisecond)}, nil
}

func (c *Controller) bidsOf(bidder *api.Bidder) (bids []*api.Bid) {
	for _, bid := range c.Bids.List(logicalcluster.From(bidder)) {
		if bid.Finished() && bid.Status.Phase != api.PhaseWon && bid.DeletionTimestamp == nil {
			continue
		}
		if owner, _ := c.BidderOf(bid); owner != nil && owner.Name == bidder.Name {
			bids = append(bids, bid)
		}
	}
	return bids
}

func (c *Controller) writeStatus(ctx context.Context, kube client.Client, bidder *api.Bidder, status api.BidderStatus) error {
	if equality.Semantic.DeepEqual(bidder.Status, status) {
		return nil
	}
	stored := bidder.DeepCopy()
	stored.Status = status
	if err := kube.Status().Update(ctx, stored); err != nil {
		return err
	}
	before, after := meta.FindStatusCondition(bidder.Status.Conditions, api.ConditionReady), meta.FindStatusCondition(status.Conditions, api.ConditionReady)
	if before == nil || before.Reason != after.Reason {
		kind := corev1.EventTypeWarning
		if after.Status == metav1.ConditionTrue || after.Reason == api.ReasonDeleting {
			kind = corev1.EventTypeNormal
		}
		c.Event(stored, kind, after.Reason, after.Message)
	}
	return nil
}

func (c *Controller) releaseUnreadable(ctx context.Context, bidder *api.Bidder) error {
	if bidder.DeletionTimestamp == nil {
		return nil
	}
	kube, err := c.Client(logicalcluster.From(bidder))
	if err != nil {
		return err
	}
	return workspace.RemoveFinalizer(ctx, kube, bidder, api.BidderFinalizer)
}
