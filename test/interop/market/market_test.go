//go:build interop

// Package market trades with accounts on the official PDS.
package market

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
	"github.com/kcp-tender/tender/test/interop/pds"
)

func TestMain(m *testing.M) { framework.Main(m) }

// exchange is a running provider, and the official PDS that it trades on.
type exchange struct {
	*framework.Provider
	pds *pds.Server
}

// installing keeps two tests from installing the PDS at once.
var installing sync.Mutex

func newExchange(t *testing.T, options pds.Options) exchange {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	installing.Lock()
	server, err := pds.Start(ctx, options)
	installing.Unlock()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return exchange{framework.NewProvider(t, framework.WithExports(api.GroupName)), server}
}

func (e exchange) newTrader(t *testing.T, edits ...func(*api.BidderSpec)) (*trading.Trader, *pds.Account) {
	account, err := e.pds.CreateAccount(t.Context())
	require.NoError(t, err)
	trader := trading.NewTraderOf(t, e.Provider, e.NewTenant(t), account.DID, account.Password, edits...)
	trader.WaitBidder(t, api.ReasonLoggedIn)
	return trader, account
}

func (e exchange) newBuyer(t *testing.T) *trading.Buyer {
	account, err := e.pds.CreateAccount(t.Context())
	require.NoError(t, err)
	r, err := requester.Start(t.Context(), requester.Options{PLCURL: e.pds.PLCURL, DID: account.DID, Password: account.Password, CallTimeout: framework.Patience})
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return &trading.Buyer{Requester: r}
}

func TestThreeTenantsCompeteThroughTheFirehose(t *testing.T) {
	e := newExchange(t, pds.Options{})
	replica := e.Run(t, "--plc-url", e.pds.PLCURL, "--firehose", e.pds.FirehoseURL())
	framework.Eventually(t, "the firehose is connected", func(context.Context) error {
		if len(trading.Scrape(t, replica, "tender_firehose_connected 1")) == 0 {
			return errors.New("it is not")
		}
		return nil
	})
	competition := trading.Competition{Buyer: e.newBuyer(t), Overheard: true, NewTrader: func(edit func(*api.BidderSpec)) *trading.Trader {
		trader, _ := e.newTrader(t, edit)
		return trader
	}}
	competition.Run(t)
}

func TestTheLifecycle(t *testing.T) {
	e := newExchange(t, pds.Options{RateLimits: true})
	e.Run(t, "--plc-url", e.pds.PLCURL)
	trader, account := e.newTrader(t)
	buyer := e.newBuyer(t)
	offer := func(t *testing.T) (market.Ref, *api.Bid) {
		rfp := buyer.Post(t)
		_, err := buyer.Ask(t.Context(), trader.Endpoint, rfp)
		require.NoError(t, err)
		buyer.FirstBid(t, rfp)
		return rfp, trader.WaitPhase(t, trader.BidName(rfp), api.PhasePublished)
	}
	isGone := func(t *testing.T, ref market.Ref) bool {
		_, err := buyer.Network().Get(t.Context(), ref.Repo(), ref.Collection(), ref.RKey())
		return errors.Is(err, market.ErrNotFound)
	}

	t.Run("won", func(t *testing.T) {
		result, err := buyer.Run(trading.Patient(t), requester.Auction{Bidders: []string{trader.DID}})
		require.NoError(t, err)
		name, receipt := trader.BidName(result.RFP.Ref()), result.Contract.Receipt.Ref()
		again, err := buyer.DeliverAccept(t.Context(), trader.Endpoint, result.Contract.Accept)
		require.NoError(t, err)
		require.Equal(t, receipt, again.Receipt.Ref())

		machine := trader.WaitMachine(t, name)
		trader.PatchStatus(t, machine, `{"status":{"phase":"Running","address":"192.0.2.7"}}`)
		for _, kind := range []string{market.NSIDVMStarted, market.NSIDVMOnNetwork} {
			_, err := buyer.WaitForEvent(trading.Patient(t), receipt, kind)
			require.NoError(t, err, kind)
		}
		_, err = buyer.End(t.Context(), result.Contract)
		require.NoError(t, err)
		bid := trader.WaitBid(t, name, "finished, with the Bidder's own event", func(bid *api.Bid) bool { return bid.Finished() && len(bid.Status.Reports) == 3 })
		require.Equal(t, api.EndedOnRequest, bid.Status.Terminated.Reason)
		require.Equal(t, trader.DID, market.Ref{URI: bid.Status.Terminated.EventURI}.Repo())
		framework.WaitGone(t, trader.Client, machine)
	})
	t.Run("lost", func(t *testing.T) {
		rfp, bid := offer(t)
		buyer.AwardToRival(t, rfp)
		trader.WaitPhase(t, bid.Name, api.PhaseLost)
	})
	t.Run("expired", func(t *testing.T) {
		rfp, bid := offer(t)
		trader.Patch(t, bid, `{"spec":{"expiresAt":%q}}`, time.Now().Add(time.Second).Format(time.RFC3339Nano))
		trader.WaitPhase(t, bid.Name, api.PhaseExpired)
		_, err := buyer.Accept(t.Context(), buyer.FirstBid(t, rfp), requester.AcceptOptions{})
		require.ErrorContains(t, err, "BidClosed")
	})
	t.Run("withdrawn", func(t *testing.T) {
		rfp, bid := offer(t)
		offered := buyer.FirstBid(t, rfp)
		require.False(t, isGone(t, offered.Ref()))
		require.NoError(t, trader.Client.Delete(t.Context(), bid))
		framework.WaitGone(t, trader.Client, bid)
		require.True(t, isGone(t, offered.Ref()))
		require.True(t, isGone(t, offered.Fields.Payload))
	})
	t.Run("a changed app password", func(t *testing.T) {
		revoked := account.Password
		require.NoError(t, account.ChangePassword(t.Context()))
		store := func(password, reason string) {
			trader.Patch(t, trading.Secret(""), `{"stringData":{"password":%q}}`, password)
			trader.WaitBidder(t, reason)
		}
		// The session of the revoked password would go on until its access token expires, so it is ended first.
		store("", api.ReasonSecretInvalid)
		store(revoked, api.ReasonLoginFailed)
		store(account.Password, api.ReasonLoggedIn)
		rfp, _ := offer(t)
		buyer.Award(t, rfp)
	})
	t.Run("suspended", func(t *testing.T) {
		trader.Patch(t, trading.Bidder(""), `{"spec":{"suspend":true}}`)
		trader.WaitBidder(t, api.ReasonLoggedIn)
		offerings, err := buyer.Offerings(t.Context(), market.NSIDVM, trader.DID)
		require.NoError(t, err)
		require.Empty(t, offerings)
	})
}
