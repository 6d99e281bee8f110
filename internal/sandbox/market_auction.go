package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/internal/text"
)

// A large order is paced by the Bidders' answers, so that a slow machine only takes longer.
const (
	// callsAtOnce is how many RFPs are being announced or accepted at one time.
	callsAtOnce = 3
	// rfpsPerSecond is within what a Bidder takes from one caller.
	rfpsPerSecond = 10
	callTimeout   = time.Minute
)

func (m *marketPeer) postRFPs(ctx context.Context, order Order) (Outcomes, error) {
	if err := order.validate(); err != nil {
		return nil, err
	}
	outcomes := make(Outcomes, order.Count)
	pace := rate.NewLimiter(rfpsPerSecond, 1)
	if order.ByHand {
		pace.SetLimit(rate.Inf)
	}
	var windows sync.WaitGroup
	for i := range outcomes {
		if err := pace.Wait(ctx); err != nil {
			return nil, err
		}
		rfp, err := m.requester.PostRFP(ctx, requester.RFPOptions{VM: order.vm()})
		if err != nil {
			return nil, fmt.Errorf("posting RFP %d of %d: %w", i+1, order.Count, err)
		}
		outcome := &outcomes[i]
		outcome.RFP = socialweb.RecordRef(rfp.Ref())
		if order.ByHand {
			go m.acceptLateBid(rfp.Ref())
			continue
		}
		m.inTurn(func() { outcome.Notes = m.notify(m.life, rfp.Ref()) })
		windows.Go(func() {
			if m.holdWindow(outcome, order.Window); outcome.Bids == 0 {
				go m.acceptLateBid(rfp.Ref())
			}
		})
	}
	windows.Wait()
	return outcomes, nil
}

func (m *marketPeer) inTurn(call func()) {
	m.turns <- struct{}{}
	defer func() { <-m.turns }()
	call()
}

func (m *marketPeer) acceptInTurn(bid requester.Bid) (err error) {
	m.inTurn(func() { _, err = m.requester.Accept(m.life, bid, requester.AcceptOptions{}) })
	return err
}

// holdWindow waits for an RFP's window to close, accepts the first bid, and fills in the outcome.
func (m *marketPeer) holdWindow(outcome *Outcome, window time.Duration) {
	select {
	case <-time.After(window):
	case <-m.life.Done():
	}
	bids := m.requester.Bids(market.Ref(outcome.RFP))
	if outcome.Bids = len(bids); outcome.Bids == 0 {
		outcome.Notes = append(outcome.Notes, "the first bid within an hour wins")
	}
	for _, bid := range bids {
		name := m.tenantOf(bid.Repo())
		err := m.acceptInTurn(bid)
		if err == nil {
			outcome.Winner = name
			break
		}
		outcome.Notes = append(outcome.Notes, name+": "+text.Message(err.Error()))
		// Only a 409 says that this bid will never win. After anything else, a second accept could make two contracts.
		if refusal, ok := errors.AsType[*requester.Refusal](err); !ok || refusal.Status != http.StatusConflict {
			break
		}
	}
}

func (m *marketPeer) acceptLateBid(rfp market.Ref) {
	ctx, cancel := context.WithTimeout(m.life, openFor)
	defer cancel()
	bids, err := m.requester.WaitForBids(ctx, rfp, 1)
	if err != nil {
		return
	}
	if err := m.acceptInTurn(bids[0]); err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "The sandbox's requester could not accept a bid", "bid", bids[0].URI)
	}
}

// notify tells the tenants' Bidders of an RFP, all at once. It returns a note for each that will not bid.
func (m *marketPeer) notify(ctx context.Context, rfp market.Ref) (notes []string) {
	refusals := make([]error, len(tenantNames))
	var calls sync.WaitGroup
	// The first bid wins, so nobody may always be called first.
	for _, i := range rand.Perm(len(tenantNames)) {
		calls.Go(func() { refusals[i] = m.notifyTenant(ctx, tenantNames[i], rfp) })
	}
	calls.Wait()
	for i, err := range refusals {
		if err != nil {
			notes = append(notes, tenantNames[i]+": "+text.Message(err.Error()))
		}
	}
	return notes
}

func (m *marketPeer) notifyTenant(ctx context.Context, name string, rfp market.Ref) error {
	account, err := m.account(name)
	if err != nil {
		return err
	}
	offerings, err := m.requester.Offerings(ctx, market.NSIDVM, account.DID)
	if err != nil {
		return err
	}
	if len(offerings) == 0 {
		return errors.New("has no offering on the market")
	}
	reply, err := m.requester.SubmitRFP(ctx, offerings[0].EndpointURL, rfp)
	if err != nil {
		return err
	}
	var answer market.SubmitRFPOutput
	if err := reply.Decode(&answer); err != nil || answer.OK {
		return err
	}
	if len(answer.Violations) > 0 {
		answer.Error = answer.Violations[0].Message
	}
	return errors.New("declined: " + answer.Error)
}
