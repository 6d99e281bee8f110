package bidder

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

const kcpWrites = `tender_kcp_requests_total\{.*verb="write"\} .*`

// standBy starts a replica that does not lead, so that its only writes are those that calls cause.
func standBy(t *testing.T, floor *trading.Floor, flags ...string) (replica *framework.Replica, withoutWrites func(func())) {
	replica = floor.Run(t, flags...)
	return replica, func(calls func()) {
		t.Helper()
		before := trading.Scrape(t, replica, kcpWrites)
		require.NotEmpty(t, before, "an earlier call should have made a Bid")
		calls()
		require.Equal(t, before, trading.Scrape(t, replica, kcpWrites))
	}
}

// rfpFor posts an RFP whose payload is written without the checks that Tender's own code makes.
func rfpFor(t *testing.T, buyer *trading.Buyer, field string, value any) market.Ref {
	payload, err := buyer.Account.Put(market.NSIDVM, "", map[string]any{"$type": market.NSIDVM, field: value})
	require.NoError(t, err)
	rfp, err := buyer.Write(t.Context(), market.RFP{Payload: market.Ref{URI: payload.URI, CID: payload.CID}}, requester.Signed)
	require.NoError(t, err)
	return rfp.Ref()
}

// unknownCaller returns the nth token of a DID that the sandbox's directory lacks.
func unknownCaller(n int, audience string) string {
	encode := base64.RawURLEncoding.EncodeToString
	did := fmt.Sprintf("did:plc:%s%c%c", strings.Repeat("a", 22), 'a'+n/26, 'a'+n%26)
	claims := fmt.Appendf(nil, `{"iss":%q,"aud":%q,"lxm":%q,"exp":%d}`, did, audience, market.NSIDSubmitRFP, time.Now().Add(30*time.Minute).Unix())
	return encode([]byte(`{"alg":"ES256K"}`)) + "." + encode(claims) + "." + encode(make([]byte, 64))
}

func TestLimits(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	floor.Run(t)
	tenant, neighbour := meetOn(t, floor), meetOn(t, floor)

	t.Run("calls", func(t *testing.T) {
		replica, withoutWrites := standBy(t, floor, "--call-rate", "0.0001")
		p, second := tenant.at(replica), pair{tenant.Trader, floor.NewBuyer(t)}.at(replica)
		p.offer(t)
		withoutWrites(func() {
			reply := refused(t, p.submit(t, p.buyer.Post(t)), http.StatusTooManyRequests)
			require.Contains(t, reply.Message, "calls from this caller")
			require.NotEmpty(t, reply.Header.Get("Retry-After"))
			require.Contains(t, refused(t, second.submit(t, second.buyer.Post(t)), http.StatusTooManyRequests).Message, "calls to this Bidder")
		})
		pair{neighbour.Trader, p.buyer}.at(replica).offer(t)
	})

	replica, withoutWrites := standBy(t, floor, "--max-market-bids", "3")
	p := tenant.at(replica)
	p.offer(t)

	t.Run("sizes", func(t *testing.T) {
		withoutWrites(func() {
			reply, err := p.buyer.Call(t.Context(), p.Endpoint, market.NSIDSubmitRFP, bytes.Repeat([]byte(" "), 64<<10+1))
			require.NoError(t, err)
			refused(t, reply, http.StatusRequestEntityTooLarge)

			var deep any = "bottom"
			for range market.MaxRecordDepth + 1 {
				deep = []any{deep}
			}
			for _, value := range []any{deep, strings.Repeat("x", market.MaxRecordBytes), strings.Repeat("x", 3*market.MaxRecordBytes)} {
				require.Contains(t, refused(t, p.submit(t, rfpFor(t, p.buyer, "extra", value)), http.StatusRequestEntityTooLarge).Message, "limit")
			}
		})
	})

	t.Run("tokens", func(t *testing.T) {
		stranger := pair{p.Trader, floor.NewBuyer(t)}
		rfp := stranger.buyer.Post(t)
		lookUps := stranger.buyer.Account.Calls(localmarket.ResolveDID, localmarket.GetRecord)
		withoutWrites(func() {
			for why, token := range map[string]requester.TokenOption{
				"Bearer":    requester.WithToken(""),
				"not a JWT": requester.WithToken("nonsense"),
				"lxm":       requester.WithMethod(market.NSIDSubmitAccept),
				"aud":       requester.WithAudience(neighbour.DID),
				"expired":   requester.WithExpiry(time.Now().Add(-time.Second)),
			} {
				require.Contains(t, refused(t, stranger.submit(t, rfp, token), http.StatusUnauthorized).Message, why)
			}
			refused(t, p.submit(t, rfp), http.StatusForbidden)
		})
		require.Equal(t, lookUps, stranger.buyer.Account.Calls(localmarket.ResolveDID, localmarket.GetRecord), "a bad token causes no request")
	})

	t.Run("unknown callers", func(t *testing.T) {
		rfp := p.buyer.Post(t)
		withoutWrites(func() {
			var reply *requester.Reply
			for n := 0; n < 26*26 && (reply == nil || reply.Status == http.StatusUnauthorized); n++ {
				reply = p.submit(t, rfp, requester.WithToken(unknownCaller(n, p.DID)))
			}
			require.Contains(t, refused(t, reply, http.StatusTooManyRequests).Message, "new callers in this workspace")
		})
		pair{neighbour.Trader, floor.NewBuyer(t)}.at(replica).offer(t)
	})

	t.Run("Bids in a workspace", func(t *testing.T) {
		for len(p.bids(t)) < 3 {
			p.offer(t)
		}
		withoutWrites(func() {
			require.Contains(t, refused(t, p.submit(t, p.buyer.Post(t)), http.StatusTooManyRequests).Message, "limit of 3 answered RFPs")
		})
		neighbour.at(replica).offer(t)
		p.WaitPhase(t, p.Bid(t, "by-hand", p.buyer.Post(t)).Name, api.PhasePublished)
	})
}
