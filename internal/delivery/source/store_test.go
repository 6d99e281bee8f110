package source

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func TestAStalledServerHoldsOnlyItsOwnTenant(t *testing.T) {
	server, store := newServer(t, gitserver.Options{}), storeWith(t, loopback(), Limits{ListTimeout: time.Hour, FetchTimeout: time.Hour})
	stalled, well := server.Repo("stalled"), server.Repo("well")
	commit := must(stalled.Commit(files{"a": "1"}))
	must(well.Commit(files{"a": "1"}))
	stalled.SetFault(gitserver.Stalled)

	ctx, giveUp := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for n := range 2 * tenantListings {
		from := alice(stalled.URL()).using(Credentials{Password: strconv.Itoa(n)})
		for _, revision := range []string{"", commit} {
			callers.Go(func() { assert.ErrorIs(t, errorOf(store.Git(ctx, from.at(revision))), context.Canceled) })
		}
	}
	const turns = tenantListings + tenantFetches
	require.Eventually(t, func() bool { return stalled.Requests().Listings == turns }, patience, time.Millisecond)
	require.Equal(t, files{"a": "1"}, contentOf(store.Git(t.Context(), Repository{Tenant: "bob", URL: well.URL()}.at(""))))
	require.Equal(t, turns, stalled.Requests().Listings)
	giveUp()
	callers.Wait()
}

func TestAStalledServerMeetsTheTimeLimit(t *testing.T) {
	server, store := newServer(t, gitserver.Options{SSH: true}), storeWith(t, loopback(), Limits{ListTimeout: 50 * time.Millisecond})
	repo := server.Repo("app")
	repo.SetFault(gitserver.Stalled)
	for _, url := range []string{repo.URL(), repo.SSHURL()} {
		_, err := store.Git(t.Context(), alice(url).using(Credentials{SSHKey: server.SSHKey(), Insecure: true}).at(""))
		require.ErrorContains(t, err, "took longer than the limit of 50ms")
	}
}

func TestTheLeastRecentlyUsedCheckoutMakesRoomAndNoneInUseDoes(t *testing.T) {
	// A checkout takes 108 KiB, and as much again while it is made.
	repo, store := newRepo(t, nil), storeWith(t, loopback(), Limits{TenantDiskBytes: 350 << 10})
	var commits []string
	for n := range 3 {
		commits = append(commits, must(repo.Commit(files{"a": strings.Repeat(strconv.Itoa(n), 100<<10)})))
	}
	get := func(tenant string, n int) (*Checkout, error) {
		return store.Git(t.Context(), Repository{Tenant: tenant, URL: repo.URL()}.at(commits[n]))
	}
	bobs, first, second := must(get("bob", 0)), must(get("alice", 0)), must(get("alice", 1))
	bobs.Release()
	require.ErrorContains(t, errorOf(get("alice", 2)), "this workspace's 350 KiB for checkouts is taken by those in use")

	again := must(get("alice", 0))
	second.Release()
	first.Release()
	first.Release()
	again.Release()
	must(get("alice", 2)).Release()
	require.NoDirExists(t, second.Dir)
	require.DirExists(t, first.Dir)
	require.DirExists(t, bobs.Dir)
	require.Equal(t, files{"a": strings.Repeat("1", 100<<10)}, contentOf(get("alice", 1)))
}

func TestTheTotalBudgetEvictsAcrossTenants(t *testing.T) {
	var held int64
	var evicted []string
	b := newBudget(10, 6, func(change int64) { held += change })
	hold := func(tenant string, bytes int64) (*holding, error) {
		h := b.hold(tenant, func() { evicted = append(evicted, tenant) })
		return h, h.grow(bytes)
	}
	a, inUse := must(hold("a", 5)), must(hold("b", 5))
	require.ErrorContains(t, errorOf(hold("c", 1)), "the provider's 10 bytes")
	a.unpin()
	must(hold("c", 1)).drop()
	require.Equal(t, []string{"a"}, evicted)
	require.False(t, a.pin())
	inUse.drop()
	require.Zero(t, held)
	require.Empty(t, b.tenants)
}

func TestAStoreRemovesWhatTheDeadLeftAndSparesTheLiving(t *testing.T) {
	dir := t.TempDir()
	open := func() *Store { return must(New(Options{Dir: dir, Guard: egress.New(egress.Options{})})) }
	require.NoError(t, os.WriteFile(filepath.Join(dir, "other"), nil, 0o600))
	living, dead := open(), open()
	require.NoError(t, dead.home.lock.Close())
	next := open()
	require.NoDirExists(t, dead.home.dir)
	require.DirExists(t, living.home.dir)
	require.NoError(t, errors.Join(living.Close(), next.Close()))
	require.Len(t, must(os.ReadDir(dir)), 1)
	require.ErrorIs(t, errorOf(next.Git(t.Context(), alice("https://git.example.test/a").at(""))), errClosed)
}

type count int32

func (count) bytes() int64 { return 0 }

// asker counts questions, each of which takes a second and fails with err.
type asker struct {
	*memo[count]
	asked atomic.Int32
	err   error
}

func newAsker(t *testing.T) *asker {
	return &asker{memo: newMemo[count](&Store{life: t.Context(), memory: newBudget(4*answerBytes, 2*answerBytes, func(int64) {})}, false)}
}

func (a *asker) ask(ctx context.Context, name string, maxAge time.Duration) (count, error) {
	return a.get(ctx, key{tenant: "alice"}.with(name), maxAge, func(context.Context) (count, error) {
		n := a.asked.Add(1)
		<-time.After(time.Second)
		return count(n), a.err
	})
}

func TestAnAnswerServesForItsMaxAgeAndRefreshesShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAsker(t)
		require.EqualValues(t, 1, must(a.ask(t.Context(), "x", time.Minute)))
		<-time.After(58 * time.Second)
		require.EqualValues(t, 1, must(a.ask(t.Context(), "x", time.Minute)))
		<-time.After(time.Second)

		var callers sync.WaitGroup
		callers.Go(func() { assert.EqualValues(t, 2, must(a.ask(t.Context(), "x", time.Minute))) })
		<-time.After(time.Millisecond)
		for range 200 {
			callers.Go(func() {
				assert.EqualValues(t, 3, must(a.ask(t.Context(), "x", 0)), "the one on its way began too early")
			})
		}
		require.EqualValues(t, 1, must(a.ask(t.Context(), "x", time.Hour)), "an older answer serves meanwhile")
		callers.Wait()
	})
}

func TestAFailureWaitsForItsCallerAndIsThenSoonForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAsker(t)
		a.err = errors.New("down")
		hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		require.ErrorIs(t, errorOf(a.ask(hurried, "x", time.Hour)), context.DeadlineExceeded)
		<-time.After(time.Minute)
		for _, want := range []int32{1, 2, 2} {
			require.ErrorIs(t, errorOf(a.ask(t.Context(), "x", time.Hour)), a.err)
			require.Equal(t, want, a.asked.Load())
		}

		a.err = tooLarge("it", 1)
		require.ErrorIs(t, errorOf(a.ask(t.Context(), "x", 0)), ErrLimit)
		<-time.After(time.Minute)
		require.ErrorIs(t, errorOf(a.ask(t.Context(), "x", time.Hour)), ErrLimit)
		require.EqualValues(t, 3, a.asked.Load())
	})
}

func TestAnswersKeepWithinTheTenantsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAsker(t)
		var got []count
		for _, name := range []string{"x", "y", "x", "z", "x", "y"} {
			got = append(got, must(a.ask(t.Context(), name, time.Hour)))
		}
		require.Equal(t, []count{1, 2, 1, 3, 1, 4}, got)
		require.Len(t, a.known, 2)
	})
}
