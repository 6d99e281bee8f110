package appcli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

func TestOperationFor(t *testing.T) {
	app := &argov1.Application{Spec: argov1.ApplicationSpec{Sources: argov1.ApplicationSources{{RepoURL: "a"}, {RepoURL: "b"}}}}
	app.Status.History = argov1.RevisionHistories{{ID: 7, Revision: "old", Source: argov1.ApplicationSource{RepoURL: "former"}}}

	op, err := SyncOptions{Resources: []string{"apps:Deployment:shop/web", "rbac.authorization.k8s.io:ClusterRole:system:shop"}, Revisions: []string{"", "v2"}}.operationFor(app)
	require.NoError(t, err)
	require.Equal(t, &argov1.SyncOperation{Revisions: []string{"", "v2"}, Resources: []argov1.SyncOperationResource{
		{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}, {Group: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: "system:shop"},
	}}, op.Sync)

	op, err = SyncOptions{HistoryID: new(int64(7))}.operationFor(app)
	require.NoError(t, err)
	require.Equal(t, &argov1.SyncOperation{Revision: "old", Source: &app.Status.History[0].Source}, op.Sync)

	app.Spec.SyncPolicy = &argov1.SyncPolicy{Automated: &argov1.SyncPolicyAutomated{}}
	for want, options := range map[string]SyncOptions{
		"GROUP:KIND:NAME":           {Resources: []string{"deployment/web"}},
		"each of the 2 sources":     {Revisions: []string{"v1"}},
		"its ids are [7]":           {HistoryID: new(int64(3))},
		"automatic sync would undo": {HistoryID: new(int64(7))},
	} {
		_, err := options.operationFor(app)
		require.ErrorContains(t, err, want)
	}
}

func TestAStatusCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	WriteOperation(&out, &argov1.OperationState{Phase: argov1.OperationFailed, SyncResult: &argov1.SyncOperationResult{
		Revision: "abc", Resources: argov1.ResourceResults{nil, {Kind: "Job", Name: "a", Status: "SyncFailed", Message: "\x1b[2J\nSucceeded"}},
	}})
	require.Equal(t, "RESOURCE\tRESULT\tMESSAGE\nJob a\tSyncFailed\t[2J Succeeded\nFailed abc\n", out.String())
}
