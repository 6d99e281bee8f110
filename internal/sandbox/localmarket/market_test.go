package localmarket_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
)

const notes = "com.example.note"

type note struct {
	Text string `json:"text"`
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener
}

func start(t testing.TB, opts localmarket.Options) *localmarket.Market {
	m, err := localmarket.Start(listen(t), opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

// user is an account and a client that holds one access token, and never refreshes it.
type user struct {
	*localmarket.Account
	t               testing.TB
	client          *atclient.APIClient
	access, refresh string
}

func newUser(t testing.TB, m *localmarket.Market) *user {
	account, err := m.CreateAccount("", "")
	require.NoError(t, err)
	u := &user{Account: account, t: t, client: atclient.NewAPIClient(m.URL())}
	require.NoError(t, u.login(account.Password()))
	return u
}

func (u *user) post(token, method string, in, out any) error {
	u.client.Headers.Set("Authorization", "Bearer "+token)
	return u.client.Post(u.t.Context(), syntax.NSID("com.atproto."+method), in, out)
}

func (u *user) login(password string) error {
	var out struct{ AccessJwt, RefreshJwt string }
	err := u.post("", "server.createSession", map[string]string{"identifier": u.Handle, "password": password}, &out)
	if err == nil {
		u.access, u.refresh = out.AccessJwt, out.RefreshJwt
	}
	return err
}

func (u *user) renew() error { return u.post(u.refresh, "server.refreshSession", nil, nil) }

func (u *user) write() error {
	return u.post(u.access, "repo.createRecord", map[string]any{"repo": u.DID, "collection": notes, "record": note{"hello"}}, nil)
}

// refusal spells an XRPC error as "400 ExpiredToken".
func refusal(err error) string {
	if refused, ok := errors.AsType[*atclient.APIError](err); ok {
		return fmt.Sprint(refused.StatusCode, " ", refused.Name)
	}
	return fmt.Sprint("not a refusal: ", err)
}

func resolve(t *testing.T, m *localmarket.Market, did string) *identity.Identity {
	directory := identity.BaseDirectory{PLCURL: m.URL(), SkipHandleVerification: true}
	found, err := directory.LookupDID(t.Context(), syntax.DID(did))
	require.NoError(t, err)
	return found
}

type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time          { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *clock) advance(d time.Duration) { c.ahead.Add(int64(d)) }

func TestHandlesAreCheckedAndUnique(t *testing.T) {
	m := start(t, localmarket.Options{})
	alice, err := m.CreateAccount("Alice.test", "secret")
	require.NoError(t, err)
	require.Same(t, alice, m.Account("alice.test"))
	require.Same(t, alice, m.Account(alice.DID))
	_, err = m.CreateAccount("alice.test", "")
	require.ErrorContains(t, err, "is taken")
	_, err = m.CreateAccount("alice", "")
	require.ErrorContains(t, err, "not a handle")
}

type outwardListener struct{ net.Listener }

func (outwardListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 80} }

func TestOnlyLoopbackIsServed(t *testing.T) {
	_, err := localmarket.Start(outwardListener{listen(t)}, localmarket.Options{})
	require.ErrorContains(t, err, "loopback only")
}

func TestTokensExpire(t *testing.T) {
	var c clock
	u := newUser(t, start(t, localmarket.Options{Now: c.now}))
	c.advance(3 * time.Hour)
	require.Equal(t, "400 ExpiredToken", refusal(u.write()))

	u.SetTokenLife(time.Minute)
	require.NoError(t, u.login(u.Password()))
	require.NoError(t, u.write())
	c.advance(2 * time.Minute)
	require.Equal(t, "400 ExpiredToken", refusal(u.write()))

	u.SetTokenLife(time.Hour)
	require.NoError(t, u.login(u.Password()))
	require.NoError(t, u.ExpireAccessTokens())
	require.Equal(t, "400 ExpiredToken", refusal(u.write()))
	require.NoError(t, u.renew())
	require.NoError(t, u.EndSessions())
	require.Equal(t, "400 ExpiredToken", refusal(u.renew()))
}

func TestAnAccountChangesItsKeyAndItsPDS(t *testing.T) {
	m := start(t, localmarket.Options{})
	u := newUser(t, m)
	require.NoError(t, u.write())
	before := resolve(t, m, u.DID)

	second, err := m.AddPDS(listen(t))
	require.NoError(t, err)
	require.NoError(t, u.RotateKey())
	require.NoError(t, u.MoveTo(second))
	after := resolve(t, m, u.DID)
	require.NotEqual(t, before.Keys["atproto"], after.Keys["atproto"])
	require.Equal(t, second, after.PDSEndpoint())

	require.Equal(t, "401 AccountDeactivated", refusal(u.write()))
	u.client.Host = second
	require.Equal(t, "400 InvalidToken", refusal(u.write()), "a session is for one PDS")
	require.NoError(t, u.login(u.Password()))
	require.NoError(t, u.write())
	require.Len(t, u.Records(notes), 2)
}

func TestLimitsArePerAccountAndReset(t *testing.T) {
	var c clock
	m := start(t, localmarket.Options{Now: c.now})
	limited, other := newUser(t, m), newUser(t, m)
	limited.SetLimits(localmarket.Limits{
		Logins:      localmarket.Limit{Points: 1, Window: time.Hour},
		WritePoints: localmarket.Limit{Points: 7, Window: time.Hour},
	})
	require.NoError(t, limited.write())
	require.NoError(t, limited.write())
	require.Equal(t, "429 RateLimitExceeded", refusal(limited.write()))
	require.Len(t, limited.Records(notes), 2)
	require.NoError(t, limited.login(limited.Password()))
	require.Equal(t, "429 RateLimitExceeded", refusal(limited.login(limited.Password())))
	require.NoError(t, other.write())

	c.advance(time.Hour)
	require.NoError(t, limited.write())
}

func TestTheAddressLimitIsShared(t *testing.T) {
	m := start(t, localmarket.Options{AddressLimit: localmarket.Limit{Points: 2, Window: time.Hour}})
	newUser(t, m)
	require.Equal(t, fmt.Sprint(http.StatusTooManyRequests, " RateLimitExceeded"), refusal(newUser(t, m).write()))
}

func TestStateSurvivesAKillInMidWrite(t *testing.T) {
	opts := localmarket.Options{Dir: t.TempDir()}
	m := start(t, opts)
	u := newUser(t, m)
	for _, key := range []string{"kept", "gone"} {
		_, err := u.Put(notes, key, note{key})
		require.NoError(t, err)
	}
	require.NoError(t, u.Delete(notes, "gone"))
	require.NoError(t, u.SetPassword("changed"))
	records, key := u.Records(notes), resolve(t, m, u.DID).Keys["atproto"]
	require.NoError(t, m.Close())

	file, err := os.OpenFile(filepath.Join(opts.Dir, "market.jsonl"), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = fmt.Fprintf(file, `{"seq":6,"did":"%1000s`, "torn")
	require.NoError(t, errors.Join(err, file.Close()))

	for range 2 {
		m = start(t, opts)
		account := m.Account(u.Handle)
		require.Equal(t, records, account.Records(notes))
		require.Equal(t, "changed", account.Password())
		require.Equal(t, key, resolve(t, m, u.DID).Keys["atproto"])
		require.Equal(t, m.URL(), account.PDS())
		added, err := account.Put(notes, fmt.Sprint("later", len(records)), note{"after the restart"})
		require.NoError(t, err)
		records = append(records, added)
		require.NoError(t, m.Close())
	}
}

func TestAnUnreadableJournalIsLeftAlone(t *testing.T) {
	for content, message := range map[string]string{
		`{"format":2}` + "\n":                        "it has format 2",
		`{"format":1}` + "\nnonsense\n":              "line 2",
		`{"format":1}` + "\n" + `{"did":"x"}` + "\n": "unknown account",
	} {
		path := filepath.Join(t.TempDir(), "market.jsonl")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := localmarket.Start(listen(t), localmarket.Options{Dir: filepath.Dir(path)})
		require.ErrorContains(t, err, message)
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, content, string(kept))
	}
}

func BenchmarkCreateRecord(b *testing.B) {
	u := newUser(b, start(b, localmarket.Options{}))
	for range 50_000 {
		_, err := u.Put(notes, "", note{"held"})
		require.NoError(b, err)
	}
	for b.Loop() {
		require.NoError(b, u.write())
	}
}
