package argo_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func TestAutomaticSync(t *testing.T) {
	s := begin(t)
	s.commit(files{"all.yaml": configMap("a", "1") + configMap("b", "1")})
	a := s.newApp("shop", "syncPolicy: {automated: {}}").synced()
	require.True(t, a.Status.OperationState.Operation.InitiatedBy.Automated)

	s.commit(files{"all.yaml": configMap("a", "2")})
	a.refresh().outOfSync()
	s.holds(values{"a": "2", "b": "1"})
	a.edit("spec: {syncPolicy: {automated: {prune: true}}}").synced()
	s.holds(values{"a": "2"})

	s.setValue("a", "drifted")
	require.Nil(t, a.outOfSync().refresh().Operation)
	s.holds(values{"a": "drifted"})
	a.edit("spec: {syncPolicy: {automated: {selfHeal: true}}}").synced()
	s.holds(values{"a": "2"})
	require.Len(t, a.Status.History, 3, "healing is no deployment")

	s.commit(files{})
	a.refresh().hasCondition(argov1.ApplicationConditionSyncError, "allowEmpty")
	s.holds(values{"a": "2"})
	a.edit("spec: {syncPolicy: {automated: {allowEmpty: true}}}").synced()
	s.holds(values{})
	require.Empty(t, a.Status.Conditions)
}

func TestRetriesRunOutOrGiveWayToAFix(t *testing.T) {
	s := begin(t)
	broken := configMap("Not_A_Name", "1")
	s.commit(files{"all.yaml": broken})
	a := s.newApp("shop", "syncPolicy: {automated: {selfHeal: true}, retry: {limit: 1, backoff: {duration: '1', factor: 1}}}")
	a.hasCondition(argov1.ApplicationConditionSyncError, "retried 1 times")
	spent := a.Status.OperationState
	require.Equal(t, spent, a.refresh().Status.OperationState, "the revision is not tried again")

	a.edit("spec: {syncPolicy: {retry: {limit: -1}}}")
	s.commit(files{"all.yaml": broken + "# Still broken.\n"})
	a.refresh().await("retries on and on", func() bool { return a.Status.OperationState.RetryCount >= 2 })
	fixed := s.commit(files{"all.yaml": configMap("a", "1")})
	require.Equal(t, fixed, a.synced().Status.OperationState.SyncResult.Revision)
	s.holds(values{"a": "1"})
	s.awaitEvent("OperationCompleted", "gave way to "+fixed)
}

func TestNothingIsPrunedWhileASourceFails(t *testing.T) {
	s := begin(t)
	s.commit(files{"app/all.yaml": configMap("a", "1")})
	a := s.newApp("shop", `
source: {repoURL: <repo>, path: app}
syncPolicy: {automated: {prune: true, selfHeal: true, allowEmpty: true}}`).synced()

	fails := func() {
		t.Helper()
		require.NotEmpty(t, a.refresh().condition(argov1.ApplicationConditionComparisonError))
		require.Equal(t, argov1.SyncStatusCodeUnknown, a.Status.Sync.Status)
		require.Equal(t, argov1.HealthStatusHealthy, a.Status.Health.Status)
		require.Len(t, a.Status.Resources, 1)
		a.startSync("prune: true").ends(argov1.OperationError, "")
		s.holds(values{"a": "1"})
	}
	for _, fault := range []gitserver.Fault{gitserver.Down, gitserver.Maintenance} {
		s.repo.SetFault(fault)
		fails()
	}
	s.repo.SetFault(gitserver.None)
	for _, content := range []files{{"app/all.yaml": "kind: [ConfigMap"}, {"moved/all.yaml": configMap("a", "1")}} {
		s.commit(content)
		fails()
	}

	s.commit(files{"app/all.yaml": configMap("b", "1")})
	require.Empty(t, a.refresh().synced().Status.Conditions)
	s.holds(values{"b": "1"})
}
