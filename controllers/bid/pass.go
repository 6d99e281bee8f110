package bid

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

// commitTries bounds the rounds that one status write may lose.
const commitTries = 10

var errGone = errors.New("the Bid is gone")

// pass is one reconcile of a Bid, or one market call about it.
type pass struct {
	*Controller
	req  workspace.Request
	kube client.Client
	// bid is the latest known state. It may be the cache's own copy.
	bid *api.Bid
	// bidder is nil if there is none, and noBidder then says why.
	bidder   *api.Bidder
	noBidder *trade.Cause
	// wakeAt is the soonest time at which a step has more to do.
	wakeAt time.Time
}

func (c *Controller) begin(bid *api.Bid) (*pass, error) {
	p := &pass{Controller: c, req: workspace.RequestFor(bid), bid: bid}
	p.bidder, p.noBidder = c.BidderOf(bid)
	var err error
	p.kube, err = c.Client(p.req.Cluster)
	return p, err
}

// commit applies facts to the Bid's status, and stores it if that changed it.
// The write is guarded, so of two racing outcomes exactly one is stored.
func (p *pass) commit(ctx context.Context, f facts) error {
	if p.bidder != nil {
		f.bidder = p.bidder.Name
	}
	for try := 1; ; try++ {
		next := *p.bid
		next.Status = advance(p.bid, f, time.Now())
		if equality.Semantic.DeepEqual(p.bid.Status, next.Status) {
			return nil
		}
		stored := next.DeepCopy()
		err := p.kube.Status().Update(ctx, stored)
		if err == nil {
			p.announce(ctx, stored)
			p.bid = stored
			return nil
		}
		if !apierrors.IsConflict(err) || try == commitTries {
			return goneIfNotFound(err)
		}
		if err := p.refresh(ctx); err != nil {
			return err
		}
	}
}

// refresh reads the Bid from kcp.
func (p *pass) refresh(ctx context.Context) error {
	live := &api.Bid{}
	if err := p.kube.Get(ctx, p.req.Key(), live); err != nil {
		return goneIfNotFound(err)
	}
	if live.UID != p.bid.UID {
		return errGone
	}
	p.bid = live
	return nil
}

// announce tells of a write once it has succeeded.
func (p *pass) announce(ctx context.Context, stored *api.Bid) {
	for _, t := range transitions(p.bid.Status, stored.Status) {
		p.Event(stored, t.kind, t.reason, t.message)
		log.FromContext(ctx).V(1).Info(t.reason, "detail", t.message)
	}
	measure(p.bid, stored)
}

// account returns the account that holds, or will hold, the Bid's records.
func (p *pass) account(ctx context.Context) (*trade.Account, error) {
	if p.bidder == nil {
		return nil, &trade.Fault{Cause: p.noBidder, Credentials: true}
	}
	account, err := p.Account(ctx, p.bidder)
	if err != nil {
		return nil, err
	}
	if published := p.bid.Status.Bid; published != nil && market.Ref(*published).Repo() != account.DID() {
		cause := trade.Because(api.ReasonBidderNotReady, "Bidder %q now has another account than the one that made this bid", p.bidder.Name)
		return nil, &trade.Fault{Cause: cause, Credentials: true}
	}
	return account, nil
}

// recordKey is the key of the Bid's records in an account's repository.
func (p *pass) recordKey(account *trade.Account) string {
	return market.BidKey(account.DID(), market.Ref(p.bid.Spec.RFP))
}

func (p *pass) wake(at time.Time) {
	if !at.IsZero() && (p.wakeAt.IsZero() || at.Before(p.wakeAt)) {
		p.wakeAt = at
	}
}

func (p *pass) result() reconcile.Result {
	if p.wakeAt.IsZero() {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(time.Until(p.wakeAt), time.Millisecond)}
}

// held reports whether the market is to be left alone for now, after a failure.
func (p *pass) held() bool {
	until := p.holds.until(p.req, p.bid)
	if !time.Now().Before(until) {
		return false
	}
	p.wake(until)
	return true
}

// hold puts off the next try after a failure of the market.
func (p *pass) hold(ctx context.Context, err error) {
	log.FromContext(ctx).V(1).Info("Holding off", "cause", err.Error())
	p.wake(p.holds.extend(p.req, p.bid, market.RetryAfter(err)))
}

func goneIfNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return errGone
	}
	return err
}

func ignoreGone(err error) error {
	if errors.Is(err, errGone) {
		return nil
	}
	return err
}
