package render

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/delivery/render/confine"
)

func TestOnlyAChangeCausesARender(t *testing.T) {
	content := files{"Chart.yaml": chartYAML("c"), "templates/a.yaml": printing(".Values"), "plain/a.yaml": configMap("a"), "bad/a.yaml": "{{{"}
	source, values := content.at(t, ""), files{"v.yaml": "a: 1"}.at(t, "v.yaml")
	request := Request{Source: source, Helm: &Helm{Values: []Values{{File: &values}}}, Release: Release{APIVersions: []string{"b/v1", "a/v1"}}}
	r, runs := unconfined()
	costs := func(want int, tenant logicalcluster.Name, why string) *Result {
		t.Helper()
		result, _ := r.Render(t.Context(), tenant, request)
		require.EqualValues(t, want, runs.Swap(0), why)
		return result
	}
	first := costs(1, "alice", "the first time")
	first.Objects[0].SetName("spoilt")
	require.Equal(t, "c", names(costs(0, "alice", "the same again")))
	costs(1, "bob", "another tenant")

	request.Source.Checkout.Dir, request.Release.APIVersions = content.checkout(t).Dir, []string{"a/v1", "b/v1"}
	costs(0, "alice", "the same content elsewhere")
	request.Fresh = true
	costs(1, "alice", "a hard refresh")
	request.Fresh, request.Release.Name = false, "other"
	require.Equal(t, first.Digest, costs(1, "alice", "another option").Digest)
	values = files{"v.yaml": "a: 2"}.at(t, "v.yaml")
	require.NotEqual(t, first.Digest, costs(1, "alice", "another commit of the values").Digest)
	r.Forget("alice")
	costs(1, "alice", "forgotten")
	values.Checkout.ID = ""
	costs(1, "alice", "files that may change")
	costs(1, "alice", "files that may have changed")

	request = Request{Source: Location{Checkout: source.Checkout, Path: "plain"}}
	costs(1, "alice", "a directory")
	request.Release.Name = "unused"
	costs(0, "alice", "an option that a directory ignores")
	request.Source.Path = "bad"
	require.Nil(t, costs(1, "alice", "a fault"))
	require.Nil(t, costs(0, "alice", "the same fault"))
}

// stalled returns a Renderer whose children run until the channel is closed.
func stalled(limits Limits) (r *Renderer, started *atomic.Int32, finish chan struct{}) {
	r, started, finish = New(limits), new(atomic.Int32), make(chan struct{})
	r.run = func(ctx context.Context, _ string, _ confine.Job) ([]byte, error) {
		started.Add(1)
		select {
		case <-finish:
			return []byte(`{"Digest": "done"}`), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return r, started, finish
}

func directoryAt(id string) Request {
	return Request{Source: Location{Checkout: Checkout{ID: id, Dir: "unread"}}, Directory: &Directory{}}
}

func TestCallersShareOneRenderAndOutliveItsLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, started, finish := stalled(Limits{})
		impatient, cancel := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		callers.Go(func() {
			_, err := r.Render(impatient, "alice", directoryAt("a"))
			assert.ErrorIs(t, err, context.Canceled)
		})
		synctest.Wait()
		for range 100 {
			callers.Go(func() {
				result, err := r.Render(t.Context(), "alice", directoryAt("a"))
				assert.NoError(t, err)
				assert.Equal(t, &Result{Type: TypeDirectory, Digest: "done"}, result)
			})
		}
		synctest.Wait()
		assert.EqualValues(t, 1, started.Load())
		cancel()
		synctest.Wait()
		close(finish)
		callers.Wait()
		require.EqualValues(t, 2, started.Load())
	})
}

func TestOneTenantCannotTakeEveryProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, started, finish := stalled(Limits{Processes: 3, ProcessesPerTenant: 2})
		defer close(finish)
		for _, step := range []struct {
			tenant  logicalcluster.Name
			id      string
			running int32
		}{{"alice", "a", 1}, {"alice", "b", 2}, {"alice", "c", 2}, {"bob", "a", 3}, {"carol", "a", 3}} {
			go func() { _, _ = r.Render(t.Context(), step.tenant, directoryAt(step.id)) }()
			synctest.Wait()
			require.Equal(t, step.running, started.Load(), step)
		}
	})
}

func TestWhichFailuresAreRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failure, want := range map[error]int{&Error{}: 1, &Error{Limit: "time"}: 2, errors.New("the machine's"): 3} {
			c, runs := newCache(1<<20, 1<<20), 0
			for _, wait := range []time.Duration{0, 0, limitMemory} {
				<-time.After(wait)
				_, err := c.do(t.Context(), "alice", key{}, func() ([]byte, error) { runs++; return nil, failure })
				require.Equal(t, failure, err)
			}
			require.Equal(t, want, runs)
		}
	})
}

func TestCacheKeepsToItsBudgets(t *testing.T) {
	const size = 1000
	c := newCache(4*size, 3*size)
	put := func(tenant logicalcluster.Name, keys ...byte) {
		for _, k := range keys {
			c.put(tenant, key{k}, make([]byte, size-entryOverhead))
		}
	}
	has := func(tenant logicalcluster.Name, k byte) bool { _, ok := c.get(tenant, key{k}); return ok }

	put("bob", 1)
	put("alice", 1, 2, 3)
	require.True(t, has("alice", 1))
	put("alice", 4)
	require.False(t, has("alice", 2), "the least recently used goes")
	put("carol", 1)
	require.False(t, has("alice", 3), "the largest tenant makes room")
	c.put("alice", key{9}, make([]byte, 3*size))
	require.Equal(t, []bool{false, true, true, true, true}, []bool{has("alice", 9), has("alice", 1), has("alice", 4), has("bob", 1), has("carol", 1)})
	require.EqualValues(t, 4*size, c.size)

	for _, tenant := range []logicalcluster.Name{"alice", "bob", "carol"} {
		c.forget(tenant)
	}
	require.Zero(t, c.size)
	require.Empty(t, c.shelves)
}
