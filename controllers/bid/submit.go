package bid

import (
	"context"
	"errors"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

// quickAnswer is how long the status write of a publication waits for the first submit.
const quickAnswer = 500 * time.Millisecond

// submitFirst sends a bid that has just been written. The first bid to arrive
// wins, so it does not wait for kcp; and when the requester answers quickly, one
// status write tells of both.
func (p *pass) submitFirst(ctx context.Context, f facts, account *trade.Account, record *market.Record) error {
	if f.published.endpoint == "" {
		return p.commit(ctx, f)
	}
	delivery := api.Delivery{Endpoint: text.Message(f.published.endpoint)}
	done, ok := p.probe(&delivery)
	if !ok {
		return p.commit(ctx, f)
	}
	result := make(chan attempt, 1)
	go func() { result <- done(ctx, account.SubmitBid(ctx, f.published.endpoint, record)) }()

	var try attempt
	select {
	case try = <-result:
	case <-time.After(quickAnswer):
		err := p.commit(ctx, f)
		if try = <-result; err != nil {
			return err
		}
	}
	// Generation 1 tells that no person had to approve it.
	if seen, known := arrival(p.bid); known && try.err == nil && p.bid.Generation == 1 {
		timeToSubmit.Observe(time.Since(seen).Seconds())
	}
	f.submit = afterAttempt(delivery, try, p.bid.UID, time.Now())
	return p.commit(ctx, f)
}

// submit tries again to bring a Published Bid to its requester.
func (p *pass) submit(ctx context.Context) error {
	if p.bid.Status.Phase != api.PhasePublished {
		return nil
	}
	if err := p.commit(ctx, facts{}); err != nil {
		return err
	}
	status := p.bid.Status
	if status.Phase != api.PhasePublished || status.Bid == nil || status.Submit == nil || status.Submit.Endpoint == "" {
		return nil
	}
	latest := p.deliver(ctx, status.Submit, status.Timings.PublishedAt, func(account *trade.Account) error {
		// The endpoint comes from the RFP: the one in the status is the tenant's to write.
		rfp, err := decide.LoadRFP(ctx, p.Network, market.Ref(p.bid.Spec.RFP))
		if err != nil {
			return err
		}
		record, err := p.Network.Fetch(ctx, market.Ref(*status.Bid))
		if err != nil {
			return err
		}
		return account.SubmitBid(ctx, rfp.SubmitBid, record)
	})
	if latest == nil {
		return nil
	}
	return p.commit(ctx, facts{submit: latest})
}

// deliver makes one try if one is due, and returns the delivery's state after it, or nil.
func (p *pass) deliver(ctx context.Context, d *api.Delivery, since api.Timestamp, send func(*trade.Account) error) *api.Delivery {
	if !isPending(d) {
		return nil
	}
	p.wake(windowEnd(since))
	if due := nextAttempt(d, p.bid.UID); time.Now().Before(due) {
		p.wake(due)
		return nil
	}
	if p.held() {
		return nil
	}
	account, err := p.account(ctx)
	if err != nil {
		p.hold(ctx, err)
		return nil
	}
	done, ok := p.probe(d)
	if !ok {
		return nil
	}
	latest := afterAttempt(*d, done(ctx, send(account)), p.bid.UID, time.Now())
	if isPending(latest) {
		p.wake(nextAttempt(latest, p.bid.UID))
	}
	return latest
}

// probe asks for leave to call an endpoint. If that is given, done must be called with the call's result.
func (p *pass) probe(d *api.Delivery) (done func(context.Context, error) attempt, ok bool) {
	key := endpointKey{p.req.Cluster, d.Endpoint}
	isProbe, retryAt, ok := p.probes.admit(key, p.req, d.Attempts == 0, time.Now())
	if !ok {
		p.wake(retryAt)
		return nil, false
	}
	return func(ctx context.Context, err error) attempt {
		try, health := classify(err)
		if ctx.Err() != nil {
			health = unknown
		}
		countDelivery(d.Attempts, try)
		p.probes.report(key, isProbe, health, try.retryAfter, time.Now())
		return try
	}, true
}

// classify says what a call's result means for its delivery, and for others to the same endpoint.
func classify(err error) (attempt, endpointHealth) {
	try := attempt{err: err, retryAfter: market.RetryAfter(err)}
	failure, isCall := errors.AsType[*network.SubmitError](err)
	switch {
	case err == nil:
		return try, alive
	case !isCall || failure.OwnPDS:
		return try, unknown
	case failure.Outcome == network.Refused:
		try.abandon = api.ReasonRefused
		return try, alive
	case failure.Outcome == network.Unresolvable:
		try.abandon = api.ReasonUnresolvable
		return try, unknown
	}
	try.retryAfter = max(try.retryAfter, failure.RetryAfter)
	return try, dead
}
