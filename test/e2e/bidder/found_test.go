package bidder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestTheOfferingFollowsTheBidder(t *testing.T) {
	p := meet(t)
	offerings := func() []requester.Offering {
		found, err := p.buyer.Offerings(t.Context(), market.NSIDVM, p.DID)
		require.NoError(t, err)
		return found
	}
	require.Len(t, offerings(), 1)
	require.Equal(t, p.Endpoint, offerings()[0].EndpointURL)

	bidder := p.edit(t, `{"suspend":true}`)
	require.Equal(t, api.ReasonSuspended, trading.Reason(bidder.Status.Conditions, api.ConditionOffering))
	require.Empty(t, offerings())
	rfp := p.buyer.Post(t)
	require.Equal(t, market.SubmitRFPOutput{Error: "not taking RFPs"}, p.answer(t, rfp))
	p.hasNoBid(t, rfp)

	bidder = p.edit(t, `{"suspend":false}`)
	require.Equal(t, api.ReasonAdvertised, trading.Reason(bidder.Status.Conditions, api.ConditionOffering))
	require.Len(t, offerings(), 1)

	require.NoError(t, p.Client.Delete(t.Context(), bidder))
	framework.WaitGone(t, p.Client, bidder)
	require.Empty(t, offerings())
}

func TestAnRFPMakesOneBidHoweverOftenItComes(t *testing.T) {
	p := meet(t)
	rfp := p.buyer.Post(t)
	var calls errgroup.Group
	for range 8 {
		calls.Go(func() error {
			reply, err := p.buyer.SubmitRFP(t.Context(), p.Endpoint, rfp)
			if err != nil {
				return err
			}
			return reply.Decode(&market.SubmitRFPOutput{})
		})
	}
	require.NoError(t, calls.Wait())
	offered := p.buyer.FirstBid(t, rfp)
	require.Equal(t, offered.URI, p.answer(t, rfp).BidURI)

	record, err := p.buyer.Network().Fetch(t.Context(), rfp)
	require.NoError(t, err)
	_, otherCID, err := record.CIDs()
	require.NoError(t, err)
	require.NotEqual(t, rfp.CID, otherCID)
	require.Equal(t, offered.URI, p.answer(t, market.Ref{URI: rfp.URI, CID: otherCID}).BidURI, "the same RFP under its other CID")
	require.Len(t, p.bids(t), 1)
	require.Len(t, p.Account.Records(market.NSIDBid), 1)

	byHand := p.buyer.Post(t)
	p.Bid(t, "by-hand", byHand)
	p.buyer.FirstBid(t, byHand)
	require.True(t, p.answer(t, byHand).OK)
	p.hasNoBid(t, byHand)

	withdrawn := p.WaitPhase(t, p.BidName(rfp), api.PhasePublished)
	require.NoError(t, p.Client.Delete(t.Context(), withdrawn))
	framework.WaitGone(t, p.Client, withdrawn)
	framework.Eventually(t, "the RFP counts as answered", func(context.Context) error {
		if answer := p.answer(t, rfp); answer.Error != "RFP already answered" {
			return fmt.Errorf("the answer is %+v", answer)
		}
		return nil
	})
	p.hasNoBid(t, rfp)
}

func TestRFPsComeFromEitherFirehose(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	tenant, idle := floor.TraderIn(t, floor.NewTenant(t)), floor.TraderIn(t, floor.NewTenant(t), onlyMe)
	for name, url := range map[string]string{"subscribeRepos": floor.Market.FirehoseURL(), "Jetstream": floor.Market.JetstreamURL()} {
		t.Run(name, func(t *testing.T) {
			p := pair{tenant, floor.NewBuyer(t)}
			waitSubscribers(t, floor, 0)
			replica := floor.Run(t, "--firehose", url)
			defer replica.Stop(t)
			p.WaitBidder(t, api.ReasonLoggedIn)
			idle.WaitBidder(t, api.ReasonLoggedIn)
			waitSubscribers(t, floor, 1)

			stale := p.buyer.Post(t, requester.RFPOptions{CreatedAt: time.Now().Add(-time.Hour)})
			both := p.offer(t)
			p.buyer.FirstBid(t, both)

			outage := p.buyer.Account.Inject(fault.Fault{Methods: []string{localmarket.GetRecord}, Status: http.StatusBadGateway, Times: 1})
			overheard := p.buyer.Post(t)
			contract := p.buyer.Award(t, overheard)
			require.Equal(t, 1, outage.Hits())
			p.WaitMachine(t, p.BidName(overheard))

			// Neither the rival's accept nor the end of the contract is sent to the Bidder.
			p.buyer.AwardToRival(t, both)
			_, err := p.buyer.WriteEnd(t.Context(), contract.Receipt.Ref(), requester.Signed)
			require.NoError(t, err)
			p.WaitPhase(t, p.BidName(both), api.PhaseLost)
			p.WaitBid(t, p.BidName(overheard), "finished", (*api.Bid).Finished)

			shut := floor.Market.Inject(fault.Fault{Methods: []string{localmarket.Subscribe}, Hang: true})
			floor.Market.DropSubscribers()
			whileCutOff := p.buyer.Post(t)
			shut.Clear()
			p.buyer.FirstBid(t, whileCutOff)

			replica.Stop(t)
			whileStopped := p.buyer.Post(t)
			replica.Start(t)
			p.buyer.FirstBid(t, whileStopped)

			var answered []market.Ref
			for _, bid := range p.bids(t) {
				if bid.Spec.Requester == p.buyer.DID() {
					answered = append(answered, market.Ref(bid.Spec.RFP))
				}
			}
			require.ElementsMatch(t, []market.Ref{both, overheard, whileCutOff, whileStopped}, answered, "%s is stale", stale.URI)
			require.Empty(t, pair{Trader: idle}.bids(t), "an overheard RFP outside the scope leaves no Bid")
			waitSubscribers(t, floor, 1)
		})
	}
}

func waitSubscribers(t *testing.T, floor *trading.Floor, count int) {
	t.Helper()
	framework.Eventually(t, fmt.Sprintf("the firehose has %d connections", count), func(context.Context) error {
		if floor.Market.Subscribers() != count {
			return errors.New("it has another number")
		}
		return nil
	})
}
