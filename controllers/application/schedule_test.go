package application

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

func TestATerminationOrAnEditInterruptsAPassButItsProgressDoesNot(t *testing.T) {
	before := &argov1.Application{Operation: &argov1.Operation{}}
	before.Status.OperationState = &argov1.OperationState{Phase: argov1.OperationRunning}
	after := func(change func(*argov1.Application)) bool {
		changed := before.DeepCopy()
		change(changed)
		return interrupts(before, changed)
	}
	require.True(t, after(func(app *argov1.Application) { app.Status.OperationState.Phase = argov1.OperationTerminating }))
	require.True(t, after(func(app *argov1.Application) { app.Spec.Project = "other" }))
	require.False(t, after(func(app *argov1.Application) {
		app.Operation, app.Status.OperationState.Phase = nil, argov1.OperationSucceeded
	}))
}

func TestAWorkspacePollsAtOneMoment(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	last := lastPoll("alice", time.Minute, now)
	require.WithinRange(t, last, now.Add(-time.Minute), now)
	require.Equal(t, last, lastPoll("alice", time.Minute, last.Add(time.Minute-1)))
	require.Equal(t, last.Add(time.Minute), lastPoll("alice", time.Minute, last.Add(time.Minute)))
	require.NotEqual(t, last, lastPoll("bob", time.Minute, now))
	require.Equal(t, []time.Duration{time.Second, 4 * time.Second, time.Minute}, []time.Duration{backoff(1, time.Minute), backoff(3, time.Minute), backoff(1000, time.Minute)})
}
