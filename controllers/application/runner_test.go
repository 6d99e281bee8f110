package application

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

func appIn(cluster, name string) *argov1.Application {
	return &argov1.Application{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{logicalcluster.AnnotationKey: cluster}}}
}

// stalled is a runner whose passes last until they are cancelled, or answer is closed.
type stalled struct {
	*runner
	answer            chan struct{}
	enqueued          chan time.Duration
	started, released atomic.Int32
}

func newStalled() *stalled {
	s := &stalled{answer: make(chan struct{}), enqueued: make(chan time.Duration, 2*maxPassesPerTenant)}
	s.runner = newRunner(func(ctx context.Context, _ *argov1.Application, _ *memory) (time.Duration, error) {
		s.started.Add(1)
		select {
		case <-s.answer:
			return time.Hour, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}, func(_ workspace.Request, delay time.Duration) { s.enqueued <- delay }, func(workspace.Request) { s.released.Add(1) })
	return s
}

func (s *stalled) mustRun(t *testing.T, app *argov1.Application) time.Duration {
	t.Helper()
	again, err := s.run(t.Context(), app)
	require.NoError(t, err)
	return again
}

func TestASlowPassFreesItsWorkerAndSchedulesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, app, began := newStalled(), appIn("alice", "shop"), time.Now()
		require.Zero(t, s.mustRun(t, app))
		require.Equal(t, workerPatience, time.Since(began))
		close(s.answer)
		require.Equal(t, time.Hour, <-s.enqueued)
		require.Equal(t, time.Hour, s.mustRun(t, app))
	})
}

func TestATerminationInterruptsAPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, app := newStalled(), appIn("alice", "shop")
		app.Operation, app.Status.OperationState = &argov1.Operation{}, &argov1.OperationState{Phase: argov1.OperationRunning}
		s.mustRun(t, app)
		s.mustRun(t, app)
		synctest.Wait()
		require.Empty(t, s.enqueued)

		app = app.DeepCopy()
		app.Status.OperationState.Phase = argov1.OperationTerminating
		s.mustRun(t, app)
		require.Zero(t, <-s.enqueued)
		require.EqualValues(t, 1, s.started.Load())
	})
}

func TestStalledPassesAreBoundedAndEndWithTheirApplications(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalled()
		for i := range maxPassesPerTenant {
			s.mustRun(t, appIn("alice", fmt.Sprint(i)))
		}
		require.Equal(t, workerPatience, s.mustRun(t, appIn("alice", "more")))
		s.mustRun(t, appIn("bob", "shop"))
		require.EqualValues(t, maxPassesPerTenant+1, s.started.Load())

		s.forget(workspace.RequestFor(appIn("bob", "shop")))
		synctest.Wait()
		require.EqualValues(t, 1, s.released.Load())
		require.Len(t, s.states, maxPassesPerTenant)
	})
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
