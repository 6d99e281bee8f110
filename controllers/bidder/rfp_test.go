package bidder

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

func TestANewBid(t *testing.T) {
	rfp := &decide.RFP{Record: &market.Record{URI: market.URI("did:web:buyer.example", market.NSIDRFP, "key")}}
	for _, c := range []struct {
		verdict       string
		ttl, wantTTL  int32
		wantFinalizer bool
	}{
		{api.VerdictAllow, 86400, 86400, true},
		{api.VerdictPending, 86400, 86400, false},
		{api.VerdictDeny, 86400, 600, false},
		{api.VerdictDeny, 5, 5, false},
	} {
		bidder := &api.Bidder{Spec: api.BidderSpec{BidTTLSeconds: &c.ttl}}
		bid := newBid("name", bidder, rfp, decide.Decision{Policy: api.Policy{Verdict: c.verdict}}, noon)
		require.Equal(t, c.wantTTL, *bid.Spec.TTLSecondsAfterFinished)
		require.Equal(t, c.wantFinalizer, len(bid.Finalizers) > 0)
		require.Equal(t, "did:web:buyer.example", bid.Spec.Requester)
		require.Equal(t, "2030-01-31T12:05:00.000Z", bid.Spec.ExpiresAt)
	}
}

func TestARequesterIsToldOnlyWhatIsMeantForIt(t *testing.T) {
	declinedBy := func(rule string) (market.SubmitRFPOutput, error) {
		return answer(api.BidSpec{Policy: api.Policy{Verdict: "Deny", Rule: rule, Message: "the detail"}}, "did:web:bidder.example")
	}
	for rule, tellsDetail := range map[string]bool{"rule size": true, "rule capacity": true, "approval": true, "capacity": false, "policy remote": false} {
		output, err := declinedBy(rule)
		require.NoError(t, err)
		require.False(t, output.OK)
		require.Equal(t, rule, output.Violations[0].PolicyID)
		require.Equal(t, tellsDetail, output.Violations[0].Message == "the detail", rule)
	}
	_, err := declinedBy("scope")
	require.Equal(t, xrpc.Errorf(http.StatusForbidden, "Forbidden", "scope filter declined"), err)
}

func TestOnlyAnOutageHasAnOverheardRFPTriedAgain(t *testing.T) {
	for _, err := range []error{trade.Outage(), errors.New("kcp is down"), trade.Unfetchable("RFP", errors.New("time-out"))} {
		require.True(t, isOutage(err), err)
	}
	for _, err := range []error{nil, trade.Unfetchable("RFP", market.ErrForged), xrpc.RateLimited(0, "full")} {
		require.False(t, isOutage(err), err)
	}
}
