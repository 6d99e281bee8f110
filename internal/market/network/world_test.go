package network

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
)

// world is a sandbox market and a Network on it, which share a clock that only the test moves.
type world struct {
	*testing.T
	*Network
	sandbox *localmarket.Market
	alice   *localmarket.Account
	start   time.Time
	elapsed atomic.Int64
	txt     map[string][]string
}

// noDNS keeps the tests from asking anyone about a name.
type noDNS struct{}

func (noDNS) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return nil, &net.DNSError{IsNotFound: true}
}

func newWorld(t *testing.T, options localmarket.Options) *world {
	w := &world{T: t, start: time.Now(), txt: map[string][]string{}}
	options.Now = func() time.Time { return w.start.Add(time.Duration(w.elapsed.Load())) }
	var err error
	w.sandbox, err = localmarket.Start(w.listen(), options)
	require.NoError(t, err)
	t.Cleanup(func() { w.sandbox.Close() })
	w.alice = w.account("alice.example.com")

	allow, err := egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	w.Network, err = New(Options{
		Guard: egress.New(egress.Options{Allow: allow, Resolver: noDNS{}}), PLCURL: w.sandbox.URL(), Now: options.Now,
		LookupTXT: func(_ context.Context, name string) ([]string, error) { return w.txt[name], nil },
	})
	require.NoError(t, err)
	return w
}

func (w *world) advance(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w, err)
	return listener
}

func (w *world) account(handle string) *localmarket.Account {
	account, err := w.sandbox.CreateAccount(handle, "")
	require.NoError(w, err)
	return account
}

func (w *world) login(account *localmarket.Account) *Session {
	session, err := w.Login(w.Context(), account.Handle, account.DID, account.Password())
	require.NoError(w, err)
	return session
}

func (w *world) record(s *Session, rkey, reason string) *market.Record {
	record, err := market.NewRecord(market.FreeTerms{Reason: reason}, s.DID())
	require.NoError(w, err)
	return record.WithKey(rkey)
}

func (w *world) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	w.Cleanup(server.Close)
	return server.URL
}

// webAccount is a did:web that is its own PDS, and answers every call with reply.
func (w *world) webAccount(reply func(did string) string) string {
	did, err := market.WebDID(w.serve(func(rw http.ResponseWriter, r *http.Request) {
		did := "did:web:" + strings.Replace(r.Host, ":", "%3A", 1)
		body := `{"id":"` + did + `","service":[{"id":"#odd","serviceEndpoint":{}},{"id":"#atproto_pds","serviceEndpoint":"http://` + r.Host + `"}]}`
		if r.URL.Path != market.DIDDocumentPath {
			body = reply(did)
		}
		_, _ = rw.Write([]byte(body))
	}))
	require.NoError(w, err)
	return did
}
