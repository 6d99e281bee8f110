package ordeal

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
)

// A Mishap is what goes wrong at one effect.
type Mishap string

// The mishaps.
const (
	CrashBefore Mishap = "a crash before"
	CrashAfter  Mishap = "a crash after"
	LostRequest Mishap = "a lost request for"
	LostReply   Mishap = "a lost reply to"
	// Blindness is LostReply with every watch held back, so that nothing tells the replica what it did.
	Blindness Mishap = "stale caches and a lost reply to"
)

// Mishaps lists them all.
var Mishaps = []Mishap{CrashBefore, CrashAfter, LostRequest, LostReply, Blindness}

const (
	blindFor = 1500 * time.Millisecond
	// sharedRounds is how often a case runs beside others, whose crashes can make it skip its
	// effect, and soloRounds how often it then runs alone.
	sharedRounds, soloRounds = 3, 2
)

// A Case is one life with one mishap. With only a Script, it has none of its own.
type Case struct {
	Script *Script
	Mishap Mishap
	Effect string
}

func (c Case) String() string {
	if c.Mishap == "" {
		return "the " + c.Script.Name + " life"
	}
	return fmt.Sprintf("the %s life with %s %q", c.Script.Name, c.Mishap, c.Effect)
}

// Cases returns a case for each effect of each undisturbed life.
func (s *Stage) Cases(mishap Mishap) (cases []Case) {
	for _, script := range Scripts {
		_, effects := s.Undisturbed(script)
		for _, effect := range effects {
			cases = append(cases, Case{script, mishap, effect})
		}
	}
	return cases
}

// Endure lives through the cases. A case counts only once its mishap has struck.
func (s *Stage) Endure(cases []Case) {
	for range sharedRounds {
		cases = s.round(cases)
		s.t.Logf("%d cases missed their effect", len(cases))
	}
	for _, c := range cases {
		left := []Case{c}
		for range soloRounds {
			left = s.round(left)
		}
		assert.Empty(s.t, left, "the effect never came")
	}
}

func (s *Stage) round(cases []Case) (missed []Case) {
	struck := make([]bool, len(cases))
	var running sync.WaitGroup
	for i, c := range cases {
		buyer := <-s.idle
		running.Go(func() { struck[i] = s.live(buyer, c).struck.Load() })
	}
	running.Wait()
	s.awaitUp()
	for i, c := range cases {
		if !struck[i] && !s.t.Failed() {
			missed = append(missed, c)
		}
	}
	return missed
}

// meet is called before a request for the life is served, and again when it is done.
// It reports whether the request or its reply is to be lost.
func (l *life) meet(marks []string, done bool) (isLost bool) {
	l.stage.moves.Add(1)
	if done {
		l.noteEffect(marks)
	}
	isDue := done != (l.Mishap == CrashBefore || l.Mishap == LostRequest)
	if !slices.Contains(marks, l.Effect) || l.struck.Load() {
		return false
	}
	if l.Mishap == Blindness {
		// From before the write, whose news can be quicker than its reply.
		time.AfterFunc(blindFor, l.stage.line.HoldWatches().End)
	}
	if !isDue || l.struck.Swap(true) {
		return false
	}
	l.note("%s %s", l.Mishap, l.Effect)
	if l.Mishap == CrashBefore || l.Mishap == CrashAfter {
		l.stage.crash(longestGather)
	}
	return true
}

func (l *life) noteEffect(marks []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(marks, func(mark string) bool { return !l.marks[mark] }); i >= 0 {
		l.effects = append(l.effects, marks[i])
		l.diary = append(l.diary, entry{time.Now(), marks[i]})
	}
	for _, mark := range marks {
		l.marks[mark] = true
	}
}
