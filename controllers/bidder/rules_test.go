package bidder

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/trade"
)

var noon = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

func faulty(reason, message string) observation {
	return observation{standing: standing{fault: &trade.Fault{Cause: &trade.Cause{Reason: reason, Message: message}}}}
}

func inPhase(phase api.BidPhase, finishedAt api.Timestamp) *api.Bid {
	return &api.Bid{Status: api.BidStatus{Phase: phase, Timings: api.Timings{FinishedAt: finishedAt}}}
}

func TestConditions(t *testing.T) {
	for _, c := range []struct {
		bidder          api.Bidder
		seen            observation
		ready, offering string
	}{
		{ready: "True LoggedIn", offering: "True Advertised"},
		{bidder: api.Bidder{Spec: api.BidderSpec{Suspend: true}}, ready: "True LoggedIn", offering: "False Suspended"},
		{seen: observation{invalid: errors.New("typo")}, ready: "False InvalidRule", offering: "False InvalidRule"},
		{seen: faulty(api.ReasonLoginFailed, ""), ready: "False LoginFailed", offering: "Unknown NotReady"},
		{bidder: api.Bidder{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}, ready: "False Deleting", offering: "False Deleting"},
	} {
		var got []string
		for _, condition := range describe(&c.bidder, c.seen, noon).Conditions {
			got = append(got, string(condition.Status)+" "+condition.Reason)
		}
		require.Equal(t, []string{c.ready, c.offering}, got)
	}
}

func TestRFPsAreTakenWhileTheStatusLags(t *testing.T) {
	bidder := &api.Bidder{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
	require.False(t, isKnownUnready(bidder))
	bidder.Status = describe(bidder, faulty(api.ReasonLoginFailed, ""), noon)
	require.True(t, isKnownUnready(bidder))
	bidder.Generation++
	require.False(t, isKnownUnready(bidder))
}

func TestALastingOutageChangesNoStatus(t *testing.T) {
	bidder := &api.Bidder{}
	bidder.Status = describe(bidder, faulty(api.ReasonPDSUnreachable, "reset from port 1"), noon)
	require.Equal(t, bidder.Status, describe(bidder, faulty(api.ReasonPDSUnreachable, "reset from port 2"), noon.Add(time.Minute)))
	require.Equal(t, "refused", describe(bidder, faulty(api.ReasonLoginFailed, "refused"), noon).Conditions[0].Message)
}

func TestCountsAndWhatADeletedBidderWaitsFor(t *testing.T) {
	seen := observation{
		bids:         []*api.Bid{inPhase(api.PhaseDeciding, ""), inPhase(api.PhasePublished, ""), inPhase(api.PhaseWon, ""), inPhase(api.PhaseWon, "then")},
		reservations: []api.Reservation{{CPUs: 2, MemoryBytes: 4 << 30}},
	}
	status := describe(&api.Bidder{}, seen, noon)
	require.Equal(t, []int32{2, 2, 1}, []int32{status.OpenBids, status.Wins, status.InUse.Contracts})
	require.Equal(t, "4Gi", status.InUse.Memory.String())

	require.Equal(t, "2 of its Bids have not finished", unfinished(seen))
	require.Contains(t, unfinished(faulty(api.ReasonPDSUnreachable, "")), "offering")
	require.Empty(t, unfinished(observation{bids: seen.bids[:1]}))
}

func TestExpressionsAreCompiledOncePerGeneration(t *testing.T) {
	var cache programs
	bidder := &api.Bidder{ObjectMeta: metav1.ObjectMeta{UID: "a", Generation: 1}}
	first, err := cache.of(bidder)
	require.NoError(t, err)
	again, _ := cache.of(bidder)
	require.Same(t, first, again)
	bidder.Generation, bidder.Spec.Rules = 2, []api.Rule{{Name: "typo", Expression: "cpu"}}
	_, err = cache.of(bidder)
	require.ErrorContains(t, err, "typo")
}
