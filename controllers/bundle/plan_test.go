package bundle

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
	"github.com/kcp-tender/tender/internal/fleethub"
)

// oneAtATime plans the version v2 for the clusters a, b and c.
func oneAtATime() *plan {
	p := &plan{
		bundle:      &fleetv1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "app"}},
		settings:    fleetv1.BundleSettings{RolloutStrategy: &fleetv1.RolloutStrategy{MaxUnavailable: new(intstr.FromInt32(1))}},
		deployments: map[string]*fleetv1.BundleDeployment{},
	}
	for _, name := range []string{"a", "b", "c"} {
		cluster := targeting.Cluster{Cluster: &fleetv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}}}
		p.targets = append(p.targets, target{targeting.Target{Cluster: cluster}, fleethub.DeploymentName("app", name), "v2"})
	}
	return p
}

func ready(version string, clusters ...string) (deployments []*fleetv1.BundleDeployment) {
	for _, cluster := range clusters {
		deployments = append(deployments, &fleetv1.BundleDeployment{
			ObjectMeta: metav1.ObjectMeta{Name: fleethub.DeploymentName("app", cluster)},
			Spec:       fleetv1.BundleDeploymentSpec{Cluster: cluster, DeploymentID: version, StagedDeploymentID: version, Sequence: 1},
			Status:     fleetv1.BundleDeploymentStatus{AppliedDeploymentID: version, AppliedSequence: 1, Ready: true, NonModified: true},
		})
	}
	return deployments
}

func written(p *plan) (lines []string) {
	for _, d := range p.writes() {
		lines = append(lines, d.Spec.Cluster+" has "+d.Spec.DeploymentID+", staged "+d.Spec.StagedDeploymentID)
	}
	return lines
}

func TestAStaleCacheTakesNoClusterDown(t *testing.T) {
	p := oneAtATime()
	require.NoError(t, p.decide(ready("v1", "a", "b", "c")))
	require.Equal(t, []string{"a has v2, staged v2"}, written(p))
	require.True(t, p.needsFreshFacts())

	fresh := ready("v2", "c")
	fresh[0].Status.AppliedDeploymentID = "v1"
	require.NoError(t, p.decide(fresh))
	require.Empty(t, written(p))
}

func TestWithoutAStrategyOnlyCreationsCostARead(t *testing.T) {
	p := oneAtATime()
	p.settings.RolloutStrategy = nil
	require.NoError(t, p.decide(ready("v1", "a", "b")))
	require.True(t, p.needsFreshFacts())
	require.NoError(t, p.decide(ready("v1", "c")))
	require.False(t, p.needsFreshFacts())
	require.Len(t, written(p), 3)
}

func TestAReturnToTheAppliedVersionIsUnavailableUntilAppliedAgain(t *testing.T) {
	p := oneAtATime()
	back := ready("v2", "a")
	back[0].Spec.Sequence = 3
	require.NoError(t, p.decide(append(back, ready("v1", "b", "c")...)))
	require.Empty(t, written(p))
	require.Equal(t, 1, p.step.Unavailable)
}

func TestAVersionIsStagedOnlyWhenTheRolloutStands(t *testing.T) {
	p := oneAtATime()
	unready := ready("v2", "a")
	unready[0].Status.Ready = false
	require.NoError(t, p.decide(append(unready, ready("v1", "b", "c")...)))
	require.Equal(t, []string{"b has v1, staged v2", "c has v1, staged v2"}, written(p))
}

func TestAVersionIsStagedAtOnceForTheSakeOfDependants(t *testing.T) {
	p := oneAtATime()
	p.awaited = true
	require.NoError(t, p.decide(ready("v1", "a", "b", "c")))
	require.Equal(t, []string{"a has v2, staged v2", "b has v1, staged v2", "c has v1, staged v2"}, written(p))
}

func TestAClusterWhoseOptionsFailKeepsWhatItHas(t *testing.T) {
	p := oneAtATime()
	p.targets[0].Err, p.targets[0].wanted = errors.New("no such label"), ""
	require.NoError(t, p.decide(append(ready("v1", "a", "dropped"), ready("v2", "b", "c")...)))
	require.Empty(t, written(p))
	require.Equal(t, ready("v1", "dropped"), p.strays())
	report(p.bundle, p, nil)
	require.Equal(t, "2/3 ready; a is ErrApplied: no such label", p.bundle.Status.Conditions[0].Message)
}

func TestADeploymentThatIsGoingIsUnavailableAndLeftAlone(t *testing.T) {
	p := oneAtATime()
	deployments := ready("v1", "a", "b", "c")
	deployments[2].DeletionTimestamp = new(metav1.Now())
	require.NoError(t, p.decide(deployments))
	require.Empty(t, written(p))
}

func TestAnInvalidGroupStopsTheBundlesThatUseIt(t *testing.T) {
	groups := []*fleetv1.ClusterGroup{{
		ObjectMeta: metav1.ObjectMeta{Name: "bad"},
		Spec:       fleetv1.ClusterGroupSpec{Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}},
	}}
	uses := fleetv1.ClusterCriteria{ClusterGroup: "bad"}
	for _, spec := range []fleetv1.BundleSpec{
		{TargetRestrictions: []fleetv1.GitTarget{{ClusterCriteria: uses}}},
		{BundleSettings: fleetv1.BundleSettings{Targets: []fleetv1.BundleTarget{{ClusterCriteria: uses}}}},
		{BundleSettings: fleetv1.BundleSettings{RolloutStrategy: &fleetv1.RolloutStrategy{Partitions: []fleetv1.Partition{{ClusterCriteria: uses}}}}},
	} {
		require.ErrorContains(t, checkGroups(&spec, groups), "ClusterGroup bad")
	}
	require.NoError(t, checkGroups(&fleetv1.BundleSpec{}, groups))
}
