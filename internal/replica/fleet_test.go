package replica

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
)

const export = "example.com"

// fleet runs replicas on a simulated clock, and fails the test if two ever work on one shard.
type fleet struct {
	t     *testing.T
	store *store
	// windDown is how long work goes on after it is cancelled.
	windDown time.Duration
	running  sync.WaitGroup

	mu      sync.Mutex
	workers map[shard]*member
	starts  int
}

type member struct {
	*Replica
	*line
	fleet *fleet
	// ctx lasts as long as the process, and stop is its SIGTERM.
	ctx    context.Context
	exit   context.CancelFunc
	stop   context.CancelFunc
	killed bool
}

func withFleet(t *testing.T, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{t: t, store: newStore(), workers: map[shard]*member{}}
		t.Cleanup(f.running.Wait)
		test(t, f)
	})
}

// pass lets simulated time go by.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func numbered(export string, count int) []shard {
	shards := make([]shard, count)
	for i := range shards {
		shards[i] = shard{export, fmt.Sprintf("shard-%d:6443", i)}
	}
	return shards
}

func (f *fleet) join(name string, shards ...shard) *member {
	return f.joinFor(leaseDuration, name, shards...)
}

func (f *fleet) joinFor(duration time.Duration, name string, shards ...shard) *member {
	m := &member{fleet: f, line: &line{store: f.store, fault: sound, requests: map[string]int{}}}
	m.Replica = New(name, duration, m.line)
	m.ctx, m.exit = context.WithCancel(logr.NewContext(f.t.Context(), logr.Discard()))
	var leading context.Context
	leading, m.stop = context.WithCancel(m.ctx)
	for _, s := range shards {
		m.offer(s)
	}
	synctest.Wait()
	f.running.Go(func() { m.Run(leading) })
	synctest.Wait()
	return m
}

// offer has the replica serve a shard until the returned function is called.
func (m *member) offer(s shard) context.CancelFunc {
	ctx, withdraw := context.WithCancel(m.ctx)
	f := m.fleet
	f.running.Go(func() {
		m.Leader(s.Export).Lead(ctx, s.Name, func(ctx context.Context) {
			f.begin(m, s)
			<-ctx.Done()
			<-time.After(f.windDown)
			f.end(m, s)
		})
	})
	return withdraw
}

// kill ends the replica's work at once, and lets no further request out.
func (m *member) kill() {
	m.set(refusing)
	m.exit()
	f := m.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	m.killed = true
	for s, worker := range f.workers {
		if worker == m {
			delete(f.workers, s)
		}
	}
}

func (f *fleet) begin(m *member, s shard) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m.killed {
		return
	}
	if other := f.workers[s]; other != nil {
		f.t.Errorf("%s began on %v while %s worked on it", m.name, s, other.name)
	}
	f.workers[s] = m
	f.starts++
}

func (f *fleet) end(m *member, s shard) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.workers[s] == m {
		delete(f.workers, s)
	}
}

// shares counts an export's shards by the replica that works on them.
func (f *fleet) shares(export string) map[string]int {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	shares := map[string]int{}
	for s, m := range f.workers {
		if s.Export == export {
			shares[m.name]++
		}
	}
	return shares
}

func (f *fleet) started() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.starts
}
