package workspace

import (
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"

	"github.com/kcp-tender/tender/internal/fair"
)

// queue is a work queue in which logical clusters take turns, and none has more
// than its share of the workers. As in any work queue, a request is in it at
// most once, and is never worked on twice at a time.
type queue struct {
	perTenant int
	priority  func(Request) fair.Priority
	// Each request backs off by itself: a shared budget would let one tenant's errors delay all retries.
	backoff workqueue.TypedRateLimiter[Request]
	wait    prometheus.Observer
	depth   prometheus.Gauge

	mu      sync.Mutex
	changed *sync.Cond
	ready   fair.Lanes[logicalcluster.Name, Request]
	items   map[Request]*queued
	working map[logicalcluster.Name]int
	closed  bool
}

// queued is the state of a request that is ready, being worked on, due later, or several of these.
type queued struct {
	ready    bool
	working  bool
	priority fair.Priority
	since    time.Time
	ticket   fair.Ticket[logicalcluster.Name, Request] // Valid while ready and not working.
	timer    *time.Timer
	due      time.Time
}

func newQueue(name string, perTenant int, priority func(Request) fair.Priority) *queue {
	q := &queue{
		perTenant: perTenant,
		priority:  priority,
		backoff:   workqueue.NewTypedItemExponentialFailureRateLimiter[Request](100*time.Millisecond, 30*time.Second),
		wait:      queueWait.WithLabelValues(name),
		depth:     queueDepth.WithLabelValues(name),
		items:     map[Request]*queued{},
		working:   map[logicalcluster.Name]int{},
	}
	q.changed = sync.NewCond(&q.mu)
	return q
}

func (q *queue) item(req Request) *queued {
	if q.items[req] == nil {
		q.items[req] = &queued{}
	}
	return q.items[req]
}

func (q *queue) Add(req Request) {
	priority := q.priority(req)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	item := q.item(req)
	switch {
	case !item.ready:
		item.ready, item.since = true, time.Now()
		q.depth.Inc()
	case priority >= item.priority:
		return
	case !item.working:
		q.ready.Remove(item.ticket)
	}
	item.priority = priority
	if !item.working {
		item.ticket = q.ready.Push(req.Cluster, priority, req)
		q.changed.Signal()
	}
}

func (q *queue) AddAfter(req Request, delay time.Duration) {
	if delay <= 0 {
		q.Add(req)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	item, due := q.item(req), time.Now().Add(delay)
	switch {
	case item.timer == nil:
		item.timer, item.due = time.AfterFunc(delay, func() { q.Add(req) }), due
	case due.Before(item.due):
		item.timer.Reset(delay)
		item.due = due
	}
}

func (q *queue) Get() (Request, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed {
		req, ok := q.ready.Pop(func(cluster logicalcluster.Name) bool { return q.working[cluster] < q.perTenant })
		if !ok {
			q.changed.Wait()
			continue
		}
		item := q.items[req]
		q.depth.Dec()
		q.wait.Observe(time.Since(item.since).Seconds())
		// This reconcile will say anew when the next is due.
		item.stopTimer()
		*item = queued{working: true}
		q.working[req.Cluster]++
		return req, false
	}
	return Request{}, true
}

func (q *queue) Done(req Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	if q.working[req.Cluster]--; q.working[req.Cluster] == 0 {
		delete(q.working, req.Cluster)
	}
	item := q.items[req]
	item.working = false
	switch {
	case item.ready:
		item.ticket = q.ready.Push(req.Cluster, item.priority, req)
	case item.timer == nil:
		delete(q.items, req)
	}
	if q.ready.Len() > 0 {
		q.changed.Signal()
	}
}

func (q *queue) ShutDown() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, item := range q.items {
		item.stopTimer()
		if item.ready {
			q.depth.Dec()
		}
	}
	q.items, q.closed = nil, true
	q.changed.Broadcast()
}

func (i *queued) stopTimer() {
	if i.timer != nil {
		i.timer.Stop()
	}
}

func (q *queue) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.closed
}

func (q *queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready.Len()
}

func (q *queue) ShutDownWithDrain()          { q.ShutDown() }
func (q *queue) AddRateLimited(req Request)  { q.AddAfter(req, q.backoff.When(req)) }
func (q *queue) Forget(req Request)          { q.backoff.Forget(req) }
func (q *queue) NumRequeues(req Request) int { return q.backoff.NumRequeues(req) }
