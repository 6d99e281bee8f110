package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/health"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// prepareHooks clears away the former objects of a wave's hooks, and then reserves their names.
// The wave is ready once that is stored: a restart can then tell this attempt's hook from the last one's.
func (s *Sync) prepareHooks(ctx context.Context, wave []task) (_ Progress, ready bool) {
	hooks := slices.DeleteFunc(slices.Clone(wave), func(t task) bool { return !t.Hook || s.results.of(t) != nil })
	if len(hooks) == 0 {
		return Progress{}, true
	}
	var awaited *target.Key
	next := OnChange
	for _, t := range hooks {
		if t.Live == nil {
			continue
		}
		if t.Live.GetDeletionTimestamp() == nil {
			var err error
			switch {
			case !s.Rules.Owner.Owns(t.Live) && (!directive.IsHook(t.Live) || tracking.Claimant(t.Live) == ""):
				err = errors.New("an object of this name exists that is not tracked as a hook or by this Application: delete it, or rename the hook")
			case !directive.HasPolicy(t.Desired, directive.BeforeHookCreation) && t.Desired.GetGenerateName() == "":
				continue
			default:
				err = s.deleteHook(ctx, t.Live)
			}
			if err != nil {
				s.results.fail(t, err)
				return running(OnceStored, "a hook cannot start"), false
			}
			next = OnceStored // Most objects are gone at once.
		}
		awaited = cmp.Or(awaited, &t.Key)
	}
	if awaited != nil {
		return running(next, "waiting for deletion of hook %s", awaited), false
	}
	for _, t := range hooks {
		s.results.record(t, "", argov1.OperationRunning, "")
	}
	return running(OnceStored, "starting %s", describe(wave)), false
}

// deleteHook takes a Job's Pods along, which the server's default would not.
func (s *Sync) deleteHook(ctx context.Context, live *unstructured.Unstructured) error {
	return s.Destination.Delete(ctx, live, apply.DeleteOptions{Propagation: metav1.DeletePropagationBackground})
}

// observeHooks notes the outcome of each hook that has ended, and reports whether there was one.
func (s *Sync) observeHooks() (ended bool) {
	for _, r := range s.Result.Resources {
		if r.HookType == "" || r.HookPhase != argov1.OperationRunning || isReserved(r) {
			continue
		}
		if phase, message := outcomeOf(s.live[keyOf(r)]); phase != argov1.OperationRunning {
			s.results.update(r, phase, cmp.Or(message, r.Message))
			ended = true
		}
	}
	return ended
}

func outcomeOf(hook *unstructured.Unstructured) (argov1.OperationPhase, string) {
	switch h := health.Of(hook); h.Status {
	case health.None, health.Healthy:
		return argov1.OperationSucceeded, h.Message
	case health.Missing:
		return argov1.OperationFailed, "the hook was deleted before its outcome was seen; use a hook-delete-policy rather than a short time to live"
	case health.Degraded, health.Unknown:
		return argov1.OperationFailed, cmp.Or(h.Message, "the hook has failed")
	}
	return argov1.OperationRunning, ""
}

// deleteEndedHooks acts on the policies HookSucceeded and HookFailed. It comes last, as a hook may serve later ones.
func (s *Sync) deleteEndedHooks(ctx context.Context) (firstFailure error) {
	seen := map[target.Key]bool{}
	for _, r := range slices.Backward(s.Result.Resources) {
		key := keyOf(r)
		live := s.live[key]
		if r.HookType == "" || r.Status != argov1.ResultCodeSynced || seen[key] || !s.ownsHook(live) {
			continue
		}
		seen[key] = true
		policy := directive.HookSucceeded
		if isFailure(r) {
			policy = directive.HookFailed
		}
		if directive.HasPolicy(live, policy) {
			if err := s.deleteHook(ctx, live); err != nil && firstFailure == nil {
				firstFailure = fmt.Errorf("the hook %s was not deleted: %w", key, err)
			}
		}
	}
	return firstFailure
}

// ownsHook is the check on a name from the result, which the tenant can write.
func (s *Sync) ownsHook(live *unstructured.Unstructured) bool {
	return live != nil && directive.IsHook(live) && s.Rules.Owner.Owns(live) && s.Rules.Permits(target.KeyOf(live)) == nil
}

// Terminate deletes the hooks that are still running, and closes the result. It needs no
// sources, and without a Destination it only closes the result.
func (s *Sync) Terminate(ctx context.Context) {
	s.results = newLedger(s.Result)
	for _, r := range s.Result.Resources {
		if r.HookType == "" || r.HookPhase != argov1.OperationRunning {
			continue
		}
		message := "terminated"
		if err := s.stop(ctx, target.Ref{Key: keyOf(r), Version: r.Version}); err != nil {
			message = "terminated, but not deleted: " + err.Error()
		}
		s.results.update(r, argov1.OperationFailed, message)
	}
	s.results.close()
}

func (s *Sync) stop(ctx context.Context, hook target.Ref) error {
	if s.Destination == nil {
		return errors.New("the destination cannot be used")
	}
	live, err := s.Destination.Get(ctx, hook)
	if err != nil || !s.ownsHook(live) {
		return err
	}
	if phase, _ := outcomeOf(live); phase != argov1.OperationRunning {
		return nil
	}
	return s.deleteHook(ctx, live)
}
