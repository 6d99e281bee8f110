package chaos

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/test/framework"
)

// Writes names every method that changes something in kcp.
var Writes = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

// resourcePath picks the resource, the name and the subresource from a request's path.
var resourcePath = regexp.MustCompile(`/clusters/[^/]+/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/[^/]+/)?([^/]+)(?:/([^/]+))?(/[^/]+)?$`)

// A Line is one replica's way through a Proxy. Its faults meet every request but
// watches. A call's Method is the HTTP method, and Resource and Name say what it is about.
type Line struct {
	fault.Injector
	// Kubeconfig is a file for the replica's --kubeconfig.
	Kubeconfig string

	watches sync.Map // The set of open *watchStream.

	mu      sync.Mutex
	outages map[*Outage]struct{}
}

// NewLine returns a line with no faults.
func (p *Proxy) NewLine(t testing.TB) *Line {
	t.Helper()
	line, config := &Line{outages: map[*Outage]struct{}{}}, p.config
	config.BearerToken = rand.Text()
	var err error
	line.Kubeconfig, err = framework.WriteKubeconfig(&config)
	require.NoError(t, err)
	p.lines.Store("Bearer "+config.BearerToken, line)
	t.Cleanup(line.ClearFaults)
	return line
}

// Resource is what a call on a Line reads or writes, such as "bids/status". Fault.Collection picks by it.
func Resource(call fault.Call) string { return call.Collections[0] }

// Name is that of the object in a call's path. It is empty for a create or a list.
func Name(call fault.Call) string {
	return strings.TrimPrefix(call.Collections[1], Resource(call)+":")
}

func (l *Line) serve(w http.ResponseWriter, r *http.Request, forward http.Handler) {
	var resource, name string
	if parts := resourcePath.FindStringSubmatch(r.URL.Path); parts != nil {
		resource, name = parts[1]+parts[3], parts[2]
	}
	if r.Method == http.MethodGet && name == "" {
		if cut := l.outageOf(resource, true); cut != nil {
			cut.hits.Add(1)
			http.Error(w, "the watch is cut", http.StatusServiceUnavailable)
			return
		}
	}
	if r.URL.Query().Get("watch") == "true" {
		ctx, cut := context.WithCancel(r.Context())
		defer cut()
		stream := &watchStream{ResponseWriter: w, line: l, resource: resource, done: ctx.Done(), cut: cut}
		l.watches.Store(stream, nil)
		defer l.watches.Delete(stream)
		forward.ServeHTTP(stream, r.WithContext(ctx))
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	l.Wrap(fault.Call{Method: r.Method, Collections: []string{resource, resource + ":" + name}, Body: body}, forward).ServeHTTP(w, r)
}
