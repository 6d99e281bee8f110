// Package plan shows what a local checkout would deploy, by the rules that the controllers use.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/manifest"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
	"github.com/kcp-tender/tender/internal/text"
)

// Question says what to plan.
type Question struct {
	// Dir is the checkout's root.
	Dir    string
	Estate Estate
	// Namespace and Repo choose the GitRepo, and may be empty if there is only one.
	Namespace, Repo string
	// Cluster and Bundle, if set, narrow the answer to the one with that name.
	Cluster, Bundle string
	// Render fetches charts and shows the objects.
	Render bool
	// EgressAllow opens ranges of addresses that are not public, for fetching charts.
	EgressAllow []string
}

// Plan is the answer.
type Plan struct {
	GitRepo   string `json:"gitRepo"`
	Namespace string `json:"namespace"`
	// Assumed is set if there was no GitRepo, so that one for the whole checkout and every cluster stood in.
	Assumed bool     `json:"assumed,omitempty"`
	Bundles []Bundle `json:"bundles"`
}

// Bundle is one directory's rollout.
type Bundle struct {
	Name     string          `json:"name"`
	Path     string          `json:"path"`
	Paused   bool            `json:"paused,omitempty"`
	Mistakes bundle.Mistakes `json:"mistakes,omitempty"`
	Warnings bundle.Mistakes `json:"warnings,omitempty"`
	// Inert names the fields that are set, but need a stored Helm release.
	Inert          []string             `json:"inert,omitempty"`
	DependsOn      []v1alpha1.BundleRef `json:"dependsOn,omitempty"`
	MaxUnavailable int                  `json:"maxUnavailable"`
	Partitions     []Partition          `json:"partitions,omitempty"`
	// Clusters are in the order of the rollout, with those that doNotDeploy drops last.
	Clusters []Cluster `json:"clusters"`
}

// Partition is one step of a rollout.
type Partition struct {
	Name           string `json:"name"`
	Count          int    `json:"count"`
	MaxUnavailable int    `json:"maxUnavailable"`
}

// Cluster is what one cluster gets of a bundle.
type Cluster struct {
	Name           string   `json:"name"`
	Partition      string   `json:"partition,omitempty"`
	Customizations []string `json:"customizations,omitempty"`
	DoNotDeploy    bool     `json:"doNotDeploy,omitempty"`
	Paused         bool     `json:"paused,omitempty"`
	Namespace      string   `json:"namespace,omitempty"`
	// Options have the customizations merged in and the templates run.
	Options *v1alpha1.BundleDeploymentOptions `json:"options,omitempty"`
	Error   string                            `json:"error,omitempty"`
	Objects []*unstructured.Unstructured      `json:"objects,omitempty"`
}

// Make answers a question. What is wrong with a bundle is in the plan; an error means that there is no plan.
func Make(ctx context.Context, q Question) (*Plan, error) {
	repo, err := q.Estate.Repo(q.Namespace, q.Repo)
	if err != nil {
		return nil, err
	}
	p := &Plan{Assumed: repo == nil, Bundles: []Bundle{}}
	if q.Dir, err = filepath.Abs(q.Dir); err != nil {
		return nil, err
	}
	if p.Assumed {
		if repo, err = q.assumeRepo(); err != nil {
			return nil, err
		}
	}
	p.GitRepo, p.Namespace = repo.Name, repo.Namespace
	clusters := targeting.Clusters(inNamespace(q.Estate.Clusters, repo.Namespace), inNamespace(q.Estate.Groups, repo.Namespace))
	if q.Cluster != "" && !slices.ContainsFunc(clusters, func(c targeting.Cluster) bool { return c.Name == q.Cluster }) {
		return nil, fmt.Errorf("there is no Cluster named %q in the namespace %s", q.Cluster, repo.Namespace)
	}
	bundles, err := bundle.Read(q.Dir, repo)
	if err != nil {
		return nil, err
	}
	builder, done, err := q.newBuilder()
	if err != nil {
		return nil, err
	}
	defer done()
	planner := planner{builder, q, clusters}
	for _, b := range bundles {
		if q.Bundle == "" || q.Bundle == b.Name {
			p.Bundles = append(p.Bundles, planner.plan(ctx, &b))
		}
	}
	if len(p.Bundles) == 0 {
		return nil, fmt.Errorf("there is no bundle named %q; leave --bundle out to see them all", q.Bundle)
	}
	return p, ctx.Err()
}

func (q Question) assumeRepo() (*v1alpha1.GitRepo, error) {
	repo := &v1alpha1.GitRepo{ObjectMeta: metav1.ObjectMeta{Name: bundle.Name(filepath.Base(q.Dir)), Namespace: q.Namespace}}
	repo.Spec.Targets = []v1alpha1.GitTarget{{ClusterCriteria: v1alpha1.ClusterCriteria{ClusterSelector: &metav1.LabelSelector{}}}}
	for _, cluster := range q.Estate.Clusters {
		if repo.Namespace = cmp.Or(repo.Namespace, cluster.Namespace); q.Namespace == "" && repo.Namespace != cluster.Namespace {
			return nil, errors.New("there are Clusters in several namespaces, and no GitRepo; choose one with --namespace")
		}
	}
	repo.Namespace = cmp.Or(repo.Namespace, metav1.NamespaceDefault)
	return repo, nil
}

type planner struct {
	builder  manifest.Builder
	question Question
	clusters []targeting.Cluster
}

func (p planner) plan(ctx context.Context, b *bundle.Bundle) Bundle {
	out := Bundle{Name: b.Name, Path: b.Dir, Mistakes: b.Mistakes, Warnings: b.Warnings, Clusters: []Cluster{}}
	if len(b.Mistakes) > 0 {
		return out
	}
	out.Paused, out.Inert, out.DependsOn = b.Settings.Paused, bundle.Inert(&b.Settings), b.Settings.DependsOn
	if err := p.rollOut(ctx, b, &out); err != nil {
		out.Mistakes = bundle.Mistakes{{File: text.Message(cmp.Or(b.File, b.Dir)), Message: text.Message(err.Error())}}
	}
	return out
}

func (p planner) rollOut(ctx context.Context, b *bundle.Bundle, out *Bundle) error {
	if p.question.Render {
		if err := p.builder.Pin(ctx, &b.Settings); err != nil {
			return err
		}
	}
	targets, err := targeting.Match(&b.Settings, b.Chosen, p.clusters)
	if err == nil {
		err = p.builder.Expand(ctx, targets)
	}
	if err != nil {
		return err
	}
	var members []rollout.Member
	deployed := map[string]targeting.Target{}
	for _, target := range targeting.Deployed(targets) {
		members, deployed[target.Cluster.Name] = append(members, rollout.Member{Cluster: target.Cluster}), target
	}
	step, err := rollout.Step(&b.Settings, members)
	if err != nil {
		return err
	}
	out.MaxUnavailable = step.MaxUnavailable
	for _, partition := range step.Partitions {
		out.Partitions = append(out.Partitions, Partition{partition.Name, len(partition.Clusters), partition.MaxUnavailable})
		for _, name := range partition.Clusters {
			p.addCluster(ctx, b, deployed[name], partition.Name, out)
		}
	}
	for _, target := range targets {
		if target.DoNotDeploy {
			p.addCluster(ctx, b, target, "", out)
		}
	}
	return nil
}

func (p planner) addCluster(ctx context.Context, b *bundle.Bundle, target targeting.Target, partition string, out *Bundle) {
	if p.question.Cluster != "" && p.question.Cluster != target.Cluster.Name {
		return
	}
	cluster := Cluster{
		Name: target.Cluster.Name, Partition: partition, Customizations: target.Customizations,
		DoNotDeploy: target.DoNotDeploy, Paused: target.Cluster.Spec.Paused,
	}
	if !target.DoNotDeploy {
		cluster.Namespace, cluster.Options = manifest.Namespace(&target.Options), &target.Options
		if target.Err == nil && p.question.Render {
			cluster.Objects, target.Err = p.render(ctx, b, &target.Options, out)
		}
		if target.Err != nil {
			cluster.Error = text.Message(target.Err.Error())
		}
	}
	out.Clusters = append(out.Clusters, cluster)
}

// Faults counts the bundles that have a mistake, or that fail for some cluster.
func (p *Plan) Faults() (count int) {
	for _, b := range p.Bundles {
		if len(b.Mistakes) > 0 || slices.ContainsFunc(b.Clusters, func(c Cluster) bool { return c.Error != "" }) {
			count++
		}
	}
	return count
}
