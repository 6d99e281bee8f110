package fleet_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
)

func TestDriftIsShownHiddenOrCorrected(t *testing.T) {
	s := begin(t, "ws-09")
	child := s.children["ws-09"]
	const diff = "diff: {comparePatches: [{kind: ConfigMap, name: ^tun, operations: [{op: remove, path: /data/value}]}]}\n"
	s.gitRepo()
	s.reaches(s.push(files{"fleet.yaml": s.options(diff), "app.yaml": configMap("app", "1"), "tuned.yaml": configMap("tuned", "1")}), 1)
	tamper := func(name string) {
		live := s.holds("ws-09", name, "1")
		s.edit(child, live, func() { live.Data["value"] = "edited" })
	}

	tamper("tuned")
	tamper("app")
	drifted := s.stands("app", "ws-09", fleetv1.Modified, "app was changed")
	require.Len(t, drifted.Status.ModifiedStatus, 1)
	require.JSONEq(t, `{"data":{"value":"1"}}`, drifted.Status.ModifiedStatus[0].Patch)
	s.says(fleetv1.ConditionReady, string(fleetv1.Modified))
	require.Equal(t, "edited", s.value("ws-09", "app"))

	s.reaches(s.push(files{"fleet.yaml": s.options(diff + "correctDrift: {enabled: true}")}), 1)
	tamper("tuned")
	tamper("app")
	require.NoError(t, child.Client.Delete(t.Context(), s.holds("ws-09", "app", "1")))
	s.holds("ws-09", "app", "1")
	require.Equal(t, "edited", s.value("ws-09", "tuned"))
}

func TestForceReplacesWhatAnApplyCannotChange(t *testing.T) {
	s := begin(t, "ws-07")
	frozen := func(value string) string { return configMap("frozen", value) + "immutable: true\n" }
	s.gitRepo()
	s.reaches(s.push(files{"fleet.yaml": s.options(""), "frozen.yaml": frozen("1"), "app.yaml": configMap("app", "1")}), 1)
	first := s.holds("ws-07", "frozen", "1")

	s.push(files{"frozen.yaml": frozen("2")})
	s.stands("app", "ws-07", fleetv1.ErrApplied, "immutable")
	require.Equal(t, "1", s.value("ws-07", "frozen"))
	s.reaches(s.push(files{"fleet.yaml": s.options("helm: {force: true}\ncorrectDrift: {enabled: true, force: true}")}), 1)
	require.NotEqual(t, first.UID, s.holds("ws-07", "frozen", "2").UID)

	live := s.holds("ws-07", "app", "1")
	s.edit(s.children["ws-07"], live, func() { live.Data = map[string]string{"value": "edited", "added": "by hand"} })
	require.Equal(t, map[string]string{"value": "1"}, s.holds("ws-07", "app", "1").Data)
}

func TestOnlyTrackedObjectsAreOverwrittenOrPruned(t *testing.T) {
	s := begin(t, "ws-10")
	child := s.children["ws-10"]
	own := func(name string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: s.meta(name), Data: map[string]string{"value": "own"}}
	}
	s.create(child, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, own("app"), own("bystander"))
	s.push(files{
		"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1"), "old.yaml": configMap("old", "1"),
		"kept.yaml": configMap("kept\n  annotations: {helm.sh/resource-policy: keep}", "1"),
	})
	repo := s.gitRepo()
	s.stands("app", "ws-10", fleetv1.ErrApplied, "app exists", "takeOwnership")
	require.Equal(t, "own", s.value("ws-10", "app"))
	s.reaches(s.push(files{"fleet.yaml": s.options("helm: {takeOwnership: true}")}), 1)

	taken, duplicate := s.holds("ws-10", "app", "1"), own("duplicate")
	require.Equal(t, s.alice.Cluster.String()+"/"+s.name+"/app", taken.Annotations[fleetv1.SetIDAnnotation])
	require.Len(t, taken.Labels[fleetv1.SetHashLabel], 40)
	duplicate.Labels, duplicate.Annotations = taken.Labels, taken.Annotations
	s.create(child, duplicate)
	framework.Eventually(t, "the status lists an object that is not the bundle's", func(ctx context.Context) error {
		d := s.stands("app", "ws-10", fleetv1.Ready)
		d.Status.Resources = append(d.Status.Resources, fleetv1.BundleDeploymentResource{
			ResourceKey: fleetv1.ResourceKey{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.name, Name: "bystander"},
		})
		return s.alice.Client.Status().Update(ctx, d)
	})
	s.stands("app", "ws-10", fleetv1.Modified, "bystander")

	commit, err := s.repo.Remove("old.yaml")
	require.NoError(t, err)
	s.reaches(commit, 1)
	require.Equal(t, "absent", s.value("ws-10", "old"))
	s.remove(s.alice, repo)
	for name, want := range map[string]string{"app": "absent", "kept": "1", "bystander": "own", "duplicate": "own"} {
		require.Equal(t, want, s.value("ws-10", name), name)
	}
}

func TestKeepResourcesHoldsEvenWhilePaused(t *testing.T) {
	s := begin(t, "ws-11")
	repo := s.gitRepo()
	commit := s.push(files{"fleet.yaml": s.options("deleteNamespace: true"), "app.yaml": configMap("app", "1")})
	s.reaches(commit, 1)
	s.edit(s.alice, repo, func() { repo.Spec.Paused, repo.Spec.KeepResources = true, true })
	s.remove(s.alice, repo)
	require.Equal(t, "1", s.value("ws-11", "app"))
	require.Nil(t, s.namespaceOn("ws-11").DeletionTimestamp)

	repo = s.gitRepo()
	s.reaches(commit, 1)
	s.remove(s.alice, repo)
	require.Equal(t, "absent", s.value("ws-11", "app"))
	// kcp takes long to finish with a namespace.
	var namespace corev1.Namespace
	if err := s.children["ws-11"].Client.Get(t.Context(), client.ObjectKey{Name: s.name}, &namespace); err != nil {
		require.NoError(t, client.IgnoreNotFound(err))
	} else {
		require.NotNil(t, namespace.DeletionTimestamp)
	}
}

func TestDeleteNamespaceCanBeWithdrawnWhilePaused(t *testing.T) {
	s := begin(t, "ws-08")
	repo := s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.DeleteNamespace = true })
	s.reaches(s.push(files{"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1")}), 1)
	s.edit(s.alice, repo, func() { repo.Spec.Paused, repo.Spec.DeleteNamespace = true, false })
	s.remove(s.alice, repo)
	require.Equal(t, "absent", s.value("ws-08", "app"))
	require.Nil(t, s.namespaceOn("ws-08").DeletionTimestamp)
}

func TestAServiceAccountBoundsADeployment(t *testing.T) {
	s := begin(t, "ws-12")
	cluster := &fleetv1.Cluster{ObjectMeta: s.meta("ws-12")}
	s.edit(s.alice, cluster, func() { cluster.Spec.AgentNamespace = s.name })
	account := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.name, Name: "limited"}}
	global := metav1.ObjectMeta{Name: s.name}
	s.create(s.children["ws-12"],
		&corev1.Namespace{ObjectMeta: global}, &corev1.ServiceAccount{ObjectMeta: s.meta("limited")},
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: []rbacv1.PolicyRule{{NonResourceURLs: []string{"/"}, Verbs: []string{"access"}}}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: account, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: s.name}},
		&rbacv1.Role{ObjectMeta: s.meta("limited"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"*"}}}},
		&rbacv1.RoleBinding{ObjectMeta: s.meta("limited"), Subjects: account, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "limited"}},
	)
	s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.ServiceAccount = "limited" })
	s.reaches(s.push(files{"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1")}), 1)
	s.push(files{"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: beyond}}"})
	s.stands("app", "ws-12", fleetv1.ErrApplied, "forbidden", s.name+":limited")
}

// versions returns the resourceVersion of every Fleet object in the space, and of its ConfigMap on a child.
func (s space) versions(child string) (versions []string) {
	s.t.Helper()
	for _, obj := range []client.Object{
		&fleetv1.GitRepo{ObjectMeta: s.meta("app")}, &fleetv1.Bundle{ObjectMeta: s.meta("app")}, s.deployment("app", child),
		&fleetv1.Cluster{ObjectMeta: s.meta(child)}, &fleetv1.ClusterGroup{ObjectMeta: s.meta("all")},
	} {
		require.NoError(s.t, s.alice.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj))
		versions = append(versions, obj.GetResourceVersion())
	}
	return append(versions, s.holds(child, "app", "1").ResourceVersion)
}

func TestSettledObjectsCauseNoWritesAndForgedStatusesAreMended(t *testing.T) {
	s := begin(t, "ws-02")
	group := &fleetv1.ClusterGroup{ObjectMeta: s.meta("all"), Spec: fleetv1.ClusterGroupSpec{Selector: &metav1.LabelSelector{}}}
	s.create(s.alice, group)
	commit := s.push(files{
		"app/fleet.yaml": s.options("name: app\ncorrectDrift: {enabled: true}\nhelm: {values: {z: 1.0, a: null, m: {}}}"),
		"app/Chart.yaml": chartYAML, "app/templates/app.yaml": configMap("app", "1"),
	})
	s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.Paths = []string{"app"} })
	s.reaches(commit, 1)
	framework.WaitFor(t, s.alice.Client, group, "it sums its member up", func(g *fleetv1.ClusterGroup) bool {
		return g.Status.Display == fleetv1.ClusterGroupDisplay{ReadyClusters: "1/1", ReadyBundles: "1/1", State: fleetv1.Ready}
	})
	settled, fetches := s.versions("ws-02"), s.repo.Requests().Fetches
	s.awaitPolls(3)
	require.Equal(t, settled, s.versions("ws-02"))
	require.Equal(t, fetches, s.repo.Requests().Fetches)

	s.reaches(s.push(files{"README.md": "This is in no bundle."}), 1)
	require.Equal(t, settled[2:], s.versions("ws-02")[2:], "only the GitRepo and the Bundle note the commit")

	d := s.deployment("app", "ws-02")
	framework.Eventually(t, "the status is forged", func(ctx context.Context) error {
		err := s.alice.Client.Get(ctx, client.ObjectKeyFromObject(d), d)
		d.Status = fleetv1.BundleDeploymentStatus{AppliedDeploymentID: "forged"}
		return errors.Join(err, s.alice.Client.Status().Update(ctx, d))
	})
	require.Len(t, s.stands("app", "ws-02", fleetv1.Ready).Status.Resources, 1)
}
