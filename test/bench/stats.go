package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// percentile returns the smallest sample that at least p percent of the samples do not exceed.
func percentile(samples []time.Duration, p float64) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(0, int(math.Ceil(p*float64(len(sorted))/100))-1)]
}

func ratio[T ~int64 | ~int | ~float64](a, b T) float64 { return float64(a) / float64(b) }

func ms(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
}

func mib(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
