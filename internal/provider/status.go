package provider

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/internal/text"
)

// Tenants can write any phase, so the counts are bounded in number and their names in length.
const (
	maxPhases      = 32
	maxPhaseLength = 64
	otherPhases    = "(other)"
)

// Status describes the exports of a provider workspace.
type Status struct {
	Workspace string         `json:"workspace"`
	Exports   []ExportStatus `json:"exports"`
}

// ExportStatus describes one export.
type ExportStatus struct {
	Name         string           `json:"name"`
	IdentityHash string           `json:"identityHash"`
	Endpoints    []string         `json:"endpoints"`
	Resources    []ResourceStatus `json:"resources"`
	Workspaces   []BindingStatus  `json:"workspaces"`
	// Problems are what the provider should mend, and what could not be read.
	Problems []string `json:"problems,omitempty"`
}

// ResourceStatus describes one resource of an export, over all its tenants.
type ResourceStatus struct {
	Resource string `json:"resource"`
	Schema   string `json:"schema"`
	// Revision is 0 for a schema whose name has no number.
	Revision int `json:"revision"`
	// Objects is nil if they could not be counted.
	Objects *int `json:"objects"`
	// Phases counts the objects that have a status.phase.
	Phases map[string]int `json:"phases,omitempty"`
}

// BindingStatus describes one tenant's binding.
type BindingStatus struct {
	Tenant
	Binding string `json:"binding"`
	// Lag says why the binding is not up to date.
	Lag              string   `json:"lag,omitempty"`
	Deleting         bool     `json:"deleting,omitempty"`
	UnansweredClaims []string `json:"unansweredClaims,omitempty"`
	RejectedClaims   []string `json:"rejectedClaims,omitempty"`
}

// GetStatus describes the named exports, or all of them, in the workspace that cfg points at.
func GetStatus(ctx context.Context, cfg *rest.Config, exports ...string) (*Status, error) {
	w, err := open(cfg, nil)
	if err != nil {
		return nil, err
	}
	return w.status(ctx, exports)
}

// WatchOptions say what WatchStatus reads and whom it tells.
type WatchOptions struct {
	Exports  []string
	Interval time.Duration
	// Changed is given the first status, and each that differs from the one before.
	Changed func(*Status) error
	// Failed is told of a reading that failed after the first. The watch goes on.
	Failed func(error)
}

// WatchStatus reads the status again and again, until ctx ends.
func WatchStatus(ctx context.Context, cfg *rest.Config, opts WatchOptions) error {
	w, err := open(cfg, nil)
	if err != nil {
		return err
	}
	var last *Status
	for {
		switch status, err := w.status(ctx, opts.Exports); {
		case ctx.Err() != nil:
			return nil
		case err != nil && last == nil:
			return err
		case err != nil:
			opts.Failed(err)
		case !reflect.DeepEqual(status, last):
			last = status
			if err := opts.Changed(status); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(opts.Interval):
		}
	}
}

// ExportNames returns the names of the exports in the workspace that cfg points at.
func ExportNames(ctx context.Context, cfg *rest.Config) ([]string, error) {
	w, err := open(cfg, nil)
	if err != nil {
		return nil, err
	}
	exports, err := w.exports(ctx)
	return namesOf(exports), err
}

func (w *workspace) status(ctx context.Context, names []string) (*Status, error) {
	if len(names) == 0 {
		exports, err := w.exports(ctx)
		if err != nil {
			return nil, err
		}
		names = namesOf(exports)
	}
	status := &Status{Workspace: w.path.String(), Exports: []ExportStatus{}}
	for _, name := range names {
		v, err := w.view(ctx, name)
		if v == nil {
			return nil, err
		}
		status.Exports = append(status.Exports, w.exportStatus(ctx, v, err))
	}
	return status, nil
}

func (w *workspace) exportStatus(ctx context.Context, v *view, tenantsErr error) ExportStatus {
	status := ExportStatus{
		Name: v.export.Name, IdentityHash: v.export.Status.IdentityHash,
		Endpoints: []string{}, Resources: []ResourceStatus{}, Workspaces: w.bindingStatuses(ctx, v),
		Problems: w.identityProblems(ctx, v.export),
	}
	if tenantsErr != nil {
		status.Problems = append(status.Problems, tenantsErr.Error())
	}
	for _, name := range v.missing {
		status.Problems = append(status.Problems, "schema "+name+" is missing: install or publish it again")
	}
	for _, s := range v.tenants {
		status.Endpoints = append(status.Endpoints, s.url)
	}
	for _, s := range v.schemas {
		resource := ResourceStatus{Resource: resourceOf(s.Name), Schema: s.Name}
		resource.Revision, _ = schema.ParseRevision(s.Name)
		if tenantsErr == nil {
			if err := resource.count(ctx, v.tenants, s); err != nil {
				status.Problems = append(status.Problems, err.Error())
			}
		}
		status.Resources = append(status.Resources, resource)
	}
	return status
}

func (w *workspace) identityProblems(ctx context.Context, export *apisv1alpha1.APIExport) []string {
	ledger, err := w.ledger(ctx)
	if recorded, hash := ledger[export.Name], export.Status.IdentityHash; err == nil && recorded != "" && hash != "" && recorded != hash {
		return []string{fmt.Sprintf("tenants' objects are stored under identity %s, which the export no longer has: run `tender restore FILE`", shortHash(recorded))}
	}
	// kcp's own verdict on the key spares this command the right to read Secrets.
	for _, condition := range export.Status.Conditions {
		if condition.Type == apisv1alpha1.APIExportIdentityValid && condition.Reason != "" {
			return []string{"the identity is not valid (" + condition.Message + "): run `tender restore FILE`"}
		}
	}
	return nil
}

func (w *workspace) bindingStatuses(ctx context.Context, v *view) []BindingStatus {
	statuses := []BindingStatus{}
	for _, b := range v.tenants.bindings() {
		status := BindingStatus{Tenant: w.tenantOf(ctx, b), Binding: b.Name, Deleting: b.DeletionTimestamp != nil}
		status.Lag, _ = lagOf(b, v.export, v.schemas)
		for _, claim := range binding.Claims(v.export.Spec.PermissionClaims, b) {
			switch claim.State {
			case binding.Unanswered:
				status.UnansweredClaims = append(status.UnansweredClaims, claim.Resource)
			case binding.Rejected:
				status.RejectedClaims = append(status.RejectedClaims, claim.Resource)
			}
		}
		statuses = append(statuses, status)
	}
	slices.SortStableFunc(statuses, func(a, b BindingStatus) int { return strings.Compare(a.String(), b.String()) })
	return statuses
}

func (r *ResourceStatus) count(ctx context.Context, t tenants, served *apisv1alpha1.APIResourceSchema) error {
	objects, phases := 0, phaseCounts{}
	err := t.eachObject(ctx, served, func(obj *unstructured.Unstructured) error {
		objects++
		phase, _, _ := unstructured.NestedString(obj.Object, "status", "phase")
		phases.add(phase)
		return nil
	})
	if err == nil {
		r.Objects, r.Phases = &objects, phases
	}
	return err
}

type phaseCounts map[string]int

func (c phaseCounts) add(phase string) {
	if phase = text.Clean(phase, maxPhaseLength); phase == "" {
		return
	}
	if c[phase] == 0 && len(c) >= maxPhases {
		phase = otherPhases
	}
	c[phase]++
}
