package bid

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/trade"
)

const requesterDID = "did:plc:o3stzy6qojgmdtdzjq6tynqs"

var (
	start    = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	deadline = start.Add(time.Hour)

	published = facts{published: &publication{bid: ref(market.NSIDBid), endpoint: "https://requester.example"}}
	accepted  = facts{accept: new(ref(market.NSIDAccept))}
	outbid    = facts{rival: new(ref(market.NSIDAccept))}
	running   = contract(contractFacts{receipt: new(ref(market.NSIDReceipt)), confirmed: true, machine: machineIn(api.VMRunning)})
	endAsked  = contract(contractFacts{endRequest: &endRequest{ref(market.NSIDEvent), ref(market.NSIDVMDelete)}})
	gone      = contract(contractFacts{machineGone: true})
)

func ref(collection string) api.RecordRef {
	return api.RecordRef{URI: market.URI(requesterDID, collection, "key"), CID: "bafyreiehbqq5z3qm2v3lh5xjpmhp2nanomtnifqip6qrsdkstzwpigyx4q"}
}

func contract(f contractFacts) facts { return facts{contractFacts: f} }

func machineIn(phase api.ComputeVMPhase) *api.ComputeVM {
	return &api.ComputeVM{ObjectMeta: metav1.ObjectMeta{Name: "vm"}, Status: api.ComputeVMStatus{Phase: phase}}
}

// bidAfter returns a new Bid to which each of history happened at start.
func bidAfter(history ...facts) *api.Bid {
	bid := &api.Bid{ObjectMeta: metav1.ObjectMeta{UID: "uid", CreationTimestamp: metav1.NewTime(start)}, Spec: api.BidSpec{
		RFP: ref(market.NSIDRFP), Requester: requesterDID, Offer: api.Offer{Kind: api.OfferFree},
		Policy: api.Policy{Verdict: api.VerdictAllow}, ExpiresAt: deadline.Format(time.RFC3339),
	}}
	for _, f := range history {
		bid.Status = advance(bid, f, start)
	}
	return bid
}

func TestPhases(t *testing.T) {
	noRoom := facts{failure: trade.Because(api.ReasonNoCapacity, "full")}
	for name, tc := range map[string]struct {
		history []facts
		now     time.Time
		news    facts
		want    api.BidPhase
	}{
		"nothing new":                           {nil, start, facts{}, api.PhaseDeciding},
		"published":                             {nil, start, published, api.PhasePublished},
		"outbid while deciding":                 {nil, start, outbid, api.PhaseLost},
		"no win without a record":               {nil, start, accepted, api.PhaseDeciding},
		"a win whose record was not yet stored": {nil, start, facts{published: published.published, accept: accepted.accept}, api.PhaseWon},
		"an accept just in time":                {[]facts{published}, deadline.Add(-time.Millisecond), accepted, api.PhaseWon},
		"an accept at the deadline":             {[]facts{published}, deadline, accepted, api.PhaseExpired},
		"no room at the accept":                 {[]facts{published}, start, noRoom, api.PhaseFailed},
		"a win outlasts the deadline":           {[]facts{published, accepted}, deadline, outbid, api.PhaseWon},
		"a loss is final":                       {[]facts{published, outbid}, start, accepted, api.PhaseLost},
	} {
		require.Equal(t, tc.want, advance(bidAfter(tc.history...), tc.news, tc.now).Phase, name)
	}
}

func TestADeletedBidCannotWin(t *testing.T) {
	bid := bidAfter(published)
	bid.DeletionTimestamp = new(metav1.NewTime(start))
	require.Equal(t, api.PhasePublished, advance(bid, accepted, start).Phase)
}

func TestHowAContractEnds(t *testing.T) {
	limited := contract(contractFacts{terms: &api.BidderSpec{MaxContractDuration: &metav1.Duration{Duration: time.Minute}}})
	unlimited := contract(contractFacts{terms: &api.BidderSpec{}})
	uncollected := contract(contractFacts{receipt: running.receipt, machine: running.machine})
	for name, tc := range map[string]struct {
		state, news facts
		after       time.Duration
		want        string
	}{
		"on request":                    {running, endAsked, 0, api.EndedOnRequest},
		"the machine fails":             {running, contract(contractFacts{machine: machineIn(api.VMFailed)}), 0, api.EndedVMFailed},
		"the machine is gone":           {running, gone, 0, api.EndedVMDeleted},
		"no machine was made yet":       {facts{}, gone, 0, ""},
		"just before its limit":         {running, limited, time.Minute - time.Millisecond, ""},
		"at its limit":                  {running, limited, time.Minute, api.EndedTimeLimit},
		"confirmed, it has no limit":    {running, unlimited, 1000 * time.Hour, ""},
		"unconfirmed for under an hour": {uncollected, unlimited, 59 * time.Minute, ""},
		"unconfirmed for an hour":       {uncollected, unlimited, time.Hour, api.EndedNeverConfirmed},
	} {
		status := advance(bidAfter(published, accepted, tc.state), tc.news, start.Add(tc.after))
		got := ""
		if status.Terminated != nil {
			got = status.Terminated.Reason
		}
		require.Equal(t, tc.want, got, name)
		require.Equal(t, api.PhaseWon, status.Phase, name)
	}
}

func TestAWinFinishesOnlyWhenItsMachineIsGone(t *testing.T) {
	require.False(t, bidAfter(published, accepted, running, endAsked).Finished())
	bid := bidAfter(published, accepted, running, endAsked, gone)
	require.True(t, bid.Finished())
	require.Equal(t, api.ReasonComputeVMGone, reasonOf(bid.Status, api.ConditionComplete))
	require.Equal(t, api.ReasonNeverBound, reasonOf(bidAfter(published, accepted, endAsked, gone).Status, api.ConditionComplete))
}

func TestMissingReports(t *testing.T) {
	machine := machineIn(api.VMRunning)
	machine.Status.Address = "192.0.2.1"
	started, onNetwork := api.Report{Kind: api.ReportStarted}, api.Report{Kind: api.ReportOnNetwork, Address: "192.0.2.1"}
	told := func(report api.Report) facts { return contract(contractFacts{report: &report}) }
	missing := func(now time.Time, history ...facts) []api.Report {
		return missingReports(bidAfter(append([]facts{published, accepted, running}, history...)...).Status, machine, now)
	}
	require.Equal(t, []api.Report{started, onNetwork}, missing(start))
	require.Empty(t, missing(start, told(started), told(onNetwork)))
	require.Equal(t, []api.Report{onNetwork}, missing(start, told(started), told(api.Report{Kind: api.ReportOnNetwork, Address: "old"})))
	require.Equal(t, []api.Report{{Kind: api.ReportDelete}}, missing(start, endAsked))
	require.Empty(t, missing(start.Add(deliveryWindow), endAsked))
}

func TestRetriesBackOffUntilTheWindowIsOver(t *testing.T) {
	delivery := &api.Delivery{Endpoint: "https://requester.example"}
	for _, seconds := range []float64{2, 4, 8, 16, 32, 60, 60} {
		delivery = afterAttempt(*delivery, attempt{err: errors.New("down")}, "uid", start)
		wait := nextAttempt(delivery, "uid").Sub(start).Seconds()
		require.GreaterOrEqual(t, wait, seconds)
		require.Less(t, wait, seconds*1.2)
	}
	require.NotEqual(t, backoff(1, "one"), backoff(1, "other"), "Bids that fail together do not retry together")
	asked := afterAttempt(*delivery, attempt{err: errors.New("busy"), retryAfter: 90 * time.Second}, "uid", start)
	require.Equal(t, start.Add(90*time.Second), nextAttempt(asked, "uid"))

	bid := bidAfter(published, facts{submit: delivery})
	require.Equal(t, api.ReasonRetrying, reasonOf(advance(bid, facts{}, start.Add(deliveryWindow-time.Second)), api.ConditionSubmitted))
	over := advance(bid, facts{}, start.Add(deliveryWindow))
	require.Equal(t, api.ReasonWindowOver, reasonOf(over, api.ConditionSubmitted))
	require.Equal(t, api.PhasePublished, over.Phase)
}

func TestTheDigestOfASpecNeverChanges(t *testing.T) {
	// Stored Bids hold it: another value would mark them all as edited.
	require.Equal(t, "9ba20817f05b19bc", specDigest(bidAfter().Spec))
}

func TestAnyHistoryKeepsTheRules(t *testing.T) {
	news := []facts{{}, published, accepted, outbid, running, endAsked, gone,
		{failure: trade.Because(api.ReasonDuplicate, "twice")},
		{waiting: trade.Because(api.ReasonBidderNotReady, "later")},
		{submit: &api.Delivery{Endpoint: "https://requester.example", Attempts: 1}},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		bid, now := bidAfter(), start
		for range 12 {
			now = now.Add(time.Duration(random.IntN(15)) * time.Minute)
			f, before := news[random.IntN(len(news))], bid.DeepCopy()
			next := advance(bid, f, now)
			require.Equal(t, before, bid, "the rules change nothing that they are given")
			bid.Status = next

			if before.Status.Phase.Final() {
				require.Equal(t, before.Status.Phase, next.Phase)
			}
			if before.Finished() {
				require.Equal(t, before.Status.Timings.FinishedAt, next.Timings.FinishedAt)
			}
			require.Equal(t, next.Phase == api.PhaseWon, next.Accept != nil)
			require.Equal(t, next, advance(bid, facts{}, now), "a settled status causes no write")
		}
	}
}
