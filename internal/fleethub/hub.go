// Package fleethub holds what Fleet's controllers share: the caches of the five
// kinds, the way to a tenant's credentials, and the wording of statuses.
package fleethub

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/workspace"
)

// Hub is the state of the export in every workspace.
type Hub struct {
	Manager *workspace.Manager
	Engine  *delivery.Engine

	GitRepos    Kind[*fleetv1.GitRepo]
	Bundles     Kind[*fleetv1.Bundle]
	Deployments Kind[*fleetv1.BundleDeployment]
	Clusters    Kind[*fleetv1.Cluster]
	Groups      Kind[*fleetv1.ClusterGroup]
	Secrets     *Claimed[*corev1.Secret]
	ConfigMaps  *Claimed[*corev1.ConfigMap]

	// These find the objects that name a given one.
	BundlesOfRepo        Referrers[*fleetv1.Bundle]
	DeploymentsOfBundle  Referrers[*fleetv1.BundleDeployment]
	DeploymentsOfCluster Referrers[*fleetv1.BundleDeployment]
	clustersOfSecret     Referrers[*fleetv1.Cluster]
	reposOfSecret        Referrers[*fleetv1.GitRepo]

	writes *fair.Gate[logicalcluster.Name]
}

// New declares the caches.
func New(m *workspace.Manager, engine *delivery.Engine) *Hub {
	h := &Hub{
		Manager: m, Engine: engine, writes: fair.NewGate[logicalcluster.Name](math.MaxInt, WritesAtOnce),
		GitRepos:    watch(m, &fleetv1.GitRepo{}, "gitrepos"),
		Bundles:     watch(m, &fleetv1.Bundle{}, "bundles"),
		Deployments: watch(m, &fleetv1.BundleDeployment{}, "bundledeployments"),
		Clusters:    watch(m, &fleetv1.Cluster{}, "clusters"),
		Groups:      watch(m, &fleetv1.ClusterGroup{}, "clustergroups"),
		Secrets:     watchClaimed(m, &corev1.Secret{}, KindSecret),
		ConfigMaps:  watchClaimed(m, &corev1.ConfigMap{}, KindConfigMap),
	}
	h.BundlesOfRepo = h.Bundles.Refer(func(b *fleetv1.Bundle) []string { return []string{b.Spec.Source.GitRepo} })
	h.DeploymentsOfBundle = h.Deployments.Refer(func(d *fleetv1.BundleDeployment) []string { return []string{d.Spec.Bundle} })
	h.DeploymentsOfCluster = h.Deployments.Refer(func(d *fleetv1.BundleDeployment) []string { return []string{d.Spec.Cluster} })
	h.reposOfSecret = h.GitRepos.Refer(secretsOf)
	h.clustersOfSecret = Referrers[*fleetv1.Cluster]{h.Clusters.AddIndex(func(c *fleetv1.Cluster) []string {
		return []string{kubeconfigOf(c).Key().String()}
	})}
	return h
}

// Kind is the cache of one of Fleet's kinds.
type Kind[T client.Object] struct {
	*workspace.Cache[T]
	byNamespace workspace.Index[T]
}

func watch[T client.Object](m *workspace.Manager, kind T, plural string) Kind[T] {
	cache := workspace.Watch(m, kind, plural, meta.RESTScopeNamespace)
	return Kind[T]{cache, cache.AddIndex(func(obj T) []string { return []string{obj.GetNamespace()} })}
}

// Around returns the objects in the namespace of another, by name.
func (k Kind[T]) Around(other client.Object) []T {
	return byName(k.byNamespace.Find(logicalcluster.From(other), other.GetNamespace()))
}

// Refer declares an index of the names that objects hold of others in their namespace.
func (k Kind[T]) Refer(names func(T) []string) Referrers[T] {
	return Referrers[T]{k.AddIndex(func(obj T) (keys []string) {
		for _, name := range names(obj) {
			keys = append(keys, Beside(obj, name).Key().String())
		}
		return keys
	})}
}

// Referrers finds the objects that name another.
type Referrers[T client.Object] struct{ index workspace.Index[T] }

// Find returns those that name the given object, by name.
func (r Referrers[T]) Find(req workspace.Request) []T {
	return byName(r.index.Find(req.Cluster, req.Key().String()))
}

func byName[T client.Object](objects []T) []T {
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects
}

// Beside names an object in the namespace of another.
func Beside(other client.Object, name string) workspace.Request {
	return workspace.Request{Cluster: logicalcluster.From(other), Namespace: other.GetNamespace(), Name: name}
}

// Wake asks for a reconcile of each object, within delay.
func Wake[T client.Object](c *workspace.Controller, delay time.Duration, objects ...T) {
	for _, obj := range objects {
		c.EnqueueAfter(workspace.RequestFor(obj), delay)
	}
}

// Hash stands for some texts, in 40 hexadecimal digits.
func Hash(texts ...string) string {
	return fmt.Sprintf("%.20x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// LabelValue is an object's name, shortened if it is too long for a label.
func LabelValue(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	return name[:validation.LabelValueMaxLength-9] + "-" + Hash(name)[:8]
}

// DeploymentName is the name of a bundle's deployment on a cluster. Its hash tells a-b on c from a on b-c.
func DeploymentName(bundle, cluster string) string {
	both := bundle + "-" + cluster
	return strings.TrimRight(both[:min(len(both), 200)], ".-") + "-" + Hash(bundle, cluster)[:6]
}
