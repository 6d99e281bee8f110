package syncer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/health"
)

// run prunes and then applies one wave, and reports whether it sent the destination anything.
func (s *Sync) run(ctx context.Context, wave []task) (changed bool) {
	var applied []task
	for _, t := range slices.Backward(wave) {
		if t.Extraneous() {
			changed = s.prune(ctx, t) || changed
		}
	}
	for _, t := range wave {
		if t.Extraneous() && isFailure(s.results.of(t)) {
			return changed
		} else if !t.Extraneous() {
			applied = append(applied, t)
		}
	}
	for i, outcome := range s.Destination.Apply(ctx, s.changes(applied)) {
		s.recordOutcome(applied[i], outcome, argov1.OperationRunning)
	}
	return changed || len(applied) > 0
}

func (s *Sync) prune(ctx context.Context, t task) (deleted bool) {
	switch {
	case !s.Request.Prune:
		s.results.record(t, argov1.ResultCodePruneSkipped, argov1.OperationSucceeded, "ignored (requires pruning)")
	case t.Inhabited:
		s.results.record(t, argov1.ResultCodePruneSkipped, argov1.OperationSucceeded, "ignored (objects in it are to stay)")
	case !t.Prunable(s.Options):
		s.results.record(t, argov1.ResultCodePruneSkipped, argov1.OperationSucceeded, "ignored (no prune)")
	case s.Request.DryRun:
		s.results.record(t, argov1.ResultCodePruned, argov1.OperationSucceeded, "pruned (dry run)")
	default:
		if err := s.Destination.Delete(ctx, t.Live, apply.DeleteOptions{Propagation: s.Options.For(t.Live).Propagation()}); err != nil {
			s.results.fail(t, err)
			return false
		}
		s.results.record(t, argov1.ResultCodePruned, argov1.OperationRunning, "pruned")
		return true
	}
	return false
}

func (s *Sync) changes(tasks []task) []apply.Change {
	changes := make([]apply.Change, len(tasks))
	for i, t := range tasks {
		options := s.Options.For(t.Desired)
		change := apply.Change{Desired: t.Desired, Live: t.Live, Options: apply.Options{
			Manager: tracking.FieldManager, DryRun: s.Request.DryRun, SkipValidation: !options.Allows(directive.Validate),
		}}
		// A hook that was created just before a restart must not be created again.
		if !t.Hook {
			change.Replace, change.Force = options.On(directive.Replace), s.forces() || options.On(directive.Force)
		}
		if options.On(directive.RespectIgnoreDifferences) {
			change.Keep = s.Rules.Ignorer
		}
		changes[i] = change
	}
	return changes
}

func (s *Sync) recordOutcome(t task, outcome apply.Outcome, phase argov1.OperationPhase) {
	if outcome.Err != nil {
		s.results.fail(t, outcome.Err)
		return
	}
	message := fmt.Sprintf("%s/%s %s", strings.ToLower(t.GroupKind().String()), t.Name, outcome.Action)
	if s.Request.DryRun {
		message += " (dry run)"
	}
	s.results.record(t, argov1.ResultCodeSynced, phase, message)
}

// observeResources notes which of the applied objects have become healthy or failed to, and which pruned ones are gone.
func (s *Sync) observeResources() {
	for _, r := range s.Result.Resources {
		if r.HookType != "" || r.HookPhase != argov1.OperationRunning {
			continue
		}
		live := s.live[keyOf(r)]
		if r.Status == argov1.ResultCodePruned {
			if live == nil || live.GetDeletionTimestamp() == nil {
				r.HookPhase = argov1.OperationSucceeded
			}
			continue
		}
		switch h := health.Of(live); h.Status {
		case health.None, health.Healthy:
			r.HookPhase = argov1.OperationSucceeded
		case health.Missing:
			s.results.update(r, argov1.OperationFailed, "it was deleted before it became healthy")
		case health.Degraded:
			s.results.update(r, argov1.OperationFailed, "it is degraded: "+h.Message)
		}
	}
}
