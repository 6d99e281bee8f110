package images

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// Forgetting a public listing costs only another listing.
	maxPublicImages = 16384
	maxPublicBytes  = 128 << 20
	// failureLife is how long a failure answers other scans of its image.
	failureLife = 5 * time.Second
)

// flight is one listing, under way or ended.
type flight struct {
	started time.Time
	done    chan struct{}
	cancel  context.CancelFunc
	// waiters is guarded by the mutex of publicListings.
	waiters int

	// These are set when done is closed.
	ended time.Time
	tags  Tags
	err   error
}

// answers reports whether a scan that wants nothing older than since can use the flight.
func (f *flight) answers(since time.Time) bool {
	if limited, ok := errors.AsType[*RateLimitedError](f.err); ok {
		return time.Now().Before(limited.Until)
	}
	return f.started.After(since) && (f.err == nil || time.Since(f.ended) < failureLife)
}

// publicListings shares the listings that were made without credentials.
type publicListings struct {
	mu      sync.Mutex
	running map[string]*flight
	ended   *simplelru.LRU[string, *flight]
	bytes   int
}

func newPublicListings() *publicListings {
	p := &publicListings{running: map[string]*flight{}}
	p.ended, _ = simplelru.NewLRU(maxPublicImages, func(_ string, f *flight) { p.bytes -= f.tags.Bytes() })
	return p
}

// join returns a flight that answers the scan, or nil. The caller must then await it.
func (p *publicListings) join(image string, since time.Time) *flight {
	p.mu.Lock()
	defer p.mu.Unlock()
	f, found := p.ended.Get(image)
	if !found || !f.answers(since) {
		if f = p.running[image]; f == nil || !f.started.After(since) {
			return nil
		}
	}
	f.waiters++
	return f
}

// start begins a listing, which the caller must await. It lasts while any scan
// waits for it, so the first one's timeout or deletion does not fail the others.
func (p *publicListings) start(ctx context.Context, image string, list func(context.Context) (Tags, error)) *flight {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), MaxTimeout)
	f := &flight{started: time.Now(), done: make(chan struct{}), cancel: cancel, waiters: 1}
	p.mu.Lock()
	p.running[image] = f
	p.mu.Unlock()
	go func() {
		defer cancel()
		tags, err := list(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		f.tags, f.err, f.ended = tags, err, time.Now()
		close(f.done)
		if p.running[image] == f {
			delete(p.running, image)
		}
		if ctx.Err() == nil {
			p.keep(image, f)
		}
	}()
	return f
}

func (p *publicListings) keep(image string, f *flight) {
	if held, found := p.ended.Peek(image); found && held.started.After(f.started) {
		return
	}
	p.ended.Remove(image)
	p.ended.Add(image, f)
	for p.bytes += f.tags.Bytes(); p.bytes > maxPublicBytes; {
		p.ended.RemoveOldest()
	}
}

func (p *publicListings) await(ctx context.Context, image string, f *flight) (Listing, error) {
	select {
	case <-f.done:
		return Listing{f.tags, f.started}, f.err
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.waiters--; f.waiters == 0 {
		f.cancel()
		if p.running[image] == f {
			delete(p.running, image)
		}
	}
	return Listing{}, ctx.Err()
}
