// Package workspace runs controllers in every workspace that binds an APIExport.
//
// A Manager follows the export's endpoint slice. For each shard in it, one
// wildcard watch per kind feeds that kind's Cache, and each Controller has one
// fair queue. Nothing is started, discovered or connected per workspace, so the
// cost of an object does not grow with the number of tenants.
//
// Declare caches with Watch and controllers with NewController, then call Run.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// ErrUnknownCluster means that no shard is known to hold a binding in the logical cluster.
var ErrUnknownCluster = errors.New("the workspace is not bound to this export")

// Request names one object in one workspace.
type Request struct {
	Cluster   logicalcluster.Name
	Namespace string
	Name      string
}

// RequestFor names an object that came from kcp.
func RequestFor(obj client.Object) Request {
	return Request{logicalcluster.From(obj), obj.GetNamespace(), obj.GetName()}
}

// Key names the object within its workspace.
func (r Request) Key() client.ObjectKey {
	return client.ObjectKey{Namespace: r.Namespace, Name: r.Name}
}

// Leader decides which replica reconciles a shard.
type Leader interface {
	// Lead calls work whenever this replica gains the shard, with a context that
	// ends when it loses it. It returns when ctx has ended and work has returned.
	Lead(ctx context.Context, shard string, work func(context.Context))
}

// Options configure a Manager.
type Options struct {
	// Export is the name of the APIExport, and of its endpoint slice.
	Export string
	// Scheme knows the export's kinds, Events and kcp's apis group.
	Scheme *runtime.Scheme
	// Leader is nil for a process that reconciles every shard.
	Leader Leader
}

// Manager runs the caches and controllers of one APIExport.
type Manager struct {
	options  Options
	config   *rest.Config
	http     *http.Client
	mapper   *meta.DefaultRESTMapper
	bindings *Cache[*apisv1alpha1.APIBinding]

	// These are fixed once Run is called.
	caches      map[schema.GroupVersionKind]kindCache
	controllers []*Controller
	tasks       []func(context.Context)

	ready atomic.Bool

	mu        sync.RWMutex
	sliceSeen bool
	shards    map[string]*shard
	leaving   []*shard
	homes     map[logicalcluster.Name]home
}

// home is the shard of a logical cluster, known for as long as a cache holds an object of it.
type home struct {
	shard  *shard
	caches int
}

// New returns a Manager for an export in the workspace that provider points at.
func New(provider *rest.Config, options Options) (*Manager, error) {
	config := rest.CopyConfig(provider)
	config.QPS = -1                              // Writes are paced fairly, by each shard's gate.
	config.ContentType = runtime.ContentTypeJSON // The virtual workspace speaks nothing else.
	config.DisableCompression = true
	config.Wrap(countRequests(options.Export))
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to kcp: %w", err)
	}
	m := &Manager{
		options: options,
		config:  config,
		http:    httpClient,
		mapper:  meta.NewDefaultRESTMapper(nil),
		caches:  map[schema.GroupVersionKind]kindCache{},
		shards:  map[string]*shard{},
		homes:   map[logicalcluster.Name]home{},
	}
	m.Use(&corev1.Event{}, "events", meta.RESTScopeNamespace)
	m.bindings = Watch(m, &apisv1alpha1.APIBinding{}, "apibindings", meta.RESTScopeRoot)
	m.followBindings()
	return m, nil
}

// Use lets clients read and write a kind that is not watched. Watch implies it.
func (m *Manager) Use(kind client.Object, plural string, scope meta.RESTScope) schema.GroupVersionKind {
	gvk, err := apiutil.GVKForObject(kind, m.options.Scheme)
	utilruntime.Must(err) // A kind that the scheme lacks is a mistake in the wiring.
	resource := gvk.GroupVersion().WithResource(plural)
	m.mapper.AddSpecific(gvk, resource, resource, scope)
	return gvk
}

// Go has Run start a task, on every replica. The task returns when its context ends.
func (m *Manager) Go(task func(context.Context)) { m.tasks = append(m.tasks, task) }

// Run serves the export until ctx ends. It outlasts every fault of kcp.
func (m *Manager) Run(ctx context.Context) {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("export", m.options.Export))
	var running sync.WaitGroup
	defer running.Wait()
	for _, task := range m.tasks {
		running.Go(func() { task(ctx) })
	}
	m.followSlice(ctx, func(urls []string) { m.setShards(ctx, &running, urls) })
}

// Synced reports whether the caches hold every shard. While it is false, an
// object that they lack may yet exist.
func (m *Manager) Synced() bool {
	return m.everyShard((*shard).isSynced)
}

// Ready returns nil once the Manager has caught up with every shard that
// answers. It stays so through faults, which no other replica would serve better.
func (m *Manager) Ready() error {
	if m.ready.Load() || m.everyShard(func(s *shard) bool { return s.isSynced() || s.isOverdue() }) {
		m.ready.Store(true)
		return nil
	}
	return fmt.Errorf("export %s has not caught up with kcp yet", m.options.Export)
}

// Leads reports whether this replica reconciles the logical cluster.
func (m *Manager) Leads(cluster logicalcluster.Name) bool {
	s := m.shardOf(cluster)
	return s != nil && s.queues.Load() != nil
}

func (m *Manager) everyShard(holds func(*shard) bool) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, s := range m.shards {
		if !holds(s) {
			return false
		}
	}
	return m.sliceSeen
}

func (m *Manager) shardOf(cluster logicalcluster.Name) *shard {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.homes[cluster].shard
}

// settle notes that one more cache holds objects of the cluster, and unsettle that one fewer does.
func (m *Manager) settle(cluster logicalcluster.Name, s *shard) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.homes[cluster] = home{s, m.homes[cluster].caches + 1}
}

func (m *Manager) unsettle(cluster logicalcluster.Name) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.homes[cluster]
	if h.caches--; h.caches > 0 {
		m.homes[cluster] = h
	} else {
		delete(m.homes, cluster)
	}
}
