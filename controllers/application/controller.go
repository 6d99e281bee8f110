// Package application compares each Application's destination with its sources, and syncs it.
//
// A reconcile is one pass: compare, take an operation as far as it can go now, and write the status.
// A pass never waits for health or for time. It ends, and the destination's watches or a timer
// ask for the next. One that a slow server holds up goes on beside the workers.
package application

import (
	"context"
	"slices"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/equality"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/manifests"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/workspace"
)

// passesPerTenant bounds the Applications of one workspace that are worked on at once.
const passesPerTenant = 32

// Options are what the controller shares with the others of its export.
type Options struct {
	Applications *workspace.Cache[*argov1.Application]
	Projects     *project.Catalog
	Secrets      *secrets.Store
	Engine       *delivery.Engine
	// PollInterval is how often repositories are asked for news.
	PollInterval time.Duration
	// DeletionTimeout is how long a deleted Application may hold up its namespace and its workspace.
	DeletionTimeout time.Duration
}

type reconciler struct {
	manager    *workspace.Manager
	controller *workspace.Controller
	apps       *workspace.Cache[*argov1.Application]
	projects   *project.Catalog
	loader     manifests.Loader
	targets    *target.Targets

	poll, deletionTimeout time.Duration
}

// Setup declares the controller.
func Setup(m *workspace.Manager, options Options) {
	r := &reconciler{
		manager: m, apps: options.Applications, projects: options.Projects, targets: options.Engine.Targets,
		loader: manifests.Loader{Sources: options.Engine.Sources, Renderer: options.Engine.Renderer, Secrets: options.Secrets},
		poll:   options.PollInterval, deletionTimeout: options.DeletionTimeout,
	}
	r.controller = errand.NewController(m, errand.Options[*argov1.Application, memory]{
		Name: "application", For: r.apps, Priority: priority, Unreadable: r.releaseUnreadable,
		Pass: r.pass, Interrupt: interrupts, Forget: r.unfollow,
		// Ending a sync needs no source, and must not wait behind those that do.
		PerTenant: passesPerTenant, Exempt: operation.IsCalledOff,
	})
	wakeAll := func(cluster logicalcluster.Name) {
		for _, app := range r.apps.List(cluster) {
			r.controller.Enqueue(workspace.RequestFor(app))
		}
	}
	options.Projects.OnChange(wakeAll)
	options.Secrets.OnChange(wakeAll)
}

// priority puts what a tenant has just asked for before polls and drift.
func priority(app *argov1.Application) fair.Priority {
	if app.Operation != nil || app.DeletionTimestamp != nil || wantsRefresh(app) || !isCompared(app) {
		return fair.Urgent
	}
	return fair.Background
}

// interrupts reports whether a change makes the pass that runs pointless.
func interrupts(before, after *argov1.Application) bool {
	return !before.DeletionTimestamp.Equal(after.DeletionTimestamp) || !equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		operation.IsCalledOff(after) && !operation.IsCalledOff(before)
}

// releaseUnreadable lets a deleted Application go whose destination cannot even be read.
func (r *reconciler) releaseUnreadable(ctx context.Context, app *argov1.Application) error {
	req := workspace.RequestFor(app)
	r.unfollow(req)
	i := slices.IndexFunc(app.Finalizers, isOurFinalizer)
	if app.DeletionTimestamp == nil || i < 0 {
		return nil
	}
	c, err := r.manager.Client(req.Cluster)
	if err != nil {
		return err
	}
	return workspace.RemoveFinalizer(ctx, c, app, app.Finalizers[i])
}

// An Application follows its destination under one name, and under another for a sync of some other version.
func followerOf(req workspace.Request) string     { return "Application/" + req.Namespace + "/" + req.Name }
func syncFollowerOf(req workspace.Request) string { return followerOf(req) + "/sync" }

func (r *reconciler) unfollow(req workspace.Request) {
	r.targets.Unfollow(req.Cluster.String(), followerOf(req))
	r.targets.Unfollow(req.Cluster.String(), syncFollowerOf(req))
}

// follow returns live state, and has a pass follow each change to it.
func (r *reconciler) follow(ctx context.Context, req workspace.Request, at *target.Target, follower string, interest target.Interest) (target.Live, error) {
	return at.Follow(ctx, follower, interest, func() { r.controller.EnqueueAfter(req, settleTime) })
}
