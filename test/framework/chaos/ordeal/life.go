package ordeal

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// life is one Bid, from its RFP to its deletion.
type life struct {
	Case
	stage  *Stage
	trader *trading.Trader
	buyer  *trading.Buyer
	rfp    market.Ref
	name   string
	struck atomic.Bool

	// These belong to the script.
	offer   requester.Bid
	receipt market.Ref

	mu      sync.Mutex
	diary   []entry
	marks   map[string]bool
	effects []string
	// bid is the latest state that kcp has told of.
	bid    *api.Bid
	isGone bool
	// machines says of each ComputeVM that the Bid has had whether it still exists.
	machines map[types.UID]bool
	// records holds each CID that has been seen at each key.
	records map[recordKey][]string
	outcome Outcome
}

type entry struct {
	at   time.Time
	text string
}

// live takes a case from start to end, and hands the requester back.
func (s *Stage) live(buyer *trading.Buyer, c Case) *life {
	defer func() { s.idle <- buyer }()
	ctx := s.t.Context()
	l := &life{
		Case: c, stage: s, buyer: buyer, trader: s.traders[int(s.begun.Add(1))%len(s.traders)],
		marks: map[string]bool{}, machines: map[types.UID]bool{}, records: map[recordKey][]string{},
	}
	if s.t.Failed() {
		return l // The first failures are the telling ones.
	}
	rfp, err := buyer.PostRFP(ctx, requester.RFPOptions{})
	if err != nil {
		l.fail("posting the RFP: %v", err)
		return l
	}
	l.rfp, l.name = rfp.Ref(), l.trader.BidName(rfp.Ref())
	s.lives.Store(l.name, l)
	for _, step := range c.Script.steps {
		if err := step(l, ctx); err != nil {
			l.fail("%v", err)
			return l
		}
	}
	l.judge()
	return l
}

func (l *life) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if text := fmt.Sprintf(format, args...); len(l.diary) == 0 || l.diary[len(l.diary)-1].text != text {
		l.diary = append(l.diary, entry{time.Now(), text})
	}
}

// fail fails the test, and tells the life's story.
func (l *life) fail(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var story strings.Builder
	for _, e := range l.diary {
		fmt.Fprintln(&story, e.at.UTC().Format(time.StampMilli), e.text)
	}
	last, _ := yaml.Marshal(l.bid) // What was decoded can be encoded.
	l.stage.t.Errorf("%s, %s: %s\n%slast seen as\n%s", l.name, l.Case, fmt.Sprintf(format, args...), &story, last)
}

// persist repeats try until it succeeds. A life whose step never does is stuck, but
// only while the replica and kcp were left running.
func (l *life) persist(ctx context.Context, what string, try func(context.Context) error) error {
	for {
		stoppages := l.stage.stoppages.Load()
		switch err := kcp.Retry(ctx, framework.Patience, try); {
		case err == nil:
			return nil
		case ctx.Err() != nil, !l.stage.kcpIsDown.Load() && stoppages == l.stage.stoppages.Load():
			return fmt.Errorf("stuck before %s: %w", what, err)
		}
	}
}

var errNotYet = errors.New("not yet")

// until waits for something to be true of the life's history.
func (l *life) until(ctx context.Context, what string, holds func() bool) error {
	return l.persist(ctx, what, func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !holds() {
			return errNotYet
		}
		return nil
	})
}

// call makes one call to the Bidder, and reports whether it was answered with 200.
// No fault excuses a refusal: the requester would take it as final.
func (l *life) call(ctx context.Context, method string, send func(context.Context) (*requester.Reply, error)) bool {
	l.stage.awaitUp()
	ctx, cancel := context.WithTimeout(ctx, framework.Patience/2)
	defer cancel()
	reply, err := send(ctx)
	switch {
	case err != nil:
		l.note("%s: %v", method, err)
		return false
	case reply.Status == http.StatusServiceUnavailable:
		l.note("%s: %s", method, reply.Message)
		return false
	case reply.Status != http.StatusOK:
		l.fail("%s was refused with %d %s", method, reply.Status, reply.Body)
		return false
	}
	// The reply is an effect too. To the replica, one that the requester drops is one that was never sent.
	marks := []string{"reply to " + method}
	if l.meet(marks, false) {
		return false
	}
	return !l.meet(marks, true) || l.Mishap == CrashAfter
}
