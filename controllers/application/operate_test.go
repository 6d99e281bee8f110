package application

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

func TestASyncWaitsOutAnOutageForAMinute(t *testing.T) {
	down, broken := &target.UnreachableError{Server: "https://cluster.example", Cause: "refused"}, errors.New("no such branch")
	for name, c := range map[string]struct {
		cause  error
		midway bool
		waits  time.Duration
	}{
		"a destination that is down":          {down, false, outagePatience},
		"a source that fails midway":          {broken, true, outagePatience},
		"a source that fails before any step": {broken, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				app := &argov1.Application{Operation: &argov1.Operation{}}
				app.Status.OperationState = &argov1.OperationState{Phase: argov1.OperationRunning}
				remembered, start := &memory{}, time.Now()
				for {
					p := &pass{memory: remembered, app: app}
					require.NoError(t, p.stall(t.Context(), c.cause, c.midway))
					require.Contains(t, app.Status.OperationState.Message, c.cause.Error())
					if app.Operation == nil {
						break
					}
					require.Less(t, time.Since(start), c.waits, "it still waits")
					require.True(t, p.due.After(time.Now()), "it does not try again")
					<-time.After(time.Until(p.due))
				}
				require.Equal(t, argov1.OperationError, app.Status.OperationState.Phase)
				require.GreaterOrEqual(t, time.Since(start), c.waits)
			})
		})
	}
}
