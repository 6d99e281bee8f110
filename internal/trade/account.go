package trade

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

// Account is a Bidder's session, with the right to have records signed for that account alone.
type Account struct {
	*network.Session
	issuer *market.Issuer
	// delegated is the key that the repository is known to delegate to.
	delegated atomic.Pointer[string]
}

// Sign returns a signed record for the account's repository, at rkey.
func (a *Account) Sign(ctx context.Context, value market.Typed, rkey string) (*market.Record, error) {
	signer := a.issuer.Signer()
	if err := a.delegateTo(ctx, signer); err != nil {
		return nil, err
	}
	record, err := signer.Sign(value, a.DID())
	if err != nil {
		return nil, err
	}
	return record.WithKey(rkey), nil
}

// Delegate makes sure that the repository delegates to the provider's current key.
func (a *Account) Delegate(ctx context.Context) error { return a.delegateTo(ctx, a.issuer.Signer()) }

func (a *Account) delegateTo(ctx context.Context, signer market.Signer) error {
	key, err := signer.DIDKey()
	if known := a.delegated.Load(); err != nil || (known != nil && *known == key) {
		return err
	}
	rkey := market.BadgeBlueKeysKey(a.DID(), key)
	_, err = a.Get(ctx, market.NSIDBadgeBlueKeys, rkey)
	if errors.Is(err, market.ErrNotFound) {
		var record *market.Record
		delegation := market.BadgeBlueKeys{KeyID: key, Challenge: a.DID(), Name: signer.Issuer, CreatedAt: market.Timestamp(time.Now())}
		if record, err = market.NewRecord(delegation, a.DID()); err == nil {
			_, err = a.Ensure(ctx, record.WithKey(rkey))
		}
	}
	if err == nil {
		a.delegated.Store(&key)
	}
	return err
}

// Ensure creates records in one commit, and returns the last of them. If that
// one's key is taken, it writes nothing and returns what is there. So a step
// that was cut short, or that two replicas take at once, leaves one set of records.
func (a *Account) Ensure(ctx context.Context, records ...*market.Record) (*market.Record, error) {
	last := len(records) - 1
	err := a.Create(ctx, records...)
	taken, isTaken := errors.AsType[*network.TakenError](err)
	switch {
	case !isTaken:
		return records[last], err
	case taken.Existing[last] != nil:
		return taken.Existing[last], nil
	}
	// What is there serves no record: a withdrawal got halfway.
	for _, orphan := range taken.Existing {
		if orphan != nil {
			if err := a.Delete(ctx, network.KeyOf(orphan.Ref())); err != nil {
				return nil, err
			}
		}
	}
	return records[last], a.Create(ctx, records...)
}
