package fair

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestPoolKeepsWorkersForOtherTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		pool := NewPool[string, int](3, 2)
		unblock := make(chan struct{})
		var mu sync.Mutex
		begun := map[string]int{}
		go pool.Run(ctx, func(tenant string, _ int) {
			mu.Lock()
			begun[tenant]++
			mu.Unlock()
			if tenant == "stuck" {
				<-unblock
			}
		})
		for i := range 10 {
			pool.Add("stuck", Urgent, i)
			pool.Add("quiet", Background, i)
		}
		synctest.Wait()
		require.Equal(t, map[string]int{"stuck": 2, "quiet": 10}, begun)
		require.Equal(t, 8, pool.Backlog("stuck"))

		close(unblock)
		synctest.Wait()
		require.Equal(t, 10, begun["stuck"])
		require.Empty(t, pool.backlog)
		require.Empty(t, pool.working)
	})
}

func TestEveryPriorityGetsTurns(t *testing.T) {
	var lanes Lanes[string, Priority]
	for priority := range priorities {
		for range 100 {
			lanes.Push("tenant", priority, priority)
		}
	}
	served := map[Priority]int{}
	for range 30 {
		priority, _ := lanes.Pop(func(string) bool { return true })
		served[priority]++
	}
	require.Equal(t, map[Priority]int{Immediate: 24, Urgent: 2, Background: 2, Spare: 2}, served)
}
