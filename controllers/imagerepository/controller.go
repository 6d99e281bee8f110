// Package imagerepository scans each ImageRepository at its interval, and keeps its tags for ImagePolicies.
//
// A reconcile never waits for a registry. It starts a scan, which runs beside
// the workers and asks for another reconcile when it ends; that one writes the status.
package imagerepository

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/internal/workspace"
)

// progressDelay is how long the scan of a new spec may take before a write is spent on saying that it runs.
const progressDelay = 500 * time.Millisecond

type reconciler struct {
	manager      *workspace.Manager
	controller   *workspace.Controller
	repositories *workspace.Cache[*imagev1.ImageRepository]
	sources      *sources
	scanner      *images.Scanner
	tracker      *tracker
}

// Setup declares the controller, which fills tags.
func Setup(m *workspace.Manager, repositories *workspace.Cache[*imagev1.ImageRepository], tags *images.Store[workspace.Request], scanner *images.Scanner) {
	r := &reconciler{
		manager:      m,
		repositories: repositories,
		scanner:      scanner,
		tracker:      &tracker{tags: tags, states: map[workspace.Request]*tracked{}},
	}
	r.controller = workspace.NewController(m, workspace.ControllerOptions[*imagev1.ImageRepository]{
		Name:     "imagerepository",
		For:      repositories,
		Priority: priority,
		Unreadable: func(ctx context.Context, repository *imagev1.ImageRepository) error {
			r.tracker.forget(workspace.RequestFor(repository))
			return readiness.Release(ctx, m, repository)
		},
	}, r)
	r.sources = watchSources(m, repositories, r.controller.Enqueue)
}

// priority puts what a tenant has just asked for before scans that merely came due.
func priority(repository *imagev1.ImageRepository) fair.Priority {
	requestedAt := repository.Annotations[imagev1.RequestedAtAnnotation]
	if readiness.Current(repository) == nil || requestedAt != "" && requestedAt != repository.Status.LastHandledReconcileAt {
		return fair.Urgent
	}
	return fair.Background
}

func (r *reconciler) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	stored, found := r.repositories.Get(req)
	if !found {
		r.tracker.forget(req)
		return reconcile.Result{}, nil
	}
	if stored.DeletionTimestamp != nil {
		r.tracker.forget(req)
		return reconcile.Result{}, readiness.Release(ctx, r.manager, stored)
	}
	stored, err := readiness.Hold(ctx, r.manager, stored)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	state := r.tracker.track(workspace.Term(ctx), req, stored.UID)
	if stored.Spec.Suspend {
		state.abandonScan()
		return reconcile.Result{}, nil
	}

	repository := stored.DeepCopy()
	var again time.Duration
	if p, stalled := newPlan(stored.Spec); stalled != nil {
		state.abandonScan()
		stalled.Apply(repository.Generation, &repository.Status.Conditions, &repository.Status.ObservedGeneration)
	} else if again, err = r.advance(ctx, repository, p, state); err != nil {
		return reconcile.Result{}, err
	}
	if err := readiness.Write(ctx, r.manager, stored, repository); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// advance collects a scan that has ended, starts one that is due, and edits the
// status to match. It returns when to look again, or 0 to wait for the scan.
func (r *reconciler) advance(ctx context.Context, repository *imagev1.ImageRepository, p plan, state *tracked) (time.Duration, error) {
	now := time.Now()
	q := newQuestion(repository, p, r.sources.version(repository))
	switch scan := state.running; {
	case scan == nil:
	case scan.ended() && scan.err == nil:
		state.succeeded(scan.attempt, scan.listing, now)
		state.running = nil
	case !scan.question.sameTags(q), scan.generation != repository.Generation:
		state.abandonScan()
	case scan.ended():
		state.failed(scan.attempt, scan.reason, scan.err, p.interval, now)
		state.running = nil
	}

	owner := string(repository.UID)
	if due, since := state.next(repository, p, q, owner, now); state.running == nil && !due.After(now) {
		if err := r.start(ctx, repository, p, q, since, state); err != nil {
			return 0, err
		}
	}

	// A success speaks for any spec that asks for the same tags, a failure only for its own.
	if last := state.last; last != nil && last.question.subject == q.subject &&
		(last.generation == repository.Generation || state.failure == nil && last.question.sameTags(q)) {
		state.report(repository, p)
	} else if readiness.Current(repository) == nil {
		if wait := progressDelay - now.Sub(state.running.started); wait > 0 {
			return wait, nil
		}
		readiness.Progress("scanning "+p.image.String()).
			Apply(repository.Generation, &repository.Status.Conditions, &repository.Status.ObservedGeneration)
	}
	if state.running != nil {
		return 0, nil
	}
	due, _ := state.next(repository, p, q, owner, now)
	return max(time.Until(due), time.Millisecond), nil
}

// start begins a scan, or notes a failure if its credentials are unusable.
func (r *reconciler) start(ctx context.Context, repository *imagev1.ImageRepository, p plan, q question, since time.Time, state *tracked) error {
	req := workspace.RequestFor(repository)
	keys, err := r.sources.keychain(req)
	if err != nil {
		return err
	}
	credentials, err := keys.credentials(ctx, repository.Spec, p.image)
	a := &attempt{
		question: q, generation: repository.Generation, image: p.image.String(), exclusions: p.exclusions,
		anonymous: credentials.Anonymous(), started: time.Now(),
	}
	if _, isTenants := errors.AsType[*unusableError](err); isTenants {
		state.failed(a, imagev1.ReasonAuthenticationFailed, err, p.interval, a.started)
		// The watches tell of a mended Secret, so there is no need to ask kcp soon.
		state.retryAt = a.started.Add(lastRetry)
		return nil
	} else if err != nil {
		return fmt.Errorf("reading credentials: %w", err)
	}

	ctx, cancel := context.WithCancel(fair.WithPriority(state.life, fair.PriorityOf(ctx)))
	scan := &runningScan{attempt: a, cancel: cancel, done: make(chan struct{})}
	state.running = scan
	go func() {
		defer r.controller.Enqueue(req)
		defer close(scan.done)
		defer cancel()
		scan.listing, scan.err = r.scanner.Scan(ctx, images.Scan{
			Tenant: req.Cluster.String(), Image: p.image, Credentials: credentials,
			Exclude: p.exclude, Since: since, Timeout: p.timeout,
		})
		if scan.err != nil {
			scan.reason, scan.err = imagev1.ReasonReadOperationFailed, fmt.Errorf("scan failed: %w", scan.err)
		} else if err := r.tracker.store(ctx, req, images.Stored{Owner: string(state.uid), Image: a.image, Tags: scan.listing.Tags}); err != nil {
			scan.reason = imagev1.ReasonStorageOperationFailed
			scan.err = fmt.Errorf("%w; drop tags with spec.exclusionList, or delete other ImageRepositories", err)
			scan.listing = images.Listing{}
		}
	}()
	return nil
}
