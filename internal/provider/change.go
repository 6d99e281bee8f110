package provider

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"

	"github.com/kcp-tender/tender/internal/schema"
)

// ErrOvertaken means that someone else moved a resource while a change to it was being checked.
var ErrOvertaken = errors.New("another change got there first")

// ChangeOptions are common to all that moves an export to other schemas.
type ChangeOptions struct {
	// Force goes on despite breaking changes and harmed objects.
	Force bool
	// DryRun checks and reports, and writes nothing.
	DryRun bool
	// RolloutWait bounds the wait for the last binding; 0 means DefaultRolloutWait.
	RolloutWait time.Duration
	// Checked, if set, is given each export's report before the export moves.
	Checked func(*Change)
	// Progress, if set, is told of each step.
	Progress io.Writer
}

// Change reports what a command did, or would do, to one export.
type Change struct {
	Export    string           `json:"export"`
	Resources []ResourceChange `json:"resources"`
	// NewClaims are the claims that bound tenants have yet to answer.
	NewClaims []string `json:"newClaims,omitempty"`
	// Applied is whether the export was written.
	Applied bool     `json:"applied"`
	Rollout *Rollout `json:"rollout,omitempty"`
}

// ResourceChange reports on one resource.
type ResourceChange struct {
	Resource string `json:"resource"`
	// From is the schema that was served; it is empty for a new resource, and equals To if nothing changes.
	From        string          `json:"from,omitempty"`
	To          string          `json:"to"`
	Differences []schema.Change `json:"differences,omitempty"`
	// Tried is the number of stored objects that were tried against the new schema.
	Tried  int    `json:"objectsTried"`
	Harmed []Harm `json:"harmed,omitempty"`
	// Untried says why stored objects could not be tried.
	Untried string `json:"untried,omitempty"`
}

// A plan is a change to one export that has not been made yet.
type plan struct {
	Change
	// export is the export as it was when the plan was made, or nil.
	export *apisv1alpha1.APIExport
	// targets are the schemas to serve, in the order of Resources.
	targets []*apisv1alpha1.APIResourceSchema
	// renumber lets a target take the next free revision if another writer has taken its name.
	renumber bool
	// edit makes the plan's other changes to the export. It is told which schemas have just been replaced.
	edit func(export *apisv1alpha1.APIExport, replaced []string)
}

func newPlan(name string, export *apisv1alpha1.APIExport, targets []*apisv1alpha1.APIResourceSchema) *plan {
	p := &plan{Change: Change{Export: name, Resources: []ResourceChange{}}, export: export, targets: targets}
	for _, target := range targets {
		resource := resourceOf(target.Name)
		p.Resources = append(p.Resources, ResourceChange{Resource: resource, From: servedName(export, resource), To: target.Name})
	}
	return p
}

// apply stores the plan's schemas and then moves the export, in one write that either makes all of the change or none.
func (w *workspace) apply(ctx context.Context, p *plan, opts ChangeOptions) error {
	stored := false
	for i, target := range p.targets {
		created, err := w.storeSchema(ctx, target, p.renumber)
		if err != nil {
			return err
		}
		p.Resources[i].To, stored = target.Name, stored || created
	}
	var version string
	export, err := ensure(ctx, w, &apisv1alpha1.APIExport{ObjectMeta: named(p.Export)}, func(export *apisv1alpha1.APIExport) error {
		version = export.ResourceVersion
		return p.move(export)
	})
	if err != nil {
		return err
	}
	p.Applied = export.ResourceVersion != version
	if err := w.finishExport(ctx, p.Export); err != nil {
		return fmt.Errorf("export %s serves its schemas, but is not fully set up: run the command again: %w", p.Export, err)
	}
	if stored || slices.ContainsFunc(p.Resources, ResourceChange.moves) {
		p.Rollout = w.followRollout(ctx, p.Export, opts.RolloutWait)
	}
	return nil
}

func (r ResourceChange) moves() bool { return r.From != r.To }

// move makes the plan's change to the export as it is now, which keeps whatever others have changed since.
func (p *plan) move(export *apisv1alpha1.APIExport) error {
	if p.export != nil && p.export.UID != export.UID {
		return fmt.Errorf("%w: export %s was deleted meanwhile; run the command again", ErrOvertaken, p.Export)
	}
	var replaced []string
	for _, r := range p.Resources {
		switch served := servedName(export, r.Resource); {
		case served == r.To, !r.moves():
		case served != r.From:
			return fmt.Errorf("%w: %s moved to %q while this change was being checked, and that would be lost; "+
				"take it into your files and run the command again", ErrOvertaken, r.Resource, served)
		case served == "":
			export.Spec.LatestResourceSchemas = append(export.Spec.LatestResourceSchemas, r.To)
		default:
			export.Spec.LatestResourceSchemas[slices.Index(export.Spec.LatestResourceSchemas, served)] = r.To
			replaced = append(replaced, served)
		}
	}
	p.edit(export, replaced)
	return nil
}

// run checks the plans and, unless one is refused or this is a dry run, applies them.
func (w *workspace) run(ctx context.Context, opts ChangeOptions, allowBreaking bool, plans ...*plan) error {
	var refusals []error
	for _, p := range plans {
		if err := w.check(ctx, p, opts.DryRun); err != nil {
			return err
		}
		if opts.Checked != nil {
			opts.Checked(&p.Change)
		}
		if !opts.Force {
			refusals = append(refusals, p.refusal(allowBreaking))
		}
	}
	if err := errors.Join(refusals...); err != nil || opts.DryRun {
		return err
	}
	for _, p := range plans {
		if err := w.apply(ctx, p, opts); err != nil {
			return err
		}
	}
	return nil
}

// reportable tells whether a run that ended in err has a report worth returning.
func reportable(err error) bool { return err == nil || errors.Is(err, ErrUnsafe) }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
