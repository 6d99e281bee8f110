package source

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

const patience = time.Minute

type files = gitserver.Files

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func loopback() egress.Options {
	return egress.Options{Allow: must(egress.ParseAllow([]string{"loopback"}))}
}

func storeWith(t *testing.T, guard egress.Options, limits Limits) *Store {
	store, err := New(Options{Dir: t.TempDir(), Guard: egress.New(guard), Limits: limits})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func newStore(t *testing.T) *Store { return storeWith(t, loopback(), Limits{}) }

func newServer(t *testing.T, options gitserver.Options) *gitserver.Server {
	server, err := gitserver.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

func newRepo(t *testing.T, content files) *gitserver.Repo {
	repo := newServer(t, gitserver.Options{}).Repo("team/app")
	must(repo.Commit(content))
	return repo
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func alice(url string) Repository { return Repository{Tenant: "alice", URL: url} }

func (r Repository) using(c Credentials) Repository {
	r.Credentials = c
	return r
}

func (r Repository) at(revision string) GitRequest {
	return GitRequest{Repository: r, Revision: revision}
}

func (r Repository) cached() GitRequest { return GitRequest{Repository: r, MaxAge: time.Hour} }

// contentOf reads a checkout's regular files, and releases it.
func contentOf(checkout *Checkout, err error) files {
	defer must(checkout, err).Release()
	content, dir := files{}, os.DirFS(checkout.Dir)
	return must(content, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content[name] = string(must(fs.ReadFile(dir, name)))
		}
		return err
	}))
}

func errorOf[T any](_ T, err error) error { return err }

func requireFails(t *testing.T, err, cause error, words string) {
	t.Helper()
	require.ErrorContains(t, err, words)
	require.ErrorIs(t, err, cause)
}

// requireTidy checks that a store has nothing on disk or in its accounts.
func requireTidy(t *testing.T, store *Store) {
	t.Helper()
	require.Len(t, must(os.ReadDir(store.home.dir)), 1, "only the lock")
	store.disk.mu.Lock()
	defer store.disk.mu.Unlock()
	require.Zero(t, store.disk.all.used)
	require.Empty(t, store.disk.tenants)
}
