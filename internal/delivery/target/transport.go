package target

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fair"
)

const (
	requestTimeout = 30 * time.Second
	// callTimeout also covers the wait for a turn, and the retries that a server asks for.
	callTimeout   = time.Minute
	maxReplyBytes = 16 << 20

	// A watch is asked to end after watchLife, and is then opened again.
	watchLife      = time.Hour
	maxStreamBytes = 1 << 30

	// placeholderHost is the only host that client-go is told of: it labels metrics by host, and tenants choose these.
	placeholderHost = "https://destination"
)

// A pool holds connections for those of a tenant's targets that have the same TLS settings.
type pool struct {
	id                digest
	isHome            bool
	requests, streams *egress.Transport
}

func (ts *Targets) poolFor(owner *tenant, isHome bool, credentials Credentials) (*pool, error) {
	id := tlsDigestOf(credentials)
	for _, t := range owner.targets {
		if t.pool.id == id && t.pool.isHome == isHome {
			return t.pool, nil
		}
	}
	guard := ts.egress
	var base *tls.Config
	if isHome {
		var err error
		if base, err = rest.TLSConfigFor(ts.home.config); err != nil {
			return nil, fmt.Errorf("reading the CA of the provider's kcp: %w", err)
		}
		guard = ts.home.guard
	}
	config, err := credentials.tlsConfig(base)
	if err != nil {
		return nil, err
	}
	return &pool{
		id: id, isHome: isHome,
		requests: guard.Transport(egress.Limits{Timeout: requestTimeout, MaxReplyBytes: maxReplyBytes}, config),
		streams:  guard.Transport(egress.Limits{Timeout: watchLife + time.Minute, MaxReplyBytes: maxStreamBytes}, config),
	}, nil
}

func (ts *Targets) newTarget(owner *tenant, server *url.URL, credentials Credentials) (*Target, error) {
	pool, err := ts.poolFor(owner, ts.home.holds(server), credentials)
	if err != nil {
		return nil, err
	}
	t := ts.blankTarget(owner, server)
	t.pool = pool
	// Were the home kcp silent, nobody would be asking.
	t.reach.isUp = pool.isHome
	requests := &router{target: t, header: headerOf(credentials), next: pool.requests, slots: owner.requests}
	if pool.isHome {
		requests.writes = ts.home.writes
	}
	if t.requests, err = newRESTClient(requests, callTimeout); err != nil {
		return nil, err
	}
	t.dynamic = dynamic.New(t.requests)
	t.streams, err = newRESTClient(&router{target: t, header: requests.header, next: pool.streams}, 0)
	return t, err
}

func newRESTClient(transport http.RoundTripper, timeout time.Duration) (rest.Interface, error) {
	config := dynamic.ConfigFor(&rest.Config{Host: placeholderHost, QPS: -1, WarningHandler: rest.NoWarnings{}})
	return rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{
		Transport:     transport,
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
}

func headerOf(c Credentials) http.Header {
	req := http.Request{Header: http.Header{"User-Agent": {"tender"}}}
	switch token := strings.TrimSpace(c.Token); {
	case token != "":
		req.Header.Set("Authorization", "Bearer "+token)
	case c.Username != "":
		req.SetBasicAuth(c.Username, c.Password)
	}
	if c.Impersonate != "" {
		req.Header.Set("Impersonate-User", c.Impersonate)
	}
	return req.Header
}

// A router sends every request to its target's server, with the tenant's credentials and in the tenant's turn.
type router struct {
	target *Target
	header http.Header
	next   http.RoundTripper
	// slots and writes are nil where they do not apply.
	slots  chan struct{}
	writes *fair.Gate[string]
}

func (r *router) RoundTrip(req *http.Request) (*http.Response, error) {
	t := r.target
	leave, err := r.enter(req)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	out := req.Clone(egress.WithTenant(req.Context(), t.tenant.name))
	out.Host = ""
	out.URL = &url.URL{Scheme: t.server.Scheme, Host: t.server.Host, Path: t.server.Path + req.URL.Path, RawQuery: req.URL.RawQuery}
	for name, values := range r.header {
		out.Header[name] = values
	}
	resp, err := r.next.RoundTrip(out)
	if err != nil {
		leave()
		// A caller that ran out of its own time says nothing of the server, which others share.
		if req.Context().Err() != nil {
			return nil, t.explain(err)
		}
		return nil, t.failed(err)
	}
	resp.Body = &leavingBody{resp.Body, sync.OnceFunc(leave)}
	return resp, nil
}

func (r *router) enter(req *http.Request) (leave func(), err error) {
	ctx := req.Context()
	if err := r.target.admit(ctx); err != nil {
		return nil, err
	}
	if r.slots == nil {
		return func() {}, nil
	}
	endWrite := func() {}
	if r.writes != nil && req.Method != http.MethodGet {
		if endWrite, err = r.writes.Enter(ctx, r.target.tenant.name); err != nil {
			return nil, err
		}
	}
	select {
	case r.slots <- struct{}{}:
		return func() { <-r.slots; endWrite() }, nil
	case <-ctx.Done():
		endWrite()
		return nil, ctx.Err()
	}
}

type leavingBody struct {
	io.ReadCloser
	leave func()
}

func (b *leavingBody) Close() error {
	defer b.leave()
	return b.ReadCloser.Close()
}
