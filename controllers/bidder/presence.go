package bidder

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

// refreshEvery is how often an offering is written again, which is how requesters on a firehose see that it is live.
const refreshEvery = 5 * time.Minute

// standing is how a Bidder stands with its PDS.
type standing struct {
	did, pds string
	fault    *trade.Fault
	// nextAt is when the PDS is next visited. It is zero if only a change in the workspace can help.
	nextAt time.Time
}

// presence is what the latest visit to a Bidder's PDS found. Only the Bidder's reconcile touches it, troubled aside.
type presence struct {
	standing
	account  *trade.Account
	offering bool
	failures int
	troubled atomic.Bool
}

// attend visits a Bidder's PDS if something has changed or a visit is due.
func (c *Controller) attend(ctx context.Context, bidder *api.Bidder, offering bool) (standing, error) {
	held, _ := c.presences.LoadOrStore(workspace.RequestFor(bidder), &presence{})
	p, _ := held.(*presence)

	account, err := c.Account(ctx, bidder)
	if fault, ok := errors.AsType[*trade.Fault](err); ok {
		return standing{fault: fault, nextAt: fault.RetryAt}, nil
	} else if err != nil {
		return standing{}, err
	}
	troubled := p.troubled.Swap(false) && p.fault == nil
	isDue := account != p.account || offering != p.offering || !time.Now().Before(p.nextAt)
	switch {
	case isDue:
		if p.account != nil && p.account.DID() != account.DID() {
			// The old account's password may be void by now, and there is nothing more to try then.
			_ = p.account.Delete(ctx, offeringKey(bidder))
		}
		err = c.visit(ctx, bidder, account, offering)
		p.nextAt = time.Now().Add(refreshEvery)
	case troubled:
		err = account.Check(ctx)
	default:
		p.pds = account.PDS() // A session follows a move by itself.
		return p.standing, nil
	}
	if ctx.Err() != nil {
		p.nextAt = time.Time{}
		return standing{}, ctx.Err()
	}

	p.account, p.offering, p.did, p.pds = account, offering, account.DID(), account.PDS()
	if err == nil {
		p.fault, p.failures = nil, 0
	} else {
		p.failures++
		p.fault = trade.Diagnose(bidder, err, p.failures)
		p.nextAt = p.fault.RetryAt
	}
	return p.standing, nil
}

// visit puts the delegation and the offering in the repository, or takes the offering out.
func (c *Controller) visit(ctx context.Context, bidder *api.Bidder, account *trade.Account, offering bool) error {
	key := offeringKey(bidder)
	if !offering {
		if _, err := account.Get(ctx, key.Collection, key.RKey); errors.Is(err, market.ErrNotFound) {
			return account.Check(ctx)
		}
		return account.Delete(ctx, key)
	}
	if err := account.Delegate(ctx); err != nil {
		return err
	}
	record, err := market.NewRecord(market.Offering{
		EndpointURL: c.Endpoint(bidder),
		AppliesTo:   []string{market.NSIDVM},
		CreatedAt:   market.Timestamp(bidder.CreationTimestamp.Time),
		RefreshedAt: market.Timestamp(time.Now()),
	}, account.DID())
	if err != nil {
		return err
	}
	return account.Put(ctx, record.WithKey(key.RKey))
}

// offeringKey does not depend on the public URL, so that an offering follows a provider that moves.
func offeringKey(bidder *api.Bidder) network.Key {
	req := workspace.RequestFor(bidder)
	return network.Key{Collection: market.NSIDOffering, RKey: fmt.Sprintf("tender-%.10x", sha256.Sum256([]byte(req.Cluster.String()+"/"+req.Name)))}
}
