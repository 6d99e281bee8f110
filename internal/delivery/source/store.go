package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/images"
)

var errClosed = errors.New("the provider is shutting down")

// Options configure a Store.
type Options struct {
	// Dir is where the Store makes its private folder. Empty means the system's temporary folder.
	Dir    string
	Guard  *egress.Guard
	Limits Limits
}

// Store fetches sources and keeps them.
//
// A call may wait for the tenant's server for minutes. It returns as soon as its context ends, while
// the work goes on: a worker that tenants share can call with a short deadline, and come back later
// with a MaxAge that covers the wait.
type Store struct {
	limits Limits
	guard  *egress.Guard
	// usual carries the requests that need no TLS settings of their own.
	usual *egress.Transport
	tags  *images.Scanner
	home  *home

	disk, memory                 *budget
	listing, fetching, unpacking *fair.Gate[string]

	refs      *memo[*refs]
	commits   *memo[fullCommit]
	releases  *memo[releases]
	checkouts *memo[*stored]

	mu      sync.Mutex
	life    context.Context
	end     context.CancelFunc
	working sync.WaitGroup
}

// New returns an empty Store, and removes what killed processes left in its Dir.
func New(options Options) (*Store, error) {
	home, err := openHome(cmp.Or(options.Dir, os.TempDir()))
	if err != nil {
		return nil, fmt.Errorf("making a folder for checkouts: %w", err)
	}
	limits := options.Limits.withDefaults()
	s := &Store{
		limits: limits, guard: options.Guard, home: home, tags: images.NewScanner(options.Guard),
		disk:      newBudget(limits.DiskBytes, limits.TenantDiskBytes, func(change int64) { diskBytes.Add(float64(change)) }),
		memory:    newBudget(memoryBytes, tenantMemoryBytes, func(int64) {}),
		listing:   fair.NewGate[string](math.MaxInt, tenantListings),
		fetching:  fair.NewGate[string](math.MaxInt, tenantFetches),
		unpacking: fair.NewGate[string](unpackers, 1),
	}
	s.usual = s.guard.Transport(s.requestLimits(), nil)
	s.life, s.end = context.WithCancel(context.Background())
	s.refs, s.releases = newMemo[*refs](s, false), newMemo[releases](s, false)
	s.commits, s.checkouts = newMemo[fullCommit](s, true), newMemo[*stored](s, true)
	return s, nil
}

// Close ends all work and removes every checkout, released or not.
func (s *Store) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.working.Wait()
	s.usual.CloseIdleConnections()
	s.disk.close()
	return s.home.close()
}

// background runs work at the priority of ctx, until the Store closes.
func (s *Store) background(ctx context.Context, work func(context.Context)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return errClosed
	}
	detached := fair.WithPriority(s.life, fair.PriorityOf(ctx))
	s.working.Go(func() { work(detached) })
	return nil
}

// errand is a kind of visit to a server.
type errand struct {
	turns   *fair.Gate[string]
	timeout time.Duration
	counter *prometheus.CounterVec
	kind    string
}

func (s *Store) toList(kind string) errand {
	return errand{s.listing, s.limits.ListTimeout, listings, kind}
}

func (s *Store) toFetch(kind string) errand {
	return errand{s.fetching, s.limits.FetchTimeout, fetches, kind}
}

// visit returns work as it must be run: in the tenant's turn, within its time, counted, and with its error explained.
func visit[V any](s *Store, e endpoint, errand errand, work func(context.Context) (V, error)) func(context.Context) (V, error) {
	return func(ctx context.Context) (value V, err error) {
		defer func() {
			// Decoders read a stranger's bytes here, on a goroutine whose panic would end every tenant's service.
			if fault := recover(); fault != nil {
				err = fmt.Errorf("its reply could not be read: %v", fault)
			}
			result := "ok"
			if err != nil {
				err, result = s.explain(e, err), "failed"
			}
			errand.counter.WithLabelValues(errand.kind, result).Inc()
		}()
		waiting, stopWaiting := context.WithTimeout(ctx, s.limits.FetchTimeout)
		defer stopWaiting()
		leave, err := errand.turns.Enter(waiting, e.key.tenant)
		if err != nil {
			return value, cmp.Or(ctx.Err(), errors.New("this workspace's other sources took all its turns; look for a slow server among them"))
		}
		defer leave()

		limited, cancel := context.WithTimeout(egress.WithTenant(ctx, e.key.tenant), errand.timeout)
		defer cancel()
		value, err = work(limited)
		if deadline, _ := limited.Deadline(); err != nil && !time.Now().Before(deadline) {
			err = fmt.Errorf("it took longer than the limit of %s", errand.timeout)
		}
		return value, err
	}
}

// unpack runs work, which must not wait for a server, in one of the turns that tenants share.
func (s *Store) unpack(ctx context.Context, work func() error) error {
	leave, err := s.unpacking.Enter(ctx, egress.TenantOf(ctx))
	if err != nil {
		return err
	}
	defer leave()
	return work()
}

// stored is a checkout on disk, unless its room has been evicted.
type stored struct {
	Checkout
	room *holding
}

func (s *stored) bytes() int64 {
	bytes := len(s.Submodules) * maxPathBytes
	if s.Commit != nil {
		bytes += len(s.Commit.Message) + len(s.Commit.signed) + len(s.Commit.signature)
	}
	return int64(bytes)
}

// checkout returns what is stored under k, and has fetch make it if need be.
func (s *Store) checkout(ctx context.Context, k key, maxAge time.Duration, fetch func(context.Context) (*stored, error)) (*Checkout, error) {
	const tries = 4
	for range tries {
		found, err := s.checkouts.get(ctx, k, maxAge, fetch)
		if err != nil {
			return nil, err
		}
		if found.room.pin() {
			checkout := found.Checkout
			checkout.release = sync.OnceFunc(found.room.unpin)
			return &checkout, nil
		}
		s.checkouts.forgetIf(k, func(a *answer[*stored]) bool { return a.value == found })
	}
	return nil, errors.New("checkouts are evicted before they can be used; the provider can give them more disk")
}
