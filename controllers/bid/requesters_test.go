package bid

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/workspace"
)

// repository lists accepts newest first, two to a page.
type repository struct {
	mu      sync.Mutex
	records []*market.Record
	calls   int
}

func (r *repository) List(_ context.Context, _, _, cursor string) (network.Page, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls++
	from, _ := strconv.Atoi(cursor)
	page := network.Page{Records: slices.Clone(r.records[from:min(from+2, len(r.records))])}
	if from+2 < len(r.records) {
		page.Cursor = strconv.Itoa(from + 2)
	}
	return page, nil
}

func (r *repository) accept(t *testing.T, rfp string) {
	subject := market.Ref(ref(market.NSIDRFP))
	subject.URI = rfp
	record, err := market.NewRecord(market.Accept{RFP: subject, Bid: market.Ref(ref(market.NSIDBid))}, requesterDID)
	require.NoError(t, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = slices.Insert(r.records, 0, record)
}

// callsWithin lets the bubble's clock run, and counts the calls that were made meanwhile.
func (r *repository) callsWithin(span time.Duration) int {
	<-time.After(span)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { r.calls = 0 }()
	return r.calls
}

func TestOnePollServesAllWhoWaitOnARequester(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		repo, woken := &repository{}, make(chan workspace.Request, 100)
		waiting, stopWaiting := context.WithCancel(t.Context())
		w := newRequesterWatch(repo, func(workspace.Request, string) bool { return waiting.Err() == nil }, func(req workspace.Request) { woken <- req })
		go w.run(t.Context())
		accepts := feed{requesterDID, market.NSIDAccept}
		rfp := func(i int) string { return market.URI(requesterDID, market.NSIDRFP, fmt.Sprint("rfp", i)) }
		bid := func(i int) workspace.Request { return workspace.Request{Cluster: logicalcluster.Name(fmt.Sprint(i))} }
		for i := range 50 {
			w.watch(topic{accepts, rfp(i)}, bid(i), time.Now())
		}
		require.Equal(t, 1, repo.callsWithin(2*time.Second))

		for _, i := range []int{7, 100, 101, 102, 103} {
			repo.accept(t, rfp(i))
		}
		require.Equal(t, 3, repo.callsWithin(2*time.Second), "it pages down to what it has seen")
		require.Equal(t, bid(7), <-woken)
		require.Len(t, w.found(topic{accepts, rfp(7)}), 1)
		require.Equal(t, 1, repo.callsWithin(2*time.Second), "and no further")
		require.Empty(t, woken)

		w.watch(topic{accepts, rfp(100)}, bid(100), time.Now())
		require.Equal(t, bid(100), <-woken, "an accept that came before its Bid is remembered")
		w.hint(accepts)
		require.Equal(t, 1, repo.callsWithin(hintGap))

		stopWaiting()
		require.Zero(t, repo.callsWithin(time.Hour))
		require.Empty(t, w.polls)
	})
}
