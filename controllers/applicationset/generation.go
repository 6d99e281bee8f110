package applicationset

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/controllers/applicationset/generate"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// generationSlots is how many sets generate at once, and generationSlotsPerTenant how many of one workspace.
	generationSlots          = 256
	generationSlotsPerTenant = 8
	generationTimeout        = 10 * time.Minute
	firstRetry               = 2 * time.Second
)

// question is what a generation answers. An answer to another is of no use.
type question struct {
	generation int64
	// refresh is the value of the refresh annotation, and refreshing whether there is one.
	refresh    string
	refreshing bool
}

func questionOf(set *argov1.ApplicationSet) question {
	refresh, refreshing := set.Annotations[argov1.AnnotationApplicationSetRefresh]
	return question{set.Generation, refresh, refreshing}
}

// generation is one run of a set's generators. Its results may be read once done is closed.
type generation struct {
	cancel context.CancelFunc
	done   chan struct{}

	generate.Result
	clusters *secrets.Listing
	err      error
}

func (g *generation) ended() bool {
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}

// tracked is what is remembered of a set. Only the set's reconcile touches it, but for stale.
type tracked struct {
	life context.Context
	end  context.CancelFunc
	uid  types.UID
	// stale is set when a Secret or project has changed that the last generation may have read.
	stale atomic.Bool

	question      question
	running, last *generation
	// due is zero if only a change calls for another generation.
	due      time.Time
	failures int
}

// tracker holds the sets on the shards that this replica leads.
type tracker struct{ sets sync.Map }

func (t *tracker) track(term context.Context, req workspace.Request, uid types.UID) *tracked {
	if state := t.get(req); state != nil && state.uid == uid && state.life.Err() == nil {
		return state
	}
	t.forget(req)
	state := &tracked{uid: uid}
	state.life, state.end = context.WithCancel(term)
	t.sets.Store(req, state)
	context.AfterFunc(state.life, func() { t.sets.CompareAndDelete(req, state) })
	return state
}

func (t *tracker) get(req workspace.Request) *tracked {
	held, _ := t.sets.Load(req)
	state, _ := held.(*tracked)
	return state
}

func (t *tracker) forget(req workspace.Request) {
	if state := t.get(req); state != nil {
		state.end()
	}
}

// advance collects a generation that has ended, and reports whether another should start.
// It leaves last nil until there is an answer to q.
func (s *tracked) advance(q question, now time.Time) (start bool) {
	if q != s.question {
		if s.running != nil {
			s.running.cancel()
		}
		s.question, s.running, s.last, s.failures = q, nil, nil, 0
		s.stale.Store(true)
	}
	if s.running != nil && s.running.ended() {
		s.collect(now)
	}
	if s.running != nil {
		return false
	}
	return s.stale.Swap(false) || !s.due.IsZero() && !s.due.After(now)
}

func (s *tracked) collect(now time.Time) {
	ended, early := s.running, s.failures > 0 && s.due.After(now)
	s.running, s.due = nil, time.Time{}
	if ended.err == nil {
		s.last, s.failures = ended, 0
		if ended.Interval > 0 {
			s.due = now.Add(ended.Interval)
		}
		return
	}
	s.due = now.Add(min(firstRetry<<min(s.failures, 10), generate.DefaultInterval))
	// A try that some change caused must not lengthen the pause, or a busy workspace would reach the longest at once.
	if !early {
		s.failures++
	}
	// A moment's trouble with kcp is not worth a condition.
	if !errors.Is(ended.err, secrets.ErrUnavailable) {
		s.last = ended
	}
}

// start generates beside the workers, which never wait for a Git server, and asks for a reconcile at the end.
func (r *reconciler) start(set *argov1.ApplicationSet, state *tracked) {
	req := workspace.RequestFor(set)
	w := &world{store: r.store, engine: r.engine, scope: scopeOf(req)}
	// Only a poll may use a remembered listing. Otherwise the Applications could be newer than it, and be deleted.
	w.fresh = state.failures > 0 || state.last == nil
	if name := set.Spec.Template.Spec.Project; !strings.Contains(name, "{{") {
		// A project that does not exist is for the Applications to report.
		if p, err := r.projects.Find(req.Cluster, req.Namespace, name); err == nil {
			w.project, w.scope.Project = p, p.Name
		} else if !errors.Is(err, project.ErrMissing) {
			w.brokenProject = err
		}
	}

	ctx, cancel := context.WithCancel(state.life)
	g := &generation{cancel: cancel, done: make(chan struct{})}
	state.running = g
	go func() {
		defer r.controller.Enqueue(req)
		defer close(g.done)
		defer cancel()
		defer w.close()
		g.Result, g.err = r.generate(ctx, set, w)
		g.clusters = w.clusters
	}()
}

func (r *reconciler) generate(ctx context.Context, set *argov1.ApplicationSet, w *world) (result generate.Result, err error) {
	leave, err := r.turns.Enter(ctx, w.scope.Workspace)
	if err != nil {
		return result, err
	}
	defer leave()
	// Outside the workers, nothing else keeps a parser's panic at one tenant's file from ending the process.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the generators failed: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, generationTimeout)
	defer cancel()
	result, err = generate.Applications(ctx, set, w)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("the generators took longer than the limit of %v: %w", generationTimeout, err)
	}
	return result, err
}

func scopeOf(req workspace.Request) secrets.Scope {
	return secrets.Scope{Workspace: req.Cluster, Namespaces: project.Namespaces(req.Namespace)}
}
