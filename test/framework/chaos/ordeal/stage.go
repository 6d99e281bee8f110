// Package ordeal takes Bids through whole lives while things go wrong, and
// requires each life to end as an undisturbed one does.
//
// A Stage is a real `tender run` behind a chaos.Proxy, with tenants and requesters.
// It first rehearses each Script with no faults, which gives the Outcome to
// compare with and the outside effects at which a Mishap can strike.
package ordeal

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// SeedVariable names the seed of every random choice. The default is a new one.
const SeedVariable = "TENDER_FAULT_SEED"

const (
	ttlSeconds = 1
	// A crash waits for other lives to reach their own crash points and share it: until
	// nothing has moved for a lull, but not so long that the held requests time out.
	shortestLull, longestGather = 200 * time.Millisecond, 6 * time.Second
)

// Random returns a test's source of chance, and logs how to get the same again.
// The seed fixes the choice and order of faults; the programs' own timing stays free.
func Random(t testing.TB) *rand.Rand {
	t.Helper()
	seed := uint64(rand.Uint32())
	if text := os.Getenv(SeedVariable); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, "%s must be a whole number", SeedVariable)
	}
	t.Logf("%s=%d", SeedVariable, seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// Size says how many tenants a Stage has, and how many lives can run on it at once.
type Size struct{ Tenants, Lives int }

// Stage is where lives are lived. Whatever breaks a rule on it fails its test.
type Stage struct {
	Replica *framework.Replica

	t       testing.TB
	line    *chaos.Line
	traders []*trading.Trader
	buyers  []*trading.Buyer
	// idle holds the requesters that no life is using.
	idle       chan *trading.Buyer
	rehearsals map[*Script]*life
	lives      sync.Map // The Bid's name -> *life
	// reserving is the set of lives that the latest write of their Bidder held capacity for.
	reserving sync.Map

	begun, polledWins, crashes atomic.Int64
	// stoppages moves on whenever the replica or kcp goes or comes back.
	stoppages atomic.Int64
	kcpIsDown atomic.Bool
	// moves counts the requests and replies of all lives.
	moves atomic.Int64

	restarting sync.Mutex
	// startTime is how long the latest start took, which tells how busy the machine is.
	startTime time.Duration

	mu sync.Mutex
	// nextKill closes when the crash that is being gathered has happened, and up when the replica is back after it.
	nextKill, up chan struct{}
}

// NewStage starts a stage on a floor that has no replica yet, and rehearses the scripts. The flags are the replica's.
func NewStage(t testing.TB, floor *trading.Floor, size Size, flags ...string) *Stage {
	t.Helper()
	s := &Stage{t: t, line: chaos.NewProxy(t, floor.Provider).NewLine(t), idle: make(chan *trading.Buyer, size.Lives), up: make(chan struct{})}
	close(s.up)
	s.Replica = floor.Run(t, append([]string{"--kubeconfig", s.line.Kubeconfig}, flags...)...)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	for range size.Tenants {
		trader := floor.NewTrader(t, func(spec *api.BidderSpec) {
			spec.BidLifetime, spec.BidTTLSeconds = &anHour, new(int32(ttlSeconds))
		})
		s.traders = append(s.traders, trader)
		s.watch(&watching, trader)
	}
	for range size.Lives {
		buyer := floor.NewBuyer(t)
		s.buyers = append(s.buyers, buyer)
		s.idle <- buyer
	}
	s.tapEffects()
	s.rehearse()
	return s
}

func (s *Stage) rehearse() {
	lives := make([]*life, len(Scripts))
	var running sync.WaitGroup
	for i, script := range Scripts {
		buyer := <-s.idle
		running.Go(func() { lives[i] = s.live(buyer, Case{Script: script}) })
	}
	running.Wait()
	require.False(s.t, s.t.Failed(), "the undisturbed lives failed")
	s.rehearsals = map[*Script]*life{}
	for i, script := range Scripts {
		s.rehearsals[script] = lives[i]
	}
}

// Undisturbed returns how a script ended with no faults, and the outside effects that it had.
func (s *Stage) Undisturbed(script *Script) (Outcome, []string) {
	l := s.rehearsals[script]
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.outcome, l.effects[:len(l.effects):len(l.effects)]
}

// crash returns once the replica has been killed. It is started again at once.
func (s *Stage) crash(gather time.Duration) {
	s.mu.Lock()
	if s.nextKill == nil {
		killed, up := make(chan struct{}), make(chan struct{})
		s.nextKill, s.up = killed, up
		go s.restart(gather, killed, up)
	}
	killed := s.nextKill
	s.mu.Unlock()
	<-killed
}

func (s *Stage) restart(gather time.Duration, killed, up chan struct{}) {
	s.restarting.Lock()
	defer s.restarting.Unlock()
	defer close(up)
	for end, seen := time.Now().Add(gather), int64(-1); time.Now().Before(end) && seen != s.moves.Load(); {
		seen = s.moves.Load()
		pause(s.t.Context(), min(max(shortestLull, s.startTime), time.Until(end)))
	}
	s.mu.Lock()
	s.nextKill = nil
	s.mu.Unlock()
	s.Replica.Kill()
	s.crashes.Add(1)
	s.stoppages.Add(1)
	close(killed)
	began := time.Now()
	s.Replica.Start(s.t)
	s.startTime = time.Since(began)
}

// awaitUp waits until the replica is ready and no crash is due.
func (s *Stage) awaitUp() {
	for waited := (chan struct{})(nil); ; <-waited {
		s.mu.Lock()
		up := s.up
		s.mu.Unlock()
		if up == waited {
			return
		}
		waited = up
	}
}

// Settle requires that, with every life over, nothing of them is left in kcp.
func (s *Stage) Settle() {
	s.t.Helper()
	s.awaitUp()
	s.t.Logf("%d lives, %d crashes, %d wins whose submitAccept went unanswered", s.begun.Load(), s.crashes.Load(), s.polledWins.Load())
	if s.t.Failed() {
		return
	}
	for _, trader := range s.traders {
		framework.WaitFor(s.t, trader.Client, trading.Bidder(""), "ready and idle", func(bidder *api.Bidder) bool {
			status := bidder.Status
			return trading.Reason(status.Conditions, api.ConditionReady) == api.ReasonLoggedIn &&
				status.OpenBids+status.Wins+status.InUse.Contracts == 0 && len(status.Reservations) == 0
		})
		var bids api.BidList
		var machines api.ComputeVMList
		framework.Eventually(s.t, "kcp lists the Bids", func(ctx context.Context) error { return trader.Client.List(ctx, &bids) })
		framework.Eventually(s.t, "kcp lists the ComputeVMs", func(ctx context.Context) error { return trader.Client.List(ctx, &machines) })
		require.Empty(s.t, bids.Items)
		require.Empty(s.t, machines.Items)
	}
	// A write that came late would show only now.
	for _, held := range s.lives.Range {
		if l, ok := held.(*life); ok {
			l.judge()
		}
	}
}
