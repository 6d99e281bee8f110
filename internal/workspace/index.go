package workspace

import (
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Index finds a workspace's objects by a value that they hold. It never looks across workspaces.
type Index[T client.Object] struct {
	cache *Cache[T]
	id    int
}

type indexKey struct {
	index int
	value string
}

// AddIndex declares an index. values returns those under which an object is found.
func (c *Cache[T]) AddIndex(values func(T) []string) Index[T] {
	c.indexers = append(c.indexers, values)
	return Index[T]{c, len(c.indexers) - 1}
}

// Find returns the objects that hold value, in no order.
func (i Index[T]) Find(cluster logicalcluster.Name, value string) []T {
	i.cache.mu.RLock()
	defer i.cache.mu.RUnlock()
	entries := i.entries(cluster, value)
	found := make([]T, len(entries))
	for n, e := range entries {
		found[n] = e.object
	}
	return found
}

// Count returns how many objects hold value.
func (i Index[T]) Count(cluster logicalcluster.Name, value string) int {
	i.cache.mu.RLock()
	defer i.cache.mu.RUnlock()
	return len(i.entries(cluster, value))
}

func (i Index[T]) entries(cluster logicalcluster.Name, value string) []*entry[T] {
	if objects := i.cache.clusters[cluster]; objects != nil {
		return objects.indexed[indexKey{i.id, value}]
	}
	return nil
}

func (c *Cache[T]) indexKeys(e entry[T]) []indexKey {
	if isNil(e.object) || e.unreadable != nil {
		return nil
	}
	var keys []indexKey
	for id, values := range c.indexers {
		for _, value := range values(e.object) {
			if key := (indexKey{id, value}); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// reindex keeps entries in slices, not sets: most values have one object, and a
// map for each would weigh a tenth as much as the object itself.
func (o *clusterObjects[T]) reindex(e *entry[T], before, after []indexKey) {
	for _, key := range before {
		if slices.Contains(after, key) {
			continue
		}
		if rest := slices.DeleteFunc(o.indexed[key], func(held *entry[T]) bool { return held == e }); len(rest) > 0 {
			o.indexed[key] = rest
		} else {
			delete(o.indexed, key)
		}
	}
	for _, key := range after {
		if slices.Contains(before, key) {
			continue
		}
		if o.indexed == nil {
			o.indexed = map[indexKey][]*entry[T]{}
		}
		o.indexed[key] = append(o.indexed[key], e)
	}
}
