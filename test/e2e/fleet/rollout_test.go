package fleet_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

// witness sees every state that a space's BundleDeployments go through.
type witness struct {
	mu              sync.Mutex
	now             map[string]*fleetv1.BundleDeployment
	mostUnavailable int
	// given lists, for each commit, the clusters in the order that they got it.
	given  map[string][]string
	broken error
}

func (s space) witness() *witness {
	s.t.Helper()
	w := &witness{now: map[string]*fleetv1.BundleDeployment{}, given: map[string][]string{}}
	var list fleetv1.BundleDeploymentList
	require.NoError(s.t, s.tenant.Client.List(s.t.Context(), &list, client.InNamespace(s.name)))
	for i := range list.Items {
		w.see(&list.Items[i])
	}
	changes, err := watchtools.NewRetryWatcherWithContext(s.t.Context(), list.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.tenant.Client.Watch(ctx, &fleetv1.BundleDeploymentList{}, &client.ListOptions{Namespace: s.name, Raw: &options})
		},
	})
	require.NoError(s.t, err)
	go func() {
		for change := range changes.ResultChan() {
			w.mu.Lock()
			if d, is := change.Object.(*fleetv1.BundleDeployment); is && change.Type == watch.Modified {
				w.see(d)
			} else {
				w.broken = fmt.Errorf("the watch gave %s %v", change.Type, change.Object)
			}
			w.mu.Unlock()
		}
	}()
	return w
}

func (w *witness) see(d *fleetv1.BundleDeployment) {
	if last := w.now[d.Name]; last != nil && last.Spec.DeploymentID != d.Spec.DeploymentID {
		w.given[d.Spec.Source.Commit] = append(w.given[d.Spec.Source.Commit], d.Spec.Cluster)
	}
	w.now[d.Name] = d
	unavailable := 0
	for _, d := range w.now {
		if d.Status.AppliedDeploymentID != d.Spec.DeploymentID || !d.Status.Ready {
			unavailable++
		}
	}
	w.mostUnavailable = max(w.mostUnavailable, unavailable)
}

// awaitGiven waits until at least so many clusters have been given a commit, and returns them.
func (w *witness) awaitGiven(t *testing.T, commit string, clusters int) (given []string) {
	t.Helper()
	framework.Eventually(t, fmt.Sprintf("%d clusters have %s", clusters, commit), func(context.Context) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		require.NoError(t, w.broken)
		if given = w.given[commit]; len(given) < clusters {
			return fmt.Errorf("only %v", given)
		}
		return nil
	})
	return given
}

// It kills the provider that all tests share, and so is not parallel.
func TestARolloutStopsAtABrokenCanaryAndSurvivesRestarts(t *testing.T) {
	s := newSpace(t)
	s.alice.Tender(t, "fleet", "register", "--namespace", s.name, "--default-group").Succeeds(t)
	s.alice.Tender(t, "fleet", "register", "--namespace", s.name, "--label", "ring=canary", "ws-11", "ws-12").Succeeds(t)
	const strategy = `
rolloutStrategy:
  maxUnavailable: 2
  partitions:
    - {name: canary, maxUnavailable: 1, clusterSelector: {matchLabels: {ring: canary}}}
`
	first := s.push(files{"fleet.yaml": s.options(strategy), "app.yaml": configMap("app", "1")})
	s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.Targets = nil })
	s.reaches(first, 12)
	seen := s.witness()

	broken := s.push(files{"app.yaml": configMap("app", "2"), "extra.yaml": configMap("Not_A_Name", "2")})
	s.stands("app", "ws-11", fleetv1.ErrApplied, "Not_A_Name")
	stopped := s.counts(broken, fleetv1.StateCounts{DesiredReady: 12, ErrApplied: 1, OutOfSync: 11})
	require.Equal(t, "canary", stopped.Status.Partitions[0].Name)
	require.Equal(t, 1, stopped.Status.Unavailable)
	s.says(fleetv1.ConditionReady, string(fleetv1.ErrApplied), "app/ws-11", "Not_A_Name")
	for _, child := range allChildren() {
		if child != "ws-11" {
			s.stands("app", child, fleetv1.OutOfSync)
			require.Equal(t, "1", s.value(child, "app"), child)
		}
	}

	// The fix gives one cluster a Deployment that stays unready, and so uses up half of the limit until the end.
	fixed := s.push(files{
		"app.yaml": configMap("app", "3"), "extra.yaml": configMap("extra", "3"), "overlays/slow/web.yaml": deployment("web"),
		"fleet.yaml": s.options(strategy + "targetCustomizations: [{clusterName: " + workloads + ", yaml: {overlays: [slow]}}]"),
	})
	for _, progress := range []int{4, 9} {
		seen.awaitGiven(t, fixed, progress)
		s.replica.Kill()
		s.replica.Start(t)
	}
	s.counts(fixed, fleetv1.StateCounts{DesiredReady: 12, Ready: 11, NotReady: 1})
	deploying.RollOut(t, s.children[workloads], s.name, "web")
	s.reaches(fixed, 12)
	for _, child := range allChildren() {
		require.Equal(t, "3", s.value(child, "app"), child)
	}

	order := seen.awaitGiven(t, fixed, 12)
	require.ElementsMatch(t, allChildren(), order, "each cluster is given the fix once")
	require.Equal(t, "ws-11", order[0])
	require.Contains(t, order[:4], "ws-12")
	require.Equal(t, []string{"ws-11"}, seen.awaitGiven(t, broken, 1))
	seen.mu.Lock()
	defer seen.mu.Unlock()
	require.Equal(t, 2, seen.mostUnavailable)
}

func TestAPauseHoldsChangesBack(t *testing.T) {
	s := begin(t, "ws-01", "ws-02")
	s.gitRepo()
	s.reaches(s.push(files{"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1")}), 2)

	repo, cluster := &fleetv1.GitRepo{ObjectMeta: s.meta("app")}, &fleetv1.Cluster{ObjectMeta: s.meta("ws-02")}
	isPaused := func(d *fleetv1.BundleDeployment) bool { return d.Spec.Paused }
	s.edit(s.alice, cluster, func() { cluster.Spec.Paused = true })
	framework.WaitFor(t, s.alice.Client, s.deployment("app", "ws-02"), "it is paused", isPaused)
	s.edit(s.alice, repo, func() { repo.Spec.Paused = true })
	framework.WaitFor(t, s.alice.Client, s.deployment("app", "ws-01"), "it is paused", isPaused)
	second := s.push(files{"app.yaml": configMap("app", "2")})
	s.counts(second, fleetv1.StateCounts{DesiredReady: 2, OutOfSync: 2})
	s.stands("app", "ws-01", fleetv1.OutOfSync)
	require.Equal(t, "1", s.value("ws-01", "app"))

	s.edit(s.alice, repo, func() { repo.Spec.Paused = false })
	s.counts(second, fleetv1.StateCounts{DesiredReady: 2, Ready: 1, OutOfSync: 1})
	require.Equal(t, []string{"2", "1"}, []string{s.value("ws-01", "app"), s.value("ws-02", "app")})
	s.edit(s.alice, cluster, func() { cluster.Spec.Paused = false })
	s.holds("ws-02", "app", "2")
}

func TestABundleWaitsForItsDependenciesOnEachCluster(t *testing.T) {
	s := begin(t, "ws-01", workloads)
	first := s.push(files{
		"a/fleet.yaml": s.options("dependsOn: [{selector: {matchLabels: {tier: base}}}]"), "a/app.yaml": configMap("app", "1"),
		"b/fleet.yaml": s.options("labels: {tier: base}\ntargetCustomizations: [{clusterName: " + workloads + ", yaml: {overlays: [slow]}}]"),
		"b/base.yaml":  configMap("base", "1"), "b/overlays/slow/db.yaml": deployment("db"),
	})
	s.gitRepo()
	s.stands("app-a", "ws-01", fleetv1.Ready)
	s.stands("app-a", workloads, fleetv1.WaitApplied, "app-b", "NotReady")
	require.Equal(t, "absent", s.value(workloads, "app"))
	deploying.RollOut(t, s.children[workloads], s.name, "db")
	s.reaches(first, 4)

	s.push(files{"a/app.yaml": configMap("app", "2"), "b/overlays/slow/cache.yaml": deployment("cache")})
	s.stands("app-a", workloads, fleetv1.WaitApplied, "app-b", "NotReady")
	require.Equal(t, "1", s.value(workloads, "app"), "one commit changed both, and the dependency goes first")
	deploying.RollOut(t, s.children[workloads], s.name, "cache")
	s.holds(workloads, "app", "2")
}

func TestACycleAcrossGitReposIsNamed(t *testing.T) {
	s := begin(t, "ws-01")
	s.push(files{
		"a/fleet.yaml": s.options("name: hen\ndependsOn: [{name: egg}]"), "a/app.yaml": configMap("hen", "1"),
		"b/fleet.yaml": s.options("name: egg\ndependsOn: [{name: hen}]"), "b/app.yaml": configMap("egg", "1"),
	})
	other := &fleetv1.GitRepo{ObjectMeta: s.meta("other"), Spec: s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.Paths = []string{"a"} }).Spec}
	other.Spec.Paths = []string{"b"}
	s.create(s.alice, other)
	s.quietAfterwards(other.Name)
	s.says(fleetv1.ConditionReady, fleetv1.ReasonInvalidBundle, "hen -> egg -> hen")
}
