// Package syncer carries out a sync, one step at a time.
//
// All its progress is in the SyncOperationResult, which the caller stores after
// each step. Any step may be repeated, so a process can be killed at any point.
// No step waits: it says what it waits for, and returns.
package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Sync is one attempt of an operation.
type Sync struct {
	Destination Destination
	Rules       compare.Rules
	Request     *argov1.SyncOperation
	// Options are the policy's and then the request's.
	Options directive.Options
	// Namespace, if set, is created before all else, and its metadata applied as NamespaceManager.
	Namespace        *unstructured.Unstructured
	NamespaceManager string
	// Only, if set, limits the sync to the hooks of one phase.
	Only argov1.SyncPhase
	// Attempt differs from one attempt to the next. It goes into generated names.
	Attempt string
	// Automated says that no person chose the request's resources, so one that has gone meanwhile is no mistake.
	Automated bool
	// Result is the progress so far, which Step adds to.
	Result *argov1.SyncOperationResult

	live    map[target.Key]*unstructured.Unstructured
	results ledger
}

// Next says when the next step is due.
type Next int

// When to go on with a sync that is still running.
const (
	// OnChange is when the live state changes, or a pause ends.
	OnChange Next = iota
	// OnceStored is as soon as the result is stored.
	OnceStored
	// AfterPause is once controllers have had time to see the wave that was just applied.
	AfterPause
)

// Progress is where a step has left the sync.
type Progress struct {
	Phase   argov1.OperationPhase
	Message string
	Next    Next
}

func running(next Next, format string, args ...any) Progress {
	return Progress{argov1.OperationRunning, fmt.Sprintf(format, args...), next}
}

func failed(format string, args ...any) Progress {
	return Progress{Phase: argov1.OperationFailed, Message: fmt.Sprintf(format, args...)}
}

// Step does what can be done now, given the resources with their live state. While paused it only watches hooks.
func (s *Sync) Step(ctx context.Context, resources []compare.Resource, paused bool) Progress {
	s.results = newLedger(s.Result)
	s.live = make(map[target.Key]*unstructured.Unstructured, len(resources))
	for _, r := range resources {
		if r.Live != nil {
			s.live[r.Key] = r.Live
		}
	}
	tasks := s.plan(resources)
	if len(s.Result.Resources) == 0 {
		if progress, ended := s.begin(ctx, tasks, resources); ended {
			return progress
		}
	}

	// A hook's outcome is stored before anything can delete the object that shows it.
	if s.observeHooks() {
		return running(OnceStored, "a hook has ended")
	}
	if !paused && len(s.pending(tasks)) > 0 {
		s.observeResources()
	}
	pending := s.pending(tasks)
	if awaited := s.awaited(pending); awaited != "" {
		return running(OnChange, "%s", awaited)
	}
	if len(pending) == 0 {
		return s.finish(ctx)
	}
	wave, rest := firstWave(pending)
	if paused && s.results.failure() == nil {
		return running(OnChange, "waiting to start %s", describe(wave))
	}
	if progress, ready := s.prepareHooks(ctx, wave); !ready {
		return progress
	}

	changed := s.run(ctx, wave)
	switch {
	case len(rest) == 0 && s.results.failure() == nil && s.awaited(nil) == "":
		return s.finish(ctx)
	case len(rest) > 0 && s.results.failure() == nil && changed:
		return running(AfterPause, "%s", cmp.Or(s.awaited(rest), "waiting to start "+describe(rest)))
	}
	return running(OnceStored, "applied %s", describe(wave))
}

func describe(wave []task) string { return fmt.Sprintf("wave %d of %s", wave[0].wave, wave[0].phase) }

// pending returns the tasks that have yet to run. After a failure those are the SyncFail hooks, and after theirs none.
func (s *Sync) pending(tasks []task) []task {
	hasFailed := s.results.failure() != nil
	if slices.ContainsFunc(s.Result.Resources, func(r *argov1.ResourceResult) bool { return r.SyncPhase == argov1.SyncPhaseSyncFail && isFailure(r) }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(tasks), func(t task) bool {
		result := s.results.of(t)
		return result != nil && !isReserved(result) || (t.phase == argov1.SyncPhaseSyncFail) != hasFailed
	})
}

// awaited says what has to happen before the pending tasks may run, or the sync end.
func (s *Sync) awaited(pending []task) string {
	goesOn := len(pending) > 0 && s.results.failure() == nil
	prunesMore := goesOn && slices.ContainsFunc(pending, task.Extraneous)
	for _, r := range s.Result.Resources {
		switch {
		case r.HookPhase != argov1.OperationRunning || isReserved(r):
		case r.HookType != "":
			return fmt.Sprintf("waiting for completion of hook %s", keyOf(r))
		case r.Status == argov1.ResultCodePruned && prunesMore:
			return fmt.Sprintf("waiting for deletion of %s", keyOf(r))
		case r.Status == argov1.ResultCodeSynced && goesOn:
			return fmt.Sprintf("waiting for healthy state of %s", keyOf(r))
		}
	}
	return ""
}

func (s *Sync) finish(ctx context.Context) Progress {
	leftOver := s.deleteEndedHooks(ctx)
	s.results.close()
	if s.results.failure() != nil {
		return s.results.verdict()
	}
	progress := Progress{Phase: argov1.OperationSucceeded, Message: "successfully synced (all tasks run)"}
	if leftOver != nil {
		progress.Message += fmt.Sprintf(", but %v", leftOver)
	}
	return progress
}
