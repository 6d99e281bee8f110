// Package targeting decides which clusters get a bundle, and with which options. It is pure.
package targeting

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// Cluster is a cluster with the groups that it belongs to.
type Cluster struct {
	*v1alpha1.Cluster
	Groups []*v1alpha1.ClusterGroup
}

// Clusters joins one namespace's clusters to its groups, and sorts them by name.
func Clusters(clusters []*v1alpha1.Cluster, groups []*v1alpha1.ClusterGroup) []Cluster {
	joined := make([]Cluster, len(clusters))
	for i, cluster := range clusters {
		joined[i].Cluster = cluster
	}
	for _, group := range groups {
		selector := membership(group)
		for i := range joined {
			if selector.Matches(labels.Set(joined[i].Labels)) {
				joined[i].Groups = append(joined[i].Groups, group)
			}
		}
	}
	slices.SortFunc(joined, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })
	return joined
}

// Member reports whether a cluster belongs to a group.
func Member(group *v1alpha1.ClusterGroup, cluster *v1alpha1.Cluster) bool {
	return membership(group).Matches(labels.Set(cluster.Labels))
}

// membership matches nothing for a group whose selector is absent or invalid.
func membership(group *v1alpha1.ClusterGroup) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(group.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// Matcher is a set of criteria, ready to be tried on many clusters.
type Matcher struct {
	name, group      string
	cluster, byGroup labels.Selector
}

// NewMatcher fails if a selector is invalid.
func NewMatcher(criteria v1alpha1.ClusterCriteria) (Matcher, error) {
	m := Matcher{name: criteria.ClusterName, group: criteria.ClusterGroup}
	var err error
	if criteria.ClusterSelector != nil {
		if m.cluster, err = metav1.LabelSelectorAsSelector(criteria.ClusterSelector); err != nil {
			return m, fmt.Errorf("clusterSelector: %w", err)
		}
	}
	if criteria.ClusterGroupSelector != nil {
		if m.byGroup, err = metav1.LabelSelectorAsSelector(criteria.ClusterGroupSelector); err != nil {
			return m, fmt.Errorf("clusterGroupSelector: %w", err)
		}
	}
	return m, nil
}

// Matches reports whether every criterion holds. Both criteria for groups must hold for the same group.
func (m Matcher) Matches(cluster Cluster) bool {
	if m.name != "" && m.name != cluster.Name && m.name != cluster.Labels[v1alpha1.ClusterDisplayNameLabel] {
		return false
	}
	if m.cluster != nil && !m.cluster.Matches(labels.Set(cluster.Labels)) {
		return false
	}
	if m.group == "" && m.byGroup == nil {
		return m.name != "" || m.cluster != nil
	}
	return slices.ContainsFunc(cluster.Groups, func(group *v1alpha1.ClusterGroup) bool {
		return (m.group == "" || m.group == group.Name) && (m.byGroup == nil || m.byGroup.Matches(labels.Set(group.Labels)))
	})
}
