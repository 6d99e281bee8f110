package provider

import (
	"context"
	"errors"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/schema"
)

// PublishOptions say what Publish serves, and where.
type PublishOptions struct {
	ChangeOptions
	// Export is created if it does not exist.
	Export string
	// Schemas are numbered by Publish, whatever their names. The export's other resources stay as they are.
	Schemas []*apisv1alpha1.APIResourceSchema
	// Claims are asked besides those that the export has.
	Claims []apisv1alpha1.PermissionClaim
	// AllowBind are groups that may bind the export, besides those allowed earlier.
	AllowBind []string
	// AllowBreaking goes on despite breaking changes, as long as no stored object is harmed.
	AllowBreaking bool
	// NewIdentity abandons the objects stored under an identity that the export has lost.
	NewIdentity bool
}

// Publish serves schemas through an export in the workspace that cfg points
// at, each as its next revision. With ErrUnsafe it returns the report too.
func Publish(ctx context.Context, cfg *rest.Config, opts PublishOptions) (*Change, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	w, err := open(cfg, opts.Progress)
	if err != nil {
		return nil, err
	}
	if !opts.NewIdentity {
		if err := w.guardIdentity(ctx, opts.Export, "--new-identity"); err != nil {
			return nil, err
		}
	}
	p, err := w.planPublish(ctx, opts)
	if err != nil {
		return nil, err
	}
	switch err := w.run(ctx, opts.ChangeOptions, opts.AllowBreaking, p); {
	case !reportable(err):
		return nil, err
	case err != nil || opts.DryRun:
		return &p.Change, err
	}
	if err := w.allowBindPublished(ctx, opts.Export, opts.AllowBind); err != nil {
		return &p.Change, fmt.Errorf("export %s is published, but --allow-bind failed: %w", opts.Export, err)
	}
	return &p.Change, nil
}

func (o PublishOptions) validate() error {
	if len(validation.IsDNS1123Subdomain(o.Export)) > 0 {
		return fmt.Errorf("--export %q is not a name: use at most 253 lower-case letters, digits, dots and hyphens, like widgets.example.com", o.Export)
	}
	if len(o.Schemas) == 0 {
		return errors.New("there is no schema to publish")
	}
	seen := sets.New[string]()
	for _, s := range o.Schemas {
		resource := schema.Resource(s)
		if seen.Has(resource) {
			return fmt.Errorf("%s is defined twice: publish one definition of it", resource)
		}
		seen.Insert(resource)
	}
	return checkGroups(o.AllowBind)
}

func (w *workspace) planPublish(ctx context.Context, opts PublishOptions) (*plan, error) {
	export, err := w.export(ctx, opts.Export)
	if err != nil {
		return nil, err
	}
	targets := make([]*apisv1alpha1.APIResourceSchema, len(opts.Schemas))
	for i, s := range opts.Schemas {
		if targets[i], err = w.revise(ctx, export, s); err != nil {
			return nil, err
		}
	}
	p := newPlan(opts.Export, export, targets)
	p.renumber, p.NewClaims = true, unclaimed(export, opts.Claims)
	p.edit = func(export *apisv1alpha1.APIExport, replaced []string) {
		addClaims(export, opts.Claims)
		remember(export, replaced)
	}
	return p, nil
}

// revise returns the served schema if it equals source, and else source as a new revision.
func (w *workspace) revise(ctx context.Context, export *apisv1alpha1.APIExport, source *apisv1alpha1.APIResourceSchema) (*apisv1alpha1.APIResourceSchema, error) {
	target := &apisv1alpha1.APIResourceSchema{
		ObjectMeta: metav1.ObjectMeta{Name: schema.RevisionName(source, 1), Labels: source.Labels, Annotations: source.Annotations},
		Spec:       source.Spec,
	}
	if err := schema.Validate(target); err != nil {
		return nil, err
	}
	if name := servedName(export, resourceOf(target.Name)); name != "" {
		if served, err := w.schema(ctx, name); err != nil || served != nil && schema.Equal(served, target) {
			return served, err
		}
	}
	return target, w.number(ctx, target)
}

func (w *workspace) allowBindPublished(ctx context.Context, export string, groups []string) error {
	if len(groups) == 0 {
		return nil
	}
	role, err := ensure(ctx, w, &rbacv1.ClusterRole{ObjectMeta: named(publishedBindRole(export))}, func(role *rbacv1.ClusterRole) error {
		role.Rules = []rbacv1.PolicyRule{rule(apisGroup, "apiexports", []string{export}, "bind")}
		return nil
	})
	if err != nil {
		return err
	}
	_, err = w.grant(ctx, role.Name, groupSubjects(groups)...)
	return err
}
