package applicationset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/controllers/applicationset/rollout"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// writesPerPass lets an edit or the deletion of a large set take effect before all its Applications are written.
	writesPerPass = 100
	// lookAgain is the wait for the cache to show what was written, by us or by others.
	lookAgain = 250 * time.Millisecond
)

// errUnfinished means that there is more to write, and nothing to report yet.
var errUnfinished = errors.New("there is more to write")

// pass is one reconcile of one set.
type pass struct {
	*reconciler
	kube client.Client
	set  *argov1.ApplicationSet

	writes     int
	unfinished bool
	// refused is the first write that kcp did not take, and refusal its error.
	refused *fault
	refusal error
	// done has the names of the Applications that were written, by the reason for an Event.
	done map[string][]string
}

// converge makes the Applications those of a generation. Beside an outcome, it can return an error that is worth a retry.
func (p *pass) converge(ctx context.Context, g *generation) (outcome, error) {
	result := outcome{applications: len(g.Applications), notes: g.Notes}
	if g.err != nil {
		return outcome{fault: failureOf(g.err), ungenerated: true}, nil
	}
	steps, err := rollout.Steps(p.set.Spec.Strategy)
	if err != nil {
		result.fault = &fault{argov1.ApplicationSetReasonApplicationValidationError, err.Error()}
		return result, nil
	}
	defer p.announce()

	valid, problems := validate(g.Applications)
	var members []rollout.Member
	for _, generated := range valid {
		member, err := p.ensure(ctx, generated)
		if err != nil {
			problems = append(problems, err.Error())
			continue
		}
		members = append(members, member)
	}
	if len(problems) > 0 {
		// An Application that came out wrong may be what an existing one was meant to be, so none is deleted.
		result.fault = &fault{argov1.ApplicationSetReasonApplicationValidationError, summary(problems)}
	} else if _, deletes := policyOf(p.set); deletes {
		if err := p.prune(ctx, g); err != nil {
			return result, err
		}
	}
	if isRolling(p.set) {
		plan := rollout.Advance(steps, members, p.set.Status.ApplicationStatus, metav1.Now())
		p.roll(ctx, plan)
		result.rollout = plan.Statuses
	}
	result.fault = cmp.Or(p.refused, result.fault)
	if p.unfinished && p.refused == nil {
		return result, errUnfinished
	}
	return result, p.refusal
}

func summary(problems []string) string {
	if len(problems) == 1 {
		return problems[0]
	}
	return fmt.Sprintf("%d problems, the first: %s", len(problems), problems[0])
}

// ensure creates, adopts or updates one Application. It fails if the name is not the set's to use.
func (p *pass) ensure(ctx context.Context, generated *argov1.Application) (rollout.Member, error) {
	member := rollout.Member{Generated: generated}
	req := workspace.RequestFor(p.set)
	req.Name = generated.Name
	live, unreadable := p.apps.Unreadable(req)
	if live == nil {
		app := &argov1.Application{}
		define(app, generated, p.set)
		p.write("Created", argov1.ApplicationSetReasonCreateApplicationError, app.Name, func() error { return p.kube.Create(ctx, app.DeepCopy()) })
		return member, nil
	}
	if unreadable != nil {
		return member, fmt.Errorf("the Application %s cannot be read, so mend or delete it: %w", live.Name, unreadable)
	}
	if !p.mayOwn(live) {
		owner := metav1.GetControllerOfNoCopy(live)
		return member, fmt.Errorf("the Application %s belongs to the %s %s: change the template's metadata.name", live.Name, owner.Kind, owner.Name)
	}
	switch updates, _ := policyOf(p.set); {
	case live.DeletionTimestamp != nil:
		// It is made again once it has gone.
	case !updates || sameDefinition(live, redefined(live, generated, p.set)):
		member.Live = live
	default:
		p.write("Updated", argov1.ApplicationSetReasonUpdateApplicationError, live.Name, func() error { return p.update(ctx, req, generated) })
	}
	return member, nil
}

// mayOwn goes by the set's name, so that a set that is made anew takes over from its namesake.
func (p *pass) mayOwn(app *argov1.Application) bool {
	return metav1.GetControllerOfNoCopy(app) == nil || setOf(app) != nil && setOf(app).Name == p.set.Name
}

// update replaces the object: a merge patch could not set a null in valuesObject, and would be sent for ever.
func (p *pass) update(ctx context.Context, req workspace.Request, generated *argov1.Application) error {
	var app argov1.Application
	if err := p.kube.Get(ctx, req.Key(), &app); err != nil {
		return err
	}
	if app.DeletionTimestamp != nil || !p.mayOwn(&app) {
		return errUnfinished
	}
	define(&app, generated.DeepCopy(), p.set)
	if app.ManagedFields == nil {
		// The client would take the object for a cached one. To kcp, an empty list means no change.
		app.ManagedFields = []metav1.ManagedFieldsEntry{}
	}
	return p.kube.Update(ctx, &app)
}

func (p *pass) roll(ctx context.Context, plan rollout.Plan) {
	patch := func(event string, app *argov1.Application, edit func(*argov1.Application)) {
		p.write(event, argov1.ApplicationSetReasonUpdateApplicationError, app.Name, func() error {
			_, err := workspace.Patch(ctx, p.kube, app, func(app *argov1.Application) bool { edit(app); return true })
			return err
		})
	}
	for _, app := range plan.Refresh {
		patch("", app, func(app *argov1.Application) {
			metav1.SetMetaDataAnnotation(&app.ObjectMeta, argov1.AnnotationKeyRefresh, string(argov1.RefreshTypeNormal))
		})
	}
	for _, app := range plan.Terminate {
		patch("SyncTerminated", app, func(app *argov1.Application) { app.Status.OperationState.Phase = argov1.OperationTerminating })
	}
	for _, sync := range plan.Syncs {
		patch("SyncRequested", sync.Application, func(app *argov1.Application) { app.Operation = sync.Operation })
	}
}

// write makes one write to an Application, if the pass has any left, and notes how it went.
func (p *pass) write(event, reasonOnFailure, name string, send func() error) {
	if p.writes++; p.writes > writesPerPass {
		p.unfinished = true
		return
	}
	switch err := send(); {
	case err == nil:
		if p.done == nil {
			p.done = map[string][]string{}
		}
		p.done[event] = append(p.done[event], name)
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), isGone(err, name), errors.Is(err, errUnfinished):
		p.unfinished = true
	case p.refused == nil:
		p.refused, p.refusal = &fault{reasonOnFailure, fmt.Sprintf("the Application %s: %v", name, err)}, err
	}
}

// isGone tells a missing Application from a missing namespace or API.
func isGone(err error, name string) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	return isStatus && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// announce spends one Event on each kind of write, however many Applications it touched.
func (p *pass) announce() {
	for event, names := range p.done {
		if event != "" {
			p.manager.Event(p.set, corev1.EventTypeNormal, event, fmt.Sprintf("%d Application(s): %s", len(names), strings.Join(names, ", ")))
		}
	}
}

func isRolling(set *argov1.ApplicationSet) bool {
	return set.Spec.Strategy != nil && set.Spec.Strategy.Type == argov1.StrategyRollingSync
}
