package application

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/workspace"
)

// memory is what one pass tells the next. Nothing goes wrong if it is lost.
type memory struct {
	// since is when fresh revisions were last asked for, until the sources have answered.
	since time.Time
	// failures counts the comparisons that failed in a row.
	failures int
	// kinds may have tracked objects that the status does not list yet.
	kinds []schema.GroupKind
	// moved says that the destination has changed since the last sync began.
	moved bool
	// pauseUntil ends the pause between two waves.
	pauseUntil time.Time
	// stalledSince is when the operation last lost its sources or its destination.
	stalledSince time.Time
	// blockedBy is the sync window that an Event has told of.
	blockedBy string
	// rules are those of the project when it was last found.
	rules *project.Project
	// farewells is the progress of the PreDelete and PostDelete hooks.
	farewells map[argov1.SyncPhase]*argov1.SyncOperationResult
}

// pass is one reconcile of one Application.
type pass struct {
	*reconciler
	*memory
	req workspace.Request
	// stored is the Application as kcp has it, and app the copy that the pass edits.
	stored, app *argov1.Application
	conditions  conditions
	// due is when the next pass is, if nothing changes.
	due time.Time

	// site is nil if the spec is invalid, and invalid then says why.
	site    *compare.Site
	invalid error
	// desired is nil if the sources failed, and compared is false if they or the destination did.
	desired   *compare.Desired
	compared  bool
	resources []compare.Resource
	drift     operation.Drift
}

func (r *reconciler) pass(ctx context.Context, app *argov1.Application, m *memory) (time.Duration, error) {
	p := &pass{reconciler: r, memory: m, req: workspace.RequestFor(app), stored: app, app: app.DeepCopy(), conditions: conditionsOf(app)}
	switch err := p.run(ctx); {
	case errors.Is(err, secrets.ErrUnavailable) && ctx.Err() == nil:
		return firstRetry, nil
	case isTooLarge(err):
		return p.poll, p.storeTooLarge(ctx)
	case err != nil || p.due.IsZero():
		return 0, client.IgnoreNotFound(err)
	}
	return max(time.Until(p.due), time.Millisecond), nil
}

func (p *pass) run(ctx context.Context) error {
	if operation.IsCalledOff(p.app) {
		return p.terminate(ctx)
	}
	if p.app.DeletionTimestamp != nil {
		return p.finalize(ctx)
	}
	if err := p.compare(ctx); err != nil {
		return err
	}
	if p.app.Operation == nil {
		p.app.Operation = p.automate()
	}
	if p.app.Operation != nil {
		if err := p.operate(ctx); err != nil {
			return err
		}
		if p.app.Operation == nil {
			p.automate() // For its condition. What it would start is left to the next pass, once this ending is stored.
		}
	}
	if err := p.store(ctx); err != nil {
		return err
	}
	if !operation.InProgress(p.app) {
		p.targets.Unfollow(p.req.Cluster.String(), syncFollowerOf(p.req))
		if p.compared {
			p.kinds = nil
		}
	}
	return nil
}

// open finds the Application's project and destination.
func (p *pass) open(ctx context.Context) (*compare.Site, error) {
	// A project is often deleted together with its Applications, which then clear up under its last rules.
	if rules, err := p.projects.Find(p.req.Cluster, p.app.Namespace, p.app.Spec.Project); err == nil {
		p.rules = rules
	} else if p.app.DeletionTimestamp == nil || p.rules == nil || p.rules.Name != p.app.Spec.GetProject() {
		return nil, err
	}
	return compare.Open(ctx, p.app, p.rules, p.loader, func(cluster secrets.Cluster) (*target.Target, error) {
		return p.targets.Get(p.req.Cluster.String(), cluster.Credentials)
	})
}

// wake asks for a pass at a time, unless that is zero or one is due earlier.
func (p *pass) wake(at time.Time) {
	if !at.IsZero() && (p.due.IsZero() || at.Before(p.due)) {
		p.due = at
	}
}

// passing returns err if it says nothing about the Application, and so belongs in no status.
func passing(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, secrets.ErrUnavailable) {
		return err
	}
	return nil
}
