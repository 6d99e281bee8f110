package source

import (
	"container/list"
	"fmt"
	"sync"
)

// budget shares out bytes among tenants, and makes room by evicting what was used least recently.
type budget struct {
	total, perTenant int64
	// observe is told each change in the bytes held.
	observe func(change int64)

	mu      sync.Mutex
	all     account
	tenants map[string]*account
}

type account struct {
	used int64
	idle list.List // of *holding, the least recently used in front
}

// holding is some of a tenant's bytes. It can be evicted only while nobody has it pinned.
type holding struct {
	budget *budget
	tenant string
	evict  func()

	bytes int64
	pins  int
	gone  bool
	// Its places in the idle lists.
	amongAll, amongOwn *list.Element
}

func newBudget(total, perTenant int64, observe func(int64)) *budget {
	return &budget{total: total, perTenant: perTenant, observe: observe, tenants: map[string]*account{}}
}

// hold returns an empty holding that is pinned once. evict is called without the budget's lock.
func (b *budget) hold(tenant string, evict func()) *holding {
	return &holding{budget: b, tenant: tenant, evict: evict, pins: 1}
}

// grow adds to a pinned holding. A tenant that is over its share loses its own holdings, and nobody else's.
func (h *holding) grow(bytes int64) error {
	evicted, err := h.makeRoom(bytes)
	for _, victim := range evicted {
		victim.evict()
	}
	return err
}

func (h *holding) makeRoom(bytes int64) (evicted []*holding, err error) {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		own := b.tenants[h.tenant]
		if own == nil {
			own = &account{}
		}
		over, whose, limit := own, "this workspace's", b.perTenant
		if own.used+bytes <= b.perTenant {
			over, whose, limit = &b.all, "the provider's", b.total
		}
		if over.used+bytes <= limit {
			if bytes > 0 {
				b.tenants[h.tenant] = own
				h.add(bytes)
			}
			return evicted, nil
		}
		if over.idle.Len() == 0 {
			return evicted, fmt.Errorf("%s %s for checkouts is taken by those in use; the provider can raise that limit", whose, size(limit))
		}
		victim, _ := over.idle.Front().Value.(*holding)
		victim.remove()
		evicted = append(evicted, victim)
	}
}

// pin keeps the holding until unpin. It reports false if it is too late for that.
func (h *holding) pin() bool {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	if h.gone {
		return false
	}
	h.pins++
	h.leaveIdle()
	return true
}

func (h *holding) unpin() {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.pins--; h.pins == 0 && !h.gone && h.bytes > 0 {
		h.amongAll, h.amongOwn = b.all.idle.PushBack(h), b.tenants[h.tenant].idle.PushBack(h)
	}
}

// drop gives the bytes back, without calling evict.
func (h *holding) drop() {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	h.remove()
}

func (h *holding) remove() {
	h.leaveIdle()
	h.gone = true
	if h.bytes > 0 {
		h.add(-h.bytes)
	}
}

func (h *holding) leaveIdle() {
	if h.amongAll != nil {
		h.budget.all.idle.Remove(h.amongAll)
		h.budget.tenants[h.tenant].idle.Remove(h.amongOwn)
		h.amongAll, h.amongOwn = nil, nil
	}
}

func (h *holding) add(bytes int64) {
	b, own := h.budget, h.budget.tenants[h.tenant]
	h.bytes += bytes
	b.all.used += bytes
	if own.used += bytes; own.used == 0 {
		delete(b.tenants, h.tenant)
	}
	b.observe(bytes)
}

// close gives back what is idle, without calling evict.
func (b *budget) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.all.idle.Len() > 0 {
		idle, _ := b.all.idle.Front().Value.(*holding)
		idle.remove()
	}
}
