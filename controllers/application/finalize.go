package application

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/argo/syncer"
	"github.com/kcp-tender/tender/internal/text"
)

// The finalizers of an Application that has hooks for its deletion. Each goes once its hooks have run.
const (
	preDeleteFinalizer  = "pre-delete-finalizer.argocd.argoproj.io"
	postDeleteFinalizer = "post-delete-finalizer.argocd.argoproj.io"
)

// lastTryPatience bounds the attempt that is made once a deletion's time is up.
const lastTryPatience = 30 * time.Second

func isOurFinalizer(name string) bool {
	base, _, _ := strings.Cut(name, "/")
	return base == argov1.ResourcesFinalizerName || base == preDeleteFinalizer || base == postDeleteFinalizer
}

func cascades(app *argov1.Application) bool {
	return slices.ContainsFunc(app.Finalizers, func(name string) bool {
		return name == argov1.ResourcesFinalizerName || name == argov1.ForegroundPropagationPolicyFinalizer || name == argov1.BackgroundPropagationPolicyFinalizer
	})
}

// holdForDeleteHooks keeps the hooks' finalizers in step with the sources, so that a deletion without such hooks needs no source.
func (p *pass) holdForDeleteHooks() {
	for _, hold := range []struct {
		finalizer string
		phase     argov1.SyncPhase
	}{{preDeleteFinalizer, directive.PreDelete}, {postDeleteFinalizer, directive.PostDelete}} {
		wanted := cascades(p.app) && slices.ContainsFunc(p.desired.Resources, func(r compare.Resource) bool {
			return r.Hook && slices.Contains(directive.Phases(r.Desired), hold.phase)
		})
		if !wanted {
			p.dropFinalizer(hold.finalizer)
		} else if !slices.Contains(p.app.Finalizers, hold.finalizer) {
			p.app.Finalizers = append(p.app.Finalizers, hold.finalizer)
		}
	}
}

func (p *pass) dropFinalizer(finalizer string) {
	p.app.Finalizers = slices.DeleteFunc(p.app.Finalizers, func(name string) bool { return name == finalizer })
}

// finalize deletes what a deleted Application has deployed. It gives up at once if the
// credentials are gone, as they are when a workspace is deleted, and otherwise at a deadline.
func (p *pass) finalize(ctx context.Context) error {
	if !slices.ContainsFunc(p.app.Finalizers, isOurFinalizer) {
		p.unfollow(p.req)
		return nil
	}
	if !cascades(p.app) {
		return p.letGo(ctx, "")
	}
	deadline := p.app.DeletionTimestamp.Add(p.deletionTimeout)
	overdue := !time.Now().Before(deadline)
	bounded, cancel := context.WithDeadline(ctx, deadline)
	if overdue {
		cancel()
		bounded, cancel = context.WithTimeout(ctx, lastTryPatience)
	}
	defer cancel()

	awaited, err := p.dismantle(bounded, overdue)
	if overdue || p.site == nil && passing(ctx, err) == nil && p.isHopeless(ctx, err) {
		if err != nil {
			awaited = err.Error()
		}
		return p.letGo(ctx, awaited)
	}
	switch {
	case passing(ctx, err) != nil:
		return passing(ctx, err)
	case err != nil:
		p.conditions.set(argov1.ApplicationConditionDeletionError, fmt.Sprintf("%v; the Application goes regardless at %s, or when its finalizers are removed",
			err, deadline.UTC().Format(time.RFC3339)))
	case awaited == "":
		return p.letGo(ctx, "")
	default:
		p.conditions.set(argov1.ApplicationConditionDeletionError, "")
	}
	p.app.Status.Health = argov1.HealthStatus{Status: argov1.HealthStatusProgressing, Message: text.Message(awaited)}
	p.wake(deadline)
	p.wake(time.Now().Add(recheck))
	return p.store(ctx)
}

// isHopeless reports whether there is no point in waiting for the destination, which could not be opened because of cause.
func (p *pass) isHopeless(ctx context.Context, cause error) bool {
	if _, noAccess := errors.AsType[compare.NoAccessError](cause); noAccess || len(p.app.Status.Resources) == 0 {
		return true
	}
	// The project is at fault, but the credentials may be gone as well.
	scope := secrets.Scope{Workspace: p.req.Cluster, Namespaces: project.Namespaces(p.app.Namespace), Project: p.app.Spec.GetProject()}
	_, err := p.loader.Secrets.Destination(ctx, scope, p.app.Spec.Destination)
	return err != nil && passing(ctx, err) == nil
}

// letGo removes the finalizers. If there is a cause, resources may be left behind.
func (p *pass) letGo(ctx context.Context, cause string) error {
	// A last try that was interrupted is left for the next pass to repeat.
	if err := ctx.Err(); err != nil {
		return err
	}
	p.app.Finalizers = slices.DeleteFunc(p.app.Finalizers, isOurFinalizer)
	// This write deletes the Application, which cancels the pass, perhaps before kcp's answer is read.
	if err := p.store(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if cause != "" {
		p.manager.Event(p.app, corev1.EventTypeWarning, "DeletionAbandoned", "Resources may be left at the destination: "+cause)
	}
	return nil
}

// dismantle runs the PreDelete hooks, deletes the resources, and runs the PostDelete hooks.
// It returns what it waits for. When overdue it only asks for every resource's deletion, unless a hook had to come first.
func (p *pass) dismantle(ctx context.Context, overdue bool) (awaited string, err error) {
	if p.site, err = p.open(ctx); err != nil {
		return "", err
	}
	if overdue && slices.Contains(p.app.Finalizers, preDeleteFinalizer) {
		return "the PreDelete hooks have not succeeded, so nothing was deleted", nil
	}
	if overdue {
		return p.cascade(ctx, true)
	}
	if awaited, err := p.runDeleteHooks(ctx, preDeleteFinalizer, directive.PreDelete); awaited != "" || err != nil {
		return awaited, err
	}
	if awaited, err := p.cascade(ctx, false); awaited != "" || err != nil || !slices.Contains(p.app.Finalizers, postDeleteFinalizer) {
		return awaited, err
	}
	if awaited, err := p.runDeleteHooks(ctx, postDeleteFinalizer, directive.PostDelete); awaited != "" || err != nil {
		return awaited, err
	}
	return p.cascade(ctx, false)
}

func (p *pass) cascade(ctx context.Context, atOnce bool) (awaited string, err error) {
	cascade := syncer.Cascade{
		Destination: syncer.At(p.site.Target), App: p.app, Options: p.site.Options(), Propagation: metav1.DeletePropagationForeground, AtOnce: atOnce,
	}
	if slices.Contains(p.app.Finalizers, argov1.BackgroundPropagationPolicyFinalizer) {
		cascade.Propagation = metav1.DeletePropagationBackground
	}
	// The named resources show where to look when the credentials cannot list the whole cluster.
	known := p.site.Rules().Remembered(p.app.Status.Resources)
	for before := -1; ; {
		live, err := p.follow(ctx, p.req, p.site.Target, followerOf(p.req), p.interest(known))
		if err != nil {
			return "", err
		}
		tracked, err := p.site.Rules().Match(nil, live.Objects)
		if err != nil {
			return "", err
		}
		if !atOnce && slices.Contains(p.app.Finalizers, postDeleteFinalizer) {
			tracked = slices.DeleteFunc(tracked, func(r compare.Resource) bool { return slices.Contains(directive.Phases(r.Live), directive.PostDelete) })
		}
		remaining, err := cascade.Step(ctx, tracked)
		if err != nil || len(remaining) == 0 {
			return "", err
		}
		if before >= 0 && len(remaining) >= before {
			return fmt.Sprintf("waiting for deletion of %s", remaining[0].Key), nil
		}
		before = len(remaining)
	}
}

// runDeleteHooks takes the hooks of a phase further, if their finalizer is there, and drops it when they have succeeded.
// Their progress is not stored, so a restart runs them again.
func (p *pass) runDeleteHooks(ctx context.Context, finalizer string, phase argov1.SyncPhase) (awaited string, err error) {
	if !slices.Contains(p.app.Finalizers, finalizer) {
		return "", nil
	}
	desired, err := p.site.Load(ctx, operation.Latest(&p.app.Spec), p.freshness(false))
	if err != nil {
		return "", fmt.Errorf("the %s hooks cannot run: %w", phase, err)
	}
	if p.farewells == nil {
		p.farewells = map[argov1.SyncPhase]*argov1.SyncOperationResult{directive.PreDelete: {}, directive.PostDelete: {}}
	}
	hooks := &compare.Desired{Resources: slices.DeleteFunc(desired.Resources, func(r compare.Resource) bool { return !r.Hook })}
	for _, r := range hooks.Resources {
		p.rememberKind(r.GroupKind())
	}
	sync := &syncer.Sync{
		Destination: syncer.At(p.site.Target), Rules: p.site.Rules(), Request: &argov1.SyncOperation{}, Options: p.site.Options(),
		Only: phase, Attempt: string(p.app.UID), Result: p.farewells[phase],
	}
	for range maxSteps {
		resources, err := p.resourcesOf(ctx, hooks)
		if err != nil {
			return "", err
		}
		switch progress := sync.Step(ctx, resources, false); {
		case ctx.Err() != nil:
			// What the interruption broke off is no failure of a hook's.
			p.farewells[phase] = &argov1.SyncOperationResult{}
			return "", ctx.Err()
		case progress.Phase == argov1.OperationSucceeded:
			p.dropFinalizer(finalizer)
			return "", p.store(ctx)
		case progress.Phase != argov1.OperationRunning:
			return "", fmt.Errorf("a %s hook failed: %s; remove the finalizer %s to go on without it", phase, progress.Message, finalizer)
		case progress.Next == syncer.OnChange:
			return progress.Message, nil
		}
	}
	p.wake(time.Now().Add(firstRetry))
	return fmt.Sprintf("running the %s hooks", phase), nil
}
