package firehose

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
)

const patience = time.Minute

type store struct {
	mu    sync.Mutex
	saves []string
}

func (s *store) Load(context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.saves) == 0 {
		return "", nil
	}
	return s.saves[len(s.saves)-1], nil
}

func (s *store) Save(_ context.Context, cursor string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saves = append(s.saves, cursor)
	return nil
}

func run(t *testing.T, options Options) (events <-chan Event, stop func()) {
	heard := make(chan Event, 100)
	options.Collections, options.FirstBackoff = []string{market.NSIDRFP}, time.Millisecond
	options.OnCreate = func(_ context.Context, event Event) { heard <- event }
	f, err := New(options)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return heard, stop
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing arrived")
	}
	return value
}

func TestNothingIsMissedAcrossDropsAndRestarts(t *testing.T) {
	for name, url := range map[string]func(*localmarket.Market) string{
		"subscribeRepos": (*localmarket.Market).FirehoseURL, "bare host": (*localmarket.Market).URL, "Jetstream": (*localmarket.Market).JetstreamURL,
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			sandbox, err := localmarket.Start(listener, localmarket.Options{})
			require.NoError(t, err)
			t.Cleanup(func() { sandbox.Close() })
			account, err := sandbox.CreateAccount("", "")
			require.NoError(t, err)
			put := func(collection, key, note string) market.Ref {
				record, err := account.Put(collection, key, map[string]string{"$type": collection, "note": note})
				require.NoError(t, err)
				return market.Ref{URI: record.URI, CID: record.CID}
			}
			cursors := &store{}
			events, stop := run(t, Options{URL: url(sandbox), Cursors: cursors})
			// An event may come twice, but nothing else may come.
			var last market.Ref
			expect := func(want market.Ref) {
				got := next(t, events).Ref()
				for got == last {
					got = next(t, events).Ref()
				}
				require.Equal(t, want, got)
				last = got
			}
			require.Eventually(t, func() bool { return sandbox.Subscribers() == 1 }, patience, time.Millisecond)

			put(market.NSIDBid, "unwanted", "")
			expect(put(market.NSIDRFP, "first", ""))
			put(market.NSIDRFP, "first", "an update")
			sandbox.DropSubscribers()
			expect(put(market.NSIDRFP, "second", ""))

			stop()
			third := put(market.NSIDRFP, "third", "")
			events, _ = run(t, Options{URL: url(sandbox), Cursors: cursors})
			expect(third)
		})
	}
}

// scripted serves each connection the messages, then stays silent. It yields each one's cursor.
func scripted(t *testing.T, messages ...string) (url string, cursors <-chan string) {
	seen := make(chan string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		for _, message := range messages {
			_ = conn.WriteMessage(websocket.BinaryMessage, []byte(message))
		}
		select {
		case seen <- r.URL.Query().Get("cursor"):
		case <-t.Context().Done():
		}
		<-t.Context().Done()
	}))
	t.Cleanup(server.Close)
	return server.URL, seen
}

func TestBadMessagesAreSkipped(t *testing.T) {
	message := func(rkey, padding string) string {
		return fmt.Sprintf(`{"did":"did:web:a.example","time_us":7,"commit":{"operation":"create","collection":%q,"rkey":%q,"cid":%q}}%s`,
			market.NSIDRFP, rkey, "bafyreigbtj4x7ip5legnfznufuopl4sg4knzc2cof6duas4b3q2fy6swua", padding)
	}
	url, _ := scripted(t, "garbage", message("large", strings.Repeat(" ", 9000)), message("../bad", ""), message("good", ""))
	events, _ := run(t, Options{URL: url + jetstreamPath, MaxMessageBytes: 1000})
	require.Equal(t, "good", next(t, events).RKey)
}

func TestSilentServerIsRedialled(t *testing.T) {
	url, cursors := scripted(t)
	run(t, Options{URL: url, ReadTimeout: 30 * time.Millisecond, Cursors: &store{saves: []string{"9@another.example" + subscribeReposPath}}})
	for range 2 {
		require.Empty(t, next(t, cursors), "another stream's cursor is not used")
	}
}

func TestFutureCursorStartsAfresh(t *testing.T) {
	header, err := cbor.Marshal(map[string]int{"op": -1})
	require.NoError(t, err)
	body, err := cbor.Marshal(map[string]string{"error": "FutureCursor"})
	require.NoError(t, err)
	url, cursors := scripted(t, string(header)+string(body))
	run(t, Options{URL: url, Cursors: &store{saves: []string{"99@" + strings.TrimPrefix(url, "http://") + subscribeReposPath}}})
	for next(t, cursors) != "99" {
		continue
	}
	require.Empty(t, next(t, cursors))
}

func TestCursorIsSavedSeldomAndOnlyWhenChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cursors := &store{}
		f, err := New(Options{URL: "wss://jet.example/subscribe", Cursors: cursors})
		require.NoError(t, err)
		stop := make(chan struct{})
		go f.keepCursor(t.Context(), 0, stop)
		for position := range int64(3) {
			f.position.Store(position)
			<-time.After(time.Second)
		}
		<-time.After(time.Hour)
		f.position.Store(3)
		close(stop)
		synctest.Wait()
		require.Equal(t, []string{"2@jet.example/subscribe", "3@jet.example/subscribe"}, cursors.saves)
	})
}
