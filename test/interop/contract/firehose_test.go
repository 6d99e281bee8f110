//go:build interop

package contract

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/gorilla/websocket"
	"github.com/ipld/go-car"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/firehose"
	"github.com/kcp-tender/tender/internal/market/network"
)

type cursorStore struct {
	mu     sync.Mutex
	cursor string
}

func (s *cursorStore) Load(context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor, nil
}

func (s *cursorStore) Save(_ context.Context, cursor string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cursor = cursor
	return nil
}

// subscription hears of one account's new terms.
type subscription struct {
	t     *testing.T
	heard chan market.Ref
	stop  func()
}

func subscribe(t *testing.T, url, did string, cursors *cursorStore) *subscription {
	ctx, cancel := context.WithCancel(t.Context())
	s := &subscription{t: t, heard: make(chan market.Ref, 100)}
	hose, err := firehose.New(firehose.Options{
		URL: url, Collections: []string{market.NSIDFreeTerms}, Cursors: cursors,
		OnCreate: func(_ context.Context, event firehose.Event) {
			if event.DID == did {
				s.heard <- event.Ref()
			}
		},
	})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { hose.Run(ctx) })
	s.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(s.stop)
	require.Eventually(t, hose.Connected, patience, 10*time.Millisecond)
	return s
}

func (s *subscription) next() market.Ref {
	select {
	case ref := <-s.heard:
		return ref
	case <-time.After(patience):
		require.FailNow(s.t, "the firehose brought no event")
		return market.Ref{}
	}
}

func TestACommitCarriesItsRecords(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		created := u.create("key", note("carried"))
		conn, response, err := new(websocket.Dialer).DialContext(t.Context(), p.firehoseURL+"?cursor=0", nil)
		require.NoError(t, err)
		defer response.Body.Close()
		defer conn.Close()
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(patience)))

		var commit struct {
			Rev, Repo string
			Blocks    []byte
		}
		for commit.Repo != u.did || commit.Rev != created.Commit.Rev {
			_, message, err := conn.ReadMessage()
			require.NoError(t, err)
			body, err := cbor.UnmarshalFirst(message, &struct{}{})
			require.NoError(t, err)
			require.NoError(t, cbor.Unmarshal(body, &commit))
		}
		// The reader checks each block against its CID.
		blocks, err := car.NewCarReader(bytes.NewReader(commit.Blocks))
		require.NoError(t, err)
		require.Equal(t, created.Commit.CID, blocks.Header.Roots[0].String())
		for found := false; !found; {
			block, err := blocks.Next()
			require.NoError(t, err)
			found = block.Cid().String() == created.CID
		}
	})
}

func TestTheFirehoseBringsNewRecordsAndResumes(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		checkStream(t, p, p.firehoseURL)
		if p.jetstreamURL != "" {
			checkStream(t, p, p.jetstreamURL)
		}
	})
}

func checkStream(t *testing.T, p *peer, url string) {
	tr, cursors := p.newTrader(t), &cursorStore{}
	a, b, c, missed := tr.terms("a", ""), tr.terms("b", ""), tr.terms("c", ""), tr.terms("missed", "")

	live := subscribe(t, url, tr.did, cursors)
	require.NoError(t, tr.session.Create(t.Context(), a, b))
	require.Equal(t, []market.Ref{a.Ref(), b.Ref()}, []market.Ref{live.next(), live.next()})

	// An update, a delete and another collection's record are no news; a put of a new record is.
	require.NoError(t, tr.session.Put(t.Context(), tr.terms("a", "changed")))
	require.NoError(t, tr.session.Delete(t.Context(), network.KeyOf(b.Ref())))
	require.Equal(t, "200", tr.create("key", note("")).outcome())
	require.NoError(t, tr.session.Put(t.Context(), c))
	require.Equal(t, c.Ref(), live.next())

	live.stop()
	require.NoError(t, tr.session.Create(t.Context(), missed))
	resumed := subscribe(t, url, tr.did, cursors)
	first := resumed.next()
	if first == c.Ref() { // The event that was in hand at the stop may come again.
		first = resumed.next()
	}
	require.Equal(t, missed.Ref(), first)
}
