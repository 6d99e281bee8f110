// Package binding binds an APIExport in a tenant's workspace and answers its permission claims.
package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	conditionsv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/third_party/conditions/apis/conditions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/poll"
	"github.com/kcp-tender/tender/internal/text"
)

// Consent is asked whether to accept an export's unanswered claims.
type Consent func(ctx context.Context, export Reference, claims []Claim) (bool, error)

// AcceptAll is the Consent that always says yes.
func AcceptAll(context.Context, Reference, []Claim) (bool, error) { return true, nil }

// Result describes a binding that is ready for use.
type Result struct {
	Export    string   `json:"export"`
	Binding   string   `json:"binding"`
	Created   bool     `json:"created"`
	Resources []string `json:"resources"`
	Claims    []Claim  `json:"claims"`
	// Deployer is set for DeployerExport only.
	Deployer DeployerState `json:"deployer,omitempty"`
}

// Bind binds export in the workspace that cfg points at, unless a binding of any name already
// does, and puts unanswered claims to consent; a nil consent leaves them unanswered. It returns
// once the APIs are served and the accepted claims are in force, or when ctx ends.
func Bind(ctx context.Context, cfg *rest.Config, export Reference, consent Consent) (*Result, error) {
	c, err := connect.Client(cfg)
	if err != nil {
		return nil, err
	}
	binding, created, err := findOrCreate(ctx, c, export)
	if err != nil {
		return nil, fmt.Errorf("binding %s: %w", export, err)
	}
	if err := await(ctx, c, binding, awaitedToBind); err != nil {
		return nil, fmt.Errorf("binding %s: %w", export, err)
	}
	if isDetached(binding) {
		if err := reattach(ctx, c, binding); err != nil {
			return nil, fmt.Errorf("following %s to its re-created workspace: %w", export, err)
		}
	}
	if err := answerClaims(ctx, c, binding, export, consent); err != nil {
		return nil, fmt.Errorf("accepting the claims of %s: %w", export, err)
	}
	result := &Result{
		Export: export.String(), Binding: binding.Name, Created: created,
		Resources: []string{}, Claims: Claims(binding.Status.ExportPermissionClaims, binding),
	}
	for _, bound := range binding.Status.BoundResources {
		result.Resources = append(result.Resources, schema.GroupResource{Group: bound.Group, Resource: bound.Resource}.String())
	}
	slices.Sort(result.Resources)
	return result, nil
}

func findOrCreate(ctx context.Context, c client.Client, export Reference) (binding *apisv1alpha1.APIBinding, created bool, err error) {
	err = poll.Retry(retry.DefaultRetry, apierrors.IsAlreadyExists, func() error {
		var existing apisv1alpha1.APIBindingList
		if err := c.List(ctx, &existing); err != nil {
			return err
		}
		if binding = find(ctx, c, existing.Items, export); binding != nil {
			return nil
		}
		binding = newBinding(export)
		if !slices.ContainsFunc(existing.Items, func(b apisv1alpha1.APIBinding) bool { return b.Name == export.Export }) {
			binding.Name, binding.GenerateName = export.Export, ""
		}
		err := c.Create(ctx, binding)
		created = err == nil
		return err
	})
	// kcp gives one answer for both cases, so as not to reveal which workspaces exist.
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "no permission to bind") {
		err = fmt.Errorf("the export does not exist, or you may not bind it: check the name, or ask its provider to allow one of your groups with --allow-bind: %w", err)
	}
	return binding, created, err
}

func newBinding(export Reference) *apisv1alpha1.APIBinding {
	return &apisv1alpha1.APIBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: export.Export + "-"},
		Spec: apisv1alpha1.APIBindingSpec{Reference: apisv1alpha1.BindingReference{
			Export: &apisv1alpha1.ExportBindingReference{Path: export.Path.String(), Name: export.Export},
		}},
	}
}

// find returns the binding of export, however it is named and however it spells the export's workspace.
func find(ctx context.Context, c client.Client, bindings []apisv1alpha1.APIBinding, export Reference) *apisv1alpha1.APIBinding {
	var namesakes []*apisv1alpha1.APIBinding
	for i := range bindings {
		ref := bindings[i].Spec.Reference.Export
		if ref == nil || ref.Name != export.Export {
			continue
		}
		if path := export.Path.String(); ref.Path == path || bindings[i].Status.APIExportClusterName == path {
			return &bindings[i]
		}
		namesakes = append(namesakes, &bindings[i])
	}
	// A tenant may not look into the provider's workspace, but kcp labels each binding with the export it resolves to.
	probe := newBinding(export)
	if len(namesakes) == 0 || c.Create(ctx, probe, client.DryRunAll) != nil {
		return nil
	}
	for _, binding := range namesakes {
		if resolved := probe.Labels[exportLabel]; resolved != "" && resolved == binding.Labels[exportLabel] {
			return binding
		}
	}
	return nil
}

func answerClaims(ctx context.Context, c client.Client, binding *apisv1alpha1.APIBinding, export Reference, consent Consent) error {
	unanswered := InState(Claims(binding.Status.ExportPermissionClaims, binding), Unanswered)
	if len(unanswered) > 0 && consent != nil {
		yes, err := consent(ctx, export, unanswered)
		if err != nil {
			return err
		}
		// Only the claims that the tenant was shown are accepted, whatever the export asks by now.
		if yes {
			if err := update(ctx, c, binding, func() { accept(binding, unanswered) }); err != nil {
				return err
			}
		}
	}
	return await(ctx, c, binding, awaitedToApplyClaims)
}

// update rereads binding, lets change edit it and stores it, until no other writer comes between.
func update(ctx context.Context, c client.Client, binding *apisv1alpha1.APIBinding, change func()) error {
	return await(ctx, c, binding, func(binding *apisv1alpha1.APIBinding) (string, error) {
		patch := client.MergeFromWithOptions(binding.DeepCopy(), client.MergeFromWithOptimisticLock{})
		change()
		err := c.Patch(ctx, binding, patch)
		if apierrors.IsConflict(err) {
			return "the binding keeps changing", nil
		}
		return "", err
	})
}

// await rereads binding until check awaits nothing.
func await(ctx context.Context, c client.Client, binding *apisv1alpha1.APIBinding, check func(*apisv1alpha1.APIBinding) (string, error)) error {
	return poll.Until(ctx, func(ctx context.Context) (string, error) {
		var current apisv1alpha1.APIBinding
		if err := c.Get(ctx, client.ObjectKeyFromObject(binding), &current); err != nil {
			return "", err
		}
		*binding = current
		if binding.DeletionTimestamp != nil {
			return "", fmt.Errorf("APIBinding %s is being deleted: bind again when it is gone", binding.Name)
		}
		return check(binding)
	})
}

func awaitedToBind(binding *apisv1alpha1.APIBinding) (string, error) {
	fault := Fault(binding, apisv1alpha1.APIExportValid, apisv1alpha1.InitialBindingCompleted)
	switch {
	case fault == nil && binding.Status.Phase == apisv1alpha1.APIBindingPhaseBound:
		return "", nil
	case fault == nil:
		return "kcp has not bound the APIs yet", nil
	case fault.Reason == apisv1alpha1.NamingConflictsReason:
		return "", errors.New(text.Message(fault.Message) +
			": remove the CRD or APIBinding that serves the same names, or give up with `kubectl delete apibinding " + binding.Name + "`")
	}
	return text.Message(fault.Reason + ": " + fault.Message), nil
}

func awaitedToApplyClaims(binding *apisv1alpha1.APIBinding) (string, error) {
	for _, claim := range InState(Claims(binding.Status.ExportPermissionClaims, binding), Accepted) {
		if slices.ContainsFunc(binding.Status.AppliedPermissionClaims, claim.asked.EqualGRI) {
			continue
		}
		awaited := "kcp has not applied the claim on " + claim.Resource + " yet"
		if fault := Fault(binding, apisv1alpha1.PermissionClaimsApplied, apisv1alpha1.PermissionClaimsValid); fault != nil {
			awaited += ": " + text.Message(fault.Message)
		}
		return awaited, nil
	}
	return "", nil
}

// Fault returns the first of the named conditions that is false, or nil. A naming conflict comes
// before all others, because kcp stops at one and leaves the others as they were.
func Fault(binding *apisv1alpha1.APIBinding, types ...conditionsv1alpha1.ConditionType) (first *conditionsv1alpha1.Condition) {
	for _, conditionType := range types {
		for _, condition := range binding.Status.Conditions {
			if condition.Type != conditionType || condition.Status != corev1.ConditionFalse {
				continue
			}
			if first == nil || condition.Reason == apisv1alpha1.NamingConflictsReason {
				first = &condition
			}
		}
	}
	return first
}
