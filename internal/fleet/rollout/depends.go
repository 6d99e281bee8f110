package rollout

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// Dependency is another bundle on the same cluster.
type Dependency struct {
	Name   string
	Labels map[string]string
	State  v1alpha1.BundleState
}

// Blocked says what a bundle waits for on a cluster, or returns nil. The bundle itself must not be among the others.
func Blocked(refs []v1alpha1.BundleRef, others []Dependency) error {
	for i, ref := range refs {
		picks, err := picker(ref)
		if err != nil {
			return fmt.Errorf("dependsOn[%d].selector: %w", i, err)
		}
		accepted := ref.AcceptedStates
		if len(accepted) == 0 {
			accepted = []v1alpha1.BundleState{v1alpha1.Ready}
		}
		// Of several, the first by name is reported, so that the message does not change with their order.
		var found bool
		var waited *Dependency
		for j, other := range others {
			if picks(other.Name, other.Labels) {
				found = true
				if !slices.Contains(accepted, other.State) && (waited == nil || other.Name < waited.Name) {
					waited = &others[j]
				}
			}
		}
		switch {
		case waited != nil:
			return fmt.Errorf("waiting for bundle %s, which is %s on this cluster", waited.Name, waited.State)
		case !found && ref.Selector == nil:
			return fmt.Errorf("waiting for bundle %s, which is not deployed to this cluster", ref.Name)
		case !found:
			return fmt.Errorf("waiting for a bundle with the labels %s: none is deployed to this cluster", metav1.FormatLabelSelector(ref.Selector))
		}
	}
	return nil
}

func picker(ref v1alpha1.BundleRef) (func(name string, set labels.Set) bool, error) {
	if ref.Selector == nil {
		return func(name string, _ labels.Set) bool { return name == ref.Name }, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
	return func(name string, set labels.Set) bool {
		return (ref.Name == "" || name == ref.Name) && selector.Matches(set)
	}, err
}

// Node is a bundle in the graph of dependencies.
type Node struct {
	Name      string
	Labels    map[string]string
	DependsOn []v1alpha1.BundleRef
}

// Cycles returns, for each bundle that waits for itself, a shortest way round, such as a, b, a.
// A selector never picks the bundle that has it.
func Cycles(nodes []Node) map[string][]string {
	edges := map[string][]string{}
	for _, node := range nodes {
		var next []string
		for _, ref := range node.DependsOn {
			picks, err := picker(ref)
			for _, other := range nodes {
				if err == nil && (other.Name != node.Name || ref.Name != "") && picks(other.Name, other.Labels) {
					next = append(next, other.Name)
				}
			}
		}
		slices.Sort(next)
		edges[node.Name] = slices.Compact(next)
	}
	cycles := map[string][]string{}
	for _, node := range nodes {
		if cycle := wayBack(edges, node.Name); cycle != nil {
			cycles[node.Name] = cycle
		}
	}
	return cycles
}

func wayBack(edges map[string][]string, start string) []string {
	from := map[string]string{}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range edges[queue[0]] {
			if next == start {
				cycle := []string{start}
				for name := queue[0]; name != start; name = from[name] {
					cycle = append(cycle, name)
				}
				cycle = append(cycle, start)
				slices.Reverse(cycle)
				return cycle
			}
			if _, seen := from[next]; !seen {
				from[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	return nil
}
