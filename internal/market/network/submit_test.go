package network

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

// peer answers with reply, and yields the path, the token's audience and the body's URI of each call.
func (w *world) peer(reply string) (url string, calls <-chan string) {
	seen := make(chan string, 10)
	return w.serve(func(rw http.ResponseWriter, r *http.Request) {
		var claims jwt.RegisteredClaims
		// The claims are filled in even where the library does not know the algorithm.
		_, _, _ = jwt.NewParser().ParseUnverified(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), &claims)
		var input market.SubmitRecordInput
		_ = json.NewDecoder(r.Body).Decode(&input)
		seen <- fmt.Sprintf("%s %s %s", r.URL.Path, claims.Audience, input.URI)
		fmt.Fprint(rw, reply)
	}), seen
}

func (w *world) bidOn(requester string) *market.Record {
	ref := market.Ref{URI: market.URI(requester, market.NSIDRFP, "rfp"), CID: emptyCID}
	bid, err := market.NewRecord(market.Bid{RFP: ref, Payload: ref}, w.alice.DID)
	require.NoError(w, err)
	return bid
}

func TestSubmitFindsTheEndpointAndItsAudience(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s, requester := w.login(w.alice), w.account("")
	bid := w.bidOn(requester.DID)
	url, calls := w.peer(`{"ok":true}`)
	require.NoError(t, requester.SetService(market.ServiceMarket, "PDRTempMarket", url+"/base/"))
	for _, endpoint := range []string{requester.DID + market.ServiceMarket, requester.DID, url + "/base//"} {
		require.NoError(t, s.SubmitBid(t.Context(), endpoint, bid))
		require.Equal(t, fmt.Sprintf("/base/xrpc/%s [%s] %s", market.NSIDSubmitBid, requester.DID, bid.URI), <-calls)
	}
	require.Equal(t, 1, w.alice.Calls(localmarket.GetServiceAuth))

	w.advance(serviceTokenReuse)
	require.NoError(t, s.SubmitBid(t.Context(), requester.DID, bid))
	<-calls
	require.Equal(t, 2, w.alice.Calls(localmarket.GetServiceAuth))

	require.NoError(t, s.SubmitEvent(t.Context(), url, bid))
	require.Contains(t, <-calls, market.NSIDSubmitEvent+" [did:web:"+strings.TrimPrefix(url, "http://")+"]")
}

func TestSubmitFailures(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s, bid := w.login(w.alice), w.bidOn(w.alice.DID)
	answering := func(status int) string {
		return w.serve(func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Retry-After", "7")
			rw.WriteHeader(status)
		})
	}
	declining, _ := w.peer(`{"ok":false,"error":"no"}`)
	page, _ := w.peer("<html>")
	for endpoint, want := range map[string]SubmitError{
		answering(500): {RetryAfter: 7 * time.Second},
		answering(404): {RetryAfter: 7 * time.Second},
		answering(408): {RetryAfter: 7 * time.Second},
		answering(429): {RetryAfter: 7 * time.Second},
		answering(401): {Outcome: Refused, RetryAfter: 7 * time.Second},
		answering(400): {Outcome: Refused, RetryAfter: 7 * time.Second},
		declining:      {Outcome: Refused},
		w.serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }): {},
		w.serve(http.RedirectHandler(page, http.StatusFound).ServeHTTP):                   {Outcome: Unresolvable},
		"mailto:someone":                     {Outcome: Unresolvable},
		page + "?query":                      {Outcome: Unresolvable},
		w.alice.DID + "#absent":              {Outcome: Unresolvable},
		"did:plc:" + strings.Repeat("a", 24): {Outcome: Unresolvable},
	} {
		var got *SubmitError
		require.ErrorAs(t, s.SubmitBid(t.Context(), endpoint, bid), &got, endpoint)
		want.Err = got.Err
		require.Equal(t, want, *got, endpoint)
		require.Equal(t, want.Outcome != Retryable, market.IsPermanent(got))
	}

	w.alice.Inject(fault.Fault{Methods: []string{localmarket.GetServiceAuth}, Status: 400})
	var got *SubmitError
	require.ErrorAs(t, s.SubmitEvent(t.Context(), page, bid), &got)
	require.Equal(t, SubmitError{OwnPDS: true, Err: got.Err}, *got)
}

func TestEvaluatePolicy(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s := w.login(w.alice)
	for reply, want := range map[string]market.EvaluatePolicyOutput{
		`{"allow":true}`: {Allow: true},
		`{}`:             {},
		`{"allow":false,"violations":[{"msg":"n\u001bo","policyId":"p"}]}`: {Violations: []market.Violation{{Message: "no", PolicyID: "p"}}},
	} {
		url, calls := w.peer(reply)
		engine, err := market.WebDID(url)
		require.NoError(t, err)
		verdict, err := s.EvaluatePolicy(t.Context(), engine, market.EvaluatePolicyInput{})
		require.NoError(t, err)
		require.Equal(t, want, verdict)
		require.Equal(t, "/xrpc/"+market.NSIDEvaluatePolicy+" [did:web:127.0.0.1] ", <-calls)
	}
	url, _ := w.peer(`{"allow":"yes"}`)
	_, err := s.EvaluatePolicy(t.Context(), url, market.EvaluatePolicyInput{})
	require.ErrorContains(t, err, "no verdict")
}
