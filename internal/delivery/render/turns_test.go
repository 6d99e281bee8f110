package render

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lasting is work that takes the given time, and counts its starts.
func lasting(length time.Duration, starts *int) attempt {
	return func(ctx context.Context) ([]byte, error) {
		*starts++
		select {
		case <-time.After(length):
			return []byte("done"), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func TestLongRendersLeaveRoomForBriefOnesAndStillFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newTurns(4, 2)
		var callers sync.WaitGroup
		starts := make([]int, 6)
		for i, tenant := range []logicalcluster.Name{"alice", "alice", "alice", "bob", "bob", "bob"} {
			callers.Go(func() {
				output, err := turns.take(t.Context(), tenant, lasting(time.Minute, &starts[i]))
				assert.NoError(t, err)
				assert.Equal(t, "done", string(output))
			})
		}
		synctest.Wait()

		for range 30 {
			asked := time.Now()
			_, err := turns.take(t.Context(), "carol", lasting(0, new(int)))
			require.NoError(t, err)
			require.LessOrEqual(t, time.Since(asked), 2*briefTime)
			time.Sleep(briefTime)
		}
		callers.Wait()
		require.ElementsMatch(t, []int{1, 2, 2, 1, 2, 2}, starts, "each tenant's first goes on, and the others start over once")
	})
}

func TestALongRenderGivesItsTurnBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newTurns(2, 2)
		impatient, cancel := context.WithTimeout(t.Context(), 2*briefTime)
		defer cancel()
		_, err := turns.take(impatient, "alice", lasting(time.Minute, new(int)))
		require.ErrorIs(t, err, context.DeadlineExceeded)

		var starts int
		for range 2 {
			_, err := turns.take(t.Context(), "bob", lasting(time.Minute, &starts))
			require.NoError(t, err)
		}
		require.Equal(t, 2, starts)
	})
}
