package ordeal

import (
	"context"
	"iter"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/test/framework/chaos"
)

const (
	shortestSpell, longestSpell = 500 * time.Millisecond, 2 * time.Second
	longestCalm                 = time.Second
	slowness                    = 700 * time.Millisecond
	// idleSpell is how long a spell that has disturbed nothing yet is kept up.
	idleSpell = time.Minute
)

// Weather is a fault that lasts for a while, and meets whatever lives are under way.
type Weather struct {
	Name string
	// Begin puts it in force. hits counts what it has disturbed so far.
	Begin func(s *Stage, random *rand.Rand) (hits func() int, end func())
}

// Crash kills the replica, wherever it has got to.
var Crash = Weather{"a crash", func(s *Stage, _ *rand.Rand) (func() int, func()) {
	s.crash(0)
	return func() int { return 1 }, s.awaitUp
}}

// RestartOf kills a kcp, calls whileDown, and starts it again.
func RestartOf(server *kcp.Server, whileDown func()) Weather {
	return Weather{"a restart of kcp", func(s *Stage, _ *rand.Rand) (func() int, func()) {
		s.kcpIsDown.Store(true)
		server.Kill()
		return func() int { return 1 }, func() {
			whileDown()
			require.NoError(s.t, server.Start(s.t.Context()))
			s.stoppages.Add(1)
			s.kcpIsDown.Store(false)
		}
	}}
}

// Calm disturbs nothing, and lets lives get under way.
var Calm = Weather{"calm", func(*Stage, *rand.Rand) (func() int, func()) { return func() int { return 1 }, func() {} }}

var (
	slow    = fault.Fault{Delay: slowness}
	absent  = fault.Fault{Disconnect: true}
	failing = fault.Fault{Status: http.StatusInternalServerError}
	mute    = fault.Fault{DropReply: true}
)

// BadWeather is every kind but Crash.
var BadWeather = []Weather{
	watchOutage("stale caches", (*chaos.Line).HoldWatches),
	watchOutage("cut watches", (*chaos.Line).CutWatches),
	always("a slow kcp", onKCP, slow),
	sometimes("a flaky kcp", onKCP, failing, mute),
	always("a slow PDS", onPDS, slow),
	sometimes("a flaky PDS", onPDS, failing, mute),
	always("an absent PDS", onPDS, absent),
	always("a slow requester", onRequesters, slow),
	sometimes("a flaky requester", onRequesters, failing, mute),
	always("an absent requester", onRequesters, absent),
}

func watchOutage(name string, begin func(*chaos.Line, ...string) *chaos.Outage) Weather {
	// Caches that lag behind each other are worse than all lagging alike.
	choices := [][]string{nil, {"bids"}, {"computevms"}, {"bids", "bidders"}, {"computevms", "bidders"}}
	return Weather{name, func(s *Stage, random *rand.Rand) (func() int, func()) {
		outage := begin(s.line, choices[random.IntN(len(choices))]...)
		return outage.Hits, outage.End
	}}
}

// A target is where a fault goes, and which methods it meets there.
type target struct {
	*fault.Injector
	methods []string
}

func onKCP(s *Stage) []target { return []target{{Injector: &s.line.Injector}} }

// onPDS spares the directory, and the requesters' own writes, which are the scripts' steps.
func onPDS(s *Stage) (targets []target) {
	reads := []string{localmarket.GetRecord, localmarket.ListRecords}
	all := append([]string{localmarket.CreateSession, localmarket.RefreshSession, localmarket.GetSession, localmarket.GetServiceAuth}, reads...)
	all = append(all, localmarket.Writes...)
	for _, trader := range s.traders {
		targets = append(targets, target{&trader.Account.Injector, all})
	}
	for _, buyer := range s.buyers {
		targets = append(targets, target{&buyer.Account.Injector, reads})
	}
	return targets
}

func onRequesters(s *Stage) (targets []target) {
	for _, buyer := range s.buyers {
		targets = append(targets, target{Injector: &buyer.Injector})
	}
	return targets
}

func always(name string, where func(*Stage) []target, f fault.Fault) Weather {
	return injected(name, where, 1, f)
}

func sometimes(name string, where func(*Stage) []target, faults ...fault.Fault) Weather {
	return injected(name, where, 0.3, faults...)
}

func injected(name string, where func(*Stage) []target, chance float64, faults ...fault.Fault) Weather {
	return Weather{name, func(s *Stage, random *rand.Rand) (func() int, func()) {
		var inForce []*fault.Injected
		for _, target := range where(s) {
			for _, f := range faults {
				dice := rand.New(rand.NewPCG(random.Uint64(), 0)) // One each, as each Injector has its own lock.
				f.Methods, f.Match = target.methods, func(fault.Call) bool { return dice.Float64() < chance }
				inForce = append(inForce, target.Inject(f))
			}
		}
		hits := func() (total int) {
			for _, f := range inForce {
				total += f.Hits()
			}
			return total
		}
		return hits, func() {
			for _, f := range inForce {
				f.Clear()
			}
		}
	}}
}

// Storm begins a life of a random kind at each pace, while the spells of weather follow each
// other. It returns when the last life is over, with what each kind of weather has disturbed.
func (s *Stage) Storm(random *rand.Rand, pace time.Duration, spells iter.Seq[Weather]) map[string]int {
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	choice := rand.New(rand.NewPCG(random.Uint64(), 0))
	running.Go(func() {
		for pause(ctx, pace) {
			select {
			case buyer := <-s.idle:
				c := Case{Script: Scripts[choice.IntN(len(Scripts))]}
				running.Go(func() { s.live(buyer, c) })
			case <-ctx.Done():
			}
		}
	})

	disturbed := map[string]int{}
	for weather := range spells {
		if s.t.Failed() || !pause(ctx, time.Duration(random.Int64N(int64(longestCalm)))) {
			break
		}
		hits, end := weather.Begin(s, random)
		pause(ctx, shortestSpell+time.Duration(random.Int64N(int64(longestSpell-shortestSpell))))
		for giveUp := time.Now().Add(idleSpell); hits() == 0 && time.Now().Before(giveUp); {
			pause(ctx, shortestSpell)
		}
		end()
		disturbed[weather.Name] += hits()
	}
	return disturbed
}

// pause paces the load and the weather. No result is waited for by time.
func pause(ctx context.Context, length time.Duration) (goOn bool) {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
