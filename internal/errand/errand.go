// Package errand runs reconciles that talk to servers of a tenant's choosing.
//
// A worker waits for such a pass only briefly. One that takes longer goes on beside
// the workers, so a server that hangs delays no other object. As in any controller,
// an object has one pass at a time, and another afterwards if anything changed meanwhile.
package errand

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/workspace"
)

// Backoff is the delay with which a pass asks for another after a pause that doubles with each such answer in a row.
const Backoff time.Duration = -1

const (
	// patience is how long a pass holds a worker.
	patience         = 500 * time.Millisecond
	workersPerTenant = 16

	firstRetry = time.Second
	lastRetry  = time.Minute
)

// Options configure a Controller of objects T, each of which has a memory M.
type Options[T client.Object, M any] struct {
	// Name, For, Priority and Unreadable are as for any controller.
	Name       string
	For        *workspace.Cache[T]
	Priority   func(T) fair.Priority
	Unreadable func(ctx context.Context, metadataOnly T) error

	// Pass reconciles a copy of an object, and returns when to do so again, or 0. Writes made through
	// that copy cause no further pass. Its memory lasts while the object does and this replica leads.
	Pass func(ctx context.Context, obj T, memory *M) (time.Duration, error)
	// Interrupt, if set, says which changes of an object make its running pass pointless. That is then cancelled.
	Interrupt func(before, after T) bool
	// PerTenant, if set, bounds the passes of one workspace that run at once, but for those of objects that are Exempt.
	PerTenant int
	Exempt    func(T) bool
	// Forget, if set, is called when an object's memory is dropped. It must not block.
	Forget func(workspace.Request)
}

// NewSpec is an Interrupt for an object that gets a new spec or is deleted.
func NewSpec[T client.Object](before, after T) bool {
	return before.GetGeneration() != after.GetGeneration()
}

// queue is what a runner needs of its controller.
type queue interface {
	EnqueueAfter(workspace.Request, time.Duration)
}

type runner[T client.Object, M any] struct {
	Options[T, M]
	get   func(workspace.Request) (T, bool)
	queue queue

	mu      sync.Mutex
	states  map[workspace.Request]*state[M]
	running map[logicalcluster.Name]int
}

type state[M any] struct {
	uid    types.UID
	term   context.Context
	unhook func() bool

	// cancel is set while a pass runs, which alone touches memory and pause.
	cancel context.CancelFunc
	asked  bool
	memory M
	pause  time.Duration
}

// NewController declares a controller whose reconciles are passes.
func NewController[T client.Object, M any](m *workspace.Manager, options Options[T, M]) *workspace.Controller {
	r := &runner[T, M]{Options: options, get: options.For.Get, states: map[workspace.Request]*state[M]{}, running: map[logicalcluster.Name]int{}}
	controller := workspace.NewController(m, workspace.ControllerOptions[T]{
		Name: options.Name, For: options.For, Priority: options.Priority, Unreadable: options.Unreadable,
		Changed: r.changed, WorkersPerTenant: workersPerTenant,
	}, r)
	r.queue = controller
	return controller
}

// changed leaves it to a running pass to tell, when it ends, its own writes from those of others.
func (r *runner[T, M]) changed(before, after T) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.states[workspace.RequestFor(after)]
	if s == nil || s.cancel == nil {
		return true
	}
	if r.Interrupt != nil && r.Interrupt(before, after) {
		// The pass may have begun on after itself, and would then see no change when it ends.
		s.asked = true
		s.cancel()
	}
	return false
}

func (r *runner[T, M]) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	term := workspace.Term(ctx)
	passCtx, cancel := context.WithCancel(log.IntoContext(fair.WithPriority(term, fair.PriorityOf(ctx)), log.FromContext(ctx)))
	obj, s := r.begin(term, req, cancel)
	if s == nil {
		cancel()
		return reconcile.Result{}, nil
	}
	ended, left := make(chan error), make(chan struct{})
	defer close(left)
	go func() {
		defer cancel()
		again, err := r.pass(passCtx, obj, s)
		if passCtx.Err() != nil || errors.Is(err, workspace.ErrUnknownCluster) {
			err = nil
		}
		r.end(req, obj, s, again, err)
		select {
		case ended <- err:
		case <-left:
			if err != nil && !apierrors.IsConflict(err) {
				log.FromContext(ctx).Error(err, "Reconciler error")
			}
		}
	}()
	select {
	case err := <-ended:
		return reconcile.Result{}, err
	case <-time.After(patience):
		return reconcile.Result{}, nil
	}
}

// begin returns a nil state if no pass is to start.
func (r *runner[T, M]) begin(term context.Context, req workspace.Request, cancel context.CancelFunc) (T, *state[M]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	obj, found := r.get(req)
	s := r.states[req]
	outlived := s != nil && (!found || s.uid != obj.GetUID() || s.term.Err() != nil)
	if s != nil && s.cancel != nil {
		if s.asked = true; outlived {
			s.cancel()
		}
		return obj, nil
	}
	if outlived {
		r.drop(req)
	}
	if !found {
		return obj, nil
	}
	if r.PerTenant > 0 && r.running[req.Cluster] >= r.PerTenant && (r.Exempt == nil || !r.Exempt(obj)) {
		r.queue.EnqueueAfter(req, firstRetry)
		return obj, nil
	}
	r.running[req.Cluster]++
	if r.states[req] == nil {
		r.states[req] = r.remember(term, req, obj.GetUID())
	}
	s = r.states[req]
	s.cancel, s.asked = cancel, false
	own, _ := obj.DeepCopyObject().(T)
	return own, s
}

func (r *runner[T, M]) remember(term context.Context, req workspace.Request, uid types.UID) *state[M] {
	s := &state[M]{uid: uid, term: term}
	s.unhook = context.AfterFunc(term, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.states[req] == s && s.cancel == nil {
			r.drop(req)
		}
	})
	return s
}

func (r *runner[T, M]) drop(req workspace.Request) {
	r.states[req].unhook()
	delete(r.states, req)
	if r.Forget != nil {
		r.Forget(req)
	}
}

func (r *runner[T, M]) pass(ctx context.Context, obj T, s *state[M]) (_ time.Duration, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log.FromContext(ctx).Error(err, "Observed a panic", "stacktrace", string(debug.Stack()))
		}
	}()
	return r.Pass(ctx, obj, &s.memory)
}

// end schedules the next pass.
func (r *runner[T, M]) end(req workspace.Request, obj T, s *state[M], again time.Duration, err error) {
	if err != nil || again == Backoff {
		s.pause = min(max(2*s.pause, firstRetry), lastRetry)
		again = wait.Jitter(s.pause, 0.2)
	} else {
		s.pause = 0
	}
	r.mu.Lock()
	s.cancel = nil
	if r.running[req.Cluster]--; r.running[req.Cluster] == 0 {
		delete(r.running, req.Cluster)
	}
	latest, found := r.get(req)
	now := s.asked || !found || latest.GetResourceVersion() != obj.GetResourceVersion()
	if s.term.Err() != nil {
		r.drop(req)
	}
	r.mu.Unlock()
	switch {
	case now:
		r.queue.EnqueueAfter(req, 0)
	case again > 0:
		r.queue.EnqueueAfter(req, again)
	}
}
