// Package compare holds an Application's manifests against its destination.
// The controller and `tender app diff` both use it, so they see the same differences.
package compare

import (
	"context"
	"fmt"
	"math"

	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/manifests"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/fair"
)

// Site is an Application at its destination, under its project's rules.
type Site struct {
	App     *argov1.Application
	Project *project.Project
	Scope   secrets.Scope
	Cluster project.Cluster
	Target  *target.Target
	Owner   tracking.Owner
	Ignorer *apply.Ignorer

	loader manifests.Loader
}

// jqTurns lets each workspace run one jq expression at a time, however many Applications it has.
var jqTurns = fair.NewGate[logicalcluster.Name](math.MaxInt, 1)

// Connect returns the target for a cluster.
type Connect func(secrets.Cluster) (*target.Target, error)

// NoAccessError says that the workspace holds no usable credentials for the destination.
type NoAccessError struct{ error }

func (e NoAccessError) Unwrap() error { return e.error }

// Open finds an Application's destination, and checks that the project permits it. It asks the destination nothing.
func Open(ctx context.Context, app *argov1.Application, rules *project.Project, loader manifests.Loader, connect Connect) (*Site, error) {
	workspace := logicalcluster.From(app)
	s := &Site{
		App: app, Project: rules, Scope: secrets.ScopeOf(workspace, rules), loader: loader,
		Owner: tracking.Owner{Workspace: workspace, Namespace: app.Namespace, Name: app.Name, Guest: rules.Namespaces[0] != app.Namespace},
	}
	cluster, err := loader.Secrets.Destination(ctx, s.Scope, app.Spec.Destination)
	if err != nil {
		return nil, NoAccessError{err}
	}
	s.Cluster = cluster.Cluster
	if err := rules.CheckDestination(s.Cluster, app.Spec.Destination.Namespace); err != nil {
		return nil, err
	}
	if s.Target, err = connect(cluster); err != nil {
		return nil, NoAccessError{err}
	}
	return s, nil
}

// Validate checks the rest of the spec, which deleting the Application can do without. Comparisons end with ctx.
func (s *Site) Validate(ctx context.Context) (err error) {
	latest := operation.Latest(&s.App.Spec)
	if err := manifests.Validate(latest); err != nil {
		return err
	}
	for _, src := range latest.Sources {
		repository, err := s.loader.Secrets.Repository(ctx, s.Scope, src.RepoURL)
		if err == nil {
			err = s.Project.CheckSource(src.RepoURL, repository.Scoped)
		}
		if err != nil {
			return err
		}
	}
	if policy := s.App.Spec.SyncPolicy; policy != nil && policy.Retry != nil {
		if _, err := operation.RetryWait(*policy.Retry, 0); err != nil {
			return fmt.Errorf("spec.syncPolicy.%w", err)
		}
	}
	var rules []apply.IgnoreRule
	for _, rule := range s.App.Spec.IgnoreDifferences {
		rules = append(rules, apply.IgnoreRule{
			Group: rule.Group, Kind: rule.Kind, Namespace: rule.Namespace, Name: rule.Name,
			JSONPointers: rule.JSONPointers, JQPaths: rule.JQPathExpressions, Managers: rule.ManagedFieldsManagers,
		})
	}
	if s.Ignorer, err = apply.NewIgnorer(rules); err != nil {
		return fmt.Errorf("spec.ignoreDifferences: %w", err)
	}
	s.Ignorer.Throttle(func() (func(), error) { return jqTurns.Enter(ctx, s.Owner.Workspace) })
	return nil
}

// Load fetches and renders a version, and fits its objects to the destination.
func (s *Site) Load(ctx context.Context, version operation.Version, freshness manifests.Freshness) (*Desired, error) {
	loaded, err := s.loader.Load(ctx, manifests.Request{
		App: s.App, Instance: s.Owner.Instance(), Project: s.Project, Scope: s.Scope,
		Version: version, Describe: s.Target.Info, Freshness: freshness,
	})
	if err != nil {
		return nil, err
	}
	return s.Prepare(ctx, loaded)
}

// Permits returns nil if the project and the cluster's Secret let the Application touch an object.
func (s *Site) Permits(key target.Key) error {
	if err := s.Project.CheckKind(key.GroupKind(), key.Namespace != ""); err != nil {
		return err
	}
	if key.Namespace != "" {
		if err := s.Project.CheckDestination(s.Cluster, key.Namespace); err != nil {
			return err
		}
	}
	return s.Cluster.CheckResource(key.Namespace)
}

// Options returns the sync options of the Application's policy.
func (s *Site) Options() directive.Options {
	if s.App.Spec.SyncPolicy == nil {
		return nil
	}
	return directive.Options(s.App.Spec.SyncPolicy.SyncOptions)
}

// Interest asks for the live state of resources, and of all that the Application tracks among their kinds and the given ones.
func (s *Site) Interest(resources []Resource, kinds []schema.GroupKind) target.Interest {
	owner := s.Owner // The interest outlives the Site.
	interest := target.Interest{
		Kinds: kinds, Namespaces: s.Cluster.Namespaces,
		Tracks: func(live metav1.Object) bool { return owner.MayOwn(live) },
	}
	for _, r := range resources {
		if r.Forbidden == nil {
			interest.Objects = append(interest.Objects, r.Ref)
		}
	}
	for _, r := range s.App.Status.Resources {
		if key := (target.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}); s.Permits(key) == nil {
			interest.Former = append(interest.Former, key)
		}
	}
	return interest
}

// maxRememberedKinds bounds the watches that a status, which the tenant can write, may ask for.
const maxRememberedKinds = 200

// RememberedKinds returns the kinds that the status names. They say where to look for tracked objects, and no more.
func RememberedKinds(status *argov1.ApplicationStatus) (kinds []schema.GroupKind) {
	seen := map[schema.GroupKind]bool{}
	add := func(group, kind string) {
		if gk := (schema.GroupKind{Group: group, Kind: kind}); kind != "" && !seen[gk] && len(kinds) < maxRememberedKinds {
			seen[gk], kinds = true, append(kinds, gk)
		}
	}
	for _, r := range status.Resources {
		add(r.Group, r.Kind)
	}
	if state := status.OperationState; state != nil && state.SyncResult != nil {
		for _, r := range state.SyncResult.Resources {
			if r != nil {
				add(r.Group, r.Kind)
			}
		}
	}
	return kinds
}
