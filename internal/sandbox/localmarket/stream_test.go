package localmarket_test

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

func dial(t *testing.T, url string) *websocket.Conn {
	conn, reply, err := new(websocket.Dialer).DialContext(t.Context(), url, nil)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

type event struct {
	Micros int64 `json:"time_us"`
	Commit struct{ Operation, RKey string }
}

func read(t *testing.T, conn *websocket.Conn) (e event) {
	require.NoError(t, conn.ReadJSON(&e))
	return e
}

func (u *user) put(collection, key string) {
	_, err := u.Put(collection, key, note{key})
	require.NoError(u.t, err)
}

func TestJetstreamFiltersAndResumes(t *testing.T) {
	m := start(t, localmarket.Options{})
	u, other := newUser(t, m), newUser(t, m)
	url := m.JetstreamURL() + "?wantedCollections=com.example.*&wantedDids=" + u.DID
	u.put(notes, "before")

	conn := dial(t, url)
	u.put("org.example.note", "unwanted")
	other.put(notes, "unwanted")
	u.put(notes, "live")
	live := read(t, conn)
	require.Equal(t, "live", live.Commit.RKey)

	require.Equal(t, 1, m.Subscribers())
	m.DropSubscribers()
	require.Error(t, conn.ReadJSON(&event{}))
	require.NoError(t, u.Delete(notes, "before"))

	conn = dial(t, fmt.Sprint(url, "&cursor=", live.Micros))
	require.Equal(t, live, read(t, conn))
	require.Equal(t, "delete", read(t, conn).Commit.Operation)
}

func TestFirehoseCursorsOutsideTheBacklog(t *testing.T) {
	m := start(t, localmarket.Options{Backlog: 1})
	u := newUser(t, m)
	u.put(notes, "forgotten")
	u.put(notes, "kept")
	for cursor, frames := range map[string][]string{"1": {"OutdatedCursor", "/kept"}, "2": {"/kept"}, "4": {"FutureCursor"}} {
		conn := dial(t, m.FirehoseURL()+"?cursor="+cursor)
		for _, want := range frames {
			_, frame, err := conn.ReadMessage()
			require.NoError(t, err)
			require.True(t, bytes.Contains(frame, []byte(want)), "cursor %s: %q lacks %s", cursor, frame, want)
		}
	}
}

func TestASubscriptionCanBeRefused(t *testing.T) {
	m := start(t, localmarket.Options{})
	m.Inject(fault.Fault{Methods: []string{localmarket.Subscribe}, Before: func(fault.Call) {}})
	m.Inject(fault.Fault{Methods: []string{localmarket.Subscribe}, Times: 1, Status: http.StatusServiceUnavailable})
	_, reply, err := new(websocket.Dialer).DialContext(t.Context(), m.FirehoseURL(), nil)
	require.Error(t, err)
	require.NoError(t, reply.Body.Close())
	require.Equal(t, http.StatusServiceUnavailable, reply.StatusCode)

	conn := dial(t, m.FirehoseURL())
	newUser(t, m)
	_, frame, err := conn.ReadMessage()
	require.NoError(t, err)
	require.Contains(t, string(frame), "#identity")
}
