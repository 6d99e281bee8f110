package xrpc

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fuzztest"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

const (
	alice     = "did:web:alice.example"
	bob       = "did:web:bob.example"
	carol     = "did:web:carol.example"
	bidderDID = "did:web:bidder.example"
	someCID   = "bafyreigbtj4x7ip5legnfznufuopl4sg4knzc2cof6duas4b3q2fy6swua"

	rfp, accept, event = market.NSIDSubmitRFP, market.NSIDSubmitAccept, market.NSIDSubmitEvent
)

// world is a server with its directory, backend and clock.
type world struct {
	testing.TB
	server *Server
	now    time.Time

	published, cached map[string]*network.Identity
	keys              map[string]atcrypto.PrivateKey
	lookups           int
	answered          []string
	failure           error
}

func newWorld(t testing.TB, limits Limits) *world {
	w := &world{
		TB: t, now: time.Unix(2e9, 0), keys: map[string]atcrypto.PrivateKey{},
		published: map[string]*network.Identity{}, cached: map[string]*network.Identity{},
	}
	for i, did := range []string{alice, bob, carol} {
		w.setKey(did, byte(i+1))
	}
	w.server = NewServer(Options{Backend: w, Directory: w, PublicURL: "https://tender.example:8443", Limits: limits, Now: func() time.Time { return w.now }})
	return w
}

func (w *world) setKey(did string, seed byte) {
	key, err := atcrypto.ParsePrivateBytesP256(bytes.Repeat([]byte{seed}, 32))
	require.NoError(w, err)
	public, err := key.PublicKey()
	require.NoError(w, err)
	w.keys[did], w.published[did] = key, &network.Identity{DID: did, Key: public}
}

func (w *world) Knows(did string) bool { return w.cached[did] != nil }

func (w *world) Resolve(ctx context.Context, did string) (*network.Identity, error) {
	if w.Knows(did) {
		return w.cached[did], nil
	}
	return w.Refresh(ctx, did)
}

func (w *world) Refresh(_ context.Context, did string) (*network.Identity, error) {
	w.lookups++
	switch w.cached[did] = w.published[did]; {
	case did == "did:web:down.example":
		return nil, network.ErrUnreachable
	case !w.Knows(did):
		return nil, market.ErrNotFound
	}
	return w.cached[did], nil
}

func (w *world) BidderDID(_ context.Context, bidder Address) (string, error) {
	if bidder.Name != "main" {
		return "", NotFound("no such Bidder")
	}
	return bidderDID, nil
}

func (w *world) answer(ctx context.Context, caller string, ref market.Ref) error {
	w.answered = append(w.answered, egress.TenantOf(ctx)+" "+caller+" "+ref.URI)
	return w.failure
}

func (w *world) SubmitRFP(ctx context.Context, _ Address, caller string, in market.SubmitRFPInput) (market.SubmitRFPOutput, error) {
	return market.SubmitRFPOutput{OK: true}, w.answer(ctx, caller, in.Ref())
}

func (w *world) SubmitAccept(ctx context.Context, _ Address, caller string, in market.SubmitAcceptInput) (market.SubmitAcceptOutput, error) {
	return market.SubmitAcceptOutput{ID: "receipt"}, w.answer(ctx, caller, in.Ref())
}

func (w *world) SubmitEvent(ctx context.Context, _ Address, caller string, in market.SubmitRecordInput) (market.SubmitRecordOutput, error) {
	return market.SubmitRecordOutput{OK: true}, w.answer(ctx, caller, in.Ref())
}

// attempt is a call that is valid until a test spoils it.
type attempt struct {
	verb, path, body, signer string
	header, claims           map[string]any
}

func (w *world) attempt(nsid, caller string) *attempt {
	prefix := map[string]string{rfp: `{"rfpUri":%q,"rfpCid":%q}`, accept: `{"acceptUri":%q,"acceptCid":%q}`, event: `{"uri":%q,"cid":%q}`}
	return &attempt{
		verb: http.MethodPost, path: Address{"one", "main"}.URL("/") + "/xrpc/" + nsid, signer: caller,
		body:   fmt.Sprintf(prefix[nsid], market.URI(caller, methods[nsid].collection, "key"), someCID),
		header: map[string]any{"typ": "JWT", "alg": "ES256"},
		claims: map[string]any{"iss": caller, "aud": bidderDID, "lxm": nsid, "exp": w.now.Unix() + 60},
	}
}

func (w *world) authorization(a *attempt) string {
	part := func(value any) string {
		raw, err := json.Marshal(value)
		require.NoError(w, err)
		return base64.RawURLEncoding.EncodeToString(raw)
	}
	key, ok := w.keys[a.signer]
	if !ok {
		key = w.keys[carol]
	}
	signed := part(a.header) + "." + part(a.claims)
	signature, err := key.HashAndSign([]byte(signed))
	require.NoError(w, err)
	return "Bearer " + signed + "." + base64.RawURLEncoding.EncodeToString(signature)
}

func (w *world) send(a *attempt) *httptest.ResponseRecorder { return w.sendAs(a, w.authorization(a)) }

func (w *world) sendAs(a *attempt, authorization string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(a.verb, "/", strings.NewReader(a.body))
	r.URL.Path, r.ContentLength = a.path, -1
	r.Header.Set("Authorization", authorization)
	reply := httptest.NewRecorder()
	w.server.ServeHTTP(reply, r)
	return reply
}

func (w *world) expect(status int, a *attempt) *httptest.ResponseRecorder {
	w.Helper()
	reply := w.send(a)
	require.Equal(w, status, reply.Code, reply.Body.String())
	return reply
}

func TestEachMethodReachesTheBackend(t *testing.T) {
	for nsid, want := range map[string]string{rfp: `{"ok":true}`, accept: `{"id":"receipt","uri":"","cid":""}`, event: `{"ok":true}`} {
		w := newWorld(t, Limits{})
		require.JSONEq(t, want, w.expect(200, w.attempt(nsid, alice)).Body.String())
		require.Equal(t, []string{"one " + alice + " " + market.URI(alice, methods[nsid].collection, "key")}, w.answered)
	}
}

func TestAudiences(t *testing.T) {
	w := newWorld(t, Limits{})
	for _, name := range []string{bidderDID, "did:web:tender.example", "did:web:tender.example:8443", "did:web:tender.example%3A8443"} {
		for fragment, status := range map[string]int{"": 200, "#pdr_temp_market": 200, "#pdr_temp_compute_event": 200, "#other": 401, "0": 401} {
			a := w.attempt(event, alice)
			a.claims["aud"] = name + fragment
			w.expect(status, a)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		spoil           func(*attempt)
		status, lookups int
	}{
		"bad path":         {func(a *attempt) { a.path = "/bidders/../main/xrpc/" + rfp }, 404, 0},
		"unknown Bidder":   {func(a *attempt) { a.path = "/bidders/one/other/xrpc/" + rfp }, 404, 0},
		"unknown method":   {func(a *attempt) { a.path += "2" }, 501, 0},
		"GET":              {func(a *attempt) { a.verb = http.MethodGet }, 405, 0},
		"large body":       {func(a *attempt) { a.body += strings.Repeat(" ", 64<<10) }, 413, 0},
		"body before auth": {func(a *attempt) { a.body, a.claims = "{", nil }, 400, 0},
		"missing field":    {func(a *attempt) { a.body = "{}" }, 400, 0},
		"other collection": {func(a *attempt) { a.body = strings.Replace(a.body, ".rfp/", ".bid/", 1) }, 400, 0},
		"expired":          {func(a *attempt) { a.claims["exp"] = 2e9 }, 401, 0},
		"no exp":           {func(a *attempt) { delete(a.claims, "exp") }, 401, 0},
		"everlasting":      {func(a *attempt) { a.claims["exp"] = 3e9 }, 401, 0},
		"other method":     {func(a *attempt) { a.claims["lxm"] = accept }, 401, 0},
		"no method":        {func(a *attempt) { delete(a.claims, "lxm") }, 401, 0},
		"other audience":   {func(a *attempt) { a.claims["aud"] = bob }, 401, 0},
		"alg none":         {func(a *attempt) { a.header["alg"] = "none" }, 401, 0},
		"access token":     {func(a *attempt) { a.header["typ"] = "at+jwt" }, 401, 0},
		"huge token":       {func(a *attempt) { a.claims["jti"] = strings.Repeat("x", maxTokenBytes) }, 401, 0},
		"unknown issuer":   {func(a *attempt) { a.claims["iss"] = "did:web:nobody.example" }, 401, 1},
		"directory down":   {func(a *attempt) { a.claims["iss"] = "did:web:down.example" }, 503, 1},
		"forged":           {func(a *attempt) { a.signer = bob }, 401, 2},
		"not the author":   {func(a *attempt) { a.signer, a.claims["iss"] = bob, bob }, 403, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Limits{})
			a := w.attempt(rfp, alice)
			c.spoil(a)
			require.Regexp(t, `^\{"error":"\w+","message":".+"\}`, w.expect(c.status, a).Body.String())
			require.Empty(t, w.answered)
			require.Equal(t, c.lookups, w.lookups)
		})
	}
}

func TestBackendErrors(t *testing.T) {
	w := newWorld(t, Limits{})
	w.failure = fmt.Errorf("wrapped: %w", Unavailable(1500*time.Millisecond, "try\x1b later"))
	reply := w.expect(503, w.attempt(accept, alice))
	require.Equal(t, "2", reply.Header().Get("Retry-After"))
	require.JSONEq(t, `{"error":"Unavailable","message":"try later"}`, reply.Body.String())

	w.failure = errors.New("internal detail")
	require.NotContains(t, w.expect(500, w.attempt(accept, alice)).Body.String(), "detail")
}

func TestRotatedKeyIsFollowed(t *testing.T) {
	w := newWorld(t, Limits{})
	w.expect(200, w.attempt(rfp, alice))
	w.setKey(alice, 9)
	w.expect(200, w.attempt(rfp, alice))
}

func TestVerifier(t *testing.T) {
	w := newWorld(t, Limits{})
	verifier := Verifier{Directory: w, Now: func() time.Time { return w.now }}
	a := w.attempt(event, alice)
	did, err := verifier.Verify(t.Context(), w.authorization(a), event, []string{bidderDID})
	require.NoError(t, err)
	require.Equal(t, alice, did)

	_, err = verifier.Verify(t.Context(), w.authorization(a), event, []string{bob})
	require.ErrorContains(t, err, "aud")
	a.signer = bob
	_, err = verifier.Verify(t.Context(), w.authorization(a), event, []string{bidderDID})
	require.ErrorContains(t, err, "not signed by")
}

// FuzzServer checks that only the holder of a key reaches the backend, and only for its own records.
func FuzzServer(f *testing.F) {
	seeds := newWorld(f, Limits{})
	for _, nsid := range []string{rfp, accept, event} {
		a := seeds.attempt(nsid, alice)
		token := seeds.authorization(a)
		paths, tokens, bodies := fuzztest.Variants(a.path, 40), fuzztest.Variants(token, 40), fuzztest.Variants(a.body, 40)
		for i := range paths {
			f.Add(paths[i], token, a.body)
			f.Add(a.path, tokens[i], a.body)
			f.Add(a.path, token, bodies[i])
		}
		f.Add(a.path, token[:len(token)-4], a.body)
		f.Add(a.path, "Bearer e30.e30.", a.body)
		f.Add(a.path, token, strings.Replace(a.body, "alice", "bob", 1))
		f.Add(a.path+"/", token, "null")
	}
	f.Fuzz(func(t *testing.T, path, authorization, body string) {
		w := newWorld(t, Limits{})
		reply := w.sendAs(&attempt{verb: http.MethodPost, path: path, body: body}, authorization)
		require.True(t, json.Valid(reply.Body.Bytes()))
		require.NotEqual(t, http.StatusInternalServerError, reply.Code)
		require.Equal(t, reply.Code == http.StatusOK, len(w.answered) == 1)
		for _, answered := range w.answered {
			require.Contains(t, answered, " "+alice+" at://"+alice+"/")
		}
	})
}
