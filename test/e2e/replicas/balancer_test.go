package replicas_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/test/framework"
)

const probeEvery = 100 * time.Millisecond

// balancer sends calls round the replicas that are ready. Like a requester, it never retries.
type balancer struct {
	mu      sync.Mutex
	ready   []*framework.Replica
	turn    int
	accepts map[*framework.Replica]int
}

func newBalancer(t *testing.T, publicURL string) *balancer {
	t.Helper()
	listener, err := net.Listen("tcp", strings.TrimPrefix(publicURL, "http://"))
	require.NoError(t, err)
	b := &balancer{accepts: map[*framework.Replica]int{}}
	server := &http.Server{ReadHeaderTimeout: framework.Patience, Handler: &httputil.ReverseProxy{
		Rewrite: b.route, Transport: &http.Transport{},
	}}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return b
}

func (b *balancer) route(r *httputil.ProxyRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.ready) == 0 {
		return // With nowhere to go, the call gets a 502.
	}
	// Only accepts advance the turn, so that they reach every replica whatever calls come between.
	backend := b.ready[b.turn%len(b.ready)]
	if strings.HasSuffix(r.In.URL.Path, market.NSIDSubmitAccept) {
		b.accepts[backend]++
		b.turn++
	}
	r.SetURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(backend.URL, "http://")})
}

// follow adds a replica that is ready, and probes it until the test ends.
func (b *balancer) follow(t *testing.T, replica *framework.Replica) {
	b.set(replica, true)
	go wait.UntilWithContext(t.Context(), func(ctx context.Context) { b.set(replica, replica.Ready(ctx) == nil) }, probeEvery)
}

func (b *balancer) set(replica *framework.Replica, ready bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !ready {
		b.ready = slices.DeleteFunc(b.ready, func(other *framework.Replica) bool { return other == replica })
	} else if !slices.Contains(b.ready, replica) {
		b.ready = append(b.ready, replica)
	}
}

func (b *balancer) acceptsSentTo(replica *framework.Replica) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accepts[replica]
}
