package replicas_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

const (
	auctionEvery = time.Second
	maxAuctions  = 1000
)

func TestARollingUpgradeLosesNoAccept(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	front := newBalancer(t, floor.PublicURL)
	start := func() *framework.Replica {
		replica := floor.Run(t, "--listen", framework.FreeAddress(t), "--shutdown-delay=10s")
		front.follow(t, replica)
		return replica
	}
	first := start()
	buyer := floor.NewBuyer(t)
	trader := floor.NewTrader(t, func(spec *api.BidderSpec) { spec.Capacity.Contracts = new(int32(maxAuctions)) })
	// One that starts after the tenant is ready only once it knows the Bidder.
	old := []*framework.Replica{first, start()}

	var won []market.Ref
	var lost error
	enough, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		won, lost = holdAuctions(t.Context(), buyer, trader, enough)
	}()
	awaitAccept := func(replica *framework.Replica) {
		before := front.acceptsSentTo(replica)
		framework.Eventually(t, "an accept goes to "+replica.URL, func(context.Context) error {
			select {
			case <-ended:
				t.Fatalf("the auctions ended after %d: %v", len(won), lost)
			default:
			}
			if front.acceptsSentTo(replica) == before {
				return errors.New("none has")
			}
			return nil
		})
	}

	for _, replica := range old {
		successor := start()
		awaitAccept(replica)
		replica.Stop(t)
		awaitAccept(successor)
	}
	close(enough)
	<-ended
	require.NoError(t, lost)
	t.Logf("%d accepts were answered with a receipt", len(won))

	for _, rfp := range won {
		trader.WaitMachine(t, trader.BidName(rfp))
	}
	var machines api.ComputeVMList
	require.NoError(t, trader.Client.List(t.Context(), &machines))
	require.Len(t, machines.Items, len(won))
}

// holdAuctions awards one RFP after another to the trader, until there are enough or any step fails.
func holdAuctions(ctx context.Context, buyer *trading.Buyer, trader *trading.Trader, enough <-chan struct{}) (won []market.Ref, _ error) {
	pace := time.NewTicker(auctionEvery)
	defer pace.Stop()
	for range maxAuctions {
		rfp, err := holdAuction(ctx, buyer, trader)
		if err != nil {
			return won, err
		}
		won = append(won, rfp)
		select {
		case <-enough:
			return won, nil
		case <-pace.C:
		}
	}
	return won, fmt.Errorf("the upgrade outlasted %d auctions", maxAuctions)
}

func holdAuction(ctx context.Context, buyer *trading.Buyer, trader *trading.Trader) (market.Ref, error) {
	ctx, cancel := context.WithTimeout(ctx, framework.Patience)
	defer cancel()
	record, err := buyer.PostRFP(ctx, requester.RFPOptions{})
	if err != nil {
		return market.Ref{}, err
	}
	rfp := record.Ref()
	reply, err := buyer.SubmitRFP(ctx, trader.Endpoint, rfp)
	if err == nil {
		err = reply.Decode(&market.SubmitRFPOutput{})
	}
	if err != nil {
		return rfp, fmt.Errorf("submitRfp: %w", err)
	}
	bids, err := buyer.WaitForBids(ctx, rfp, 1)
	if err != nil {
		return rfp, fmt.Errorf("waiting for the bid: %w", err)
	}
	if _, err := buyer.Accept(ctx, bids[0], requester.AcceptOptions{}); err != nil {
		return rfp, fmt.Errorf("submitAccept: %w", err)
	}
	return rfp, nil
}
