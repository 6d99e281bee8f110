package workspace

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/fair"
)

// request reads "a1" as object a1 in cluster a.
func request(name string) Request { return Request{Cluster: logicalcluster.Name(name[:1]), Name: name} }

func urgent(Request) fair.Priority { return fair.Urgent }

func take(q *queue) string {
	req, _ := q.Get()
	return req.Name
}

func TestQueueCapsEachTenantsWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue("test", 2, urgent)
		for _, name := range strings.Fields("a1 a2 a3 a4 b1") {
			q.Add(request(name))
		}
		require.Equal(t, []string{"a1", "b1", "a2"}, []string{take(q), take(q), take(q)})

		next := make(chan string, 1)
		go func() { next <- take(q) }()
		synctest.Wait()
		require.Empty(t, next, "tenant a already has two workers")
		q.Done(request("a1"))
		require.Equal(t, "a3", <-next)
	})
}

func TestQueueHandsOutARequestOnceAtATime(t *testing.T) {
	q := newQueue("test", 4, urgent)
	q.Add(request("a1"))
	q.Add(request("a1"))
	require.Equal(t, 1, q.Len())

	take(q)
	q.Add(request("a1"))
	require.Zero(t, q.Len(), "it is being worked on")
	q.Done(request("a1"))
	require.Equal(t, "a1", take(q))
	q.Done(request("a1"))
	require.Empty(t, q.items)
	require.Empty(t, q.working)
}

func TestQueueMovesARequestUpWhenItBecomesUrgent(t *testing.T) {
	priority := fair.Background
	q := newQueue("test", 4, func(Request) fair.Priority { return priority })
	q.Add(request("a1"))
	q.Add(request("a2"))
	priority = fair.Urgent
	q.Add(request("a2"))
	require.Equal(t, []string{"a2", "a1"}, []string{take(q), take(q)})
	require.Zero(t, q.Len())
}

func TestQueueKeepsTheSoonestDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue("test", 4, urgent)
		start := time.Now()
		for _, delay := range []time.Duration{time.Hour, time.Second, time.Minute} {
			q.AddAfter(request("a1"), delay)
		}
		take(q)
		require.Equal(t, time.Second, time.Since(start))
		q.Done(request("a1"))
		require.Empty(t, q.items, "the later delays are forgotten")

		go q.ShutDown()
		_, closed := q.Get()
		require.True(t, closed)
	})
}
