package localmarket

import (
	"context"
	"net/http"
	"sort"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

// Subscribe names a connection to either firehose in the Market's faults and
// call counts. A fault can refuse or hold one; After and DropReply do not apply.
const Subscribe = "subscribe"

// stream keeps the latest changes. Each subscriber reads it at its own pace, so none slows a writer.
type stream struct {
	mu          sync.Mutex
	backlog     int
	changes     []*change
	grown       chan struct{}
	subscribers map[*websocket.Conn]bool
}

func newStream(backlog int) *stream {
	return &stream{backlog: backlog, grown: make(chan struct{}), subscribers: map[*websocket.Conn]bool{}}
}

// next gives the following change its cursors, one for each kind of firehose. Both only ever rise.
func (s *stream) next() (seq, micros int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := &change{}
	if n := len(s.changes); n > 0 {
		last = s.changes[n-1]
	}
	return last.Seq + 1, max(last.Micros+1, time.Now().UnixMicro())
}

func (s *stream) publish(c *change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes = append(s.changes, c)
	s.changes = s.changes[max(0, len(s.changes)-s.backlog):]
	close(s.grown)
	s.grown = make(chan struct{})
}

// from returns the kept changes from the first wanted one on, and a channel that closes when there are more.
func (s *stream) from(wanted func(*change) bool) ([]*change, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes[sort.Search(len(s.changes), func(i int) bool { return wanted(s.changes[i]) }):], s.grown
}

func after(seq int64) func(*change) bool { return func(c *change) bool { return c.Seq > seq } }

// Subscribers is the number of open firehose connections, of both kinds.
func (m *Market) Subscribers() int {
	m.stream.mu.Lock()
	defer m.stream.mu.Unlock()
	return len(m.stream.subscribers)
}

// DropSubscribers breaks every firehose connection.
func (m *Market) DropSubscribers() {
	m.stream.mu.Lock()
	defer m.stream.mu.Unlock()
	for conn := range m.stream.subscribers {
		_ = conn.Close()
	}
	clear(m.stream.subscribers)
}

// subscribe upgrades a request and runs feed until either side ends the connection.
func (m *Market) subscribe(w http.ResponseWriter, r *http.Request, feed func(context.Context, *websocket.Conn)) {
	// Faults answer through a recorder, which cannot be upgraded, so they only decide on admission.
	admitted := false
	admit := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { admitted = true })
	m.Wrap(fault.Call{Method: Subscribe}, admit).ServeHTTP(refusalsOnly{w, &admitted}, r)
	if !admitted {
		return
	}
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered.
	}
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	m.stream.mu.Lock()
	m.stream.subscribers[conn] = true
	m.stream.mu.Unlock()
	context.AfterFunc(ctx, func() {
		m.stream.mu.Lock()
		defer m.stream.mu.Unlock()
		delete(m.stream.subscribers, conn)
		_ = conn.Close()
	})
	go func() {
		defer cancel()
		// Reading answers pings and notices when the subscriber leaves.
		for {
			if _, _, err := conn.NextReader(); err != nil {
				return
			}
		}
	}()
	feed(ctx, conn)
}

// refusalsOnly passes on a reply unless the call was admitted.
type refusalsOnly struct {
	http.ResponseWriter
	admitted *bool
}

func (w refusalsOnly) WriteHeader(status int) {
	if !*w.admitted {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w refusalsOnly) Write(body []byte) (int, error) {
	if *w.admitted {
		return len(body), nil
	}
	return w.ResponseWriter.Write(body)
}

// follow sends each change from the first wanted one on, until ctx ends or send fails.
func (s *stream) follow(ctx context.Context, wanted func(*change) bool, send func(*change) error) {
	for {
		changes, grown := s.from(wanted)
		for _, c := range changes {
			if send(c) != nil {
				return
			}
			wanted = after(c.Seq)
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return
		}
	}
}
