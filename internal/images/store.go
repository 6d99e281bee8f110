package images

import (
	"fmt"
	"sync"
)

// Stored is the result of one object's latest good scan.
type Stored struct {
	// Owner tells an object from an earlier one of the same name.
	Owner string
	// Image is the canonical name that was scanned.
	Image string
	Tags  Tags
}

// Store keeps tags by tenant and object, never by image: one object's
// credentials and exclusions must not decide what another sees.
type Store[K comparable] struct {
	tenantOf       func(K) string
	bytesPerTenant int
	handlers       []func(K)

	mu      sync.RWMutex
	entries map[K]Stored
	used    map[string]int
}

// NewStore returns a store in which the keys of one tenant together hold at most bytesPerTenant.
func NewStore[K comparable](tenantOf func(K) string, bytesPerTenant int) *Store[K] {
	return &Store[K]{tenantOf: tenantOf, bytesPerTenant: bytesPerTenant, entries: map[K]Stored{}, used: map[string]int{}}
}

// OnChange has handler called after an entry has changed or gone. Call it before the store is used.
func (s *Store[K]) OnChange(handler func(K)) { s.handlers = append(s.handlers, handler) }

// Get returns an entry.
func (s *Store[K]) Get(key K) (Stored, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	entry, found := s.entries[key]
	return entry, found
}

// Put replaces an entry. If the tenant has no room for the new one, the old one stays.
func (s *Store[K]) Put(key K, entry Stored) error {
	s.mu.Lock()
	old, found := s.entries[key]
	if found && old.Owner == entry.Owner && old.Image == entry.Image && old.Tags.Equal(entry.Tags) {
		s.mu.Unlock()
		return nil
	}
	growth := entry.Tags.Bytes() - old.Tags.Bytes()
	if s.used[s.tenantOf(key)]+growth > s.bytesPerTenant {
		s.mu.Unlock()
		return fmt.Errorf("the workspace's tags would take more than the limit of %d MiB", s.bytesPerTenant>>20)
	}
	s.entries[key] = entry
	s.charge(key, growth)
	s.mu.Unlock()
	s.notify(key)
	return nil
}

// Delete removes an entry, if it is there.
func (s *Store[K]) Delete(key K) {
	s.mu.Lock()
	old, found := s.entries[key]
	delete(s.entries, key)
	s.charge(key, -old.Tags.Bytes())
	s.mu.Unlock()
	if found {
		s.notify(key)
	}
}

func (s *Store[K]) charge(key K, bytes int) {
	tenant := s.tenantOf(key)
	storedBytes.Add(float64(bytes))
	if s.used[tenant] += bytes; s.used[tenant] == 0 {
		delete(s.used, tenant)
	}
}

func (s *Store[K]) notify(key K) {
	for _, handler := range s.handlers {
		handler(key)
	}
}
