package bidder

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestASessionIsReusedRefreshedAndReplaced(t *testing.T) {
	p := meet(t)
	bidAndCount := func(logins, refreshes int) {
		t.Helper()
		p.buyer.FirstBid(t, p.offer(t))
		require.Equal(t, logins, p.Account.Calls(localmarket.CreateSession))
		require.Equal(t, refreshes, p.Account.Calls(localmarket.RefreshSession))
	}
	writes := p.Account.Calls(localmarket.Writes...)
	bidAndCount(1, 0)
	p.Patch(t, trading.Secret(""), `{"metadata":{"labels":{"team":"a"}}}`)
	p.edit(t, `{"bidLifetime":"10m"}`)
	bidAndCount(1, 0)
	require.Equal(t, writes+2, p.Account.Calls(localmarket.Writes...), "a bid and its terms take one call")

	require.NoError(t, p.Account.ExpireAccessTokens())
	bidAndCount(1, 1)
	require.NoError(t, p.Account.EndSessions())
	bidAndCount(2, 2)

	require.NoError(t, p.Account.SetPassword("a-new-one"))
	require.NoError(t, p.Account.EndSessions())
	rfp := p.offer(t)
	p.WaitBidder(t, api.ReasonLoginFailed)
	// A refused password is not tried again for far longer than a test waits.
	p.Patch(t, trading.Secret(""), `{"stringData":{"password":"a-new-one"}}`)
	p.buyer.FirstBid(t, rfp)
}

func TestA429IsHonouredUntilItsReset(t *testing.T) {
	p := meet(t)
	const pause = 6 * time.Second // Well above the first wait after any other failure.
	tries := make(chan time.Time, 16)
	p.Account.Inject(fault.Fault{Methods: localmarket.Writes, Times: cap(tries), Before: func(fault.Call) { tries <- time.Now() }})
	p.Account.Inject(fault.Fault{Methods: localmarket.Writes, Times: 1, Status: http.StatusTooManyRequests, RetryAfter: pause})

	first := p.offer(t)
	p.WaitBid(t, p.BidName(first), "a failed try", func(bid *api.Bid) bool { return bid.Status.PublishAttempts > 0 })
	second := p.offer(t)
	p.buyer.FirstBid(t, first)
	p.buyer.FirstBid(t, second)
	refusedAt, nextAt := <-tries, <-tries
	require.GreaterOrEqual(t, nextAt.Sub(refusedAt), pause-time.Second, "the reset is told in whole seconds")
}

func TestBiddingStopsWhileTheQuotaStillCoversAContract(t *testing.T) {
	p := meet(t)
	p.Account.SetLimits(localmarket.Limits{WritePoints: localmarket.Limit{Points: 30, Window: time.Hour}})
	rfp := p.offer(t)
	p.buyer.FirstBid(t, rfp)
	p.WaitReason(t, p.BidName(p.offer(t)), api.ConditionPublished, api.ReasonQuotaReserved)

	contract := p.buyer.Award(t, rfp)
	machine := p.WaitMachine(t, p.BidName(rfp))
	p.PatchStatus(t, machine, `{"status":{"phase":"Running","address":"192.0.2.7"}}`)
	heard[market.VMStarted](t, p, contract)
	heard[market.VMOnNetwork](t, p, contract)
	require.NoError(t, p.Client.Delete(t.Context(), machine))
	heard[market.VMDelete](t, p, contract)
	require.Len(t, p.Account.Records(market.NSIDBid), 1)
}

func TestAccountsThatMoveAreFollowed(t *testing.T) {
	p := meet(t)
	p.buyer.FirstBid(t, p.offer(t))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	second, err := trading.Shared(t).Market.AddPDS(listener)
	require.NoError(t, err)
	require.NoError(t, p.Account.MoveTo(second))
	require.NoError(t, p.buyer.Account.MoveTo(second))

	name, _ := p.win(t)
	p.WaitMachine(t, name)
	p.waitStatus(t, "the new PDS", func(s api.BidderStatus) bool { return s.PDS == second })
}

func TestKeysThatChangeAreFollowed(t *testing.T) {
	p := meet(t)
	p.buyer.FirstBid(t, p.offer(t))
	oldToken, err := p.buyer.Token(t.Context(), p.DID, market.NSIDSubmitRFP)
	require.NoError(t, err)
	require.NoError(t, p.Account.RotateKey())
	require.NoError(t, p.buyer.Account.RotateKey())

	// A DID is looked up again at most once in ten seconds.
	rfp := p.buyer.Post(t)
	framework.Eventually(t, "the new key is believed", func(context.Context) error {
		if reply := p.submit(t, rfp); reply.Status != http.StatusOK {
			return fmt.Errorf("the answer is %s", reply.Body)
		}
		return nil
	})
	p.buyer.Award(t, rfp)
	refused(t, p.submit(t, rfp, requester.WithToken(oldToken)), http.StatusUnauthorized)
}
