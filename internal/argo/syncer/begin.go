package syncer

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// begin refuses a sync that is bound to fail before it changes anything, and then makes the namespace. A dry run ends here.
func (s *Sync) begin(ctx context.Context, tasks []task, resources []compare.Resource) (_ Progress, ended bool) {
	for _, chosen := range s.Request.Resources {
		if !s.Automated && !slices.ContainsFunc(resources, func(r compare.Resource) bool { return !r.Hook && names(chosen, r) }) {
			key := target.Key{Group: chosen.Group, Kind: chosen.Kind, Namespace: chosen.Namespace, Name: chosen.Name}
			return failed("the selected %s is not among the Application's resources", key), true
		}
	}
	if err := s.check(ctx, tasks); err != nil {
		return Progress{Phase: argov1.OperationError, Message: err.Error()}, true
	}
	if s.results.failure() == nil && s.Namespace != nil {
		s.ensureNamespace(ctx)
	}
	if s.results.failure() == nil && s.Request.DryRun {
		s.rehearse(ctx, tasks)
	}
	if s.results.failure() != nil {
		return s.results.verdict(), true
	}
	return Progress{Phase: argov1.OperationSucceeded, Message: "successfully synced (dry run)"}, s.Request.DryRun
}

// check records a failure for each task that cannot succeed. It costs no request for an object.
func (s *Sync) check(ctx context.Context, tasks []task) error {
	declared := map[schema.GroupKind]bool{}
	for _, t := range tasks {
		if t.Desired != nil && apply.IsCRD(t.Desired) {
			group, _, _ := unstructured.NestedString(t.Desired.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(t.Desired.Object, "spec", "names", "kind")
			declared[schema.GroupKind{Group: group, Kind: kind}] = true
		}
	}
	for _, t := range tasks {
		switch {
		case t.Forbidden != nil:
			s.results.fail(t, t.Forbidden)
		case t.Rival != "" && s.Options.On(directive.FailOnSharedResource):
			s.results.fail(t, fmt.Errorf("it is part of the Application %s, and FailOnSharedResource is set", t.Rival))
		case t.Desired == nil, declared[t.GroupKind()], s.Options.For(t.Desired).On(directive.SkipDryRunOnMissingResource):
		default:
			if served, err := s.Destination.Serves(ctx, t.GroupVersionKind()); err != nil {
				return err
			} else if !served {
				s.results.fail(t, fmt.Errorf("the destination does not serve %s %s: install it, or set SkipDryRunOnMissingResource=true if an earlier wave does",
					t.Desired.GetAPIVersion(), t.Kind))
			}
		}
	}
	return nil
}

func (s *Sync) ensureNamespace(ctx context.Context) {
	t := task{Resource: compare.Resource{Ref: target.RefOf(s.Namespace), Desired: s.Namespace}, phase: argov1.SyncPhasePreSync}
	live, err := s.Destination.Get(ctx, t.Ref)
	var difference apply.Difference
	if err == nil && live != nil {
		if s.Result.ManagedNamespaceMetadata == nil {
			return
		}
		if difference, err = apply.Compare(s.Namespace, live, apply.CompareOptions{Manager: s.NamespaceManager}); err == nil && !difference.Modified {
			return
		}
	}
	if err == nil {
		err = s.Rules.Permits(t.Key)
	}
	if err != nil {
		s.results.fail(t, fmt.Errorf("CreateNamespace: %w", err))
		return
	}
	change := apply.Change{Desired: s.Namespace, Live: live, Options: apply.Options{Manager: s.NamespaceManager, DryRun: s.Request.DryRun}}
	s.recordOutcome(t, s.Destination.Apply(ctx, []apply.Change{change})[0], argov1.OperationSucceeded)
}

// rehearse has the server judge each object, and changes nothing.
func (s *Sync) rehearse(ctx context.Context, tasks []task) {
	coming := map[string]bool{}
	if s.Namespace != nil {
		coming[s.Namespace.GetName()] = true
	}
	var tried []task
	for _, t := range tasks {
		switch {
		case t.Extraneous():
			s.prune(ctx, t)
		case t.phase == argov1.SyncPhaseSyncFail:
		case t.Hook && t.Live != nil:
			s.results.record(t, argov1.ResultCodeSynced, argov1.OperationSucceeded, "would run again (dry run)")
		default:
			coming[t.Name] = coming[t.Name] || compare.IsNamespace(t.Key)
			tried = append(tried, t)
		}
	}
	for i, outcome := range s.Destination.Apply(ctx, s.changes(tried)) {
		t := tried[i]
		if target.IsNotServed(outcome.Err) || apierrors.IsNotFound(outcome.Err) && coming[t.Namespace] {
			s.results.record(t, argov1.ResultCodeSynced, argov1.OperationSucceeded, "not checked, as its namespace or kind does not exist yet (dry run)")
		} else {
			s.recordOutcome(t, outcome, argov1.OperationSucceeded)
		}
	}
}
