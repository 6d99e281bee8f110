package requester_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
)

func TestAnAuctionFromRFPToTheEndOfItsContract(t *testing.T) {
	s := newScene(t)
	b, unreachable := s.newBidder(), s.newBidder()
	unreachable.account.Inject(fault.Fault{Methods: []string{localmarket.ListRecords}, Status: http.StatusBadGateway})

	result, err := s.Run(s.ctx, requester.Auction{Bidders: []string{b.DID(), unreachable.DID()}, Window: time.Millisecond})
	require.NoError(t, err)
	require.Len(t, result.Notices, 2)
	require.Len(t, result.Bids, 1)
	require.Equal(t, result.Bids[0].Ref(), result.Contract.Bid)
	receipt := result.Contract.Receipt.Ref()
	require.Equal(t, b.DID(), receipt.Repo())

	online, err := b.WriteEvent(s.ctx, receipt, market.VMOnNetwork{Address: "192.0.2.1"}, requester.Signed)
	require.NoError(t, err)
	require.NoError(t, b.Session().SubmitEvent(s.ctx, s.DID()+market.ServiceComputeEvent, online))
	require.NoError(t, b.Session().SubmitEvent(s.ctx, s.URL(), online))
	event, err := s.WaitForEvent(s.ctx, receipt, market.NSIDVMOnNetwork)
	require.NoError(t, err)
	require.Contains(t, string(event.Payload.Value), "192.0.2.1")
	require.Len(t, s.Events(receipt), 1)

	end, err := s.End(s.ctx, result.Contract)
	require.NoError(t, err)
	require.Equal(t, end.Ref(), <-b.ended)

	s.Forget(result.RFP.Ref())
	require.Empty(t, s.Bids(result.RFP.Ref()))
}

func TestTheFirstBidWinsUnlessItsBidderIsFull(t *testing.T) {
	for name, c := range map[string]struct {
		full, fallBack bool
		winner         int
	}{
		"room":               {winner: 0, fallBack: true},
		"full":               {winner: -1, full: true},
		"full, falling back": {winner: 1, full: true, fallBack: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			bidders := []*bidder{s.newBidder(), s.newBidder()}
			bidders[0].full.Store(c.full)
			result, err := s.Run(s.ctx, requester.Auction{Window: time.Hour, Enough: 2, FallBack: c.fallBack, OnPosted: func(rfp *market.Record) {
				for _, b := range bidders {
					require.NoError(t, b.bid(s.ctx, rfp.Ref()))
				}
			}})
			require.Equal(t, c.full, len(result.Refused) == 1)
			if c.winner < 0 {
				require.ErrorContains(t, err, "409 NoCapacity")
				require.Nil(t, result.Contract)
				return
			}
			require.NoError(t, err)
			require.Equal(t, bidders[c.winner].DID(), result.Contract.Receipt.Repo())
		})
	}
}

func TestWithNobodyNotifiedTheWindowOpensAtTheFirstBid(t *testing.T) {
	s := newScene(t)
	b := s.newBidder()
	submitted := make(chan error, 1)
	result, err := s.Run(s.ctx, requester.Auction{Window: time.Nanosecond, OnPosted: func(rfp *market.Record) {
		go func() { submitted <- b.bid(s.ctx, rfp.Ref()) }()
	}})
	require.NoError(t, <-submitted)
	require.NoError(t, err)
	require.Equal(t, b.DID(), result.Contract.Receipt.Repo())
}

func TestOnlyMatchingOfferingsAreNotified(t *testing.T) {
	s := newScene(t)
	other := requester.RFPOptions{Payload: market.VMStarted{}}
	result, err := s.Run(s.ctx, requester.Auction{RFP: other, Bidders: []string{s.newBidder().DID()}, Window: time.Nanosecond})
	require.ErrorIs(t, err, requester.ErrNoBids)
	require.Empty(t, result.Notices)
}

func TestARequesterCanHaveItsPDSSignItsTokens(t *testing.T) {
	s := newScene(t)
	account := s.newAccount()
	r, err := requester.Start(s.ctx, requester.Options{PLCURL: s.market.URL(), DID: account.DID, Password: account.Password()})
	require.NoError(t, err)
	defer r.Close()
	result, err := r.Run(s.ctx, requester.Auction{Bidders: []string{s.newBidder().DID()}})
	require.NoError(t, err)
	require.Contains(t, string(result.RFP.Value), r.URL())
	require.Equal(t, 2, account.Calls(localmarket.GetServiceAuth))
}
