package fleet_test

import (
	"encoding/json"
	"testing"

	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleetcluster"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestATenantGetsNothingOfAnothers(t *testing.T) {
	alice := begin(t, "ws-09")
	alice.repo.RequireLogin("alice", "password")
	login := map[string]string{"username": "alice", "password": "password"}
	alice.secret("gitcredential", login)
	commit := alice.push(files{"fleet.yaml": alice.options(""), "app.yaml": configMap("app", "1")})
	alice.gitRepo()
	alice.reaches(commit, 1)

	// Bob uses the same names, and knows her addresses and her commit.
	bob := alice
	bob.tenant = bob.bob
	bob.create(bob.tenant, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: bob.name}})
	bob.cluster("ws-09")
	bob.clusterSays("ws-09", fleetv1.ConditionProcessed, fleetv1.ReasonCredentialsUnusable, `no Secret "ws-09-kubeconfig"`)
	repo := bob.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.Revision = commit })
	require.Empty(t, bob.says(fleetv1.ConditionGitPolling, fleetv1.ReasonSourceFailed).Status.Commit)

	own := deploying.NewAccount(t, bob.tenant)
	bob.clusterWith("home", bob.tenant.Config, own.Token)
	hers := alice.stands("app", "ws-09", fleetv1.Ready)
	forged := &fleetv1.BundleDeployment{ObjectMeta: bob.deployment("forged", "home").ObjectMeta, Spec: hers.Spec}
	forged.Spec.Bundle, forged.Spec.Cluster = "forged", "home"
	bob.create(bob.tenant, forged)
	framework.WaitFor(t, bob.tenant.Client, forged, "its source is refused", func(d *fleetv1.BundleDeployment) bool {
		return has(d.Status.Conditions, d.Generation, fleetv1.ConditionDeployed, fleetv1.ReasonSourceFailed)
	})

	child := alice.children["ws-09"]
	bob.clusterWith("his-token", child.Config, own.Token)
	bob.clusterWith("no-token", child.Config, "")
	bob.secret("program", map[string]string{fleetv1.KubeconfigKey: `{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c, user: c}}], clusters: [{name: c, cluster: {server: "` + child.Config.Host + `"}}],
  users: [{name: c, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: "true"}}}]}`})
	bob.create(bob.tenant, &fleetv1.Cluster{ObjectMeta: bob.meta("program"), Spec: fleetv1.ClusterSpec{KubeConfigSecret: "program"}})
	bob.clusterSays("program", fleetv1.ConditionProcessed, fleetv1.ReasonCredentialsUnusable, "exec")

	bob.repo = bob.git.Repo(bob.name + "-bob")
	his := bob.push(files{"fleet.yaml": bob.options("helm: {takeOwnership: true}"), "app.yaml": configMap("app", "bob's")})
	bob.edit(bob.tenant, repo, func() { repo.Spec.Repo, repo.Spec.Revision = bob.repo.URL(), "" })
	bob.counts(his, fleetv1.StateCounts{DesiredReady: 5, Ready: 1, ErrApplied: 4})
	bob.remove(bob.tenant, repo)
	require.Equal(t, "1", alice.value("ws-09", "app"))
	alice.reaches(commit, 1)
}

func TestRegisterCanBeRepeatedAndOverwritesNothing(t *testing.T) {
	s := begin(t)
	register := func(args ...string) (actions map[string]string) {
		t.Helper()
		var results []fleetcluster.Result
		output := s.alice.Tender(t, append([]string{"fleet", "register", "-o", "json", "-n", s.name}, args...)...).Succeeds(t)
		require.NoError(t, json.Unmarshal([]byte(output), &results))
		actions = map[string]string{}
		for _, result := range results {
			actions[result.Cluster] = result.Action
		}
		return actions
	}
	child := &tenancyv1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: "ws-01"}}
	require.NoError(t, s.alice.Client.Get(t.Context(), client.ObjectKeyFromObject(child), child))
	s.edit(s.alice, child, func() { metav1.SetMetaDataLabel(&child.ObjectMeta, "team", s.name) })

	require.Equal(t, map[string]string{"ws-01": "created"}, register("--selector", "team="+s.name))
	require.Equal(t, map[string]string{"ws-01": "unchanged", "ws-02": "created"}, register("ws-01", "ws-02"))
	require.Equal(t, map[string]string{"ws-01": "updated"}, register("ws-01", "--label", "ring=canary"))
	cluster := framework.WaitFor(t, s.alice.Client, &fleetv1.Cluster{ObjectMeta: s.meta("ws-01")}, "it is Ready", func(c *fleetv1.Cluster) bool {
		return has(c.Status.Conditions, c.Generation, fleetv1.ConditionReady, fleetv1.ReasonSucceeded)
	})
	require.Equal(t, map[string]string{"team": s.name, "ring": "canary"}, cluster.Labels)
	require.Equal(t, s.children["ws-01"].Config.Host, cluster.Status.APIServerURL)

	s.secret("ws-03-kubeconfig", map[string]string{"value": "mine"})
	s.alice.Tender(t, "fleet", "register", "-n", s.name, "ws-03").Fails(t, "ws-03-kubeconfig is taken")
	s.alice.Tender(t, "fleet", "register", "nobody").Fails(t, `no child workspace "nobody"`)
	s.children["ws-01"].Tender(t, "fleet", "register").Fails(t, "tender bind")
}
