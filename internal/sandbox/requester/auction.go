package requester

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/kcp-tender/tender/internal/market"
)

// ErrNoBids is an auction whose window closed without a bid.
var ErrNoBids = errors.New("no bid arrived within the window")

// Auction describes one RFP from its posting to its contract.
type Auction struct {
	RFP    RFPOptions
	Accept AcceptOptions
	// Bidders are the DIDs whose offerings are notified. If there are none, the window opens at the first bid.
	Bidders []string
	// Window is how long bids are collected once every bidder has answered. Zero takes the first bid at once.
	Window time.Duration
	// Enough closes the window early, when that many bids are in.
	Enough int
	// FallBack accepts the next bid when the winner answers 409. The reference requester gives up.
	FallBack bool
	// OnPosted is told of the RFP before anyone is notified.
	OnPosted func(rfp *market.Record)
}

// Result is how far an auction got.
type Result struct {
	RFP     *market.Record
	Notices []Notice
	// Bids are those that arrived within the window, in order.
	Bids []Bid
	// Refused are the bids that were accepted and answered 409.
	Refused  []Bid
	Contract *Contract
}

// Notice is the outcome of one submitRfp. It has a Reply or an Err.
type Notice struct {
	Offering Offering
	Reply    *Reply
	Err      error
}

// Run holds an auction. The first bid to arrive wins, as with the reference
// requester. On an error the result holds the steps that were done.
func (r *Requester) Run(ctx context.Context, auction Auction) (Result, error) {
	var result Result
	var err error
	if result.RFP, err = r.PostRFP(ctx, auction.RFP); err != nil {
		return result, err
	}
	if auction.OnPosted != nil {
		auction.OnPosted(result.RFP)
	}
	rfp := result.RFP.Ref()
	result.Notices = r.notifyAll(ctx, rfp, auction.RFP.payload().Collection(), auction.Bidders)
	if result.Bids, err = r.collect(ctx, rfp, auction); err != nil {
		return result, err
	}
	for _, bid := range result.Bids {
		result.Contract, err = r.Accept(ctx, bid, auction.Accept)
		if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Status != http.StatusConflict {
			break
		}
		result.Refused = append(result.Refused, bid)
		if !auction.FallBack {
			break
		}
	}
	return result, err
}

// notifyAll calls all bidders at once. One that cannot be reached does not spoil the auction.
func (r *Requester) notifyAll(ctx context.Context, rfp market.Ref, payloadNSID string, bidders []string) []Notice {
	var (
		mu      sync.Mutex
		notices []Notice
		calls   sync.WaitGroup
	)
	note := func(notice Notice) {
		mu.Lock()
		defer mu.Unlock()
		notices = append(notices, notice)
	}
	for _, did := range bidders {
		calls.Go(func() {
			offerings, err := r.Offerings(ctx, payloadNSID, did)
			if err != nil {
				note(Notice{Offering: Offering{DID: did}, Err: err})
			}
			for _, offering := range offerings {
				reply, err := r.SubmitRFP(ctx, offering.EndpointURL, rfp)
				note(Notice{offering, reply, err})
			}
		})
	}
	calls.Wait()
	return notices
}

func (r *Requester) collect(ctx context.Context, rfp market.Ref, auction Auction) ([]Bid, error) {
	if len(auction.Bidders) == 0 || auction.Window == 0 {
		if _, err := r.WaitForBids(ctx, rfp, 1); err != nil {
			return nil, err
		}
	}
	window, cancel := context.WithTimeout(ctx, auction.Window)
	defer cancel()
	bids, _ := r.bids.wait(window, rfp.URI, func(bids []Bid) bool { return auction.Enough > 0 && len(bids) >= auction.Enough })
	switch {
	case ctx.Err() != nil:
		return bids, fmt.Errorf("collecting bids on %s: %w", rfp.URI, context.Cause(ctx))
	case len(bids) == 0:
		return nil, ErrNoBids
	}
	return bids, nil
}
