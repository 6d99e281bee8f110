// Package localmarket is a small PDS and PLC directory for `tender dev`, tests
// and benchmarks. For the calls that Tender makes it answers as the official
// servers do, quirks included; test/interop/contract holds it to that.
//
// It keeps no Merkle tree and no history of DID operations, so its firehose
// carries records but no proofs.
package localmarket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

// Options configure a Market. The zero value keeps everything in memory and limits nothing.
type Options struct {
	// Dir is a folder in which accounts and records outlive the process.
	Dir string
	// Limits are the rate limits of every account that has none of its own.
	Limits Limits
	// AddressLimit limits all requests together, as every caller has the same address.
	AddressLimit Limit
	// Backlog is the number of events that a firehose cursor can reach back over. The default is 50,000.
	Backlog int
	// Now is the clock for tokens and rate limits. The default is time.Now.
	Now func() time.Time
}

// Market is a running PDS and PLC directory. Faults injected on it disturb
// every account; parallel tests inject theirs on an Account.
type Market struct {
	fault.Injector

	opts    Options
	url     string
	tids    *syntax.TIDClock
	address window
	stream  *stream
	ctx     context.Context
	stop    context.CancelFunc

	// mu guards what follows, and every account's state and records.
	mu       sync.RWMutex
	secret   string
	accounts map[string]*Account // by DID and by handle
	journal  *journal
	servers  []*http.Server
}

// Start serves a market on a loopback listener until Close. It closes the listener if it fails.
func Start(listener net.Listener, opts Options) (*Market, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	m := &Market{
		opts:     opts,
		url:      "http://" + listener.Addr().String(),
		tids:     syntax.NewTIDClock(0),
		stream:   newStream(cmp.Or(opts.Backlog, 50_000)),
		secret:   rand.Text(),
		accounts: map[string]*Account{},
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	if opts.Dir != "" {
		if err := m.openJournal(opts.Dir); err != nil {
			return nil, errors.Join(err, listener.Close(), m.Close())
		}
	}
	if _, err := m.AddPDS(listener); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// AddPDS serves one more PDS, which shares the market's directory and
// firehose, and returns its URL. Account.MoveTo gives it accounts.
func (m *Market) AddPDS(listener net.Listener) (string, error) {
	if addr, ok := listener.Addr().(*net.TCPAddr); !ok || !addr.IP.IsLoopback() {
		err := fmt.Errorf("the sandbox market serves loopback only, not %s: listen on 127.0.0.1", listener.Addr())
		return "", errors.Join(err, listener.Close())
	}
	url := "http://" + listener.Addr().String()
	server := &http.Server{
		Handler:           m.routes(url),
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return m.ctx },
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.servers = append(m.servers, server)
	go func() { _ = server.Serve(listener) }()
	return url, nil
}

// Close stops serving and drops every connection.
func (m *Market) Close() error {
	m.stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	var errs []error
	for _, server := range m.servers {
		errs = append(errs, server.Close())
	}
	m.servers = nil
	return errors.Join(append(errs, m.journal.close())...)
}

// URL is the address of both the PDS and the PLC directory.
func (m *Market) URL() string { return m.url }

// FirehoseURL is the WebSocket address of com.atproto.sync.subscribeRepos.
func (m *Market) FirehoseURL() string { return "ws" + strings.TrimPrefix(m.url, "http") + firehosePath }

// JetstreamURL is the WebSocket address of the Jetstream.
func (m *Market) JetstreamURL() string {
	return "ws" + strings.TrimPrefix(m.url, "http") + jetstreamPath
}

// Account finds an account by DID or handle. It returns nil if there is none.
func (m *Market) Account(identifier string) *Account {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.accounts[strings.ToLower(identifier)]
}

// change is one entry of the journal: a new state of an account, or a commit.
type change struct {
	Seq     int64         `json:"seq"`
	Micros  int64         `json:"micros"`
	DID     string        `json:"did"`
	Account *accountState `json:"account,omitempty"`
	Rev     string        `json:"rev,omitempty"`
	Ops     []operation   `json:"ops,omitempty"`
}

// commit stores a change and then makes it visible. The caller holds mu.
func (m *Market) commit(c *change) error {
	c.Seq, c.Micros = m.stream.next()
	if err := m.journal.append(c); err != nil {
		return err
	}
	m.apply(c)
	return nil
}

func (m *Market) apply(c *change) {
	a := m.accounts[c.DID]
	if a == nil {
		a = &Account{DID: c.DID, Handle: c.Account.Handle, market: m, collections: map[string]*collection{}, limits: m.opts.Limits}
		m.accounts[a.DID], m.accounts[a.Handle] = a, a
	}
	if c.Account != nil {
		a.state = *c.Account
	}
	for _, op := range c.Ops {
		a.apply(op)
	}
	m.stream.publish(c)
}
