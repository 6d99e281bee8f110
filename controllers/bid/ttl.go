package bid

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

// collector deletes Bids whose TTL has run out. It never calls the market, so a slow one cannot make it late.
type collector struct{ *trade.Desk }

func setUpTTL(desk *trade.Desk) {
	workspace.NewController(desk.Manager, workspace.ControllerOptions[*api.Bid]{
		Name:     "bid-ttl",
		For:      desk.Bids,
		Changed:  func(_, after *api.Bid) bool { return after.Finished() },
		Priority: func(*api.Bid) fair.Priority { return fair.Background },
		Workers:  16,
	}, collector{desk})
}

func (c collector) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	bid, found := c.Bids.Get(req)
	if !found || bid.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	due, started := bid.DeleteAt()
	if !started {
		return reconcile.Result{}, nil
	}
	if left := time.Until(due); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	kube, err := c.Client(req.Cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	// The guards stand in for a live read: a Bid that was replaced, or given more time, stays.
	err = kube.Delete(ctx, bid.DeepCopy(), client.Preconditions{UID: &bid.UID, ResourceVersion: &bid.ResourceVersion})
	if err == nil {
		lateness.WithLabelValues("ttl").Observe(time.Since(due).Seconds())
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
