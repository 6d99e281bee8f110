package bundle

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// writes returns the BundleDeployments to store, as they are to be. Those of the step come first, in its order.
func (p *plan) writes() (writes []*fleetv1.BundleDeployment) {
	rest := map[string]*target{}
	for i := range p.targets {
		rest[p.targets[i].Cluster.Name] = &p.targets[i]
	}
	for _, cluster := range p.step.Update {
		writes = append(writes, p.give(rest[cluster]))
		delete(rest, cluster)
	}
	for i := range p.targets {
		t := rest[p.targets[i].Cluster.Name]
		if t == nil {
			continue
		}
		if d := p.adjust(t); d != nil {
			writes = append(writes, d)
		}
	}
	return writes
}

// give returns a cluster's BundleDeployment with the wanted version.
func (p *plan) give(t *target) *fleetv1.BundleDeployment {
	d := p.deployments[t.name].DeepCopy()
	if d == nil {
		d = &fleetv1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{
			Namespace: p.bundle.Namespace, Name: t.name, Finalizers: []string{fleetv1.BundleDeploymentFinalizer},
		}}
	}
	d.Labels = map[string]string{
		fleetv1.RepoLabel:    fleethub.LabelValue(p.bundle.Spec.Source.GitRepo),
		fleetv1.BundleLabel:  fleethub.LabelValue(p.bundle.Name),
		fleetv1.ClusterLabel: fleethub.LabelValue(t.Cluster.Name),
	}
	spec := fleetv1.BundleDeploymentSpec{
		Bundle: p.bundle.Name, Cluster: t.Cluster.Name,
		DeploymentID: t.wanted, StagedDeploymentID: t.wanted, Sequence: d.Spec.Sequence + 1,
		Source: p.bundle.Spec.Source, Options: t.Options, DependsOn: p.settings.DependsOn,
	}
	spec.DeepCopyInto(&d.Spec)
	return d
}

// adjust returns the BundleDeployment of a cluster that keeps its version, if anything else in it must change.
func (p *plan) adjust(t *target) *fleetv1.BundleDeployment {
	d := p.deployments[t.name]
	if d == nil || d.DeletionTimestamp != nil {
		return nil
	}
	spec := d.Spec
	spec.Paused = p.settings.Paused || t.Cluster.Spec.Paused
	switch {
	case t.wanted == spec.DeploymentID:
		spec.StagedDeploymentID, spec.DependsOn = t.wanted, p.settings.DependsOn
	case t.Err == nil && (spec.Paused || p.awaited || p.step.Counts.WaitApplied == 0):
		// Saying that a version is held back costs two writes, which a rollout that moves briskly is spared.
		spec.StagedDeploymentID = t.wanted
	}
	if equality.Semantic.DeepEqual(&spec, &d.Spec) {
		return nil
	}
	d = d.DeepCopy()
	spec.DeepCopyInto(&d.Spec)
	return d
}

// strays returns the BundleDeployments on clusters that should not have the bundle.
func (p *plan) strays() []*fleetv1.BundleDeployment {
	strays := maps.Clone(p.deployments)
	for i := range p.targets {
		delete(strays, p.targets[i].name)
	}
	return slices.Collect(maps.Values(strays))
}

// carryOut stores a plan. Each write is guarded by the resourceVersion that the decision saw.
func (r reconciler) carryOut(ctx context.Context, p *plan) error {
	var group errgroup.Group
	group.SetLimit(fleethub.WritesAtOnce)
	for _, d := range p.writes() {
		p.deployments[d.Name] = d
		group.Go(func() error {
			if d.UID == "" {
				return r.Create(ctx, p.bundle, d)
			}
			return r.Rewrite(ctx, d)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return r.removeStrays(ctx, p)
}

// removeStrays asks kcp first. Clusters and groups come through watches of their own, and one that lags would uninstall the bundle.
// What it has yet to deliver brings another pass.
func (r reconciler) removeStrays(ctx context.Context, p *plan) error {
	strays := slices.DeleteFunc(p.strays(), func(d *fleetv1.BundleDeployment) bool { return d.DeletionTimestamp != nil })
	if len(strays) == 0 {
		return nil
	}
	c, err := r.Client(p.bundle)
	if err != nil {
		return err
	}
	clusters, err := workspace.Unseen(ctx, c, fleetv1.GroupVersion.WithKind("Cluster"), p.bundle.Namespace, p.clusters)
	if err != nil {
		return err
	}
	groups, err := workspace.Unseen(ctx, c, fleetv1.GroupVersion.WithKind("ClusterGroup"), p.bundle.Namespace, p.groups)
	if err != nil || len(groups) > 0 {
		return err
	}
	for _, d := range strays {
		if slices.Contains(clusters, d.Spec.Cluster) {
			continue
		}
		if err := r.Delete(ctx, d); err != nil {
			return err
		}
	}
	return nil
}
