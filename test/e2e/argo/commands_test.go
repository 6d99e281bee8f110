package argo_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
)

func TestDiffAndSyncFromATerminal(t *testing.T) {
	s := begin(t)
	secret := func(password string) string {
		return manifest("v1", "Secret", "db", "stringData: {password: "+password+"}")
	}
	first := s.commit(files{"all.yaml": configMap("a", "one") + configMap("old", "one") + secret("first-password")})
	a := s.newApp(s.name, "")
	require.Contains(t, s.workspace.Tender(t, "app", "sync", s.name).Succeeds(t), "Succeeded "+first)
	require.Empty(t, a.tender("diff").Succeeds(t))

	s.commit(files{"all.yaml": configMap("a", "two") + configMap("new", "two", "sync-wave=1") + secret("second-password")})
	diff := a.tender("diff")
	require.Equal(t, 1, diff.ExitCode, diff)
	for _, want := range []string{"<ns>/a (update)", "-  value: one\n+  value: two\n", "<ns>/new (create)", "<ns>/old (prune)", "Secret <ns>/db (update)"} {
		require.Contains(t, diff.Stdout, s.expand(want))
	}
	require.NotRegexp(t, "-password|c2Vjb25kLXBhc3N3b3Jk", diff.Stdout)
	require.Equal(t, 2, a.tender("diff", "--revision", "no-such-branch").ExitCode)
	require.Equal(t, 2, a.tender("diff", "--no-such-flag").ExitCode)

	var state argov1.OperationState
	require.NoError(t, json.Unmarshal([]byte(a.tender("sync", "--prune", "--dry-run", "-o", "json").Succeeds(t)), &state))
	require.Len(t, state.SyncResult.Resources, 4)
	a.tender("sync", "--resource", ":ConfigMap:a").Succeeds(t)
	s.holds(values{"a": "two", "old": "one"})
	synced := a.tender("sync", "--prune")
	require.Regexp(t, `/old +Pruned`, synced.Succeeds(t))
	require.Contains(t, synced.Stderr, "waiting for")
	framework.WaitGone(t, s.client, s.parse(configMap("old", "")))

	a.tender("sync", "--rollback", "0").Succeeds(t)
	require.Equal(t, "one", s.values()["a"])
	require.Contains(t, a.tender("refresh").Succeeds(t), "OutOfSync Healthy")
	a.tender("sync", "--revision", "no-such-branch").Fails(t, "no-such-branch")
	a.tender("terminate").Fails(t, "no operation")
}

func TestDiffHasOnlyItsUsersRights(t *testing.T) {
	s := begin(t)
	s.commit(files{"maps/all.yaml": configMap("a", "1"), "secrets/all.yaml": manifest("v1", "Secret", "db", "")})
	s.create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Rules: []rbacv1.PolicyRule{
		{Verbs: []string{"access"}, NonResourceURLs: []string{"/"}},
		{Verbs: []string{"get"}, APIGroups: []string{"", argov1.GroupName}, Resources: []string{"configmaps", "applications"}},
	}})
	s.create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: s.name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.name}},
	})
	maps := s.newApp("maps", automated+"\nsource: {repoURL: <repo>, path: maps}").synced()
	secrets := s.newApp("secrets", automated+"\nsource: {repoURL: <repo>, path: secrets}").synced()
	reader := s.workspace.As(t, s.name)
	framework.WaitFor(t, reader.Client, maps.Application, "can be read", func(*argov1.Application) bool { return true })
	maps.workspace, secrets.workspace = reader, reader

	maps.tender("diff").Succeeds(t)
	refused := secrets.tender("diff")
	refused.Fails(t, "forbidden")
	require.Equal(t, 2, refused.ExitCode)
}
