package operation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// selfHealGap is the least time from the end of one sync to the start of one that heals.
const selfHealGap = 5 * time.Second

// Drift is what a comparison found that a sync could mend.
type Drift struct {
	// Version is what was compared.
	Version Version
	// Stale are the resources to apply, and Extraneous those that may be pruned.
	Stale, Extraneous []argov1.SyncOperationResource
	// Namespace says that the destination's namespace lacks its managed metadata.
	Namespace bool
	// Empty says that the sources hold no resource.
	Empty bool
	// Moved says that the destination has changed since the last sync began.
	Moved bool
}

// Decision is what automation does about a comparison. At most one field is set.
type Decision struct {
	// Start is an operation to begin.
	Start *argov1.Operation
	// Refusal is why there will be none until something changes.
	Refusal string
	// NotBefore is when to decide again.
	NotBefore time.Time
}

// Automate decides for an Application that has been compared and has no operation.
func Automate(app *argov1.Application, drift Drift, now time.Time) Decision {
	policy := app.Spec.SyncPolicy
	if !policy.IsAutomatedSyncEnabled() {
		return Decision{}
	}
	mendable := drift.Stale
	if policy.Automated.Prune {
		mendable = slices.Concat(drift.Stale, drift.Extraneous)
	}
	last := lastAttempt(app)
	isRepeat := last.version.Equal(drift.Version) && !drift.Moved && !last.wasOtherwise(policy, drift)
	isNeeded := len(mendable) > 0 || drift.Namespace
	// A hook can fail a sync that leaves nothing to mend.
	if isRepeat && last.failure != "" && (isNeeded || last.state.Operation.InitiatedBy.Automated) {
		return Decision{Refusal: fmt.Sprintf("Failed sync attempt to %s: %s", drift.Version, last.failure)}
	}
	if !isNeeded {
		return Decision{}
	}
	if policy.Automated.Prune && drift.Empty && len(mendable) > 0 && !policy.Automated.AllowEmpty {
		return Decision{Refusal: fmt.Sprintf("Skipping the automatic sync to %s, which would prune every resource: "+
			"set spec.syncPolicy.automated.allowEmpty, or sync by hand", drift.Version)}
	}

	op := &argov1.Operation{
		Sync:        &argov1.SyncOperation{Prune: policy.Automated.Prune},
		InitiatedBy: argov1.OperationInitiator{Automated: true},
		Retry:       argov1.RetryStrategy{Limit: automaticRetries},
	}
	drift.Version.Pin(op.Sync)
	op.Sync.SyncOptions = policy.SyncOptions
	if policy.Retry != nil {
		op.Retry = *policy.Retry
	}

	switch {
	case !isRepeat:
		return Decision{Start: op}
	case !policy.Automated.SelfHeal:
		return Decision{}
	}
	// A tenant can write any time into the status, so the wait is bounded.
	if due := last.ended.Add(selfHealGap); due.After(now) && !last.ended.After(now) {
		return Decision{NotBefore: due}
	}
	op.Sync.Resources = mendable
	return Decision{Start: op}
}

// attempt is the last sync that automation must not repeat.
type attempt struct {
	version Version
	ended   time.Time
	failure string
	// state is nil if only the history remembers the sync.
	state *argov1.OperationState
}

// lastAttempt passes over a dry run or a person's partial sync: those say nothing of the revision as a whole.
func lastAttempt(app *argov1.Application) attempt {
	state := app.Status.OperationState
	if state != nil && state.SyncResult != nil && state.FinishedAt != nil && state.Operation.Sync != nil &&
		(isWhole(state.Operation.Sync) || state.Operation.InitiatedBy.Automated) {
		last := attempt{version: Of(state.SyncResult), ended: state.FinishedAt.Time, state: state}
		if state.Phase != argov1.OperationSucceeded {
			last.failure = cmp.Or(state.Message, string(state.Phase))
		}
		return last
	}
	if history := app.Status.History; len(history) > 0 {
		entry := history[len(history)-1]
		return attempt{version: Recorded(entry.Source, entry.Sources, entry.Revision, entry.Revisions), ended: entry.DeployedAt.Time}
	}
	return attempt{}
}

// wasOtherwise reports whether the policy has changed, since the attempt, in a way that may change its outcome.
func (a attempt) wasOtherwise(policy *argov1.SyncPolicy, drift Drift) bool {
	if a.state == nil {
		return false
	}
	op := a.state.Operation
	return drift.Namespace && !equality.Semantic.DeepEqual(a.state.SyncResult.ManagedNamespaceMetadata, policy.ManagedNamespaceMetadata) ||
		a.failure == "" && policy.Automated.Prune && !op.Sync.Prune && len(drift.Extraneous) > 0 ||
		a.failure != "" && op.InitiatedBy.Automated && !slices.Equal(op.Sync.SyncOptions, policy.SyncOptions)
}

// IsSuperseded reports whether an automatic sync that waits to be retried should give way to a newer version.
func IsSuperseded(app *argov1.Application, compared Version) bool {
	state := app.Status.OperationState
	if !state.Operation.InitiatedBy.Automated || RetryAt(state).IsZero() || !app.Spec.SyncPolicy.IsAutomatedSyncEnabled() {
		return false
	}
	if state.SyncResult != nil {
		return !Of(state.SyncResult).Equal(compared)
	}
	requested, err := Requested(&app.Spec, state.Operation.Sync)
	return err != nil || !requested.Equal(compared)
}
