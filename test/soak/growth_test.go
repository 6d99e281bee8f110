//go:build interop

package soak

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/test/framework"
)

const (
	sampleCount = 30
	// The growth that is put down to chance, and to bounded caches that are still filling.
	heapSlack      = 4 << 20
	goroutineSlack = 20
)

var (
	liveHeap   = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)$`)
	goroutines = regexp.MustCompile(`^goroutine profile: total (\d+)`)
)

type sample struct{ heapBytes, goroutines int }

// startSampling measures a replica evenly over a span of time, and logs each sample. stop returns them.
func startSampling(t *testing.T, replica *framework.Replica, span time.Duration) (stop func() []sample) {
	ctx, cancel := context.WithCancel(t.Context())
	var samples []sample
	done := make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(span / sampleCount)
		defer ticker.Stop()
		for start := time.Now(); len(samples) < sampleCount; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			s, err := measure(t.Context(), replica)
			if !assert.NoError(t, err) {
				return
			}
			samples = append(samples, s)
			t.Logf("%7s  live heap %5.1f MiB  goroutines %4d", time.Since(start).Round(time.Second), float64(s.heapBytes)/(1<<20), s.goroutines)
		}
	}()
	stop = func() []sample {
		cancel()
		<-done
		return samples
	}
	t.Cleanup(func() { stop() })
	return stop
}

func measure(ctx context.Context, replica *framework.Replica) (s sample, err error) {
	if s.heapBytes, err = figure(ctx, replica.OpsURL+"/debug/pprof/heap?gc=1&debug=1", liveHeap); err == nil {
		s.goroutines, err = figure(ctx, replica.OpsURL+"/debug/pprof/goroutine?debug=1", goroutines)
	}
	return s, err
}

func figure(ctx context.Context, url string, pattern *regexp.Regexp) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, framework.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	profile, err := io.ReadAll(reply.Body)
	if err != nil {
		return 0, err
	}
	match := pattern.FindSubmatch(profile)
	if match == nil {
		return 0, fmt.Errorf("%s answered %s without %s", url, reply.Status, pattern)
	}
	return strconv.Atoi(string(match[1]))
}

// requireFlat compares the last third of the run with the middle one: the first is for warming up.
// It takes the least of each, since faults pile work up for a while, but a leak lifts the floor.
func requireFlat(t *testing.T, samples []sample) {
	t.Helper()
	third := len(samples) / 3
	require.NotZero(t, third, "too few samples: let the soak run longer")
	middle, last := floorOf(samples[third:2*third]), floorOf(samples[2*third:])
	t.Logf("from the middle third to the last: live heap %+d KiB, goroutines %+d", (last.heapBytes-middle.heapBytes)>>10, last.goroutines-middle.goroutines)
	assert.LessOrEqual(t, last.heapBytes, middle.heapBytes+heapSlack, "memory grows")
	assert.LessOrEqual(t, last.goroutines, middle.goroutines+goroutineSlack, "goroutines grow")
}

func floorOf(samples []sample) sample {
	least := samples[0]
	for _, s := range samples {
		least = sample{min(least.heapBytes, s.heapBytes), min(least.goroutines, s.goroutines)}
	}
	return least
}
