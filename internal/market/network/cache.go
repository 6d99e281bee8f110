package network

import (
	"context"
	"math"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"github.com/kcp-tender/tender/internal/market"
)

const (
	maxLookups = 8192
	// freshFor is also how long a key that was replaced may still be believed.
	freshFor = 10 * time.Minute
	// usableFor is how long an answer stands in while its source is down.
	usableFor = 6 * time.Hour
	// refreshEvery bounds how often a mismatch may cause one name to be looked up again.
	refreshEvery        = 10 * time.Second
	permanentFailureFor = 30 * time.Second
	passingFailureFor   = 2 * time.Second
)

// lookupCache remembers what names resolve to. Failures have a cache of their
// own, so that a flood of made-up names cannot push out the real ones.
type lookupCache[T any] struct {
	now      func() time.Time
	fetch    func(context.Context, string) (T, error)
	found    *lru.Cache[string, answer[T]]
	failures *lru.Cache[string, failure]
	flights  singleflight.Group
}

type answer[T any] struct {
	value T
	at    time.Time
	// forced answers came from a refresh.
	forced bool
}

type failure struct {
	err   error
	until time.Time
}

func newLookupCache[T any](now func() time.Time, fetch func(context.Context, string) (T, error)) *lookupCache[T] {
	found, _ := lru.New[string, answer[T]](maxLookups)
	failures, _ := lru.New[string, failure](maxLookups)
	return &lookupCache[T]{now: now, fetch: fetch, found: found, failures: failures}
}

func (c *lookupCache[T]) get(ctx context.Context, name string, force bool) (T, error) {
	if value, ok, err := c.cached(name, force); ok {
		return value, err
	}
	value, err := share(ctx, &c.flights, name, func(ctx context.Context) (T, error) {
		if value, ok, err := c.cached(name, force); ok {
			return value, err
		}
		value, err := c.fetch(ctx, name)
		switch now := c.now(); {
		case err == nil:
			c.found.Add(name, answer[T]{value, now, force})
			c.failures.Remove(name)
		case market.IsPermanent(err):
			c.failures.Add(name, failure{err, now.Add(permanentFailureFor)})
			c.found.Remove(name)
		default:
			wait := min(max(market.RetryAfter(err), passingFailureFor), freshFor)
			c.failures.Add(name, failure{err, now.Add(wait)})
		}
		return value, err
	})
	if err != nil {
		return c.standIn(name, force, err)
	}
	return value, nil
}

func (c *lookupCache[T]) cached(name string, force bool) (value T, ok bool, err error) {
	now := c.now()
	if known, ok := c.found.Get(name); ok {
		if age := now.Sub(known.at); (!force && age < freshFor) || (known.forced && age < refreshEvery) {
			return known.value, true, nil
		}
	}
	if failed, ok := c.failures.Get(name); ok && now.Before(failed.until) {
		value, err = c.standIn(name, force, failed.err)
		return value, true, err
	}
	return value, false, nil
}

func (c *lookupCache[T]) standIn(name string, force bool, err error) (none T, _ error) {
	if known, ok := c.found.Peek(name); ok && !force && c.now().Sub(known.at) < usableFor {
		return known.value, nil
	}
	return none, err
}

// share runs work once for all who ask for key at the same time. One of them giving up does not end it.
func share[T any](ctx context.Context, flights *singleflight.Group, key string, work func(context.Context) (T, error)) (T, error) {
	flight := flights.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*CallTimeout)
		defer cancel()
		return work(ctx)
	})
	select {
	case result := <-flight:
		value, _ := result.Val.(T)
		return value, result.Err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// recordCache holds records by URI and CID, which never go stale, up to a number of bytes.
type recordCache struct {
	flights singleflight.Group

	mu      sync.Mutex
	free    int
	records *simplelru.LRU[market.Ref, *market.Record]
}

func newRecordCache(bytes int) *recordCache {
	c := &recordCache{free: bytes}
	c.records, _ = simplelru.NewLRU(math.MaxInt, func(_ market.Ref, record *market.Record) { c.free += footprint(record) })
	return c
}

func footprint(record *market.Record) int {
	const bookkeeping = 256
	return len(record.URI) + len(record.CID) + cap(record.Value) + bookkeeping
}

func (c *recordCache) get(ref market.Ref) (*market.Record, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records.Get(ref)
}

func (c *recordCache) add(record *market.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.records.Contains(record.Ref()) {
		return
	}
	c.records.Add(record.Ref(), record)
	for c.free -= footprint(record); c.free < 0 && c.records.Len() > 0; {
		c.records.RemoveOldest()
	}
}
