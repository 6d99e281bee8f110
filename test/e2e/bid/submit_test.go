package bid

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestSubmitsAreRetried(t *testing.T) {
	trader, buyer := meet(t)
	tries := make(chan time.Time, 2)
	buyer.Inject(fault.Fault{Times: 2, Before: func(fault.Call) { tries <- time.Now() }})
	buyer.Inject(fault.Fault{Times: 1, Status: http.StatusTooManyRequests, RetryAfter: 4 * time.Second})
	trader.Bid(t, "bid", buyer.Post(t))

	bid := trader.WaitReason(t, "bid", api.ConditionSubmitted, api.ReasonSubmitted)
	require.Equal(t, api.PhasePublished, bid.Status.Phase)
	require.EqualValues(t, 2, bid.Status.Submit.Attempts)
	require.Empty(t, bid.Status.Submit.LastError)
	require.Equal(t, bid.Status.Submit.LastAttemptAt, bid.Status.Submit.SubmittedAt)
	first, second := <-tries, <-tries
	require.Greater(t, second.Sub(first), 3*time.Second, "Retry-After outranks the backoff of 2 s")
	trader.WaitEvents(t, "bid", "SubmitRetrying", "Submitted")
}

func TestSubmitsThatCannotSucceedStop(t *testing.T) {
	trader, buyer := meet(t)
	buyer.Inject(fault.Fault{Status: http.StatusBadRequest})
	for name, tc := range map[string]struct{ endpoint, reason string }{
		"refused":    {"", api.ReasonRefused},
		"no-url":     {"ftp://example.invalid", api.ReasonUnresolvable},
		"no-service": {buyer.DID() + "#absent", api.ReasonUnresolvable},
	} {
		trader.Bid(t, name, buyer.Post(t, requester.RFPOptions{SubmitBid: tc.endpoint}))
		bid := trader.WaitReason(t, name, api.ConditionSubmitted, tc.reason)
		require.Equal(t, api.PhasePublished, bid.Status.Phase)
		require.Equal(t, tc.reason, bid.Status.Submit.Abandoned)
		require.NotEmpty(t, bid.Status.Submit.LastError)
	}
	require.Equal(t, 1, buyer.Calls(requester.SubmitBid))

	trader.Bid(t, "unasked", buyer.Post(t, requester.RFPOptions{NoSubmitBid: true}))
	bid := trader.WaitPhase(t, "unasked", api.PhasePublished)
	require.Nil(t, bid.Status.Submit)
	require.Empty(t, trading.Reason(bid.Status.Conditions, api.ConditionSubmitted))
}

func TestBidsOnADeadEndpointShareAProbe(t *testing.T) {
	trader, buyer := meet(t)
	const bids = 20
	buyer.Inject(fault.Fault{Times: 1, Status: http.StatusServiceUnavailable})
	// The second call is the probe. While it hangs, no other may be made.
	probe := buyer.Inject(fault.Fault{Hang: true})
	trader.Bid(t, "first", buyer.Post(t))
	trader.WaitReason(t, "first", api.ConditionSubmitted, api.ReasonRetrying)

	for i := range bids {
		trader.Bid(t, fmt.Sprint("bid-", i), buyer.Post(t))
	}
	for i := range bids {
		trader.WaitPhase(t, fmt.Sprint("bid-", i), api.PhasePublished)
	}
	// On a slow machine a probe may have timed out and been followed by another.
	require.Less(t, buyer.Calls(requester.SubmitBid), bids/2)

	probe.Clear()
	for i := range bids {
		trader.WaitReason(t, fmt.Sprint("bid-", i), api.ConditionSubmitted, api.ReasonSubmitted)
	}
}

func TestABidWaitsForItsRFPAndItsRepository(t *testing.T) {
	trader, buyer := meet(t)
	rfp := buyer.Post(t)
	unreadable := buyer.Account.Inject(fault.Fault{Methods: []string{localmarket.GetRecord}, Status: http.StatusBadGateway})
	unwritable := trader.Account.Inject(fault.Fault{Methods: localmarket.Writes, Collection: market.NSIDBid, Status: http.StatusBadGateway})
	trader.Bid(t, "bid", rfp)
	require.Contains(t, trader.WaitReason(t, "bid", api.ConditionPublished, api.ReasonRFPUnavailable).Status.Message, "502")

	unreadable.Clear()
	bid := trader.WaitReason(t, "bid", api.ConditionStalled, api.ReasonPublishFailed)
	require.Equal(t, api.PhaseDeciding, bid.Status.Phase)
	require.Contains(t, bid.Status.LastError, "502")

	unwritable.Clear()
	bid = trader.WaitPhase(t, "bid", api.PhasePublished)
	require.Equal(t, unwritable.Hits(), bid.Status.PublishAttempts)
	require.Empty(t, bid.Status.LastError)
	require.Equal(t, api.ReasonPublished, trading.Reason(bid.Status.Conditions, api.ConditionStalled))
}
