package operation

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func newApp(automated *argov1.SyncPolicyAutomated) *argov1.Application {
	return &argov1.Application{Spec: argov1.ApplicationSpec{
		Source:     &argov1.ApplicationSource{RepoURL: "https://git.example/shop", Path: "."},
		SyncPolicy: &argov1.SyncPolicy{Automated: automated},
	}}
}

func at(app *argov1.Application, revision string) Version {
	v := Latest(&app.Spec)
	v.Revisions[0] = revision
	return v
}

// attemptSync has op sync to a revision, and end its first attempt at noon.
func attemptSync(app *argov1.Application, op *argov1.Operation, revision string, phase argov1.OperationPhase) {
	app.Operation = op
	Begin(app, noon)
	app.Status.OperationState.SyncResult = &argov1.SyncOperationResult{Source: *app.Spec.Source.DeepCopy(), Revision: revision}
	Conclude(app, phase, "it went so", noon)
}

func plainSync() *argov1.Operation { return &argov1.Operation{Sync: &argov1.SyncOperation{}} }

func TestRetryWait(t *testing.T) {
	for _, c := range []struct {
		backoff *argov1.Backoff
		retries int64
		want    time.Duration
	}{
		{nil, 0, 5 * time.Second},
		{nil, 2, 20 * time.Second},
		{nil, math.MaxInt64, 3 * time.Minute},
		{&argov1.Backoff{Duration: "7", Factor: new(int64(3)), MaxDuration: "1h"}, 2, 63 * time.Second},
		{&argov1.Backoff{Duration: "1m", MaxDuration: "90"}, 1, 90 * time.Second},
		{&argov1.Backoff{Duration: "0", Factor: new(int64(-1))}, 9, time.Second},
	} {
		wait, err := RetryWait(argov1.RetryStrategy{Backoff: c.backoff}, c.retries)
		require.NoError(t, err)
		require.Equal(t, c.want, wait, "%+v", c)
	}
	_, err := RetryWait(argov1.RetryStrategy{Backoff: &argov1.Backoff{MaxDuration: "soon"}}, 0)
	require.ErrorContains(t, err, "retry.backoff.maxDuration")
}

func TestRetriesRunOut(t *testing.T) {
	app, op := newApp(nil), plainSync()
	op.Retry.Limit = 2
	attemptSync(app, op, "a", argov1.OperationFailed)
	state := app.Status.OperationState
	for _, wait := range []time.Duration{5 * time.Second, 10 * time.Second} {
		require.Equal(t, noon.Add(wait), RetryAt(state))
		Retry(state)
		require.Zero(t, RetryAt(state))
		Conclude(app, argov1.OperationFailed, "no", noon)
	}
	require.Equal(t, argov1.OperationFailed, state.Phase)
	require.Equal(t, "no (retried 2 times)", state.Message)
	require.Nil(t, app.Operation)
	require.Empty(t, app.Status.History)
}

func TestEndlessRetriesGiveWayToANewVersion(t *testing.T) {
	app, op := newApp(&argov1.SyncPolicyAutomated{}), plainSync()
	op.Retry.Limit, op.InitiatedBy.Automated, op.Sync.Revision = -1, true, "broken"
	attemptSync(app, op, "broken", argov1.OperationFailed)
	for range 2 {
		require.False(t, IsSuperseded(app, at(app, "broken")))
		require.True(t, IsSuperseded(app, at(app, "fixed")))
		app.Status.OperationState.SyncResult = nil // As when the revision can no longer be fetched.
	}
	app.Status.OperationState.Operation.InitiatedBy.Automated = false
	require.False(t, IsSuperseded(app, at(app, "fixed")))
}

func TestALaterRequestSurvivesTheEndOfAnEarlierOne(t *testing.T) {
	app := newApp(nil)
	app.Operation = &argov1.Operation{Sync: &argov1.SyncOperation{Manifests: []string{"password: hunter2"}}}
	Begin(app, noon)
	require.NotContains(t, app.Status.OperationState.Operation.Sync.Manifests[0], "hunter2")
	require.True(t, IsCurrent(app))
	app.Operation = plainSync()
	End(app, argov1.OperationFailed, "", noon)
	require.NotNil(t, app.Operation)
}

func TestHistory(t *testing.T) {
	app := newApp(nil)
	for range 12 {
		attemptSync(app, plainSync(), "a", argov1.OperationSucceeded)
	}
	attemptSync(app, &argov1.Operation{Sync: &argov1.SyncOperation{DryRun: true}}, "b", argov1.OperationSucceeded)
	attemptSync(app, &argov1.Operation{Sync: &argov1.SyncOperation{Resources: some}}, "b", argov1.OperationSucceeded)
	require.Len(t, app.Status.History, 10)
	require.EqualValues(t, 11, app.Status.History[9].ID)
	require.Equal(t, "a", app.Status.History[9].Revision)

	app.Spec.Source.Helm = &argov1.ApplicationSourceHelm{Values: strings.Repeat("#", maxHistoryBytes/2)}
	attemptSync(app, plainSync(), "c", argov1.OperationSucceeded)
	attemptSync(app, plainSync(), "d", argov1.OperationSucceeded)
	require.Len(t, app.Status.History, 1)

	app.Spec.RevisionHistoryLimit = new(int64(-1))
	attemptSync(app, plainSync(), "e", argov1.OperationSucceeded)
	require.Empty(t, app.Status.History)
}

func TestRequested(t *testing.T) {
	spec := &argov1.ApplicationSpec{Sources: argov1.ApplicationSources{{RepoURL: "a"}, {RepoURL: "b"}}}
	v, err := Requested(spec, &argov1.SyncOperation{Revisions: []string{"v1"}})
	require.NoError(t, err)
	require.Equal(t, Version{spec.Sources, []string{"v1", ""}, true}, v)
	v, err = Requested(spec, &argov1.SyncOperation{Source: &spec.Sources[1], Revision: "v2"})
	require.NoError(t, err)
	require.Equal(t, Version{spec.Sources[1:], []string{"v2"}, false}, v)
	for _, bad := range []*argov1.SyncOperation{nil, {Revision: "v1"}, {Revisions: []string{"a", "b", "c"}}} {
		_, err := Requested(spec, bad)
		require.Error(t, err)
	}
}
