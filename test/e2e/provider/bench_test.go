package provider

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/test/framework"
)

// BenchmarkStoredObjectCheck tries objects of about 1 KiB, spread over two shards of a kcp of its
// own, against a new schema. Its peak-heap-MiB must not grow with their number.
func BenchmarkStoredObjectCheck(b *testing.B) {
	on := framework.On(framework.NewKCP(b, 2))
	ws := framework.NewWorkspace(b, on, framework.OnShard(0))
	_, err := provider.Publish(patient(b), ws.Config, publishOptions(b, crd("Widget", size, color)))
	require.NoError(b, err)
	tenants := []*framework.Workspace{newTenant(b, ws, shop, on, framework.OnShard(0)), newTenant(b, ws, shop, on, framework.OnShard(1))}

	opts := publishOptions(b, crd("Widget", smallSize, color))
	opts.DryRun, opts.AllowBreaking = true, true
	stored := 0
	for _, objects := range []int{1_000, 10_000} {
		for _, tenant := range tenants {
			storeWidgets(b, tenant, stored/len(tenants), objects/len(tenants))
		}
		stored = objects
		b.Run(fmt.Sprintf("objects=%d", objects), func(b *testing.B) {
			var pages atomic.Int32
			cfg, peak := countPages(ws.Config, &pages), watchHeap()
			for b.Loop() {
				change, err := provider.Publish(b.Context(), cfg, opts)
				require.NoError(b, err)
				require.Equal(b, objects, change.Resources[0].Tried)
			}
			b.ReportMetric(float64(peak())/(1<<20), "peak-heap-MiB")
			b.ReportMetric(float64(pages.Load())/float64(b.N), "pages/op")
		})
	}
}

// watchHeap samples the live heap until the function that it returns is called for the largest sample.
func watchHeap() (peak func() uint64) {
	// The figure moves only when the collector runs, so have it run often.
	percent := debug.SetGCPercent(25)
	runtime.GC()
	stop, result := make(chan struct{}), make(chan uint64)
	go func() {
		sample, largest := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for tick := time.Tick(2 * time.Millisecond); ; {
			select {
			case <-tick:
				metrics.Read(sample)
				largest = max(largest, sample[0].Value.Uint64())
			case <-stop:
				result <- largest
				return
			}
		}
	}()
	return func() uint64 {
		defer debug.SetGCPercent(percent)
		close(stop)
		return <-result
	}
}
