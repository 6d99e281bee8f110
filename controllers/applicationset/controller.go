// Package applicationset keeps the Applications of each ApplicationSet as its generators and template say.
//
// Generating runs beside the workers, and its answer is kept until a poll is due or something that it
// read has changed. A reconcile compares that answer with the cached Applications, and so costs kcp
// nothing when they agree. While a generator fails, no Application is touched.
package applicationset

import (
	"context"
	"errors"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/controllers/applicationset/generate"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/workspace"
)

// gather is how long a set waits for further changes to its Applications, which come in bursts.
const gather = 100 * time.Millisecond

type reconciler struct {
	manager    *workspace.Manager
	controller *workspace.Controller
	sets       *workspace.Cache[*argov1.ApplicationSet]
	apps       *workspace.Cache[*argov1.Application]
	appsBySet  workspace.Index[*argov1.Application]
	projects   *project.Catalog
	store      *secrets.Store
	engine     *delivery.Engine
	turns      *fair.Gate[logicalcluster.Name]
	tracker    tracker
}

// Setup declares the controller and the cache of ApplicationSets.
func Setup(m *workspace.Manager, apps *workspace.Cache[*argov1.Application], projects *project.Catalog, store *secrets.Store, engine *delivery.Engine) {
	r := &reconciler{
		manager: m, apps: apps, projects: projects, store: store, engine: engine,
		sets:  workspace.Watch(m, &argov1.ApplicationSet{}, "applicationsets", meta.RESTScopeNamespace),
		turns: fair.NewGate[logicalcluster.Name](generationSlots, generationSlotsPerTenant),
	}
	r.appsBySet = apps.AddIndex(func(app *argov1.Application) []string {
		if owner := setOf(app); owner != nil {
			return []string{app.Namespace + "/" + string(owner.UID)}
		}
		return nil
	})
	r.controller = workspace.NewController(m, workspace.ControllerOptions[*argov1.ApplicationSet]{
		Name: "applicationset", For: r.sets, Unreadable: r.reportUnreadable,
	}, r)
	apps.OnChange(r.appChanged)
	projects.OnChange(r.inputsChanged)
	store.OnChange(r.inputsChanged)
}

// setOf returns the reference to the set that controls app, or nil.
func setOf(app *argov1.Application) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(app); owner != nil && owner.Kind == setKind && owner.APIVersion == argov1.GroupVersion.String() {
		return owner
	}
	return nil
}

func (r *reconciler) inputsChanged(cluster logicalcluster.Name) {
	for _, set := range r.sets.List(cluster) {
		req := workspace.RequestFor(set)
		if state := r.tracker.get(req); state != nil {
			state.stale.Store(true)
			r.controller.EnqueueAfter(req, gather)
		}
	}
}

func (r *reconciler) appChanged(before, after *argov1.Application) {
	onlyStatus := before != nil && after != nil && sameDefinition(before, after) && before.DeletionTimestamp.Equal(after.DeletionTimestamp)
	for _, app := range []*argov1.Application{before, after} {
		if app == nil || setOf(app) == nil {
			continue
		}
		req := workspace.RequestFor(app)
		req.Name = setOf(app).Name
		if set, found := r.sets.Get(req); found && (!onlyStatus || isRolling(set)) {
			r.controller.EnqueueAfter(req, gather)
		}
	}
	// Another set may have been waiting for this name.
	if before != nil && (after == nil || !equality.Semantic.DeepEqual(before.OwnerReferences, after.OwnerReferences)) {
		for _, set := range r.sets.List(logicalcluster.From(before)) {
			if set.Namespace == before.Namespace && hasError(set) {
				r.controller.EnqueueAfter(workspace.RequestFor(set), gather)
			}
		}
	}
}

func (r *reconciler) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	set, found := r.sets.Get(req)
	if !found {
		r.tracker.forget(req)
		return reconcile.Result{}, nil
	}
	c, err := r.manager.Client(req.Cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	p := &pass{reconciler: r, kube: c, set: set}
	if set.DeletionTimestamp != nil {
		r.tracker.forget(req)
		return reconcile.Result{}, p.release(ctx)
	}

	state := r.tracker.track(workspace.Term(ctx), req, set.UID)
	if state.advance(questionOf(set), time.Now()) {
		r.start(set, state)
	}
	if state.running == nil && !state.due.IsZero() {
		r.controller.EnqueueAfter(req, time.Until(state.due))
	}
	if state.last == nil {
		return reconcile.Result{}, nil
	}

	result, err := p.converge(ctx, state.last)
	if errors.Is(err, errUnfinished) {
		return reconcile.Result{RequeueAfter: lookAgain}, nil
	}
	if errors.Is(err, secrets.ErrUnavailable) {
		return reconcile.Result{}, err
	}
	if err := p.report(ctx, result); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if _, err := workspace.Patch(ctx, c, p.set, func(set *argov1.ApplicationSet) bool {
		delete(set.Annotations, argov1.AnnotationApplicationSetRefresh)
		return state.question.refreshing
	}); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	state.question.refresh, state.question.refreshing = "", false
	return reconcile.Result{}, err
}

// failureOf returns why a generation gave no Applications.
func failureOf(err error) *fault {
	if _, isTemplates := errors.AsType[generate.TemplateError](err); isTemplates {
		return &fault{argov1.ApplicationSetReasonRenderTemplateParamsError, err.Error()}
	}
	return &fault{argov1.ApplicationSetReasonApplicationGenerationFromParamsError, err.Error()}
}
