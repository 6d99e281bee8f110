package application

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// workerPatience is how long a worker stays with a pass.
	workerPatience = time.Second
	// maxPassesPerTenant bounds the passes of one workspace that run at once, beside the workers or on them.
	maxPassesPerTenant = 32
)

// passFunc makes one pass, and returns when the next is due, or 0.
type passFunc func(context.Context, *argov1.Application, *memory) (time.Duration, error)

// runner runs one pass at a time for each Application, and keeps what passes hand on to each other.
// A tenant's server that does not answer thus holds a goroutine, and never a worker.
type runner struct {
	pass    passFunc
	enqueue func(workspace.Request, time.Duration)
	// release frees what passes have left behind. No pass of the Application runs meanwhile.
	release func(workspace.Request)

	mu     sync.Mutex
	states map[workspace.Request]*state
	passes map[logicalcluster.Name]int
}

type state struct {
	// memory belongs to the pass that runs.
	memory memory
	uid    types.UID
	// life ends when the Application is forgotten or this replica loses its shard.
	life    context.Context
	end     context.CancelFunc
	running *flight
}

// flight is a pass that has begun.
type flight struct {
	app    *argov1.Application
	cancel context.CancelFunc
	// abandoned says that no worker waits for it, and outdated that another pass was asked for meanwhile.
	abandoned, outdated bool

	done  chan struct{}
	again time.Duration
	err   error
}

func newRunner(pass passFunc, enqueue func(workspace.Request, time.Duration), release func(workspace.Request)) *runner {
	return &runner{pass: pass, enqueue: enqueue, release: release, states: map[workspace.Request]*state{}, passes: map[logicalcluster.Name]int{}}
}

// run makes a pass, and returns its answer. If that takes long it returns 0, and the pass itself asks for the next.
func (r *runner) run(ctx context.Context, app *argov1.Application) (time.Duration, error) {
	f, again := r.start(ctx, app)
	if f == nil {
		return again, nil
	}
	patience := time.NewTimer(workerPatience)
	defer patience.Stop()
	select {
	case <-f.done:
	case <-patience.C:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-f.done:
		return f.again, f.err
	default:
		f.abandoned = true
		return 0, nil
	}
}

// start begins a pass, or says when to try again.
func (r *runner) start(ctx context.Context, app *argov1.Application) (*flight, time.Duration) {
	req := workspace.RequestFor(app)
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.states[req]
	if s != nil && s.running != nil {
		if s.running.outdated = true; interrupts(s.running.app, app) {
			s.running.cancel()
		}
		return nil, 0
	}
	// Ending a sync needs no source, and must not wait behind those that do.
	if r.passes[req.Cluster] >= maxPassesPerTenant && !operation.IsCalledOff(app) {
		return nil, workerPatience
	}
	if s == nil || s.uid != app.UID || s.life.Err() != nil {
		s = r.replace(workspace.Term(ctx), req, app.UID)
	}

	passCtx, cancel := context.WithCancel(log.IntoContext(fair.WithPriority(s.life, fair.PriorityOf(ctx)), log.FromContext(ctx)))
	f := &flight{app: app, cancel: cancel, done: make(chan struct{})}
	s.running = f
	r.passes[req.Cluster]++
	go func() {
		defer r.land(passCtx, req, s, f)
		defer recoverInto(&f.err)
		f.again, f.err = r.pass(passCtx, app, &s.memory)
	}()
	return f, 0
}

// interrupts reports whether a change makes the pass that runs pointless.
func interrupts(before, after *argov1.Application) bool {
	return before.UID != after.UID || !before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) || operation.IsCalledOff(after) && !operation.IsCalledOff(before)
}

func (r *runner) land(ctx context.Context, req workspace.Request, s *state, f *flight) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer f.cancel()
	close(f.done)
	s.running = nil
	if r.passes[req.Cluster]--; r.passes[req.Cluster] == 0 {
		delete(r.passes, req.Cluster)
	}
	if s.life.Err() != nil {
		r.drop(req)
	}
	switch {
	case !f.abandoned:
	case f.outdated || apierrors.IsConflict(f.err):
		r.enqueue(req, 0)
	case f.err != nil && ctx.Err() == nil:
		log.FromContext(ctx).Error(f.err, "Pass failed, trying again")
		r.enqueue(req, recheck)
	case f.again > 0:
		r.enqueue(req, f.again)
	}
}

func (r *runner) replace(term context.Context, req workspace.Request, uid types.UID) *state {
	r.drop(req)
	s := &state{uid: uid}
	s.life, s.end = context.WithCancel(term)
	r.states[req] = s
	context.AfterFunc(s.life, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.states[req] == s {
			r.drop(req)
		}
	})
	return s
}

func (r *runner) forget(req workspace.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(req)
}

// drop leaves the state of a pass that still runs for land to remove.
func (r *runner) drop(req workspace.Request) {
	if s := r.states[req]; s != nil {
		if s.end(); s.running == nil {
			delete(r.states, req)
			r.release(req)
		}
	}
}

// recoverInto does for a pass what controller-runtime does for a worker: one Application's panic spares the others.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("Observed a panic: %v\n%s", cause, debug.Stack()) //nolint:staticcheck // The words that Kubernetes logs a panic with.
	}
}
