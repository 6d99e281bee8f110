package workspace

import (
	"slices"
	"sync"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cache holds the objects of one kind from every workspace. What it returns is
// shared: copy an object before changing it. Objects lack their managed fields
// and kubectl's last-applied annotation, which can hold a Secret's data.
type Cache[T client.Object] struct {
	manager   *Manager
	resource  schema.GroupVersionResource
	newSource func(*shard) (*toolscache.ListWatch, error)
	indexers  []func(T) []string
	handlers  []func(before, after T)

	mu       sync.RWMutex
	clusters map[logicalcluster.Name]*clusterObjects[T]
}

type clusterObjects[T client.Object] struct {
	shard   *shard
	objects map[client.ObjectKey]*entry[T]
	indexed map[indexKey][]*entry[T]
}

type entry[T client.Object] struct {
	object     T
	unreadable error
}

// kindCache is a Cache of any kind, as shards and clients see it.
type kindCache interface {
	resourceName() string
	source(*shard) (*toolscache.ListWatch, error)
	put(s *shard, obj any)
	remove(obj any)
	replace(s *shard, objs []any)
	wrote(obj client.Object)
	requestsOn(*shard) []Request
}

// Watch declares the cache of a kind that the export publishes or claims.
func Watch[T client.Object](m *Manager, kind T, plural string, scope meta.RESTScope) *Cache[T] {
	c := newCache[T](m, kind, plural, scope)
	c.newSource = func(s *shard) (*toolscache.ListWatch, error) { return typedSource(s, c.resource, kind) }
	return c
}

// WatchMetadata declares a cache that holds only the metadata of a kind, such as Secret.
func WatchMetadata(m *Manager, kind client.Object, plural string, scope meta.RESTScope) *Cache[*metav1.PartialObjectMetadata] {
	c := newCache[*metav1.PartialObjectMetadata](m, kind, plural, scope)
	c.newSource = func(s *shard) (*toolscache.ListWatch, error) { return metadataSource(s, c.resource) }
	return c
}

func newCache[T client.Object](m *Manager, kind client.Object, plural string, scope meta.RESTScope) *Cache[T] {
	gvk := m.Use(kind, plural, scope)
	c := &Cache[T]{
		manager:  m,
		resource: gvk.GroupVersion().WithResource(plural),
		clusters: map[logicalcluster.Name]*clusterObjects[T]{},
	}
	m.caches[gvk] = c
	return c
}

// OnChange has handler called after each change, on every replica. before is nil
// for a new object and after for a deleted one. A handler must not block, and
// calls can overtake each other: let it enqueue, and read the cache later.
func (c *Cache[T]) OnChange(handler func(before, after T)) { c.handlers = append(c.handlers, handler) }

// Get returns an object, unless it is absent or unreadable.
func (c *Cache[T]) Get(req Request) (obj T, found bool) {
	e := c.lookUp(req)
	if e.unreadable != nil {
		return obj, false
	}
	return e.object, !isNil(e.object)
}

// Unreadable returns the cause if an object exists that does not fit its Go
// type, with that object's metadata. Otherwise the cause is nil.
func (c *Cache[T]) Unreadable(req Request) (metadataOnly T, cause error) {
	e := c.lookUp(req)
	return e.object, e.unreadable
}

// List returns the readable objects of one workspace, in no order.
func (c *Cache[T]) List(cluster logicalcluster.Name) []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.clusters[cluster].appendTo(nil)
}

// All returns the readable objects of every workspace, in no order.
func (c *Cache[T]) All() []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var all []T
	for _, cluster := range c.clusters {
		all = cluster.appendTo(all)
	}
	return all
}

func (o *clusterObjects[T]) appendTo(list []T) []T {
	if o == nil {
		return list
	}
	list = slices.Grow(list, len(o.objects))
	for _, e := range o.objects {
		if e.unreadable == nil {
			list = append(list, e.object)
		}
	}
	return list
}

func (c *Cache[T]) lookUp(req Request) entry[T] {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if cluster := c.clusters[req.Cluster]; cluster != nil {
		if e := cluster.objects[req.Key()]; e != nil {
			return *e
		}
	}
	return entry[T]{}
}

func (c *Cache[T]) resourceName() string { return c.resource.Resource }

func (c *Cache[T]) source(s *shard) (*toolscache.ListWatch, error) { return c.newSource(s) }

func (c *Cache[T]) requestsOn(s *shard) []Request {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var requests []Request
	for name, cluster := range c.clusters {
		if cluster.shard == s {
			for key := range cluster.objects {
				requests = append(requests, Request{name, key.Namespace, key.Name})
			}
		}
	}
	return requests
}

// put stores what a watch delivered, unless our own write has already overtaken it.
func (c *Cache[T]) put(s *shard, obj any) {
	next := toEntry[T](obj)
	c.store(s, next, func(held T) bool { return isNil(held) || isNewer(next.object, held) })
}

// wrote stores the answer to our own write, so that the next reconcile does not
// act on the state before it. It never adds an object: that may be deleted by now.
func (c *Cache[T]) wrote(obj client.Object) {
	if typed, ok := obj.(T); ok {
		next := toEntry[T](typed.DeepCopyObject())
		c.store(nil, next, func(held T) bool { return !isNil(held) && held.GetUID() == obj.GetUID() && isNewer(obj, held) })
	}
}

// replace makes objs the shard's whole content.
func (c *Cache[T]) replace(s *shard, objs []any) {
	listed := make(map[Request]bool, len(objs))
	for _, obj := range objs {
		next := toEntry[T](obj)
		listed[RequestFor(next.object)] = true
		// A list is believed even if it is older, as it is after kcp was restored from a backup.
		c.store(s, next, func(held T) bool {
			return isNil(held) || held.GetResourceVersion() != next.object.GetResourceVersion()
		})
	}
	for _, req := range c.requestsOn(s) {
		if !listed[req] {
			c.evict(req)
		}
	}
}

func (c *Cache[T]) store(s *shard, next entry[T], replaces func(held T) bool) {
	req := RequestFor(next.object)
	c.mu.Lock()
	cluster := c.clusters[req.Cluster]
	e := &entry[T]{}
	if cluster != nil && cluster.objects[req.Key()] != nil {
		e = cluster.objects[req.Key()]
	}
	before := *e
	if !replaces(before.object) {
		c.mu.Unlock()
		return
	}
	if cluster == nil {
		cluster = &clusterObjects[T]{shard: s, objects: map[client.ObjectKey]*entry[T]{}}
		c.clusters[req.Cluster] = cluster
		c.manager.settle(req.Cluster, s)
	}
	*e = next
	cluster.objects[req.Key()] = e
	cluster.reindex(e, c.indexKeys(before), c.indexKeys(next))
	c.mu.Unlock()
	c.notify(before.object, next.object)
}

func (c *Cache[T]) remove(obj any) { c.evict(RequestFor(toEntry[T](obj).object)) }

func (c *Cache[T]) evict(req Request) {
	c.mu.Lock()
	cluster := c.clusters[req.Cluster]
	if cluster == nil || cluster.objects[req.Key()] == nil {
		c.mu.Unlock()
		return
	}
	e := cluster.objects[req.Key()]
	delete(cluster.objects, req.Key())
	cluster.reindex(e, c.indexKeys(*e), nil)
	if len(cluster.objects) == 0 {
		delete(c.clusters, req.Cluster)
		defer c.manager.unsettle(req.Cluster) // After the handlers, which need the shard to enqueue.
	}
	c.mu.Unlock()
	var gone T
	c.notify(e.object, gone)
}

func (c *Cache[T]) notify(before, after T) {
	for _, handler := range c.handlers {
		handler(before, after)
	}
}

func toEntry[T client.Object](obj any) entry[T] {
	var e entry[T]
	if u, ok := obj.(*unreadableObject); ok {
		obj, e.unreadable = u.Object, u.cause
	}
	e.object, _ = obj.(T)
	e.object.SetManagedFields(nil)
	delete(e.object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	return e
}

func isNewer(a, b client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err != nil || order > 0
}

func isNil[T client.Object](obj T) bool {
	var none T
	return any(obj) == any(none)
}

// Either returns whichever of a handler's arguments is not nil, the newer first.
func Either[T client.Object](before, after T) T {
	if isNil(after) {
		return before
	}
	return after
}
