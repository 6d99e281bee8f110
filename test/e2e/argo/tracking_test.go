package argo_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestOnlyTrackedObjectsArePruned(t *testing.T) {
	s := begin(t)
	// Marks without a workspace and namespace fit any Application of that name, so the name is this test's alone.
	byLabel := func(name string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", labels: {app.kubernetes.io/instance: <ns>}}, data: {value: '1'}}"
	}
	byAnnotation := func(name, described string) string {
		return configMap(name, "1", "tracking-id=<ns>:/ConfigMap:<ns>/"+described)
	}
	account := manifest("v1", "ServiceAccount", "old", "", "tracking-id=<ns>:/ServiceAccount:<ns>/old")
	for _, existing := range []string{
		byLabel("v2"), byLabel("v2-old"), byAnnotation("v3", "v3"), byAnnotation("v3-old", "v3-old"), byAnnotation("copy", "v3"), configMap("stranger", "1"), account,
	} {
		s.put(existing)
	}
	s.commit(files{"all.yaml": configMap("v2", "1") + configMap("v3", "1")})
	a := s.newApp(s.name, "", argov1.ResourcesFinalizerName)
	a.await("has seen all that is its own", func() bool { return len(a.Status.Resources) == 4 })
	statuses := values{}
	for _, r := range a.Status.Resources {
		statuses[r.Name] = string(r.Status)
	}
	require.Equal(t, values{"v2": "Synced", "v2-old": "OutOfSync", "v3": "Synced", "v3-old": "OutOfSync"}, statuses)
	require.Len(t, a.refreshAs(argov1.RefreshTypeHard).Status.Resources, 5, "a hard refresh looks among all kinds")

	const forged = "{version: v1, kind: ConfigMap, namespace: <ns>, name: stranger, requiresPruning: true}"
	a.edit("{operation: {sync: {prune: true}}, status: {resources: [" + forged + ", {version: v1, kind: ServiceAccount, name: old}]}}")
	a.ends(argov1.OperationSucceeded, "").synced()
	s.holds(values{"v2": "1", "v3": "1", "copy": "1", "stranger": "1"})
	require.Nil(t, s.live(account))

	a.edit("status: {resources: [" + forged + "]}").delete().gone()
	s.holds(values{"copy": "1", "stranger": "1"})
}

func TestSharedResources(t *testing.T) {
	s := begin(t)
	s.commit(files{"all.yaml": configMap("a", "1")})
	s.newApp("first", automated).synced()
	second := s.newApp("second", "syncPolicy: {syncOptions: [FailOnSharedResource=true]}", argov1.ResourcesFinalizerName)
	second.hasCondition(argov1.ApplicationConditionSharedResourceWarning, "first").startSync("").ends(argov1.OperationFailed, "FailOnSharedResource")
	second.delete().gone()
	s.holds(values{"a": "1"})
}

func TestDeletion(t *testing.T) {
	s := begin(t)
	s.commit(files{
		"plain/all.yaml": configMap("plain", "1"),
		"shop/all.yaml": configMap("a", "1") + configMap("spared", "1", "sync-options=Delete=false") +
			job("backup", "hook=PreDelete") + job("report", "hook=PostDelete"),
		"shop/kept.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}, data: {value: '1'}}",
	})
	s.newApp("plain", automated+"\nsource: {repoURL: <repo>, path: plain}").synced().delete().gone()
	a := s.newApp("shop", automated+"\nsource: {repoURL: <repo>, path: shop}", argov1.ResourcesFinalizerName).synced().delete()

	a.hasHealth(argov1.HealthStatusProgressing)
	s.holds(values{"plain": "1", "a": "1", "spared": "1", "kept": "1"})
	deploying.CompleteJob(t, s.workspace, s.name, "backup")
	deploying.FailJob(t, s.workspace, s.name, "report")
	a.hasCondition(argov1.ApplicationConditionDeletionError, "remove the finalizer post-delete-finalizer")
	s.holds(values{"plain": "1", "spared": "1", "kept": "1"})

	a.edit("metadata: {finalizers: [" + argov1.ResourcesFinalizerName + "]}").gone()
	framework.WaitGone(t, s.client, s.parse(job("backup")))
	framework.WaitGone(t, s.client, s.parse(job("report")))
}

func TestAnOverdueDeletionGoesOnUnlessAHookHadToComeFirst(t *testing.T) {
	t.Parallel()
	provider := framework.NewProvider(t, onlyArgo...)
	provider.Run(t, "--application-deletion-timeout=3s")
	tenant := provider.NewTenant(t)
	deploying.NewAccount(t, tenant)
	deploying.InstallWorkloads(t, tenant)
	s := newSpace(t, tenant)
	s.commit(files{
		"hooked/all.yaml": configMap("precious", "1") + job("backup", "hook=PreDelete"),
		"stuck/all.yaml":  configMap("early", "1") + configMap("late", "1", "sync-wave=1"),
	})
	hooked := s.newApp("hooked", automated+"\nsource: {repoURL: <repo>, path: hooked}", argov1.ResourcesFinalizerName).synced()
	stuck := s.newApp("stuck", automated+"\nsource: {repoURL: <repo>, path: stuck}", argov1.ResourcesFinalizerName).synced()
	s.patch(s.parse(configMap("late", "")), "metadata: {finalizers: [example.com/never]}")

	hooked.delete()
	stuck.delete().gone()
	hooked.gone()
	s.holds(values{"precious": "1"})
	s.awaitEvent("DeletionAbandoned", "the PreDelete hooks have not succeeded")
	s.awaitEvent("DeletionAbandoned", "waiting for deletion of")
}
