package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/internal/text"
)

// ErrUnsafe is the refusal of a change that would break tenants.
var ErrUnsafe = errors.New("nothing was changed")

// Harm is a stored object that a schema would refuse or take fields from.
type Harm struct {
	Tenant
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	schema.Verdict
}

// check fills in what a plan would do to tenants. Unless it is a dry run, it may give the export its missing slice.
func (w *workspace) check(ctx context.Context, p *plan, dryRun bool) error {
	var (
		bound tenants
		read  bool
	)
	for i, target := range p.targets {
		r := &p.Resources[i]
		// A served schema that was deleted may come back under its name; only a release is sure to bring the same one.
		if !r.moves() && (!p.renumber || target.UID != "") {
			continue
		}
		if err := w.Create(ctx, &apisv1alpha1.APIResourceSchema{ObjectMeta: reborn(target), Spec: target.Spec}, client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
			return w.explain(fmt.Errorf("kcp refuses schema %s: %w", target.Name, err))
		}
		if p.export == nil {
			continue
		}
		if !read {
			var err error
			if bound, err = w.tenantsToCheck(ctx, p.export, dryRun); err != nil {
				return fmt.Errorf("export %s was not changed, because its tenants could not be checked: %w", p.Export, err)
			}
			read = true
		}
		if err := w.checkResource(ctx, r, target, bound); err != nil {
			return fmt.Errorf("export %s was not changed, because its tenants' objects could not be checked: %w", p.Export, err)
		}
	}
	return nil
}

func (w *workspace) tenantsToCheck(ctx context.Context, export *apisv1alpha1.APIExport, dryRun bool) (tenants, error) {
	if !dryRun {
		if err := w.ensureSlice(ctx, export.Name); err != nil {
			return nil, err
		}
	}
	return w.tenants(ctx, export)
}

func (w *workspace) checkResource(ctx context.Context, r *ResourceChange, target *apisv1alpha1.APIResourceSchema, bound tenants) error {
	var served *apisv1alpha1.APIResourceSchema
	if r.From != "" {
		var err error
		if served, err = w.schema(ctx, r.From); err != nil {
			return err
		}
	}
	if served != nil {
		r.Differences = schema.Diff(served, target)
		return w.tryObjects(ctx, r, served, target, bound)
	}
	// Tenants keep a resource that has left the export, but the virtual workspace no longer shows it.
	for _, b := range bound.bindings() {
		if kept := boundSchema(b, r.Resource); kept != nil && (kept.Name != target.Name || r.From != "") {
			r.Untried = "tenants have " + text.Message(kept.Name) + ", which the export cannot serve just now"
			break
		}
	}
	return nil
}

// tryObjects holds one page of objects at a time, and remembers only the harmed ones' names.
func (w *workspace) tryObjects(ctx context.Context, r *ResourceChange, served, target *apisv1alpha1.APIResourceSchema, bound tenants) error {
	before, err := schema.NewChecker(served)
	if err != nil {
		return err
	}
	after, err := schema.NewChecker(target)
	if err != nil {
		return err
	}
	displaced := displacement(served, target)
	bindings := map[logicalcluster.Name]*apisv1alpha1.APIBinding{}
	for _, b := range bound.bindings() {
		bindings[logicalcluster.From(b)] = b
	}
	return bound.eachObject(ctx, served, func(obj *unstructured.Unstructured) error {
		r.Tried++
		verdict := after.Check(obj)
		if !verdict.OK() {
			// What an earlier, forced change broke must not stand in the way of every later one.
			verdict = beyond(verdict, before.Check(obj))
		}
		verdict.Refused = append(verdict.Refused, displaced...)
		if verdict.OK() {
			return nil
		}
		cluster := logicalcluster.From(obj)
		harm := Harm{Tenant: Tenant{Cluster: cluster.String()}, Namespace: obj.GetNamespace(), Name: obj.GetName(), Verdict: verdict}
		if b := bindings[cluster]; b != nil {
			harm.Tenant = w.tenantOf(ctx, b)
		}
		r.Harmed = append(r.Harmed, harm)
		return nil
	})
}

// displacement returns why no object of one schema can be an object of the other, whatever its fields.
func displacement(from, to *apisv1alpha1.APIResourceSchema) (reasons []string) {
	if from.Spec.Scope != to.Spec.Scope {
		reasons = append(reasons, fmt.Sprintf(".metadata.namespace: the scope changes from %s to %s", from.Spec.Scope, to.Spec.Scope))
	}
	if from.Spec.Names.Kind != to.Spec.Names.Kind {
		reasons = append(reasons, fmt.Sprintf(".kind: %s becomes %s", from.Spec.Names.Kind, to.Spec.Names.Kind))
	}
	return reasons
}

// beyond returns the faults in verdict that known does not have.
func beyond(verdict, known schema.Verdict) schema.Verdict {
	verdict.Refused = slices.DeleteFunc(verdict.Refused, func(s string) bool { return slices.Contains(known.Refused, s) })
	verdict.Lost = slices.DeleteFunc(verdict.Lost, func(s string) bool { return slices.Contains(known.Lost, s) })
	return verdict
}

// refusal returns why the checked change must not be made, or nil.
func (c *Change) refusal(allowBreaking bool) error {
	var harmed, breaking int
	var untried []string
	for _, r := range c.Resources {
		harmed += len(r.Harmed)
		breaking += len(schema.Only(schema.Breaking, r.Differences))
		if r.Untried != "" {
			untried = append(untried, r.Resource)
		}
	}
	switch {
	case harmed > 0:
		return fmt.Errorf("%w: %s of export %s would be refused or lose fields; have them mended, or pass --force",
			ErrUnsafe, plural(harmed, "stored object"), c.Export)
	case len(untried) > 0:
		return fmt.Errorf("%w: the stored %s could not be tried; pass --force to go on without that check", ErrUnsafe, strings.Join(untried, ", "))
	case breaking > 0 && !allowBreaking:
		return fmt.Errorf("%w: export %s would have %s; no stored object is harmed, but tenants' manifests and clients may be; pass --allow-breaking to go on",
			ErrUnsafe, c.Export, plural(breaking, "breaking change"))
	}
	return nil
}
