// Package operation holds the rules of an operation's life: when one starts by
// itself, what it syncs, when it is tried again, and what it leaves in the history. It is pure.
package operation

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	defaultHistory = 10
	// maxHistory and maxHistoryBytes leave room in the Application for the rest of its status.
	maxHistory      = 100
	maxHistoryBytes = 256 << 10
)

// Version is what a sync or a comparison is of: sources, each at a revision.
type Version struct {
	Sources argov1.ApplicationSources
	// Revisions has an entry for each source. An empty one stands for the source's targetRevision.
	Revisions []string
	// Several says that the plural fields of the API are the ones in use.
	Several bool
}

// Latest returns the spec's sources, with no revision chosen.
func Latest(spec *argov1.ApplicationSpec) Version {
	sources := spec.GetSources()
	return Version{sources, make([]string, len(sources)), spec.HasMultipleSources()}
}

// Recorded returns the version that the four fields of a result or a history entry describe.
func Recorded(source argov1.ApplicationSource, sources argov1.ApplicationSources, revision string, revisions []string) Version {
	if len(sources) == 0 {
		return Version{argov1.ApplicationSources{source}, []string{revision}, false}
	}
	padded := make([]string, len(sources))
	copy(padded, revisions)
	return Version{sources, padded, true}
}

// Of returns the version that a sync has settled on.
func Of(result *argov1.SyncOperationResult) Version {
	return Recorded(result.Source, result.Sources, result.Revision, result.Revisions)
}

// Fields is the reverse of Recorded.
func (v Version) Fields() (source argov1.ApplicationSource, sources argov1.ApplicationSources, revision string, revisions []string) {
	if v.Several || len(v.Sources) != 1 {
		return source, v.Sources, "", v.Revisions
	}
	return v.Sources[0], nil, v.Revisions[0], nil
}

// Pin makes a sync one of this version, whatever the spec says by the time it runs.
func (v Version) Pin(sync *argov1.SyncOperation) {
	var source argov1.ApplicationSource
	if source, sync.Sources, sync.Revision, sync.Revisions = v.Fields(); sync.Sources == nil {
		sync.Source = &source
	}
}

// Equal reports whether two versions have the same sources and revisions.
func (v Version) Equal(other Version) bool {
	return slices.Equal(v.Revisions, other.Revisions) && equality.Semantic.DeepEqual(v.Sources, other.Sources)
}

// String lists the revisions.
func (v Version) String() string { return strings.Join(v.Revisions, ", ") }

// Requested returns the version that a sync asks for.
func Requested(spec *argov1.ApplicationSpec, sync *argov1.SyncOperation) (Version, error) {
	if sync == nil {
		return Version{}, errors.New("the operation asks for nothing: set operation.sync, if only to {}")
	}
	v := Latest(spec)
	if len(sync.Sources) > 0 || sync.Source != nil {
		v = Latest(&argov1.ApplicationSpec{Source: sync.Source, Sources: sync.Sources})
	}
	switch {
	case len(sync.Revisions) > len(v.Sources):
		return v, fmt.Errorf("operation.sync.revisions has %d entries, for %d sources", len(sync.Revisions), len(v.Sources))
	case len(sync.Revisions) > 0:
		copy(v.Revisions, sync.Revisions)
	case sync.Revision != "" && len(v.Sources) != 1:
		return v, fmt.Errorf("operation.sync.revision is for one source, and there are %d: use revisions", len(v.Sources))
	case sync.Revision != "":
		v.Revisions[0] = sync.Revision
	}
	return v, nil
}

// InProgress reports whether an Application has an operation that has begun and not ended.
func InProgress(app *argov1.Application) bool {
	state := app.Status.OperationState
	return state != nil && !state.Phase.Completed()
}

// IsCalledOff reports whether the operation in progress is to end now.
func IsCalledOff(app *argov1.Application) bool {
	return InProgress(app) &&
		(app.Status.OperationState.Phase == argov1.OperationTerminating || app.Operation == nil || app.DeletionTimestamp != nil)
}

// Begin copies the requested operation into the status.
func Begin(app *argov1.Application, now time.Time) {
	app.Status.OperationState = &argov1.OperationState{Operation: copyOf(app.Operation), Phase: argov1.OperationRunning, StartedAt: stamp(now)}
}

// copyOf blanks the manifests, which can hold Secrets.
func copyOf(requested *argov1.Operation) argov1.Operation {
	op := *requested.DeepCopy()
	if op.Sync != nil && len(op.Sync.Manifests) > 0 {
		op.Sync.Manifests = []string{fmt.Sprintf("# %d manifests, not copied here", len(op.Sync.Manifests))}
	}
	return op
}

// IsCurrent reports whether the operation that is requested is the one in the status, and no later one.
func IsCurrent(app *argov1.Application) bool {
	return app.Operation != nil && equality.Semantic.DeepEqual(copyOf(app.Operation), app.Status.OperationState.Operation)
}

// Conclude ends an attempt. After a failure the operation goes on if it has retries left.
func Conclude(app *argov1.Application, phase argov1.OperationPhase, message string, now time.Time) {
	state := app.Status.OperationState
	if limit := state.Operation.Retry.Limit; phase != argov1.OperationSucceeded && (limit < 0 || state.RetryCount < limit) {
		wait, err := RetryWait(state.Operation.Retry, state.RetryCount)
		if err == nil {
			state.RetryCount++
			state.FinishedAt = new(stamp(now))
			state.Message = fmt.Sprintf("%s. Retrying attempt #%d after %s", text.Message(message), state.RetryCount, wait)
			return
		}
		message = fmt.Sprintf("%s (not retried: %v)", text.Message(message), err)
	} else if phase != argov1.OperationSucceeded && state.RetryCount > 0 {
		message = fmt.Sprintf("%s (retried %d times)", text.Message(message), state.RetryCount)
	}
	End(app, phase, message, now)
}

// Retry begins the next attempt. It settles on its revision afresh, so that a branch's fix is picked up.
func Retry(state *argov1.OperationState) {
	state.FinishedAt, state.SyncResult, state.Message = nil, nil, ""
}

// End gives the operation its final phase, and clears the request for it.
func End(app *argov1.Application, phase argov1.OperationPhase, message string, now time.Time) {
	state := app.Status.OperationState
	state.Phase, state.Message, state.FinishedAt = phase, text.Clean(message, 2*text.MessageLimit), new(stamp(now))
	if IsCurrent(app) {
		app.Operation = nil
	}
	if phase == argov1.OperationSucceeded && isWhole(state.Operation.Sync) {
		remember(app)
	}
}

// isWhole reports whether a sync deploys all that its sources hold.
func isWhole(sync *argov1.SyncOperation) bool {
	return sync != nil && !sync.DryRun && len(sync.Resources) == 0 && len(sync.Manifests) == 0
}

func remember(app *argov1.Application) {
	state, history := app.Status.OperationState, app.Status.History
	entry := argov1.RevisionHistory{DeployStartedAt: new(state.StartedAt), DeployedAt: *state.FinishedAt, InitiatedBy: state.Operation.InitiatedBy}
	entry.Source, entry.Sources, entry.Revision, entry.Revisions = Of(state.SyncResult).Fields()
	if len(history) > 0 {
		entry.ID = history[len(history)-1].ID + 1
	}
	limit := defaultHistory
	if app.Spec.RevisionHistoryLimit != nil {
		limit = int(min(max(*app.Spec.RevisionHistoryLimit, 0), maxHistory))
	}
	history = append(history, entry)
	history = history[max(len(history)-limit, 0):]
	for size, i := 0, len(history)-1; i >= 0; i-- {
		encoded, _ := json.Marshal(history[i]) // It came from JSON.
		if size += len(encoded); size > maxHistoryBytes {
			history = history[i+1:]
			break
		}
	}
	app.Status.History = history
}

// stamp is a time as it will read once it is stored.
func stamp(now time.Time) metav1.Time { return metav1.NewTime(now.Truncate(time.Second)) }
