package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// Cluster is what rules know of a destination: its Secret, less the credentials.
type Cluster struct {
	Name, Server string
	// Project is the only one that may use the cluster, if it is set.
	Project string
	// Namespaces are the only ones to deploy to, if there are any.
	// Cluster-scoped resources then need ClusterResources.
	Namespaces       []string
	ClusterResources bool
}

// CheckResource returns nil if the cluster's Secret admits a resource in namespace, which is empty for a cluster-scoped one.
func (c Cluster) CheckResource(namespace string) error {
	switch {
	case len(c.Namespaces) == 0, slices.Contains(c.Namespaces, namespace), namespace == "" && c.ClusterResources:
		return nil
	case namespace == "":
		return fmt.Errorf("the Secret of cluster %s lists namespaces, so cluster-scoped resources need clusterResources: \"true\" there", c.Name)
	}
	return fmt.Errorf("the namespace %s is not among the namespaces in the Secret of cluster %s", namespace, c.Name)
}

// CheckDestination returns nil if the project may deploy to a namespace of a cluster.
func (p *Project) CheckDestination(cluster Cluster, namespace string) error {
	refusal := func(cause string) error {
		return fmt.Errorf("the destination %s, namespace %q, is not permitted in project %s: %s", cluster.Server, namespace, p.Name, cause)
	}
	scoped := cluster.Project == p.Name
	if p.spec.PermitOnlyProjectScopedClusters && !scoped {
		return refusal("it has permitOnlyProjectScopedClusters, and the cluster's Secret does not name it")
	}
	allowed := scoped && (len(cluster.Namespaces) == 0 || slices.Contains(cluster.Namespaces, namespace))
	for i, entry := range p.spec.Destinations {
		there := max(judge(strings.TrimRight(entry.Server, "/"), cluster.Server), judge(entry.Name, cmp.Or(cluster.Name, cluster.Server)))
		within := judge(entry.Namespace, namespace)
		if there == miss || within == miss {
			continue
		}
		if max(there, within) == reject {
			return refusal(fmt.Sprintf("its destinations[%d] forbids that", i))
		}
		allowed = true
	}
	if !allowed {
		return refusal("add it to the project's destinations")
	}
	return nil
}

// verdict is what one pattern says of a text, the strongest last.
type verdict int

const (
	miss verdict = iota
	allow
	reject
)

// judge has a negated pattern allow whatever it does not reject.
func judge(entry, text string) verdict {
	pattern, negated := strings.CutPrefix(entry, "!")
	switch hit := matches(pattern, text); {
	case hit && negated:
		return reject
	case hit || negated:
		return allow
	}
	return miss
}

// CheckKind returns nil if the project may deploy resources of a kind.
func (p *Project) CheckKind(kind schema.GroupKind, namespaced bool) error {
	scope, white, black := "cluster", p.spec.ClusterResourceWhitelist, p.spec.ClusterResourceBlacklist
	if namespaced {
		scope, white, black = "namespace", p.spec.NamespaceResourceWhitelist, p.spec.NamespaceResourceBlacklist
	}
	covers := func(entry argov1.GroupKind) bool {
		return matches(entry.Group, kind.Group) && matches(entry.Kind, kind.Kind)
	}
	switch {
	case slices.ContainsFunc(black, covers):
		return fmt.Errorf("the kind %s is not permitted in project %s: it is on the %sResourceBlacklist", kind, p.Name, scope)
	case namespaced && white == nil, slices.ContainsFunc(white, covers):
		return nil
	}
	return fmt.Errorf("the kind %s is not permitted in project %s: add it to the %sResourceWhitelist", kind, p.Name, scope)
}

// WarnsOfOrphans reports whether resources that no Application tracks are worth a warning.
func (p *Project) WarnsOfOrphans() bool {
	settings := p.spec.OrphanedResources
	return settings != nil && settings.Warn != nil && *settings.Warn
}

// IgnoresOrphan reports whether a namespaced resource that nothing tracks is no orphan:
// the server made it, the project could not have deployed it, or the project says so.
func (p *Project) IgnoresOrphan(kind schema.GroupKind, name string) bool {
	switch kind.String() + "/" + name {
	case "ServiceAccount/default", "ConfigMap/kube-root-ca.crt", "Service/kubernetes":
		return true
	}
	if p.spec.OrphanedResources == nil || p.CheckKind(kind, true) != nil {
		return true
	}
	return slices.ContainsFunc(p.spec.OrphanedResources.Ignore, func(key argov1.OrphanedResourceKey) bool {
		return matches(key.Group, kind.Group) && matches(cmp.Or(key.Kind, "*"), kind.Kind) && matches(cmp.Or(key.Name, "*"), name)
	})
}
