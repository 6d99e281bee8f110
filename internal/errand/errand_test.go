package errand

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kcp-tender/tender/internal/workspace"
)

type passFunc = func(context.Context, *corev1.ConfigMap, *int) (time.Duration, error)

// rig is a runner of one object, with a queue that only records.
type rig struct {
	*runner[*corev1.ConfigMap, int]

	guard     sync.Mutex
	stored    *corev1.ConfigMap
	delays    []time.Duration
	forgotten int
}

var request = workspace.Request{Name: "a"}

func newRig(pass passFunc) *rig {
	r := &rig{stored: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", ResourceVersion: "1"}}}
	r.runner = &runner[*corev1.ConfigMap, int]{
		Options: Options[*corev1.ConfigMap, int]{Pass: pass, Forget: func(workspace.Request) { r.forgotten++ }},
		queue:   r, states: map[workspace.Request]*state[int]{}, running: map[logicalcluster.Name]int{},
		get: func(workspace.Request) (*corev1.ConfigMap, bool) {
			r.guard.Lock()
			defer r.guard.Unlock()
			return r.stored, r.stored != nil
		},
	}
	return r
}

func (r *rig) EnqueueAfter(_ workspace.Request, delay time.Duration) {
	r.guard.Lock()
	defer r.guard.Unlock()
	r.delays = append(r.delays, delay)
}

func (r *rig) edit(change func(*corev1.ConfigMap)) (needsReconcile bool) {
	r.guard.Lock()
	before, after := r.stored, r.stored.DeepCopy()
	after.ResourceVersion += "0"
	change(after)
	r.stored = after
	r.guard.Unlock()
	return r.changed(before, after)
}

func (r *rig) reconcile(ctx context.Context, t *testing.T) {
	t.Helper()
	_, err := r.Reconcile(ctx, request)
	require.NoError(t, err)
}

func TestAHangingPassFreesItsWorkerAndIsNotDoubled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, passes := make(chan struct{}), 0
		r := newRig(func(context.Context, *corev1.ConfigMap, *int) (time.Duration, error) {
			passes++
			<-answer
			return time.Hour, nil
		})
		start := time.Now()
		r.reconcile(t.Context(), t)
		r.reconcile(t.Context(), t)
		require.Equal(t, patience, time.Since(start))
		close(answer)
		synctest.Wait()
		require.Equal(t, 1, passes)
		require.Equal(t, []time.Duration{0}, r.delays, "the request that came meanwhile is repeated")
	})
}

func TestOnlyTheWritesOfOthersCauseAnotherPass(t *testing.T) {
	for own, want := range map[bool][]time.Duration{true: nil, false: {0}} {
		synctest.Test(t, func(t *testing.T) {
			var r *rig
			r = newRig(func(_ context.Context, obj *corev1.ConfigMap, _ *int) (time.Duration, error) {
				r.edit(func(stored *corev1.ConfigMap) {
					if own {
						obj.ResourceVersion = stored.ResourceVersion
					}
				})
				return 0, nil
			})
			r.reconcile(t.Context(), t)
			require.Equal(t, want, r.delays)
			require.True(t, r.edit(func(*corev1.ConfigMap) {}))
		})
	}
}

func TestANewSpecInterruptsAPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(func(ctx context.Context, _ *corev1.ConfigMap, _ *int) (time.Duration, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		r.Interrupt = NewSpec
		r.reconcile(t.Context(), t)
		r.edit(func(*corev1.ConfigMap) {})
		synctest.Wait()
		require.Empty(t, r.delays)
		r.edit(func(stored *corev1.ConfigMap) { stored.Generation++ })
		synctest.Wait()
		require.Equal(t, []time.Duration{0}, r.delays)
	})
}

func TestOneWorkspaceHasOnlySoManyPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, started := make(chan struct{}), make(chan struct{}, 10)
		r := newRig(func(context.Context, *corev1.ConfigMap, *int) (time.Duration, error) {
			started <- struct{}{}
			<-answer
			return 0, nil
		})
		r.PerTenant, r.Exempt = 2, func(obj *corev1.ConfigMap) bool { return obj.Immutable != nil }
		try := func(cluster logicalcluster.Name, name string) (passes int) {
			_, err := r.Reconcile(t.Context(), workspace.Request{Cluster: cluster, Name: name})
			require.NoError(t, err)
			return len(started)
		}
		require.Equal(t, []int{1, 2, 2, 3}, []int{try("alice", "a"), try("alice", "b"), try("alice", "c"), try("bob", "a")})
		require.Equal(t, []time.Duration{firstRetry}, r.delays, "the one that had to wait is tried again")
		r.edit(func(stored *corev1.ConfigMap) { stored.Immutable = new(true) })
		require.Equal(t, 4, try("alice", "c"))
		close(answer)
		synctest.Wait()
		require.Empty(t, r.running)
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(func(context.Context, *corev1.ConfigMap, *int) (time.Duration, error) { return Backoff, nil })
		for i, seconds := range []float64{1, 2, 4, 8, 16, 32, 60, 60} {
			r.reconcile(t.Context(), t)
			require.InEpsilon(t, seconds, r.delays[i].Seconds(), 0.21)
		}
	})
}

func TestMemoryEndsWithTheObjectOrTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []int
		r := newRig(func(_ context.Context, _ *corev1.ConfigMap, passes *int) (time.Duration, error) {
			*passes++
			seen = append(seen, *passes)
			return 0, nil
		})
		term, lose := context.WithCancel(t.Context())
		r.reconcile(term, t)
		r.reconcile(term, t)
		r.edit(func(stored *corev1.ConfigMap) { stored.UID = "2" })
		r.reconcile(term, t)
		lose()
		synctest.Wait()
		r.reconcile(t.Context(), t)
		r.stored = nil
		r.reconcile(t.Context(), t)
		require.Equal(t, []int{1, 2, 1, 1}, seen)
		require.Equal(t, 3, r.forgotten)
		require.Empty(t, r.states)
	})
}

func TestAPanicIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(func(context.Context, *corev1.ConfigMap, *int) (time.Duration, error) { panic("boom") })
		_, err := r.Reconcile(t.Context(), request)
		require.ErrorContains(t, err, "boom")
	})
}
