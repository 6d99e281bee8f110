package render

import (
	"bytes"
	"container/list"
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
)

const (
	// entryOverhead is about what an entry costs beside its answer.
	entryOverhead = 256
	// limitMemory is how long a passed limit answers. A busy machine may have caused it, so it is tried again.
	limitMemory = time.Minute
)

type key [sha256.Size]byte

func keyOf(parts ...[]byte) key { return sha256.Sum256(bytes.Join(parts, nil)) }

// cache keeps children's answers, and the faults that they would find again.
type cache struct {
	budget, tenantBudget int64

	mu      sync.Mutex
	size    int64
	shelves map[logicalcluster.Name]*shelf
	flights map[flightKey]*flight
}

// shelf is one tenant's entries.
type shelf struct {
	size    int64
	order   list.List // of *entry, the last used in front
	entries map[key]*list.Element
}

type entry struct {
	key     key
	output  []byte
	err     error
	size    int64
	expires time.Time // or zero
}

type flightKey struct {
	tenant logicalcluster.Name
	key    key
}

type flight struct {
	done chan struct{}
	// answer is set before done is closed, unless the work was interrupted.
	answer *entry
}

func newCache(budget, tenantBudget int64) *cache {
	return &cache{
		budget: budget, tenantBudget: min(tenantBudget, budget),
		shelves: map[logicalcluster.Name]*shelf{}, flights: map[flightKey]*flight{},
	}
}

// do returns the answer that is kept, or that another caller is working out, or else work's.
// The work runs on its caller's context and checkouts: if that caller gives up, the next takes over.
func (c *cache) do(ctx context.Context, tenant logicalcluster.Name, k key, work func() ([]byte, error)) ([]byte, error) {
	id := flightKey{tenant, k}
	for {
		c.mu.Lock()
		kept := c.lookUp(tenant, k)
		f, flying := c.flights[id]
		if kept == nil && !flying {
			f = &flight{done: make(chan struct{})}
			c.flights[id] = f
		}
		c.mu.Unlock()

		switch {
		case kept != nil:
			return kept.output, kept.err
		case !flying:
			return c.lead(id, f, work)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-f.done:
			if f.answer != nil {
				return f.answer.output, f.answer.err
			}
		}
	}
}

func (c *cache) lead(id flightKey, f *flight, work func() ([]byte, error)) ([]byte, error) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if f.answer != nil {
			c.store(id.tenant, f.answer)
		}
		delete(c.flights, id)
		close(f.done)
	}()
	output, err := work()
	if fault, ok := errors.AsType[*Error](err); ok {
		f.answer = &entry{key: id.key, err: err, size: int64(len(fault.Message))}
		if fault.Limit != "" {
			f.answer.expires = time.Now().Add(limitMemory)
		}
	} else if err == nil {
		f.answer = newEntry(id.key, output)
	}
	return output, err
}

// newEntry copies the output, whose buffer may be much larger than it.
func newEntry(k key, output []byte) *entry {
	return &entry{key: k, output: bytes.Clone(output), size: int64(len(output))}
}

func (c *cache) get(tenant logicalcluster.Name, k key) ([]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.lookUp(tenant, k); e != nil && e.err == nil {
		return e.output, true
	}
	return nil, false
}

func (c *cache) put(tenant logicalcluster.Name, k key, output []byte) {
	e := newEntry(k, output)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store(tenant, e)
}

func (c *cache) remove(tenant logicalcluster.Name, k key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(tenant, k)
}

func (c *cache) forget(tenant logicalcluster.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.shelves[tenant] != nil {
		c.dropOldest(tenant)
	}
}

func (c *cache) lookUp(tenant logicalcluster.Name, k key) *entry {
	s := c.shelves[tenant]
	if s == nil || s.entries[k] == nil {
		return nil
	}
	e := s.entries[k].Value.(*entry)
	if !e.expires.IsZero() && !time.Now().Before(e.expires) {
		c.drop(tenant, k)
		return nil
	}
	s.order.MoveToFront(s.entries[k])
	return e
}

// store makes room at the cost of the tenant that holds the most, so that none can flush a smaller one's entries.
func (c *cache) store(tenant logicalcluster.Name, e *entry) {
	c.drop(tenant, e.key)
	if e.size+entryOverhead > c.tenantBudget {
		return
	}
	s := c.shelves[tenant]
	if s == nil {
		s = &shelf{entries: map[key]*list.Element{}}
		c.shelves[tenant] = s
	}
	s.entries[e.key] = s.order.PushFront(e)
	c.charge(s, e.size+entryOverhead)
	for s.size > c.tenantBudget {
		c.dropOldest(tenant)
	}
	for c.size > c.budget {
		c.dropOldest(c.largest())
	}
}

func (c *cache) largest() (tenant logicalcluster.Name) {
	var most int64
	for name, s := range c.shelves {
		if s.size > most {
			tenant, most = name, s.size
		}
	}
	return tenant
}

func (c *cache) dropOldest(tenant logicalcluster.Name) {
	c.drop(tenant, c.shelves[tenant].order.Back().Value.(*entry).key)
}

func (c *cache) drop(tenant logicalcluster.Name, k key) {
	s := c.shelves[tenant]
	if s == nil || s.entries[k] == nil {
		return
	}
	e := s.order.Remove(s.entries[k]).(*entry)
	delete(s.entries, k)
	c.charge(s, -e.size-entryOverhead)
	if len(s.entries) == 0 {
		delete(c.shelves, tenant)
	}
}

func (c *cache) charge(s *shelf, size int64) {
	s.size += size
	c.size += size
	cachedBytes.Add(float64(size))
}
