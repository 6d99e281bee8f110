package fair

import (
	"context"
	"sync"
)

// Pool works on items with a fixed number of workers, tenant by tenant.
type Pool[K comparable, T any] struct {
	workers, perTenant int

	mu      sync.Mutex
	changed *sync.Cond
	waiting Lanes[K, job[K, T]]
	backlog map[K]int
	working map[K]int
}

type job[K comparable, T any] struct {
	tenant K
	item   T
}

// NewPool returns a pool with the given number of workers, of which one tenant has at most perTenant.
func NewPool[K comparable, T any](workers, perTenant int) *Pool[K, T] {
	p := &Pool[K, T]{workers: workers, perTenant: perTenant, backlog: map[K]int{}, working: map[K]int{}}
	p.changed = sync.NewCond(&p.mu)
	return p
}

// Add puts an item in its tenant's line, and returns at once.
func (p *Pool[K, T]) Add(tenant K, priority Priority, item T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backlog[tenant]++
	p.waiting.Push(tenant, priority, job[K, T]{tenant, item})
	p.changed.Signal()
}

// Backlog is the number of a tenant's items that wait for a worker.
func (p *Pool[K, T]) Backlog(tenant K) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.backlog[tenant]
}

// Run calls work for each item until ctx ends, and returns when no call is left running.
func (p *Pool[K, T]) Run(ctx context.Context, work func(tenant K, item T)) {
	var workers sync.WaitGroup
	for range p.workers {
		workers.Go(func() {
			for j, ok := p.next(ctx); ok; j, ok = p.next(ctx) {
				work(j.tenant, j.item)
				p.done(j.tenant)
			}
		})
	}
	<-ctx.Done()
	p.mu.Lock()
	p.changed.Broadcast()
	p.mu.Unlock()
	workers.Wait()
}

func (p *Pool[K, T]) next(ctx context.Context) (job[K, T], bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil {
		if j, ok := p.waiting.Pop(func(tenant K) bool { return p.working[tenant] < p.perTenant }); ok {
			p.working[j.tenant]++
			countDown(p.backlog, j.tenant)
			return j, true
		}
		p.changed.Wait()
	}
	return job[K, T]{}, false
}

// done wakes another worker, since its own may next take a different tenant's item.
func (p *Pool[K, T]) done(tenant K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	countDown(p.working, tenant)
	p.changed.Signal()
}

// countDown keeps no entry for a tenant that has nothing.
func countDown[K comparable](counts map[K]int, tenant K) {
	if counts[tenant]--; counts[tenant] == 0 {
		delete(counts, tenant)
	}
}
