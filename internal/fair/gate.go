package fair

import (
	"context"
	"sync"
)

type priorityKey struct{}

// WithPriority marks the work done under ctx.
func WithPriority(ctx context.Context, priority Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, priority)
}

// PriorityOf returns the priority of the work done under ctx: Urgent unless marked.
func PriorityOf(ctx context.Context) Priority {
	if priority, marked := ctx.Value(priorityKey{}).(Priority); marked {
		return priority
	}
	return Urgent
}

// Gate is a semaphore whose waiters are served tenant by tenant.
type Gate[K comparable] struct {
	perTenant int

	mu      sync.Mutex
	free    int
	held    map[K]int
	waiting Lanes[K, *waiter[K]]
}

type waiter[K comparable] struct {
	tenant   K
	admitted chan struct{}
}

// NewGate returns a gate with the given number of slots, of which one tenant holds at most perTenant.
func NewGate[K comparable](slots, perTenant int) *Gate[K] {
	return &Gate[K]{free: slots, perTenant: perTenant, held: map[K]int{}}
}

// Enter waits for a slot, at the priority of ctx. The caller must call leave once.
func (g *Gate[K]) Enter(ctx context.Context, tenant K) (leave func(), err error) {
	w := &waiter[K]{tenant, make(chan struct{})}
	g.mu.Lock()
	ticket := g.waiting.Push(tenant, PriorityOf(ctx), w)
	g.admit()
	g.mu.Unlock()

	select {
	case <-w.admitted:
		return func() { g.leave(tenant) }, nil
	case <-ctx.Done():
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-w.admitted:
		g.release(tenant)
	default:
		g.waiting.Remove(ticket)
	}
	return nil, ctx.Err()
}

// TryEnter is Enter for a caller that takes a slot only if it need not wait.
func (g *Gate[K]) TryEnter(tenant K) (leave func(), entered bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Whoever waits while a slot is free is at its tenant's cap, so nobody is overtaken.
	if g.free == 0 || g.held[tenant] >= g.perTenant {
		return nil, false
	}
	g.free--
	g.held[tenant]++
	return func() { g.leave(tenant) }, true
}

// Waiting is the number of callers that wait for a slot.
func (g *Gate[K]) Waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waiting.Len()
}

func (g *Gate[K]) leave(tenant K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release(tenant)
}

func (g *Gate[K]) release(tenant K) {
	g.free++
	countDown(g.held, tenant)
	g.admit()
}

func (g *Gate[K]) admit() {
	for g.free > 0 {
		w, ok := g.waiting.Pop(func(tenant K) bool { return g.held[tenant] < g.perTenant })
		if !ok {
			return
		}
		g.free--
		g.held[w.tenant]++
		close(w.admitted)
	}
}
