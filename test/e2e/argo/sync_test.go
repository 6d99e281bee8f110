package argo_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestManualSync(t *testing.T) {
	s := begin(t)
	first := s.commit(files{"all.yaml": configMap("a", "1") + configMap("b", "1") + configMap("kept", "1", "sync-options=Prune=false")})
	a := s.newApp("shop", "").outOfSync()
	require.Equal(t, first, a.Status.Sync.Revision)
	require.Equal(t, argov1.ApplicationSourceTypeDirectory, a.Status.SourceType)
	require.Equal(t, argov1.ResourceStatus{
		Version: "v1", Kind: "ConfigMap", Namespace: s.name, Name: "a", Status: "OutOfSync", Health: &argov1.HealthStatus{Status: "Missing"},
	}, a.Status.Resources[0])

	require.Equal(t, values{"a": "Synced", "b": "Synced", "kept": "Synced"}, a.sync("dryRun: true").results())
	s.holds(values{})
	a.sync("resources: [{kind: ConfigMap, name: b}]")
	s.holds(values{"b": "1"})
	require.Empty(t, a.Status.History)

	require.Equal(t, argov1.SyncStatusCodeSynced, a.sync("").Status.Sync.Status, "the write that ends a sync has the comparison after it")
	require.Equal(t, "shop:/ConfigMap:"+s.name+"/a", s.live(configMap("a", "")).GetAnnotations()["argocd.argoproj.io/tracking-id"])
	s.awaitEvent("OperationCompleted", first+" succeeded")

	second := s.commit(files{"all.yaml": configMap("a", "2")})
	require.Equal(t, values{"a": "Synced", "b": "PruneSkipped", "kept": "PruneSkipped"}, a.sync("").results())
	require.True(t, a.Status.Resources[1].RequiresPruning)
	require.Equal(t, values{"a": "Synced", "b": "Pruned", "kept": "PruneSkipped"}, a.sync("prune: true").results())
	s.holds(values{"a": "2", "kept": "1"})
	framework.WaitGone(t, s.client, s.parse(configMap("b", "")))

	a.sync("revision: '" + first + "'").outOfSync()
	s.holds(values{"a": "1", "b": "1", "kept": "1"})
	var history []string
	for _, entry := range a.Status.History {
		history = append(history, fmt.Sprint(entry.ID, " ", entry.Revision))
	}
	require.Equal(t, []string{"0 " + first, "1 " + second, "2 " + second, "3 " + first}, history)
	a.startSync("revision: no-such-branch").ends(argov1.OperationError, "no-such-branch")
}

func TestWavesAndHooks(t *testing.T) {
	s := begin(t)
	s.commit(files{"all.yaml": job("migrate", "hook=PreSync", "hook-delete-policy=HookSucceeded") + deployment("web", "web:1") +
		configMap("announce-", "done", "hook=PostSync") + configMap("alarm", "rung", "hook=SyncFail") + configMap("never", "", "hook=Skip") +
		configMap("late", "1", "sync-wave=1")})
	a := s.newApp("shop", "").startSync("").says("waiting for completion of hook Job.batch <ns>/migrate")
	require.Nil(t, s.live(deployment("web", "")))
	require.Equal(t, argov1.HealthStatusMissing, a.Status.Health.Status)

	deploying.CompleteJob(t, s.workspace, s.name, "migrate")
	a.says("waiting for healthy state of Deployment.apps <ns>/web").hasHealth(argov1.HealthStatusProgressing)
	s.holds(values{})
	deploying.RollOut(t, s.workspace, s.name, "web")
	a.ends(argov1.OperationSucceeded, "").synced().hasHealth(argov1.HealthStatusHealthy)
	announced := a.Status.OperationState.SyncResult.Resources[3].Name
	require.Equal(t, values{"migrate": "PreSync Succeeded", "web": "Synced", "late": "Synced", announced: "PostSync Succeeded"}, a.results())
	s.holds(values{"late": "1", announced: "done"})
	require.Equal(t, []string{"web:1"}, a.Status.Summary.Images)
	framework.WaitGone(t, s.client, s.parse(job("migrate")))

	a.startSync("")
	deploying.FailJob(t, s.workspace, s.name, "migrate")
	require.Equal(t, values{"migrate": "PreSync Failed", "alarm": "SyncFail Succeeded"}, a.ends(argov1.OperationFailed, "migrate").results())
	deploying.StallRollout(t, s.workspace, s.name, "web")
	a.hasHealth(argov1.HealthStatusDegraded)
}

func TestSyncOptions(t *testing.T) {
	s := begin(t)
	immutable := func(value string, annotations ...string) string {
		return configMap("fixed", value, annotations...) + "immutable: true\n"
	}
	s.commit(files{"all.yaml": immutable("1") + configMap("replaced", "1", "sync-options=Replace=true") + configMap("same", "1")})
	made := s
	made.name += "-made"
	a := s.newApp("shop", `
destination: {name: in-cluster, namespace: <ns>-made}
syncPolicy: {syncOptions: [ServerSideApply=true, Colour=red], managedNamespaceMetadata: {labels: {team: shop}}}`)
	a.hasCondition(argov1.ApplicationConditionUnsupportedFieldWarning, "Colour=red; spec.syncPolicy.managedNamespaceMetadata")
	a.startSync("").ends(argov1.OperationFailed, "not found")

	a.edit("spec: {syncPolicy: {syncOptions: [CreateNamespace=true, ApplyOutOfSyncOnly=true, PrunePropagationPolicy=background]}}")
	a.sync("dryRun: true").sync("").synced()
	require.Empty(t, a.Status.Conditions)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: made.name}}
	framework.WaitFor(t, s.client, namespace, "is labelled", func(n *corev1.Namespace) bool { return n.Labels["team"] == "shop" })
	a.edit("spec: {syncPolicy: {managedNamespaceMetadata: {labels: {team: null, tier: gold}}}}").outOfSync().sync("").synced()
	framework.WaitFor(t, s.client, namespace, "is relabelled", func(n *corev1.Namespace) bool { return n.Labels["tier"] == "gold" })

	made.patch(made.parse(configMap("replaced", "")), "data: {extra: added}")
	sloppy := configMap("sloppy", "1", "sync-options=Validate=false") + "colour: red\n"
	s.commit(files{"all.yaml": immutable("2") + configMap("replaced", "2", "sync-options=Replace=true") + configMap("same", "1") + sloppy})
	require.Equal(t, values{"fixed": "SyncFailed", "replaced": "Synced", "sloppy": "Synced"}, a.startSync("").ends(argov1.OperationFailed, "immutable").results())
	require.Equal(t, map[string]any{"value": "2"}, made.live(configMap("replaced", "")).Object["data"])
	a.sync("syncStrategy: {apply: {force: true}}")
	made.holds(values{"fixed": "2", "replaced": "2", "same": "1", "sloppy": "1"})
}

func TestACustomResourceComesWithItsDefinition(t *testing.T) {
	s := begin(t)
	crd := manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.<ns>.example", `
spec:
  group: <ns>.example
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
	widget := manifest("<ns>.example/v1", "Widget", "one", "")
	s.commit(files{"all.yaml": widget + configMap("a", "1")})
	a := s.newApp("shop", "", argov1.BackgroundPropagationPolicyFinalizer).startSync("").ends(argov1.OperationFailed, "does not serve")
	s.holds(values{})

	s.commit(files{"all.yaml": widget + crd})
	// A busy kcp can take longer to serve a CRD than one attempt waits.
	a.sync("dryRun: true").edit("operation: {sync: {}, retry: {limit: 3, backoff: {duration: '1'}}}").ends(argov1.OperationSucceeded, "").synced()
	a.delete().gone()
	require.Nil(t, s.live(widget))
	require.NotNil(t, s.live(crd))
}

func TestIgnoredFieldsSettleAndAreOverwrittenUnlessRespected(t *testing.T) {
	s := begin(t)
	replicas := func() int64 {
		count, _, _ := unstructured.NestedInt64(s.live(deployment("web", "")).Object, "spec", "replicas")
		return count
	}
	s.commit(files{"web.yaml": deployment("web", "web:1")})
	a := s.newApp("shop", `
syncPolicy: {automated: {selfHeal: true}}
ignoreDifferences: [{group: apps, kind: Deployment, jsonPointers: [/spec/replicas]}]`).synced()

	settled, fetches := a.Generation, s.repo.Requests().Fetches
	for count := range 3 {
		s.patch(s.parse(deployment("web", "")), fmt.Sprintf("spec: {replicas: %d}", 5+count))
	}
	// This edit does matter to the status. The controller sees it after the others, so those were worth no write.
	s.patch(s.parse(deployment("web", "")), "metadata: {annotations: {link.argocd.argoproj.io/home: 'https://shop.example'}}")
	a.await("has the link", func() bool { return len(a.Status.Summary.ExternalURLs) > 0 })
	require.Equal(t, settled+1, a.Generation)
	require.Equal(t, fetches, s.repo.Requests().Fetches)
	require.EqualValues(t, 7, replicas())

	s.commit(files{"web.yaml": deployment("web", "web:2")})
	a.refresh().synced()
	require.EqualValues(t, 2, replicas())

	a.edit("spec: {syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}}")
	s.patch(s.parse(deployment("web", "")), "spec: {replicas: 9}")
	s.patch(s.parse(deployment("web", "")), "metadata: {annotations: {link.argocd.argoproj.io/home: null}}")
	a.await("has lost the link", func() bool { return len(a.Status.Summary.ExternalURLs) == 0 })
	s.commit(files{"web.yaml": deployment("web", "web:3")})
	require.Equal(t, []string{"web:3"}, a.refresh().synced().Status.Summary.Images)
	require.EqualValues(t, 9, replicas())
}

func TestSecretValuesStayOutOfStatusEventsAndLogs(t *testing.T) {
	s := begin(t)
	const password = "918273645546372819"
	s.commit(files{"secret.yaml": manifest("v1", "Secret", "db", "stringData: {password: "+password+"}")})
	a := s.newApp("shop", "").startSync("").ends(argov1.OperationFailed, "db")
	failed, err := yaml.Marshal(a.Status)
	require.NoError(t, err)

	inline := manifest("v1", "Secret", "db", "stringData: {password: '"+password+"'}")
	a.sync(fmt.Sprintf("manifests: [%q]", inline))
	require.NotNil(t, s.live(inline))
	succeeded, err := yaml.Marshal(a.Status)
	require.NoError(t, err)
	for _, told := range []string{string(failed), string(succeeded), s.awaitEvent("OperationCompleted", "failed"), shared(t).replica.Log()} {
		require.NotContains(t, told, password)
	}
}
