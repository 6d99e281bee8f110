package provider

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/client-go/rest"
)

// RollbackOptions say where Rollback returns to. With only Export, it undoes that export's latest change of schemas.
type RollbackOptions struct {
	ChangeOptions
	Export string
	// Resource limits the rollback to one resource, named "<plural>" or "<plural>.<group>".
	Resource string
	// To is a revision's number or a schema's full name; the default is the one served before.
	To string
}

// Rollback returns an export to earlier schemas. Going back takes fields away by its nature, so
// breaking changes are reported, and only harmed objects stop it. With ErrUnsafe it returns the report too.
func Rollback(ctx context.Context, cfg *rest.Config, opts RollbackOptions) (*Change, error) {
	w, err := open(cfg, opts.Progress)
	if err != nil {
		return nil, err
	}
	export, err := w.requireExport(ctx, opts.Export)
	if err != nil {
		return nil, err
	}
	if err := w.guardIdentity(ctx, opts.Export, "--new-identity to install or publish"); err != nil {
		return nil, err
	}
	names, err := w.rollbackTargets(ctx, export, opts)
	if err != nil {
		return nil, err
	}
	targets := make([]*apisv1alpha1.APIResourceSchema, len(names))
	for i, name := range names {
		if targets[i], err = w.schema(ctx, name); err != nil {
			return nil, err
		}
		if targets[i] == nil {
			return nil, fmt.Errorf("schema %s has been deleted: choose another with --to, or publish its source again", name)
		}
	}
	p := newPlan(opts.Export, export, targets)
	p.edit = func(export *apisv1alpha1.APIExport, _ []string) {
		h := historyOf(export)
		for _, name := range names {
			h = h.rewind(name)
		}
		h.store(export)
	}
	if err = w.run(ctx, opts.ChangeOptions, true, p); !reportable(err) {
		return nil, err
	}
	return &p.Change, err
}

func (w *workspace) rollbackTargets(ctx context.Context, export *apisv1alpha1.APIExport, opts RollbackOptions) ([]string, error) {
	h := historyOf(export)
	if opts.Resource == "" && opts.To == "" {
		if len(h) == 0 {
			return nil, fmt.Errorf("export %s has no recorded change to undo: name a revision with --to", export.Name)
		}
		return h[len(h)-1], nil
	}
	if opts.Resource == "" {
		opts.Resource = resourceOf(opts.To)
	}
	resource, err := pickResource(export, opts.Resource)
	if err != nil {
		return nil, err
	}
	if previous := h.previous(resource); opts.To == "" && previous != "" {
		return []string{previous}, nil
	}
	revisions, err := w.revisions(ctx, resource)
	if err != nil {
		return nil, err
	}
	name, err := pickRevision(revisions, servedName(export, resource), opts.To)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", resource, err)
	}
	return []string{name}, nil
}

// pickResource returns the one resource of export that asked names; "" names them all.
func pickResource(export *apisv1alpha1.APIExport, asked string) (string, error) {
	var all, matches []string
	for _, name := range export.Spec.LatestResourceSchemas {
		resource := resourceOf(name)
		all = append(all, resource)
		if plural, _, _ := strings.Cut(resource, "."); slices.Contains([]string{"", plural, resource}, asked) {
			matches = append(matches, resource)
		}
	}
	if len(matches) != 1 {
		return "", fmt.Errorf("name one of the resources of export %s: %s", export.Name, strings.Join(all, ", "))
	}
	return matches[0], nil
}

func pickRevision(revisions []string, served, to string) (string, error) {
	number, _ := strconv.Atoi(to)
	matches := slices.DeleteFunc(slices.Clone(revisions), func(name string) bool {
		return name != to && (number < 1 || revisionOf(name) != number)
	})
	switch {
	case len(matches) != 1:
		return "", fmt.Errorf("name one revision with --to, by its number or in full: there are %s", strings.Join(revisions, ", "))
	case revisionOf(served) > 0 && revisionOf(matches[0]) > revisionOf(served):
		return "", fmt.Errorf("%s is later than the served %s: go forward with `tender publish` or `tender install`", matches[0], served)
	}
	return matches[0], nil
}
