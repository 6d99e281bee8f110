package fleet_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
)

type files = gitserver.Files

const chartYAML = "{apiVersion: v2, name: app, version: 1.0.0}"

// configMap is a manifest whose key "value" has the given text.
func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %q\n", name, value)
}

func deployment(name string) string {
	return fmt.Sprintf("apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: %s\nspec:\n  replicas: 1\n", name)
}

// options is a fleet.yaml that deploys to the space's namespace.
func (s space) options(more string) string { return "defaultNamespace: " + s.name + "\n" + more }

func (s space) push(changed files) (commit string) {
	s.t.Helper()
	commit, err := s.repo.Commit(changed)
	require.NoError(s.t, err)
	return commit
}

// gitRepo creates the GitRepo "app", which polls the space's repository each second and targets all its Clusters.
func (s space) gitRepo(edits ...func(*fleetv1.GitRepoSpec)) *fleetv1.GitRepo {
	s.t.Helper()
	repo := &fleetv1.GitRepo{ObjectMeta: s.meta("app"), Spec: fleetv1.GitRepoSpec{
		Repo: s.repo.URL(), Branch: "main", PollingInterval: "1s",
		Targets: []fleetv1.GitTarget{{ClusterCriteria: fleetv1.ClusterCriteria{ClusterSelector: &metav1.LabelSelector{}}}},
	}}
	for _, edit := range edits {
		edit(&repo.Spec)
	}
	s.create(s.tenant, repo)
	s.quietAfterwards(repo.Name)
	return repo
}

// quietAfterwards keeps a GitRepo from polling beside later tests. Deleting it would cost kcp more.
func (s space) quietAfterwards(name string) {
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), framework.Patience)
		defer cancel()
		rarely := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"pollingInterval":"1h"}}`))
		require.NoError(s.t, client.IgnoreNotFound(s.tenant.Client.Patch(ctx, &fleetv1.GitRepo{ObjectMeta: s.meta(name)}, rarely)))
	})
}

// has reports whether a condition speaks of the given generation, with the reason and each of the texts.
func has(conditions []metav1.Condition, generation int64, kind, reason string, texts ...string) bool {
	c := meta.FindStatusCondition(conditions, kind)
	return c != nil && c.ObservedGeneration == generation && c.Reason == reason &&
		!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Message, text) })
}

// says waits for a condition of the GitRepo.
func (s space) says(kind, reason string, texts ...string) *fleetv1.GitRepo {
	s.t.Helper()
	return framework.WaitFor(s.t, s.tenant.Client, &fleetv1.GitRepo{ObjectMeta: s.meta("app")}, fmt.Sprint(kind, " is ", reason, texts), func(r *fleetv1.GitRepo) bool {
		return has(r.Status.Conditions, r.Generation, kind, reason, texts...)
	})
}

// reaches waits until the GitRepo has a commit Ready in so many deployments.
func (s space) reaches(commit string, deployments int) {
	s.t.Helper()
	framework.WaitFor(s.t, s.tenant.Client, &fleetv1.GitRepo{ObjectMeta: s.meta("app")}, "it is Ready at "+commit, func(r *fleetv1.GitRepo) bool {
		return r.Status.Commit == commit && r.Status.Summary.Ready == deployments &&
			has(r.Status.Conditions, r.Generation, fleetv1.ConditionReady, fleetv1.ReasonSucceeded)
	})
}

// counts waits until the Bundle "app" has these counts at a commit.
func (s space) counts(commit string, want fleetv1.StateCounts) *fleetv1.Bundle {
	s.t.Helper()
	return framework.WaitFor(s.t, s.tenant.Client, &fleetv1.Bundle{ObjectMeta: s.meta("app")}, fmt.Sprintf("it counts %+v", want), func(b *fleetv1.Bundle) bool {
		return b.Spec.Source.Commit == commit && b.Status.ObservedGeneration == b.Generation && b.Status.Summary.StateCounts == want
	})
}

func (s space) deployment(bundle, cluster string) *fleetv1.BundleDeployment {
	return &fleetv1.BundleDeployment{ObjectMeta: s.meta(fleethub.DeploymentName(bundle, cluster))}
}

// stands waits until a bundle has a state on a cluster, and a message with each of the texts.
func (s space) stands(bundle, cluster string, state fleetv1.BundleState, texts ...string) *fleetv1.BundleDeployment {
	s.t.Helper()
	reason := string(state)
	if state == fleetv1.Ready {
		reason = fleetv1.ReasonSucceeded
	}
	return framework.WaitFor(s.t, s.tenant.Client, s.deployment(bundle, cluster), fmt.Sprint(state, texts), func(d *fleetv1.BundleDeployment) bool {
		return d.Status.Display.State == state && has(d.Status.Conditions, d.Generation, fleetv1.ConditionReady, reason, texts...)
	})
}

// holds waits until a ConfigMap on a child has a value.
func (s space) holds(child, name, value string) *corev1.ConfigMap {
	s.t.Helper()
	return framework.WaitFor(s.t, s.children[child].Client, &corev1.ConfigMap{ObjectMeta: s.meta(name)}, child+" has the value "+value,
		func(c *corev1.ConfigMap) bool { return c.Data["value"] == value })
}

// value is what a ConfigMap on a child has now, or "absent".
func (s space) value(child, name string) string {
	s.t.Helper()
	var found corev1.ConfigMap
	err := s.children[child].Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.name, Name: name}, &found)
	if apierrors.IsNotFound(err) {
		return "absent"
	}
	require.NoError(s.t, err)
	return found.Data["value"]
}

// awaitPolls waits until the repository has been polled so many more times.
func (s space) awaitPolls(more int) {
	s.t.Helper()
	goal := s.repo.Requests().Listings + more
	framework.Eventually(s.t, "the repository is polled", func(context.Context) error {
		if seen := s.repo.Requests().Listings; seen < goal {
			return fmt.Errorf("only %d times of %d", seen, goal)
		}
		return nil
	})
}
