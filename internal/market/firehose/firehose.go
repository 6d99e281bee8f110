// Package firehose hears of new records from a relay, a PDS or a Jetstream server.
//
// What it hears is only a hint: nothing is verified, and an event may come twice
// or never. Fetch the record from its author before acting on it.
package firehose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/gorilla/websocket"

	"github.com/kcp-tender/tender/internal/market"
)

const (
	subscribeReposPath = "/xrpc/com.atproto.sync.subscribeRepos"
	jetstreamPath      = "/subscribe"

	handshakeTimeout = 10 * time.Second
	maxBackoff       = 30 * time.Second
)

// Event says that a record was created.
type Event struct {
	DID        string
	Collection string
	RKey       string
	CID        string
}

// Ref names the record.
func (e Event) Ref() market.Ref {
	return market.Ref{URI: market.URI(e.DID, e.Collection, e.RKey), CID: e.CID}
}

// Options configure a Firehose. URL, Collections and OnCreate are required.
type Options struct {
	// URL is the provider's own setting, so no egress guard applies. A path that ends in
	// /subscribe means Jetstream; any other, or none, means subscribeRepos.
	URL         string
	Collections []string
	// OnCreate is called for one event at a time, and holds up the stream while it runs.
	OnCreate func(ctx context.Context, event Event)
	Cursors  CursorStore

	// SaveEvery is the least time between two saves of the cursor. The default is 5 s.
	SaveEvery time.Duration
	// ReadTimeout ends a connection that brings neither a message nor a pong. The default is 1 min.
	ReadTimeout time.Duration
	// FirstBackoff is the first wait before reconnecting, which doubles up to 30 s. The default is 500 ms.
	FirstBackoff time.Duration
	// MaxMessageBytes bounds a message; a larger one is skipped. The default is the protocol's 5 MiB.
	MaxMessageBytes int64
}

// Firehose is one subscription.
type Firehose struct {
	options   Options
	url       url.URL
	jetstream bool
	position  atomic.Int64
	connected atomic.Bool
}

// New checks the options. Run connects.
func New(options Options) (*Firehose, error) {
	schemes := map[string]string{"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}
	u, err := url.Parse(options.URL)
	if err != nil || schemes[u.Scheme] == "" || u.Host == "" || u.User != nil {
		return nil, errors.New("the firehose is not a URL such as wss://relay.example.com or wss://jetstream.example.com/subscribe")
	}
	u.Scheme, u.Path = schemes[u.Scheme], strings.TrimRight(u.Path, "/")
	jetstream := strings.HasSuffix(u.Path, jetstreamPath)
	if !jetstream && !strings.HasSuffix(u.Path, subscribeReposPath) {
		u.Path += subscribeReposPath
	}
	options.SaveEvery = cmp.Or(options.SaveEvery, 5*time.Second)
	options.ReadTimeout = cmp.Or(options.ReadTimeout, time.Minute)
	options.FirstBackoff = cmp.Or(options.FirstBackoff, 500*time.Millisecond)
	options.MaxMessageBytes = cmp.Or(options.MaxMessageBytes, 5<<20)
	return &Firehose{options: options, url: *u, jetstream: jetstream}, nil
}

// Connected reports whether the stream is up.
func (f *Firehose) Connected() bool { return f.connected.Load() }

// Run follows the stream, reconnecting as often as it takes, until ctx ends.
func (f *Firehose) Run(ctx context.Context) {
	if f.options.Cursors != nil {
		f.loadCursor(ctx)
		var saver sync.WaitGroup
		saved, stop := f.position.Load(), make(chan struct{})
		saver.Go(func() { f.keepCursor(ctx, saved, stop) })
		defer saver.Wait()
		defer close(stop)
	}
	for backoff := f.options.FirstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began, from := time.Now(), f.position.Load()
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if f.position.Load() != from || time.Since(began) > maxBackoff {
			backoff = f.options.FirstBackoff
		}
		if ended, ok := errors.AsType[*streamError](err); ok && ended.name == "FutureCursor" {
			// The server has started its sequence again.
			f.position.Store(0)
		}
		wait := backoff/2 + rand.N(backoff/2+1)
		logr.FromContextOrDiscard(ctx).Info("Firehose is down", "host", f.url.Host, "cause", err.Error(), "retryIn", wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

func (f *Firehose) subscriptionURL() string {
	u, query := f.url, f.url.Query()
	if f.jetstream {
		query["wantedCollections"] = f.options.Collections
	}
	if position := f.position.Load(); position > 0 {
		query.Set("cursor", strconv.FormatInt(position, 10))
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// follow reads one connection to its end.
func (f *Firehose) follow(ctx context.Context) error {
	dialer := websocket.Dialer{HandshakeTimeout: handshakeTimeout, Proxy: http.ProxyFromEnvironment}
	conn, resp, err := dialer.DialContext(ctx, f.subscriptionURL(), http.Header{"User-Agent": {"tender"}})
	if resp != nil {
		resp.Body.Close()
		if err != nil {
			return fmt.Errorf("the server answered %d to the subscription", resp.StatusCode)
		}
	}
	if err != nil {
		return err
	}
	f.connected.Store(true)
	defer f.connected.Store(false)

	var pinger sync.WaitGroup
	defer pinger.Wait()
	open, hangUp := context.WithCancel(ctx)
	defer hangUp()
	pinger.Go(func() { f.keepAlive(open, conn) })

	extend := func(string) error { return conn.SetReadDeadline(time.Now().Add(f.options.ReadTimeout)) }
	conn.SetPongHandler(extend)
	for {
		if err := extend(""); err != nil {
			return err
		}
		// A message that is too large is passed over. Hanging up would only fetch it again.
		_, reader, err := conn.NextReader()
		if err != nil {
			return err
		}
		message, err := io.ReadAll(io.LimitReader(reader, f.options.MaxMessageBytes+1))
		if err != nil {
			return err
		}
		if err := f.deliver(ctx, message); errors.Is(err, errUnreadable) {
			logr.FromContextOrDiscard(ctx).V(1).Info("Skipped a firehose message that is unreadable or too large", "limit", f.options.MaxMessageBytes)
		} else if err != nil {
			return err
		}
	}
}

// keepAlive pings, so that a quiet stream can be told from a dead one, and closes conn when ctx ends.
func (f *Firehose) keepAlive(ctx context.Context, conn *websocket.Conn) {
	defer conn.Close()
	ticker := time.NewTicker(f.options.ReadTimeout / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			// A ping that fails shows as a read that times out.
			_ = conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(handshakeTimeout))
		case <-ctx.Done():
			return
		}
	}
}

func (f *Firehose) deliver(ctx context.Context, message []byte) error {
	if int64(len(message)) > f.options.MaxMessageBytes {
		return errUnreadable
	}
	parse := parseRepoFrame
	if f.jetstream {
		parse = parseJetstreamFrame
	}
	said, err := parse(message)
	if err != nil {
		return err
	}
	for _, event := range said.created {
		ref := event.Ref()
		if slices.Contains(f.options.Collections, event.Collection) && ref.Validate() == nil && ref.Repo() == event.DID {
			f.options.OnCreate(ctx, event)
		}
	}
	// A callback that the shutdown cut short gets its event again after the restart.
	if said.position > 0 && ctx.Err() == nil {
		f.position.Store(said.position)
	}
	return nil
}
