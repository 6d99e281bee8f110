package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	defaultTimeout       = 30 * time.Second
	defaultMaxReplyBytes = 1 << 20
	maxHeaderBytes       = 64 << 10
	maxRedirects         = 5
	maxPools             = 1024
	maxIdlePerHost       = 8
	maxIdlePerPool       = 32
	idleTimeout          = 30 * time.Second
)

// portableHeaders are the only ones that follow a redirect to another host.
var portableHeaders = []string{"Accept", "Accept-Encoding", "Git-Protocol", "Range", "User-Agent"}

// Limits bound each request.
type Limits struct {
	// Timeout runs from dialling to the reply's last byte. The default is 30 s.
	Timeout time.Duration
	// MaxReplyBytes bounds the reply's body, after decompression. The default is 1 MiB.
	MaxReplyBytes int64
}

func (l Limits) withDefaults() Limits {
	return Limits{cmp.Or(l.Timeout, defaultTimeout), cmp.Or(l.MaxReplyBytes, defaultMaxReplyBytes)}
}

type tenantKey struct{}

// WithTenant marks the requests made under ctx as one tenant's. They share no connection with another's.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// TenantOf returns the tenant that WithTenant named, or "".
func TenantOf(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	return tenant
}

// Client returns a guarded client. Its time limit covers all the redirects of a request together.
func (g *Guard) Client(limits Limits) *http.Client {
	return &http.Client{Transport: g.Transport(limits, nil), Timeout: limits.withDefaults().Timeout}
}

// Transport returns a guarded round tripper. config may be nil. A transport that is
// dropped needs no closing: its idle connections end by themselves.
func (g *Guard) Transport(limits Limits, config *tls.Config) *Transport {
	pools, _ := simplelru.NewLRU(maxPools, func(_ poolKey, pool *http.Transport) { pool.CloseIdleConnections() })
	return &Transport{guard: g, limits: limits.withDefaults(), config: config.Clone(), pools: pools}
}

// Transport is an http.RoundTripper that enforces all of the guard's rules, those
// on redirects too, so it is safe inside a library's own http.Client.
type Transport struct {
	guard  *Guard
	limits Limits
	config *tls.Config

	mu    sync.Mutex
	pools *simplelru.LRU[poolKey, *http.Transport]
}

type poolKey struct {
	tenant string
	plain  bool
	// foreign connections follow a redirect to another host, and show no client certificate.
	foreign bool
}

// RoundTrip sends one request.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	key, err := t.admit(req)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	ctx, cancel := context.WithTimeout(req.Context(), t.limits.Timeout)
	out := req.WithContext(ctx)
	if key.foreign {
		out.Header = http.Header{}
		for _, name := range portableHeaders {
			if values, ok := req.Header[name]; ok {
				out.Header[name] = values
			}
		}
	}
	resp, err := t.pool(key).RoundTrip(out)
	if err != nil {
		cancel()
		return nil, err
	}
	resp.Body = &boundedBody{ReadCloser: resp.Body, transport: t, host: req.URL.Host, left: t.limits.MaxReplyBytes, cancel: cancel}
	return resp, nil
}

func (t *Transport) admit(req *http.Request) (poolKey, error) {
	key := poolKey{tenant: TenantOf(req.Context()), plain: req.URL.Scheme == "http"}
	if !key.plain && req.URL.Scheme != "https" {
		return key, t.guard.refuse(ReasonScheme, "the scheme %q is not allowed; use an https:// address", req.URL.Scheme)
	}
	redirects := 0
	for from := req.Response; from != nil && from.Request != nil; from = from.Request.Response {
		redirects++
		origin := from.Request.URL
		key.foreign = key.foreign || origin.Scheme != req.URL.Scheme || !strings.EqualFold(origin.Host, req.URL.Host)
	}
	switch {
	case redirects > maxRedirects:
		return key, t.guard.refuse(ReasonRedirect, "more than %d redirects", maxRedirects)
	case key.foreign && req.Body != nil && req.Body != http.NoBody:
		// A body can hold a password.
		return key, t.guard.refuse(ReasonRedirect, "a request with a body is not redirected to another host (%s); name that host itself", req.URL.Host)
	}
	return key, nil
}

func (t *Transport) pool(key poolKey) *http.Transport {
	t.mu.Lock()
	defer t.mu.Unlock()
	if pool, ok := t.pools.Get(key); ok {
		return pool
	}
	config := t.config.Clone()
	if config != nil && key.foreign {
		config.Certificates, config.GetClientCertificate, config.ServerName = nil, nil, ""
	}
	pool := &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return t.guard.dial(ctx, network, address, key.plain)
		},
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: idleTimeout / 2},
		MaxIdleConns:           maxIdlePerPool,
		MaxIdleConnsPerHost:    maxIdlePerHost,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	t.pools.Add(key, pool)
	return pool
}

// CloseIdleConnections closes the connections that carry no request.
func (t *Transport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pools.Purge()
}

// boundedBody fails past the limit, so that a cut reply never passes for a whole one.
type boundedBody struct {
	io.ReadCloser
	transport *Transport
	host      string
	left      int64
	refused   error
	cancel    context.CancelFunc
}

func (b *boundedBody) Read(p []byte) (int, error) {
	if b.refused != nil {
		return 0, b.refused
	}
	n, err := b.ReadCloser.Read(p)
	if int64(n) > b.left {
		b.refused = b.transport.guard.refuse(ReasonSize, "the reply from %s is larger than the limit of %d bytes", b.host, b.transport.limits.MaxReplyBytes)
		return int(b.left), b.refused
	}
	b.left -= int64(n)
	return n, err
}

func (b *boundedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
