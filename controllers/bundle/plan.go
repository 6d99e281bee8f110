package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
	"github.com/kcp-tender/tender/internal/fleethub"
)

// plan is one pass of a rollout.
type plan struct {
	bundle *fleetv1.Bundle
	// settings are the Bundle's, and paused if its GitRepo is.
	settings fleetv1.BundleSettings
	// targets were chosen among these clusters and groups.
	targets  []target
	clusters []*fleetv1.Cluster
	groups   []*fleetv1.ClusterGroup
	// awaited is set if another bundle may depend on this one, and so must see at once that a cluster is out of date.
	awaited bool

	// deployments are those that exist, by name.
	deployments map[string]*fleetv1.BundleDeployment
	step        rollout.Result
}

// target is a cluster that should have the bundle.
type target struct {
	targeting.Target
	// name is that of its BundleDeployment.
	name string
	// wanted is the ID of the version that it should have, unless Err is set.
	wanted string
}

// newPlan works out what each cluster should have.
func (r reconciler) newPlan(ctx context.Context, b *fleetv1.Bundle) (*plan, error) {
	if b.Spec.Source.GitRepo == "" || b.Spec.Source.Commit == "" {
		return nil, errors.New("spec.source: a Bundle holds no files of its own; put them in Git, and create a GitRepo")
	}
	p := &plan{bundle: b, settings: b.Spec.BundleSettings, deployments: map[string]*fleetv1.BundleDeployment{}}
	if err := bundle.Check(&p.settings, b.Spec.TargetRestrictions); err != nil {
		return nil, err
	}
	// A pause must hold even while the repository cannot be read, when no Bundle is rewritten.
	if repo, found := r.GitRepos.Get(fleethub.Beside(b, b.Spec.Source.GitRepo)); found && repo.Spec.Paused {
		p.settings.Paused = true
	}
	p.awaited = len(r.dependants.Find(fleethub.Beside(b, anyBundle))) > 0
	p.clusters, p.groups = r.Clusters.Around(b), r.Groups.Around(b)
	if err := checkGroups(&b.Spec, p.groups); err != nil {
		return nil, err
	}
	matched, err := targeting.Match(&p.settings, b.Spec.TargetRestrictions, targeting.Clusters(p.clusters, p.groups))
	if err != nil {
		return nil, err
	}
	matched = targeting.Deployed(matched)
	if err := r.AnonymousBuilder(b).Expand(ctx, matched); err != nil {
		return nil, err
	}
	for _, match := range matched {
		t := target{Target: match, name: fleethub.DeploymentName(b.Name, match.Cluster.Name)}
		if t.Err == nil {
			t.wanted = targeting.DeploymentID(b.Spec.Source.Digest, &t.Options) + r.downstreamVersion(b, &t.Options)
		}
		p.targets = append(p.targets, t)
	}
	return p, nil
}

// checkGroups keeps a mistake in a group's selector from reading as "no members",
// which would remove the bundle from them all, or leave a rollout without its canaries.
func checkGroups(spec *fleetv1.BundleSpec, groups []*fleetv1.ClusterGroup) error {
	var criteria []fleetv1.ClusterCriteria
	for _, chooser := range spec.TargetRestrictions {
		criteria = append(criteria, chooser.ClusterCriteria)
	}
	for i := range spec.Targets {
		criteria = append(criteria, spec.Targets[i].ClusterCriteria)
	}
	for _, partition := range ptr.Deref(spec.RolloutStrategy, fleetv1.RolloutStrategy{}).Partitions {
		criteria = append(criteria, partition.ClusterCriteria)
	}
	for _, group := range groups {
		mayUse := func(c fleetv1.ClusterCriteria) bool {
			return c.ClusterGroup == group.Name || c.ClusterGroupSelector != nil
		}
		if _, err := metav1.LabelSelectorAsSelector(group.Spec.Selector); err != nil && slices.ContainsFunc(criteria, mayUse) {
			return fmt.Errorf("ClusterGroup %s: spec.selector: %w", group.Name, err)
		}
	}
	return nil
}

// downstreamVersion makes a change to a copied Secret or ConfigMap a new version, which then takes its turn like any other.
func (r reconciler) downstreamVersion(b *fleetv1.Bundle, options *fleetv1.BundleDeploymentOptions) string {
	var versions []string
	for _, name := range fleethub.Downstream(options, fleethub.KindSecret) {
		versions = append(versions, r.Secrets.Version(fleethub.Beside(b, name)))
	}
	for _, name := range fleethub.Downstream(options, fleethub.KindConfigMap) {
		versions = append(versions, r.ConfigMaps.Version(fleethub.Beside(b, name)))
	}
	if len(versions) == 0 {
		return ""
	}
	return ":" + fleethub.Hash(versions...)[:8]
}

// decide takes in deployments, in place of any of their names, and chooses the clusters to update.
func (p *plan) decide(deployments []*fleetv1.BundleDeployment) (err error) {
	for _, d := range deployments {
		p.deployments[d.Name] = d
	}
	members := make([]rollout.Member, len(p.targets))
	for i := range p.targets {
		members[i] = p.member(&p.targets[i])
	}
	p.step, err = rollout.Step(&p.settings, members)
	return err
}

func (p *plan) member(t *target) rollout.Member {
	member := rollout.Member{Cluster: t.Cluster, Wanted: t.wanted}
	switch d := p.deployments[t.name]; {
	case d == nil:
	case d.DeletionTimestamp != nil:
		// It is down, and can be given nothing until it has gone.
		member.Deployment = &rollout.Deployment{Given: t.wanted}
	default:
		member.Deployment = fleethub.Standing(d)
	}
	return member
}

// needsFreshFacts reports whether the updates may not rest on the cache, which can lack a creation, a write whose
// answer was lost, or one by the last leader. Without a strategy no limit holds, and only a creation would be repeated.
func (p *plan) needsFreshFacts() bool {
	return slices.ContainsFunc(p.step.Update, func(cluster string) bool {
		return p.settings.RolloutStrategy != nil || p.deployments[fleethub.DeploymentName(p.bundle.Name, cluster)] == nil
	})
}
