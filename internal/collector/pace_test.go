package collector

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestThePaceFollowsTheLiveHeap(t *testing.T) {
	settlesAt := func(want uint64) {
		t.Helper()
		require.Eventually(t, func() bool {
			runtime.GC()
			percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(percent)
			return percent[0].Value.Uint64() == want
		}, time.Minute, 10*time.Millisecond)
	}
	Pace()
	settlesAt(mostPercent)
	cache := make([]byte, 100<<20)
	settlesAt(leastPercent)
	runtime.KeepAlive(cache)
	settlesAt(mostPercent)
	require.Equal(t, 50, percentFor(2*leastGrowth))
}
