package syncer

import (
	"slices"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/text"
)

// messageBudget is how many bytes of messages a result holds, so that it can be stored when every task fails.
const messageBudget = 128 << 10

// ledger reads and writes the results of tasks.
type ledger struct {
	*argov1.SyncOperationResult
	byTask map[taskID]*argov1.ResourceResult
	spent  int
}

type taskID struct {
	target.Key
	phase argov1.SyncPhase
}

func newLedger(result *argov1.SyncOperationResult) ledger {
	result.Resources = slices.DeleteFunc(result.Resources, func(r *argov1.ResourceResult) bool { return r == nil })
	l := ledger{SyncOperationResult: result, byTask: make(map[taskID]*argov1.ResourceResult, len(result.Resources))}
	for _, r := range result.Resources {
		l.byTask[taskID{keyOf(r), r.SyncPhase}] = r
		l.spent += len(r.Message)
	}
	return l
}

func keyOf(r *argov1.ResourceResult) target.Key {
	return target.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// isReserved is true of a hook whose former object is gone and whose new one may be created.
// An object that is found under its name from then on is this attempt's.
func isReserved(r *argov1.ResourceResult) bool {
	return r.HookType != "" && r.Status == "" && r.HookPhase == argov1.OperationRunning
}

func isFailure(r *argov1.ResourceResult) bool {
	return r.HookPhase == argov1.OperationFailed || r.HookPhase == argov1.OperationError
}

func (l *ledger) of(t task) *argov1.ResourceResult { return l.byTask[taskID{t.Key, t.phase}] }

func (l *ledger) record(t task, status argov1.ResultCode, phase argov1.OperationPhase, message string) {
	r := l.of(t)
	if r == nil {
		r = &argov1.ResourceResult{Group: t.Group, Version: t.Version, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name, SyncPhase: t.phase}
		if t.Hook {
			r.HookType = argov1.HookType(t.phase)
		}
		l.Resources, l.byTask[taskID{t.Key, t.phase}] = append(l.Resources, r), r
	}
	r.Status = status
	l.update(r, phase, message)
}

func (l *ledger) fail(t task, cause error) {
	l.record(t, argov1.ResultCodeSyncFailed, argov1.OperationFailed, cause.Error())
}

// update keeps half of the budget for failures.
func (l *ledger) update(r *argov1.ResourceResult, phase argov1.OperationPhase, message string) {
	l.spent -= len(r.Message)
	r.HookPhase, r.Message = phase, text.Message(message)
	if l.spent > messageBudget || l.spent > messageBudget/2 && !isFailure(r) {
		r.Message = ""
	}
	l.spent += len(r.Message)
}

// failure returns the first task that failed, or nil.
func (l *ledger) failure() *argov1.ResourceResult {
	if i := slices.IndexFunc(l.Resources, isFailure); i >= 0 {
		return l.Resources[i]
	}
	return nil
}

// verdict is the progress of a sync in which a task has failed.
func (l *ledger) verdict() Progress {
	first, count := l.failure(), 0
	for _, r := range l.Resources {
		if isFailure(r) {
			count++
		}
	}
	if count > 1 {
		return failed("%d tasks failed, the first for %s: %s", count, keyOf(first), first.Message)
	}
	return failed("%s failed: %s", keyOf(first), first.Message)
}

// close leaves no task running: hooks that never ran are dropped, and what was applied or pruned counts as done.
func (l *ledger) close() {
	l.Resources = slices.DeleteFunc(l.Resources, isReserved)
	for _, r := range l.Resources {
		if r.HookPhase == argov1.OperationRunning {
			r.HookPhase = argov1.OperationSucceeded
		}
	}
}
