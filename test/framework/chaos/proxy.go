// Package chaos puts a loopback proxy between `tender run` and kcp, so that tests
// can disturb their traffic while both stay the real programs:
//
//	line := chaos.NewProxy(t, provider).NewLine(t)
//	provider.Run(t, "--kubeconfig", line.Kubeconfig)
//	line.Inject(fault.Fault{Methods: chaos.Writes, Collection: "bids/status", DropReply: true})
//	defer line.HoldWatches("bids").End()
package chaos

import (
	"bufio"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/test/framework"
)

var (
	loopbackOrigin = regexp.MustCompile(`https://(?:127\.0\.0\.1|localhost|\[::1\]):\d+`)
	// quiet takes net/http's complaints about the connections that are cut on purpose.
	quiet = log.New(io.Discard, "", 0)
)

// A Proxy stands for every address of one kcp, and calls it as a provider's controller.
// Replicas that share a Proxy know the shards by the same names.
type Proxy struct {
	upstream http.RoundTripper
	// config reaches the provider workspace through the proxy, but for a Line's token.
	config rest.Config
	lines  sync.Map // Authorization header -> *Line

	mu     sync.Mutex
	fronts map[string]*httptest.Server // By the origin that each stands for.
}

// NewProxy starts a proxy that lasts until the test ends.
func NewProxy(t testing.TB, provider *framework.Provider) *Proxy {
	t.Helper()
	controller, err := connect.Flags{Kubeconfig: provider.ControllerKubeconfig}.Config()
	require.NoError(t, err)
	controller.DisableCompression = true
	origin := loopbackOrigin.FindString(controller.Host)
	require.NotEmpty(t, origin, "faults are for a kcp on loopback, not %s", controller.Host)

	p := &Proxy{fronts: map[string]*httptest.Server{}}
	p.upstream, err = rest.TransportFor(controller)
	require.NoError(t, err)
	t.Cleanup(p.close)
	front := p.front(origin)
	p.config.Host = strings.Replace(controller.Host, origin, front.URL, 1)
	p.config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	return p
}

func (p *Proxy) close() {
	p.mu.Lock()
	fronts := p.fronts
	p.fronts = map[string]*httptest.Server{}
	p.mu.Unlock()
	for _, front := range fronts {
		_ = front.Config.Close() // Close alone would wait for the watches.
		front.Close()
	}
}

// front returns the server that stands for one of kcp's origins. All have the same certificate.
func (p *Proxy) front(origin string) *httptest.Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	if front := p.fronts[origin]; front != nil {
		return front
	}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: strings.TrimPrefix(origin, "https://")})
			r.Out.Header.Del("Authorization")
			r.Out.Header.Del("Accept-Encoding")
		},
		Transport:      p.upstream,
		ModifyResponse: p.rewriteSlice,
		ErrorLog:       quiet,
		// A kcp that is down answers nothing, and neither does its stand-in.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		held, _ := p.lines.Load(r.Header.Get("Authorization"))
		if line, known := held.(*Line); known {
			line.serve(w, r, forward)
		} else {
			http.Error(w, "use a Line's kubeconfig", http.StatusUnauthorized)
		}
	}))
	front.EnableHTTP2, front.Config.ErrorLog = true, quiet
	front.StartTLS()
	p.fronts[origin] = front
	return front
}

// rewriteSlice points the endpoint slice at the proxy, or the virtual workspace's traffic would pass it by.
func (p *Proxy) rewriteSlice(reply *http.Response) error {
	if strings.Contains(reply.Request.URL.Path, "/apiexportendpointslices") {
		reply.Header.Del("Content-Length")
		reply.ContentLength = -1
		reply.Body = &rewriter{Closer: reply.Body, lines: bufio.NewReader(reply.Body), proxy: p}
	}
	return nil
}

// rewriter works line by line, which suits both one object and a watch.
type rewriter struct {
	io.Closer
	lines *bufio.Reader
	proxy *Proxy
	ready []byte
	err   error
}

func (r *rewriter) Read(into []byte) (int, error) {
	if len(r.ready) == 0 && r.err == nil {
		r.ready, r.err = r.lines.ReadBytes('\n')
		r.ready = loopbackOrigin.ReplaceAllFunc(r.ready, func(origin []byte) []byte { return []byte(r.proxy.front(string(origin)).URL) })
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(into, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
