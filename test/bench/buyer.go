package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/internal/workspace"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// longLife keeps a Bid from expiring during a later measurement.
var longLife = metav1.Duration{Duration: 6 * time.Hour}

// A buyer is the sandbox's requester.
type buyer struct{ *requester.Requester }

func (f *floor) newBuyer(ctx context.Context) (buyer, error) {
	account, err := f.market.CreateAccount("", "")
	if err != nil {
		return buyer{}, err
	}
	r, err := requester.StartLocal(ctx, f.market, account, requester.Options{CallTimeout: framework.Patience})
	if err == nil {
		framework.OnClose(r.Close)
	}
	return buyer{r}, err
}

// An offer is one tenant's answer to one RFP.
type offer struct {
	rfp market.Ref
	bid workspace.Request
	// asked is when submitRfp began, and submitted when submitBid arrived.
	asked, submitted time.Time
}

func (o offer) latency() time.Duration { return o.submitted.Sub(o.asked) }

// notify calls submitRfp, and requires a yes.
func (b buyer) notify(ctx context.Context, t *trading.Trader, rfp market.Ref) (offer, error) {
	o := offer{rfp: rfp, bid: workspace.Request{Cluster: t.Cluster, Name: t.BidName(rfp)}, asked: time.Now()}
	reply, err := b.SubmitRFP(ctx, t.Endpoint, rfp)
	if err != nil {
		return o, err
	}
	var answer market.SubmitRFPOutput
	if err := reply.Decode(&answer); err != nil {
		return o, err
	}
	if !answer.OK {
		return o, fmt.Errorf("the Bidder declined: %s", reply.Body)
	}
	return o, nil
}

// collect is notify, and then waits for the bid.
func (b buyer) collect(ctx context.Context, t *trading.Trader, rfp market.Ref) (offer, error) {
	o, err := b.notify(ctx, t, rfp)
	if err != nil {
		return o, err
	}
	bids, err := b.WaitForBids(ctx, rfp, 1)
	if err == nil {
		o.submitted = bids[0].ReceivedAt
	}
	return o, err
}

// ask posts a new RFP and collects a tenant's bid on it.
func (b buyer) ask(ctx context.Context, t *trading.Trader) (offer, error) {
	rfp, err := b.PostRFP(ctx, requester.RFPOptions{})
	if err != nil {
		return offer{}, err
	}
	return b.collect(ctx, t, rfp.Ref())
}

// turnDown accepts a rival's bid, and tells nobody.
func (b buyer) turnDown(ctx context.Context, o offer) (*market.Record, error) {
	rival := market.Ref{URI: market.URI("did:plc:rivalrivalrivalrivalriva", market.NSIDBid, o.rfp.RKey()), CID: o.rfp.CID}
	return b.WriteAccept(ctx, o.rfp, rival, requester.AcceptOptions{})
}
