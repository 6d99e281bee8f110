package rollout

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/fleettest"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
)

func TestLimit(t *testing.T) {
	for _, c := range []struct {
		amount      string
		count, want int
	}{
		{"25%", 10, 2}, {"29%", 100, 29}, {"1%", 10, 1}, {"0%", 10, 1}, {"12.5%", 16, 2}, {"300%", 10, 10},
		{"0", 10, 0}, {"3", 10, 3}, {"30", 10, 10}, {"010%", 100, 10}, {"9999999999%", 1000, 1000},
	} {
		got, err := Limit(intstr.Parse(c.amount), c.count)
		require.NoError(t, err)
		require.Equal(t, c.want, got, "%s of %d", c.amount, c.count)
	}
	for _, amount := range []string{"-1", "-5%", "half", "", "%", "1.5", "1e3%", "10 %"} {
		_, err := Limit(intstr.Parse(amount), 10)
		require.Error(t, err, amount)
	}
}

// members has a cluster c000, c001... for each letter, all of which want "new". The first two are canaries.
//
//	o ready on the old version    x unready on it    w still applying it    - no deployment
//	N ready on the new version    X unready on it
func members(t *testing.T, letters string) []Member {
	all := make([]Member, len(letters))
	for i, letter := range letters {
		cluster := fleettest.Cluster(t, fmt.Sprintf("c%03d", i), fmt.Sprintf("canary=%t", i < 2))
		all[i] = Member{Cluster: targeting.Cluster{Cluster: cluster}, Wanted: "new", Deployment: map[rune]*Deployment{
			'o': {Given: "old", Applied: "old", Ready: true},
			'x': {Given: "old", Applied: "old"},
			'w': {Given: "old"},
			'N': {Given: "new", Applied: "new", Ready: true},
			'X': {Given: "new", Applied: "new"},
		}[letter]}
	}
	return all
}

func step(t *testing.T, strategy string, all []Member) Result {
	result, err := Step(fleettest.Parse[v1alpha1.BundleSettings](t, "rolloutStrategy: {"+strategy+"}"), all)
	require.NoError(t, err)
	return result
}

const canaries = `partitions: [{name: canaries, clusterSelector: {matchLabels: {canary: "true"}}}]`

func TestWhoIsUpdated(t *testing.T) {
	for _, c := range []struct{ why, strategy, before, updated string }{
		{"with the defaults nothing waits", "", "oox-N", "^^^^."},
		{"the limit holds", "maxUnavailable: 2", "ooooo", "^^..."},
		{"an unready cluster uses the limit up, and is updated anyway", "maxUnavailable: 2", "oooox", "^...^"},
		{"0 stays 0", "maxUnavailable: 0", "oox", "..^"},
		{"maxNew", "maxNew: 2", "--o-", "^^^."},
		{"a listed partition defaults to 10%", canaries, "oooo", "^..."},
		{"a broken canary stops everything", canaries, "Xoox-", "....."},
		{"a fix reaches the broken canary", canaries, "xooo", "^..."},
		{"new canaries go first", canaries, "----", "^^.."},
		{"clusters in no partition come last", canaries, "NNoo", "..^^"},
		{"a partition within its limit does not hold the next", canaries, "NXoo", "..^^"},
		{"an unavailable partition may be allowed", "maxUnavailablePartitions: 1, " + canaries, "Xooo", "..^^"},
		{"automatic partitions go in order", "autoPartitionThreshold: 4, autoPartitionSize: 2, maxUnavailable: 50%", "NNoooo", "..^..."},
		{"later clusters that use the limit up get the fix", "maxUnavailable: 2, " + canaries, "ooxxo", "..^^."},
		{"but not while they are still applying", "maxUnavailable: 2, " + canaries, "oowwo", "....."},
		{"nor while a canary is broken", "maxUnavailable: 2, " + canaries, "Xoxxo", "....."},
	} {
		got := []byte(fmt.Sprintf("%.*s", len(c.before), "........"))
		for _, name := range step(t, c.strategy, members(t, c.before)).Update {
			got[name[3]-'0'] = '^'
		}
		require.Equal(t, c.updated, string(got), c.why)
	}
}

func TestPartitions(t *testing.T) {
	for _, c := range []struct {
		strategy string
		clusters int
		want     string
	}{
		{"", 0, "[]"},
		{"", 199, "[All:199/199]"},
		{"", 201, "[Partition 0 - 50:50/50 Partition 50 - 100:50/50 Partition 100 - 150:50/50 Partition 150 - 200:50/50 Partition 200 - 201:1/1]"},
		{"autoPartitionSize: 0", 200, "[All:200/200]"},
		{"autoPartitionThreshold: 0", 200, "[All:200/200]"},
		{"maxUnavailable: 50%, " + canaries, 12, "[canaries:1/2 Others:5/10]"},
		{"autoPartitionThreshold: 8, autoPartitionSize: 50%, " + canaries, 8, "[canaries:1/2 Partition 0 - 4:4/4 Partition 4 - 6:2/2]"},
		{"partitions: [{clusterName: c001}, {name: all, clusterSelector: {}}]", 31, "[partitions[0]:1/1 all:3/30]"},
	} {
		var got []string
		for _, p := range step(t, c.strategy, members(t, fmt.Sprintf("%*s", c.clusters, ""))).Partitions {
			got = append(got, fmt.Sprintf("%s:%d/%d", p.Name, p.MaxUnavailable, len(p.Clusters)))
		}
		require.Equal(t, c.want, fmt.Sprint(got), c.strategy)
	}
}

func TestFiftyNewDeploymentsInAPass(t *testing.T) {
	result := step(t, "", members(t, fmt.Sprintf("%51s", "")))
	require.Len(t, result.Update, 50)
	require.True(t, result.More)
	require.Equal(t, v1alpha1.StateCounts{DesiredReady: 51, WaitApplied: 50, Pending: 1}, result.Counts)
	require.False(t, step(t, "maxNew: 0", members(t, "-")).More, "another pass would do nothing either")
}

func TestPausedAndFaultyMembersAreLeftAlone(t *testing.T) {
	result, err := Step(&v1alpha1.BundleSettings{Paused: true}, members(t, "ox-N"))
	require.NoError(t, err)
	require.Empty(t, result.Update)
	require.Equal(t, v1alpha1.StateCounts{DesiredReady: 4, OutOfSync: 3, Ready: 1}, result.Counts)

	all := members(t, "ooo")
	all[0].Cluster.Spec.Paused, all[1].Wanted = true, ""
	result = step(t, "", all)
	require.Equal(t, []string{"c002"}, result.Update)
	require.Equal(t, v1alpha1.StateCounts{DesiredReady: 3, OutOfSync: 1, ErrApplied: 1, WaitApplied: 1}, result.Counts)
}

func TestStatesAndTheirOrder(t *testing.T) {
	var counts v1alpha1.StateCounts
	for _, c := range []struct {
		deployment *Deployment
		want       v1alpha1.BundleState
	}{
		{&Deployment{Given: "new", Applied: "new", Ready: true}, v1alpha1.Ready},
		{&Deployment{Given: "new", Applied: "new"}, v1alpha1.NotReady},
		{nil, v1alpha1.Pending},
		{&Deployment{Given: "old", Applied: "old", Ready: true}, v1alpha1.OutOfSync},
		{&Deployment{Given: "new", Applied: "new", Ready: true, Modified: true}, v1alpha1.Modified},
		{&Deployment{Given: "new", Applied: "old", Ready: true}, v1alpha1.WaitApplied},
		{&Deployment{Given: "new", Applied: "old", Failed: true}, v1alpha1.ErrApplied},
	} {
		member := members(t, "-")[0]
		member.Deployment = c.deployment
		require.Equal(t, c.want, member.State(false))
		Count(&counts, c.want)
		require.Equal(t, c.want, Worst(counts))
	}
}

func TestBlocked(t *testing.T) {
	others := []Dependency{
		{"db", map[string]string{"tier": "data"}, v1alpha1.Ready},
		{"cache", map[string]string{"tier": "data"}, v1alpha1.Modified},
	}
	for refs, want := range map[string]string{
		"[name: db]":                              "",
		"[name: db, name: cache]":                 "bundle cache, which is Modified",
		"[name: queue]":                           "bundle queue, which is not deployed",
		"[selector: {matchLabels: {tier: data}}]": "bundle cache, which is Modified",
		"[selector: {matchLabels: {tier: web}}]":  "tier=web: none is deployed",

		"[{selector: {matchLabels: {tier: data}}, acceptedStates: [Ready, Modified]}]": "",
		"[{selector: {matchLabels: {tier: data}}, name: db}]":                          "",
		"[{name: db, acceptedStates: [Modified]}]":                                     "bundle db, which is Ready",
	} {
		err := Blocked(*fleettest.Parse[[]v1alpha1.BundleRef](t, refs), others)
		if want == "" {
			require.NoError(t, err, refs)
		} else {
			require.ErrorContains(t, err, want, refs)
		}
	}
}

func TestCycles(t *testing.T) {
	nodes := fleettest.Parse[[]Node](t, `
- {Name: a, DependsOn: [name: b]}
- {Name: b, DependsOn: [selector: {matchLabels: {is: c}}]}
- {Name: c, Labels: {is: c}, DependsOn: [name: a, name: absent]}
- {Name: waits, DependsOn: [name: a]}
- {Name: self, DependsOn: [name: self]}
- {Name: last, DependsOn: [selector: {}]}`)
	require.Equal(t, map[string][]string{
		"a": {"a", "b", "c", "a"}, "b": {"b", "c", "a", "b"}, "c": {"c", "a", "b", "c"}, "self": {"self", "self"},
	}, Cycles(*nodes))
}
