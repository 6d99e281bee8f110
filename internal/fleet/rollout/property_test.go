package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/fleettest"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
)

// world is a random fleet, whose clusters apply what they are given in their own time.
type world struct {
	*testing.T
	random   *rand.Rand
	settings v1alpha1.BundleSettings
	members  map[string]*Member
	names    []string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, random: rand.New(rand.NewPCG(seed, 0)), members: map[string]*Member{}}
	strategy := &v1alpha1.RolloutStrategy{
		MaxUnavailable: w.amount(1), MaxUnavailablePartitions: w.amount(0), AutoPartitionSize: w.amount(0),
		AutoPartitionThreshold: new(w.random.IntN(20)), MaxNew: new(1 + w.random.IntN(10)),
	}
	for range w.random.IntN(4) {
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"ring": fmt.Sprint(w.random.IntN(4))}}
		strategy.Partitions = append(strategy.Partitions,
			v1alpha1.Partition{MaxUnavailable: w.amount(1), ClusterCriteria: v1alpha1.ClusterCriteria{ClusterSelector: selector}})
	}
	w.settings.RolloutStrategy = strategy
	for i := range w.random.IntN(30) {
		cluster := fleettest.Cluster(t, fmt.Sprintf("c%02d", i), fmt.Sprintf("ring=%d", w.random.IntN(4)))
		w.members[cluster.Name], w.names = &Member{Cluster: targeting.Cluster{Cluster: cluster}}, append(w.names, cluster.Name)
	}
	return w
}

func (w *world) amount(least int) *intstr.IntOrString {
	return []*intstr.IntOrString{
		nil, new(intstr.FromInt(least + w.random.IntN(4))), new(intstr.FromString(fmt.Sprint(w.random.IntN(110), "%"))),
	}[w.random.IntN(3)]
}

func (w *world) snapshot() (all []Member) {
	for _, i := range w.random.Perm(len(w.names)) {
		all = append(all, *w.members[w.names[i]])
	}
	return all
}

func (w *world) down(names []string) (n int) {
	for _, name := range names {
		if d := w.members[name].Deployment; d != nil && (!d.Ready || d.Applied != d.Given) {
			n++
		}
	}
	return n
}

// step makes one pass, and checks each update against the state that it is made in.
func (w *world) step() Result {
	result, err := Step(&w.settings, w.snapshot())
	require.NoError(w, err)
	again, _ := Step(&w.settings, w.snapshot())
	require.Equal(w, result, again, "the order of the members does not matter, and they are not changed")

	var partitioned []string
	for _, p := range result.Partitions {
		partitioned = append(partitioned, p.Clusters...)
	}
	require.Equal(w, w.names, slices.Sorted(slices.Values(partitioned)), "each cluster is in exactly one partition")

	created := 0
	for _, name := range result.Update {
		member := w.members[name]
		at := slices.IndexFunc(result.Partitions, func(p PartitionState) bool { return slices.Contains(p.Clusters, name) })
		if member.Deployment == nil {
			created++
		} else if w.down([]string{name}) == 0 {
			require.Less(w, w.down(w.names), result.MaxUnavailable)
			require.Less(w, w.down(result.Partitions[at].Clusters), result.Partitions[at].MaxUnavailable)
		}
		if w.down([]string{name}) == 0 {
			require.LessOrEqual(w, w.behind(result.Partitions[:at]), result.MaxUnavailablePartitions)
		}
		member.Deployment = &Deployment{Given: member.Wanted}
	}
	require.LessOrEqual(w, created, *w.settings.RolloutStrategy.MaxNew)
	require.Equal(w, w.down(w.names), result.Unavailable)
	return result
}

// behind counts the partitions with more clusters than their limit that are not ready on the wanted version.
func (w *world) behind(partitions []PartitionState) (n int) {
	for _, p := range partitions {
		lagging := 0
		for _, name := range p.Clusters {
			if m := w.members[name]; m.Deployment == nil || !m.Deployment.Ready || m.Deployment.Applied != m.Wanted {
				lagging++
			}
		}
		if lagging > p.MaxUnavailable {
			n++
		}
	}
	return n
}

// push rolls a version out until nothing moves. It works on a cluster with the given chance.
func (w *world) push(version string, works float64) Result {
	for _, member := range w.members {
		member.Wanted = version
	}
	for passes := 0; ; passes++ {
		require.Less(w, passes, 1000, "the rollout ends")
		result := w.step()
		moving := len(result.Update) > 0
		for _, name := range w.names {
			if d := w.members[name].Deployment; d != nil && d.Applied != d.Given {
				if moving = true; w.random.IntN(3) > 0 {
					w.members[name].Deployment = &Deployment{Given: d.Given, Applied: d.Given, Ready: w.random.Float64() < works}
				}
			}
		}
		if !moving {
			return result
		}
	}
}

func TestRandomRolloutsKeepTheirLimitsAndAFixAlwaysGetsThrough(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			ready := v1alpha1.StateCounts{DesiredReady: len(w.names), Ready: len(w.names)}
			require.Equal(t, ready, w.push("first", 1).Counts)
			broken := w.push("broken", w.random.Float64())
			require.LessOrEqual(t, broken.Unavailable, broken.MaxUnavailable)
			require.Equal(t, ready, w.push("fixed", 1).Counts)
		})
	}
}
