package workspace

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	kcpreflector "github.com/kcp-dev/apimachinery/v2/third_party/reflector"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// syncPatience is how long readiness waits for a shard that does not answer.
const syncPatience = 15 * time.Second

// shard serves the tenants behind one URL of the endpoint slice. It has its own
// watches, workers and write slots, so a shard that hangs holds up no other.
type shard struct {
	manager *Manager
	url     string
	name    string // The URL's host: what Leases, logs and metrics call the shard.
	config  *rest.Config
	client  client.WithWatch
	events  *eventWriter
	started time.Time
	stop    context.CancelFunc
	synced  chan struct{}
	done    chan struct{}

	// unlisted counts the caches that kcp has yet to answer with a list, and complete closes when there is none.
	// Until then no reconciler runs: it would take a kind that a starting kcp does not serve yet for one without objects.
	unlisted atomic.Int64
	complete chan struct{}

	// bound has a channel for each cache, signalled when a binding changes.
	bound map[kindCache]chan struct{}

	// queues has one queue for each controller while this replica leads the shard.
	queues atomic.Pointer[[]*queue]
}

func newShard(m *Manager, address string, stop context.CancelFunc) (*shard, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	s := &shard{
		manager: m,
		url:     address,
		name:    parsed.Host,
		config:  rest.CopyConfig(m.config),
		started: time.Now(),
		stop:    stop,
		synced:  make(chan struct{}),
		done:    make(chan struct{}),
		bound:   map[kindCache]chan struct{}{},

		complete: make(chan struct{}),
	}
	s.unlisted.Store(int64(len(m.caches)))
	s.config.Host = address
	for _, cache := range m.caches {
		s.bound[cache] = make(chan struct{}, 1)
	}
	s.events = newEventWriter(m)
	s.client, err = newShardClient(m, s.config, parsed.Path)
	return s, err
}

func (s *shard) isSynced() bool { return isClosed(s.synced) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *shard) isOverdue() bool { return time.Since(s.started) > syncPatience }

func (s *shard) run(ctx context.Context) {
	logger := log.FromContext(ctx).WithValues("shard", s.name)
	ctx = log.IntoContext(ctx, logger)
	logger.Info("Watching a shard", "url", s.url)
	defer close(s.done)
	shardLed.WithLabelValues(s.manager.options.Export, s.name).Set(0)
	defer forgetShardMetrics(s)

	var running, listing sync.WaitGroup
	defer running.Wait()
	for _, cache := range s.manager.caches {
		listing.Add(1)
		running.Go(func() { s.feed(ctx, cache, sync.OnceFunc(listing.Done)) })
	}
	running.Go(func() { s.events.run(ctx) })
	listing.Wait()
	if ctx.Err() != nil {
		return
	}
	close(s.synced)

	if leader := s.manager.options.Leader; leader != nil {
		leader.Lead(ctx, s.name, s.reconcile)
	} else {
		s.reconcile(ctx)
	}
}

// feed keeps one cache in step with the shard, and empties it of the shard's objects when ctx ends.
func (s *shard) feed(ctx context.Context, cache kindCache, listed func()) {
	defer listed()
	logger := log.FromContext(ctx).WithValues("resource", cache.resourceName())
	up := watchUp.WithLabelValues(s.manager.options.Export, s.name, cache.resourceName())
	up.Set(0)
	store := &shardStore{cache: cache, shard: s, listed: listed}
	defer cache.replace(s, nil)

	source, err := cache.source(s)
	if err != nil {
		logger.Error(err, "Cannot watch")
		return
	}
	// kcp's shared informer would keep an object that was deleted while the
	// watch was down; its bare reflector over our own store does not.
	reflector := kcpreflector.NewReflectorWithOptions(observed(source, up), nil, store, kcpreflector.ReflectorOptions{
		Name:    cache.resourceName(),
		Logger:  &logger,
		Backoff: &wait.Backoff{Duration: firstRetry, Cap: lastRetry, Factor: 2, Jitter: 0.2, Steps: 10},
	})
	retry(ctx, s.bound[cache], func() {
		err := reflector.ListAndWatchWithContext(log.IntoContext(ctx, logger))
		switch {
		case apierrors.IsNotFound(err):
			// A shard serves a resource only once one of its workspaces has bound it. But a
			// kcp that is starting answers the same, and that must not read as "all deleted".
			if cache != kindCache(s.manager.bindings) && len(s.manager.bindings.requestsOn(s)) == 0 {
				cache.replace(s, nil)
			}
			if len(cache.requestsOn(s)) == 0 && !s.holdsObjects() {
				up.Set(1)
			}
			listed()
			s.awaitBinding(ctx, cache)
		case err != nil && ctx.Err() == nil:
			logger.Error(err, "Watch failed, trying again")
		}
	})
}

// holdsObjects reports whether any reconciler has work on the shard.
func (s *shard) holdsObjects() bool {
	return slices.ContainsFunc(s.manager.controllers, func(c *Controller) bool { return len(c.primary.requestsOn(s)) > 0 })
}

// awaitBinding spares kcp any polling while the shard has no tenant.
func (s *shard) awaitBinding(ctx context.Context, cache kindCache) {
	if cache == kindCache(s.manager.bindings) || len(s.manager.bindings.requestsOn(s)) > 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-s.bound[cache]:
		signal(s.bound[cache]) // Passed on to retry, which then starts afresh.
	}
}

func (s *shard) signalBound() {
	for _, bound := range s.bound {
		signal(bound)
	}
}

// signal wakes a channel's reader, unless enough wake-ups are waiting already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// reconcile runs every controller on the shard's objects until ctx ends.
func (s *shard) reconcile(ctx context.Context) {
	log.FromContext(ctx).Info("Reconciling a shard")
	leading := shardLed.WithLabelValues(s.manager.options.Export, s.name)
	leading.Set(1)
	defer leading.Set(0)

	controllers := s.manager.controllers
	queues := make([]*queue, len(controllers))
	for i, controller := range controllers {
		queues[i] = controller.newQueue()
	}
	// Changes reach the queues from here on, so the sweep below misses nothing.
	s.queues.Store(&queues)
	defer s.queues.Store(nil)
	s.sweep()

	var running sync.WaitGroup
	for i, controller := range controllers {
		running.Go(func() {
			defer queues[i].ShutDown()
			select {
			case <-s.complete:
				controller.run(ctx, queues[i])
			case <-ctx.Done():
			}
		})
	}
	<-ctx.Done()
	running.Wait()
}

// sweep asks for a reconcile of each of the shard's objects, if this replica leads it.
func (s *shard) sweep() {
	queues := s.queues.Load()
	if queues == nil {
		return
	}
	for i, controller := range s.manager.controllers {
		for _, req := range controller.primary.requestsOn(s) {
			(*queues)[i].Add(req)
		}
	}
}
