package source

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func TestNobodyIsServedWhatOtherCredentialsFetched(t *testing.T) {
	repo, store := newRepo(t, files{"a": "private"}), newStore(t)
	repo.RequireLogin("user", "secret")
	good := alice(repo.URL()).using(Credentials{Username: "user", Password: "secret"})
	hers := must(store.Git(t.Context(), good.cached()))

	for _, stranger := range []Repository{
		{Tenant: "bob", URL: repo.URL()}, alice(repo.URL()), good.using(Credentials{Username: "user", Password: "guess"}),
	} {
		requireFails(t, errorOf(store.Git(t.Context(), stranger.cached())), ErrDenied, "401")
		pinned := stranger.cached()
		pinned.Revision = hers.Revision
		requireFails(t, errorOf(store.Git(t.Context(), pinned)), ErrDenied, "401")
	}
	good.Tenant = "bob"
	require.NotEqual(t, hers.Dir, must(store.Git(t.Context(), good.cached())).Dir)
}

func TestWaysToLogInOverHTTPS(t *testing.T) {
	server, store := newServer(t, gitserver.Options{TLS: true}), newStore(t)
	repo, ca := server.Repo("app"), server.CA()
	must(repo.Commit(files{"a": "1"}))
	try := func(url string, c Credentials) error {
		return errorOf(store.Git(t.Context(), alice(url).using(c).at("")))
	}

	require.ErrorContains(t, try(repo.URL(), Credentials{}), "unknown authority")
	require.NoError(t, try(repo.URL(), Credentials{Insecure: true}))
	require.NoError(t, try(repo.URL()+"/", Credentials{CA: ca}))
	requireFails(t, try(repo.URL(), Credentials{CA: []byte("rubbish")}), ErrInvalid, "not a PEM certificate")

	repo.RequireLogin("x-access-token", "secret")
	repo.RequireToken("bearer")
	require.NoError(t, try(repo.URL(), Credentials{CA: ca, Password: "secret\n"}))
	require.NoError(t, try(repo.URL(), Credentials{CA: ca, BearerToken: "bearer\n"}))
	require.NoError(t, try(strings.Replace(repo.URL(), "://", "://x-access-token:secret@", 1), Credentials{CA: ca}))
	err := try(strings.Replace(repo.URL(), "://", "://someone:hunter2@", 1), Credentials{CA: ca})
	require.EqualError(t, err, repo.URL()+": the server answered 401 Unauthorized; check the credentials and what they may do")

	repo.RequireCertificate()
	cert, key := server.ClientCertificate()
	require.ErrorIs(t, try(repo.URL(), Credentials{CA: ca, BearerToken: "bearer"}), ErrDenied)
	require.NoError(t, try(repo.URL(), Credentials{CA: ca, BearerToken: "bearer", ClientCert: cert, ClientKey: key}))
}

func TestCredentialsDoNotFollowARedirectToAnotherServer(t *testing.T) {
	repo, store := newRepo(t, files{"a": "1"}), newStore(t)
	old := alice(serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, repo.URL()+"/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
	})).using(Credentials{Username: "user", Password: "secret"})
	require.Equal(t, files{"a": "1"}, contentOf(store.Git(t.Context(), old.at(""))))
	repo.RequireLogin("user", "secret")
	requireFails(t, errorOf(store.Git(t.Context(), old.at(""))), ErrDenied, "which is sent no credentials")

	// This one lists for anybody, and so is sent the request for the pack.
	var shown, posts atomic.Int32
	lister := serve(t, func(w http.ResponseWriter, r *http.Request) {
		shown.Add(int32(len(r.Header.Values("Authorization"))))
		if r.Method == http.MethodPost {
			posts.Add(1)
		}
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		_, _ = w.Write([]byte(packetOf(strings.Repeat("a", 40)+" HEAD\x00") + "0000"))
	})
	old.URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, lister+r.URL.RequestURI(), http.StatusFound)
	})
	require.Error(t, errorOf(store.Git(t.Context(), old.at(""))))
	require.Equal(t, []int32{1, 0}, []int32{posts.Load(), shown.Load()})
}

func TestAServerCannotPutCredentialsIntoAnError(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		line := "ERR \x1b[2J" + password + " " + r.Header.Get("Authorization")
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		_, _ = w.Write([]byte(packetOf(line)))
	})
	_, err := newStore(t).Git(t.Context(), alice(url).using(Credentials{Username: "user", Password: "hunter2"}).at(""))
	require.EqualError(t, err, url+": reading the refs: [2J[redacted] Basic [redacted]")
}

func TestSSHChecksKeysBothWays(t *testing.T) {
	server, other, store := newServer(t, gitserver.Options{SSH: true}), newServer(t, gitserver.Options{SSH: true}), newStore(t)
	repo, key, known := server.Repo("it's here!"), server.SSHKey(), server.KnownHosts()
	must(repo.Commit(files{"a": "1"}))
	try := func(c Credentials) error {
		return errorOf(store.Git(t.Context(), alice(repo.SSHURL()).using(c).at("")))
	}
	fromWindows := func(text []byte) []byte { return []byte("\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n")) }
	host, _, _ := strings.Cut(string(known), " ")
	_, otherKey, _ := strings.Cut(string(other.KnownHosts()), " ")

	require.NoError(t, try(Credentials{SSHKey: key, KnownHosts: known}))
	require.NoError(t, try(Credentials{SSHKey: fromWindows(key), KnownHosts: fromWindows(known)}))
	require.NoError(t, try(Credentials{SSHKey: key, Insecure: true}))
	requireFails(t, try(Credentials{SSHKey: key}), ErrInvalid, "no key for "+host)
	requireFails(t, try(Credentials{SSHKey: key, KnownHosts: other.KnownHosts()}), ErrInvalid, "no key for "+host)
	require.ErrorContains(t, try(Credentials{SSHKey: key, KnownHosts: []byte(host + " " + otherKey)}), "not one that the known hosts accept")
	requireFails(t, try(Credentials{SSHKey: key, KnownHosts: []byte("# comment\nrubbish\n")}), ErrInvalid, "cannot be read: no valid entries, line 2")
	requireFails(t, try(Credentials{SSHKey: key, KnownHosts: []byte("*a*a*b " + otherKey)}), ErrInvalid, "limit of one *")
	requireFails(t, try(Credentials{SSHKey: other.SSHKey(), KnownHosts: known}), ErrDenied, "does not accept the SSH key")
	requireFails(t, try(Credentials{KnownHosts: known}), ErrDenied, "needs a private key")

	locked := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}})
	requireFails(t, try(Credentials{SSHKey: locked, KnownHosts: known}), ErrInvalid, "has a passphrase")
}

// detour resolves every name to loopback, and takes every connection to one address there.
type detour struct {
	to     string
	dialed atomic.Value
}

func (*detour) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (d *detour) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	d.dialed.Store(address)
	return (&net.Dialer{}).DialContext(ctx, network, d.to)
}

func TestAnSCPStyleAddressGoesToPort22(t *testing.T) {
	server := newServer(t, gitserver.Options{SSH: true})
	repo := server.Repo("team/app")
	must(repo.Commit(files{"a": "1"}))
	way, guard := &detour{to: must(gitEndpoint(alice(repo.SSHURL()))).url.Host}, loopback()
	guard.Resolver, guard.Dialer = way, way
	_, hostKey, _ := strings.Cut(string(server.KnownHosts()), " ")
	from := alice("git@Git.example.test:team/app.git").using(Credentials{SSHKey: server.SSHKey(), KnownHosts: []byte("*.example.test " + hostKey)})
	require.Equal(t, files{"a": "1"}, contentOf(storeWith(t, guard, Limits{}).Git(t.Context(), from.at(""))))
	require.Equal(t, "127.0.0.1:22", way.dialed.Load())
}

func TestEveryProtocolGoesThroughTheGuard(t *testing.T) {
	server := newServer(t, gitserver.Options{TLS: true, SSH: true})
	store, repo, charts := storeWith(t, egress.Options{}, Limits{}), server.Repo("app"), server.Charts("charts")
	c := Credentials{SSHKey: server.SSHKey(), Insecure: true}
	for _, url := range []string{repo.URL(), repo.SSHURL()} {
		require.True(t, egress.IsRefused(errorOf(store.Git(t.Context(), alice(url).using(c).at("")))), url)
	}
	for _, request := range []ChartRequest{
		{Repository: alice(charts.URL()), Chart: "app"}, {Repository: alice(charts.ArchiveURL("app", "1.0.0"))},
		{Repository: alice(charts.OCIURL()), Chart: "app"}, {Repository: alice(charts.OCIURL()), Chart: "app", Version: "1.0.0"},
	} {
		require.ErrorContains(t, errorOf(store.Chart(t.Context(), request)), "not a public address")
	}
	require.Zero(t, repo.Requests())
	require.Zero(t, charts.Requests())
}

func TestAddressesThatAreNotAServersAreRefusedUnquoted(t *testing.T) {
	for _, url := range []string{
		"", "/srv/hunter2", "../hunter2", "file:///srv/hunter2", "file://host/hunter2", "git://host/hunter2", "ext::hunter2",
		"host:hunter2", "https://user:hunter2@", "https://user:hunter2@host:port/a", "https://host/a?hunter2",
		"git@host:-hunter2", "ssh://hunter2", "ssh://host/a%0Ahunter2", "https://host/" + strings.Repeat("hunter2", 300),
	} {
		_, err := gitEndpoint(alice(url))
		require.ErrorIs(t, err, ErrInvalid, url)
		require.NotContains(t, err.Error(), "hunter2")
	}
	for url, path := range map[string]string{
		"git@host:a/b.git": "a/b.git", "git@host:/a": "/a", "git@[::1]:a": "a", "ssh://git@host:2222/a/": "/a", "ssh://host/~me/a": "~me/a",
	} {
		require.Equal(t, path, must(gitEndpoint(alice(url))).remotePath())
	}
}

func packetOf(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }
