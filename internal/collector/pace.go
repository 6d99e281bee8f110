// Package collector paces Go's garbage collector for a process whose heap is mostly caches.
package collector

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A small heap may grow by leastGrowth between collections, so that few calls meet one.
// A large one may grow by leastPercent, since its memory counts for more than the CPU of a process that mostly waits.
const (
	leastGrowth  = 12 << 20
	leastPercent = 25
	mostPercent  = 200
)

// Pace sets the collector's percentage anew after each collection, for the rest of the process.
func Pace() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(live[0].Value.Uint64()))
	// A pointer keeps it out of the allocator's shared blocks, whose clean-ups may never run.
	runtime.AddCleanup(new(*byte), func(struct{}) { Pace() }, struct{}{})
}

func percentFor(live uint64) int {
	return int(min(max(100*leastGrowth/max(live, 1), leastPercent), mostPercent))
}
