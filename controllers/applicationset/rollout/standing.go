package rollout

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
)

const (
	initiator = "applicationset-controller"
	// attemptNote heads the note by which an operation of ours says what it was meant to roll out.
	attemptNote      = "RollingSync"
	defaultRetries   = 5
	messageRequested = "its sync has been requested"
)

// standing is where an Application is in the rollout.
type standing struct {
	Member
	step, status, message string
	// due says that it needs a sync, and could have one.
	due bool
}

func standingOf(member Member, previous string) *standing {
	is := func(status, message string) *standing {
		return &standing{Member: member, status: status, message: message}
	}
	app := member.Live
	if app == nil {
		return is(argov1.ProgressiveSyncWaiting, "it has yet to be compared with its sources")
	}
	last := app.Status.OperationState
	running := last != nil && !last.Phase.Completed()
	ours := lastWasOurs(app)
	switch sync := app.Status.Sync.Status; {
	case running:
		return is(argov1.ProgressiveSyncProgressing, "it is being synced, or waits for a sync window")
	case app.Operation != nil:
		return is(argov1.ProgressiveSyncPending, messageRequested)
	case !compared(app):
		return is(argov1.ProgressiveSyncWaiting, "it has yet to be compared with its sources")
	case ours && last.Phase != argov1.OperationSucceeded:
		return is(argov1.ProgressiveSyncProgressing, "its sync failed, and is not repeated for this revision: push a fix, or sync it by hand")
	case sync == argov1.SyncStatusCodeSynced && app.Status.Health.Status == argov1.HealthStatusHealthy:
		return is(argov1.ProgressiveSyncHealthy, "it is Synced and Healthy")
	case sync == argov1.SyncStatusCodeSynced:
		return is(argov1.ProgressiveSyncProgressing, "it is Synced, and not yet Healthy")
	case sync != argov1.SyncStatusCodeOutOfSync:
		return is(argov1.ProgressiveSyncWaiting, "it cannot be compared with its sources: see its conditions")
	case ours && (previous == argov1.ProgressiveSyncPending || previous == argov1.ProgressiveSyncProgressing):
		// Had it been Healthy in between, this would be drift, which another sync can undo.
		return is(argov1.ProgressiveSyncProgressing, "it is still OutOfSync after its sync, perhaps for want of prune")
	case wouldEmpty(member):
		return is(argov1.ProgressiveSyncWaiting, "a sync would prune all its resources: set allowEmpty, or sync it by hand")
	}
	s := is(argov1.ProgressiveSyncWaiting, "it is OutOfSync, and waits for the earlier steps")
	s.due = true
	return s
}

// outdated reports whether a sync of ours is being retried although its spec or revision has been replaced.
// With retries that never stop, the fix would otherwise never be synced.
func outdated(app *argov1.Application) bool {
	last := app.Status.OperationState
	return last != nil && last.Phase == argov1.OperationRunning && last.RetryCount > 0 && last.Operation.InitiatedBy.Username == initiator &&
		app.Status.Sync.Status != argov1.SyncStatusCodeUnknown && compared(app) && !lastWasOurs(app)
}

// lastWasOurs reports whether the latest operation is one of ours, for the present spec and revisions.
func lastWasOurs(app *argov1.Application) bool {
	last := app.Status.OperationState
	return last != nil && slices.ContainsFunc(last.Operation.Info, func(note *argov1.Info) bool { return note != nil && *note == attempt(app) })
}

// compared reports whether the status speaks of the present spec.
func compared(app *argov1.Application) bool {
	to := app.Status.Sync.ComparedTo
	sources := to.Sources
	if len(sources) == 0 {
		sources = argov1.ApplicationSources{to.Source}
	}
	return app.Status.Sync.Status == argov1.SyncStatusCodeUnknown ||
		to.Destination == app.Spec.Destination && equality.Semantic.DeepEqual(sources, app.Spec.GetSources())
}

// attempt names what a sync of app would roll out now: its spec at its revisions.
func attempt(app *argov1.Application) argov1.Info {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{app.Spec, app.Status.Sync.Revision, app.Status.Sync.Revisions})
	return argov1.Info{Name: attemptNote, Value: fmt.Sprintf("%.8x", hash.Sum(nil))}
}

// automation returns what the template lets an automatic sync do.
func automation(member Member) argov1.SyncPolicyAutomated {
	if policy := member.Generated.Spec.SyncPolicy; policy != nil && policy.Automated != nil {
		return *policy.Automated
	}
	return argov1.SyncPolicyAutomated{}
}

func wouldEmpty(member Member) bool {
	resources, may := member.Live.Status.Resources, automation(member)
	return may.Prune && !may.AllowEmpty && len(resources) > 0 &&
		!slices.ContainsFunc(resources, func(r argov1.ResourceStatus) bool { return !r.RequiresPruning && !r.Hook })
}

// operationFor pins the sources and their revisions, so that an edit or a commit that arrives meanwhile starts again at the first step.
func operationFor(member Member) *argov1.Operation {
	app := member.Live
	op := &argov1.Operation{
		InitiatedBy: argov1.OperationInitiator{Username: initiator, Automated: true},
		Info:        []*argov1.Info{new(attempt(app))},
		Retry:       argov1.RetryStrategy{Limit: defaultRetries},
		Sync:        &argov1.SyncOperation{Prune: automation(member).Prune},
	}
	to := app.Status.Sync.ComparedTo
	operation.Recorded(to.Source, to.Sources, app.Status.Sync.Revision, app.Status.Sync.Revisions).Pin(op.Sync)
	if policy := app.Spec.SyncPolicy; policy != nil {
		op.Sync.SyncOptions = policy.SyncOptions
		if policy.Retry != nil {
			op.Retry = *policy.Retry
		}
	}
	return op.DeepCopy()
}
