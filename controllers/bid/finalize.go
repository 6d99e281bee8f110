package bid

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

var errUnfinished = errors.New("the market has not answered")

// finalize cleans up after a deleted Bid. It gives up when the credentials are
// gone or the time is over, so that it never holds a tenant's workspace hostage.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.bid, api.BidFinalizer) {
		return nil
	}
	giveUpAt := p.bid.DeletionTimestamp.Add(p.Options.CleanupTimeout)
	cleanUp, what := p.withdraw, "the bid's records may remain on the market"
	if p.bid.Status.Phase == api.PhaseWon {
		cleanUp, what = p.endContract, "the requester may not know that the contract has ended"
	}

	// Even a Bid that was deleted while the provider was away gets one try.
	bounded, cancel := context.WithTimeout(ctx, max(time.Until(giveUpAt), network.CallTimeout))
	defer cancel()
	err := cleanUp(bounded)
	fault, _ := errors.AsType[*trade.Fault](err)
	switch {
	case err == nil:
	case errors.Is(err, errGone), ctx.Err() != nil:
		return err
	case fault != nil && fault.Credentials, errors.Is(err, network.ErrWrongPassword), !time.Now().Before(giveUpAt):
		p.Event(p.bid, corev1.EventTypeWarning, "CleanupAbandoned", fmt.Sprintf("%s: %v", what, err))
		cleanupsAbandoned.Inc()
	default:
		if !errors.Is(err, errUnfinished) {
			p.hold(ctx, err)
		}
		p.wake(giveUpAt)
		return nil
	}
	return workspace.RemoveFinalizer(ctx, p.kube, p.bid, api.BidFinalizer)
}

// withdraw removes the records of a Bid that did not win, if they are its own.
func (p *pass) withdraw(ctx context.Context) error {
	if reasonOf(p.bid.Status, api.ConditionFailed) == api.ReasonDuplicate {
		return nil
	}
	if p.held() {
		return errUnfinished
	}
	account, err := p.account(ctx)
	if err != nil {
		return err
	}
	key := p.recordKey(account)
	record, err := account.Get(ctx, market.NSIDBid, key)
	if errors.Is(err, market.ErrNotFound) || (err == nil && !p.owns(record)) {
		return nil
	} else if err != nil {
		return err
	}
	// The bid goes last: if the two are deleted one by one, it is what the next try looks for.
	keys := []network.Key{network.KeyOf(record.Ref())}
	var bid market.Bid
	if record.Decode(&bid) == nil && bid.Payload.Repo() == account.DID() && bid.Payload.RKey() == market.TermsKey(key) {
		keys = append([]network.Key{network.KeyOf(bid.Payload)}, keys...)
	}
	return account.Delete(ctx, keys...)
}

// endContract ends a contract that still runs, and tells the requester. Its records stay.
func (p *pass) endContract(ctx context.Context) error {
	if err := p.runContract(ctx); err != nil {
		return err
	}
	if !owesReports(p.bid.Status, time.Now()) {
		return nil
	}
	if _, err := p.account(ctx); err != nil {
		return err
	}
	if err := p.report(ctx); err != nil {
		return err
	}
	if owesReports(p.bid.Status, time.Now()) {
		return errUnfinished
	}
	return nil
}

// releaseUnreadable lets a deleted Bid go although its status cannot be decoded.
// Conditions are what the schema leaves loose, so dropping them usually lets the
// ordinary clean-up run.
func (c *Controller) releaseUnreadable(ctx context.Context, bid *api.Bid) error {
	if bid.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(bid, api.BidFinalizer) {
		return nil
	}
	kube, err := c.Client(workspace.RequestFor(bid).Cluster)
	if err != nil {
		return err
	}
	stored, err := workspace.Untyped(kube, bid)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":null}}`, bid.ResourceVersion)
	if err := kube.Status().Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return client.IgnoreNotFound(err)
	}
	if stored.GetResourceVersion() != bid.ResourceVersion {
		return nil
	}
	c.Event(bid, corev1.EventTypeWarning, "CleanupAbandoned", "the Bid cannot be read, so its records may remain on the market")
	return workspace.RemoveFinalizer(ctx, kube, bid, api.BidFinalizer)
}
