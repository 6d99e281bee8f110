//go:build interop

package soak

import (
	"flag"
	"iter"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos/ordeal"
	"github.com/kcp-tender/tender/test/framework/trading"
)

var (
	duration = flag.Duration("duration", 0, "how long the faults last; the soak is skipped without it")
	pace     = flag.Duration("pace", 500*time.Millisecond, "the time between two new Bids on each of the two providers")
	size     = ordeal.Size{Tenants: 4, Lives: 48}
)

func TestMain(m *testing.M) { framework.Main(m) }

// TestSoak has two providers, since only a replica that is never killed can show a leak.
func TestSoak(t *testing.T) {
	if *duration <= 0 {
		t.Skip("use `make soak`")
	}
	random := ordeal.Random(t)
	fork := func() *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }
	forKilled, forSteady := fork(), fork()

	t.Run("killed", func(t *testing.T) {
		t.Parallel()
		stage := ordeal.NewStage(t, trading.NewFloor(t), size)
		kinds := append([]ordeal.Weather{ordeal.Crash, ordeal.Crash, ordeal.Crash}, ordeal.BadWeather...)
		t.Log(stage.Storm(forKilled, *pace, spells(forKilled, kinds)))
		stage.Settle()
	})
	t.Run("never killed", func(t *testing.T) {
		t.Parallel()
		stage := ordeal.NewStage(t, trading.NewFloor(t), size, "--pprof")
		stop := startSampling(t, stage.Replica, *duration)
		t.Log(stage.Storm(forSteady, *pace, spells(forSteady, ordeal.BadWeather)))
		samples := stop()
		stage.Settle()
		requireFlat(t, samples)
	})
}

// spells picks kinds of weather at random, until the time is over.
func spells(random *rand.Rand, kinds []ordeal.Weather) iter.Seq[ordeal.Weather] {
	return func(yield func(ordeal.Weather) bool) {
		for end := time.Now().Add(*duration); time.Now().Before(end); {
			if !yield(kinds[random.IntN(len(kinds))]) {
				return
			}
		}
	}
}
