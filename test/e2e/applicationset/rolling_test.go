package applicationset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

// rolls waits until the rollout stands so, as NAME=STEP:STATUS for each Application.
func (s space) rolls(set *argov1.ApplicationSet, want string) *argov1.ApplicationSet {
	s.t.Helper()
	return s.await(set.Name, "the rollout is at "+want, func(set *argov1.ApplicationSet) bool {
		var got []string
		for _, status := range set.Status.ApplicationStatus {
			got = append(got, fmt.Sprintf("%s=%s:%s", status.Application, status.Step, status.Status))
		}
		return strings.Join(got, " ") == want
	})
}

func TestRollingSyncGoesStepByStepAndWaitsOutADenyWindow(t *testing.T) {
	s := begin(t)
	release := func(value string) string {
		return s.commit(gitserver.Files{"dev/c.yaml": configMap("dev", value), "prod/c.yaml": configMap("prod", value)})
	}
	outOfSyncAt := func(revision string) func(*argov1.Application) bool {
		return func(app *argov1.Application) bool {
			return app.Status.Sync.Status == "OutOfSync" && app.Status.Sync.Revision == revision
		}
	}
	refresh := func(name string) {
		s.app(name, "no refresh is under way", func(app *argov1.Application) bool { return app.Annotations[argov1.AnnotationKeyRefresh] == "" })
		s.patch(&argov1.Application{ObjectMeta: s.meta(name)}, `metadata: {annotations: {argocd.argoproj.io/refresh: normal}}`)
	}
	first := release("1")
	s.create("AppProject", "web", `
sourceRepos: ["*"]
destinations: [{server: "*", namespace: "*"}]
syncWindows: [{kind: deny, schedule: "* * * * *", duration: 1h, applications: [dev], manualSync: true}]`)
	set := s.set("shops", `
generators: [{list: {elements: [{env: prod}, {env: dev}]}}]
strategy:
  type: RollingSync
  rollingSync:
    steps:
    - matchExpressions: [{key: env, operator: In, values: [dev]}]
    - matchExpressions: [{key: env, operator: NotIn, values: [dev]}]
      maxUpdate: 10%
template:
  metadata: {name: "{{env}}", labels: {env: "{{env}}"}}
  spec:
    project: web
    source: {repoURL: $REPO, path: "{{env}}"}
    destination: {name: in-cluster, namespace: $NS}
    syncPolicy: {automated: {prune: true}, retry: {limit: -1, backoff: {duration: 10s, factor: 1}}}`)

	s.app("dev", "its sync waits for the window", func(app *argov1.Application) bool {
		return app.Status.OperationState != nil && strings.Contains(app.Status.OperationState.Message, "deny sync window")
	})
	require.Nil(t, s.app("prod", "it is compared", outOfSyncAt(first)).Spec.SyncPolicy.Automated)
	set = s.rolls(set, "dev=1:Progressing prod=2:Waiting")
	require.EqualValues(t, "True", conditionOf(set, "RolloutProgressing").Status)
	for _, name := range []string{"dev", "prod"} {
		require.True(t, apierrors.IsNotFound(s.client.Get(t.Context(), client.ObjectKey{Namespace: s.name, Name: name}, &corev1.ConfigMap{})), name)
	}

	s.patch(&argov1.AppProject{ObjectMeta: s.meta("web")}, `spec: {syncWindows: null}`)
	set = s.rolls(set, "dev=1:Healthy prod=2:Healthy")
	require.Equal(t, "ApplicationSetRolloutComplete", conditionOf(set, "RolloutProgressing").Reason)
	s.deployed("dev", "1")
	s.deployed("prod", "1")

	// Only prod is told of the next commit, and yet dev gets it first.
	release("2")
	refresh("prod")
	s.deployed("prod", "2")
	var dev corev1.ConfigMap
	require.NoError(t, s.client.Get(t.Context(), client.ObjectKey{Namespace: s.name, Name: "dev"}, &dev))
	require.Equal(t, "2", dev.Data["value"])
	s.rolls(set, "dev=1:Healthy prod=2:Healthy")

	// A broken commit is retried without limit, until a fix comes.
	s.commit(gitserver.Files{"dev/c.yaml": configMap("Not_A_Name", "3")})
	refresh("dev")
	s.app("dev", "its sync is retried", func(app *argov1.Application) bool { return app.Status.OperationState.RetryCount > 0 })
	release("4")
	refresh("dev")
	s.deployed("dev", "4")
}
