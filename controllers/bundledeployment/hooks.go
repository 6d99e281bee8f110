package bundledeployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/health"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	hookAnnotation   = "helm.sh/hook"
	weightAnnotation = "helm.sh/hook-weight"
	policyAnnotation = "helm.sh/hook-delete-policy"
	// runAnnotation tells a hook of the present change from one that an earlier change left.
	runAnnotation = "fleet.cattle.io/hook-run"

	hookRemedy = "push a fix, or raise forceSyncGeneration to run it again"
)

func isHook(obj object) bool { return obj.GetAnnotations()[hookAnnotation] != "" }

// lists reports whether an annotation that is a comma list has an item.
func lists(obj object, annotation, item string) bool {
	return slices.ContainsFunc(strings.Split(obj.GetAnnotations()[annotation], ","), func(listed string) bool {
		return strings.EqualFold(strings.TrimSpace(listed), item)
	})
}

// hooksFor returns the hooks of a phase such as pre-install, by weight, kind and name.
func hooksFor(hooks []object, phase string) []object {
	weight := func(hook object) int {
		n, _ := strconv.Atoi(strings.TrimSpace(hook.GetAnnotations()[weightAnnotation])) // Helm reads anything else as 0 too.
		return n
	}
	hooks = slices.DeleteFunc(slices.Clone(hooks), func(hook object) bool { return !lists(hook, hookAnnotation, phase) })
	slices.SortStableFunc(hooks, func(a, b object) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), apply.CompareKinds(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return hooks
}

// hookRun runs the hooks of one change, and keeps its progress in the status.
type hookRun struct {
	*pass
	hooks []object
	live  objectMap
	// event is install, upgrade or delete.
	event string
	// passed counts the hooks that this pass has got past.
	passed int
}

func (p *pass) startHooks(v *version, live objectMap, event string) *hookRun {
	run := fleethub.Hash(string(p.d.UID), strconv.FormatInt(p.d.Spec.Sequence, 10), v.context, event)[:8]
	if progress := &p.d.Status.Hooks; progress.Run != run && len(v.hooks) > 0 {
		*progress = fleetv1.HookProgress{Run: run, OnDelete: progress.OnDelete}
	}
	return &hookRun{pass: p, hooks: v.hooks, live: live, event: event}
}

// run returns nil once the hooks that come before ("pre") or after ("post") the change have all succeeded.
func (h *hookRun) run(ctx context.Context, when string) error {
	progress := &h.d.Status.Hooks
	hooks, mark := hooksFor(h.hooks, when+"-"+h.event), progress.Run+"-"+when
	for _, hook := range hooks {
		if h.passed++; h.passed <= progress.Done {
			continue
		}
		if progress.Failure == "" {
			if err := h.advance(ctx, hook, mark); err != nil {
				return err
			}
		}
		if progress.Failure != "" {
			stop := &setback{reason: fleetv1.ReasonHookFailed, cause: errors.New(progress.Failure)}
			return cmp.Or[error](h.tidy(ctx, []object{hook}, mark, "hook-failed", stop), stop)
		}
		progress.Done, progress.Started = progress.Done+1, false
	}
	// They go only now, since a later hook may use an earlier one, such as its service account.
	return h.tidy(ctx, hooks, mark, "hook-succeeded", &setback{string(fleetv1.WaitApplied), errors.New("applying"), true})
}

// advance returns nil if a hook has ended. If it failed, the progress says why.
func (h *hookRun) advance(ctx context.Context, hook object, mark string) error {
	progress, key := &h.d.Status.Hooks, target.KeyOf(hook)
	live := h.live[key]
	switch {
	case live == nil && progress.Started:
		// A Job may delete itself when it ends.
		return nil
	case live != nil && live.GetAnnotations()[runAnnotation] != mark:
		if err := h.marks.mayWrite(live, h.d.Spec.Options.Helm != nil && h.d.Spec.Options.Helm.TakeOwnership); err != nil {
			return failure(fleetv1.ReasonNotOwned, err)
		}
		if live.GetDeletionTimestamp() == nil {
			if err := h.delete(ctx, live); err != nil {
				return failure(fleetv1.ReasonApplyFailed, err)
			}
		}
		return waiting(fleetv1.ReasonWaitingForHook, fmt.Errorf("waiting for the earlier hook %s to go", key))
	case live == nil:
		hook = hook.DeepCopy()
		annotate(hook, runAnnotation, mark)
		outcome := apply.One(ctx, h.server, apply.Change{Desired: hook, Options: apply.Options{Manager: fieldManager}})
		if outcome.Err != nil {
			return failure(fleetv1.ReasonApplyFailed, fmt.Errorf("hook %s: %w", key, outcome.Err))
		}
		live, h.live[key] = outcome.Object, outcome.Object
	}
	progress.Started = true
	if kind := key.GroupKind(); kind != (schema.GroupKind{Group: "batch", Kind: "Job"}) && kind != (schema.GroupKind{Kind: "Pod"}) {
		return nil
	}
	switch state := health.Of(live); state.Status {
	case health.Healthy:
	case health.Degraded:
		progress.Failure = fleethub.Message(fmt.Sprintf("hook %s failed: %s; %s", key, state.Message, hookRemedy))
	default:
		return h.await(live)
	}
	return nil
}

// await waits for a hook that runs, but for no longer than helm.timeoutSeconds if that is set.
func (h *hookRun) await(hook object) error {
	key := target.KeyOf(hook)
	if helm := h.d.Spec.Options.Helm; helm != nil && helm.TimeoutSeconds > 0 {
		limit := time.Duration(min(helm.TimeoutSeconds, math.MaxInt32)) * time.Second
		left := time.Until(hook.GetCreationTimestamp().Add(limit))
		if left <= 0 {
			h.d.Status.Hooks.Failure = fleethub.Message(fmt.Sprintf("hook %s did not end within helm.timeoutSeconds, %s; %s", key, limit, hookRemedy))
			return nil
		}
		h.controller.EnqueueAfter(workspace.RequestFor(h.d), left)
	}
	return waiting(fleetv1.ReasonWaitingForHook, fmt.Errorf("waiting for hook %s", key))
}

// tidy deletes the hooks that have a delete policy. How they ended is stored first, or they would be run again.
func (h *hookRun) tidy(ctx context.Context, hooks []object, mark, policy string, meanwhile *setback) error {
	for _, hook := range hooks {
		live := h.live[target.KeyOf(hook)]
		if !lists(hook, policyAnnotation, policy) || !h.marks.areOn(live) || live.GetAnnotations()[runAnnotation] != mark {
			continue
		}
		reportUnapplied(h.d, meanwhile)
		if err := h.save(ctx); err != nil {
			return err
		}
		if err := h.delete(ctx, live); err != nil {
			return failure(fleetv1.ReasonApplyFailed, err)
		}
	}
	return nil
}
