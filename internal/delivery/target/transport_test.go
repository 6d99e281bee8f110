package target

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/egress"
)

func serve(t *testing.T, handler http.HandlerFunc) (server *httptest.Server, ca []byte) {
	server = httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func newTargets(t *testing.T, guard egress.Options, home *rest.Config) *Targets {
	targets := New(Options{Egress: egress.New(guard), Home: home})
	t.Cleanup(targets.Close)
	return targets
}

func get(t *testing.T, targets *Targets, credentials Credentials) *Target {
	t.Helper()
	target, err := targets.Get("alice", credentials)
	require.NoError(t, err)
	return target
}

// atHome returns a target on a server of the test's, as if it were the provider's kcp.
func atHome(t *testing.T, handler http.HandlerFunc) *Target {
	server, ca := serve(t, handler)
	targets := newTargets(t, egress.Options{}, &rest.Config{Host: server.URL + "/clusters/root:provider", TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
	return get(t, targets, targets.Own("alice", "token"))
}

func TestOnlyTheTenantsCredentialsAreSent(t *testing.T) {
	server, ca := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"gitVersion": "%s|%s|%s"}`, r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("Impersonate-User"))
	})
	targets := newTargets(t, egress.Options{}, &rest.Config{
		Host: server.URL + "/clusters/root:provider", BearerToken: "providers", TLSClientConfig: rest.TLSClientConfig{CAData: ca},
		Impersonate: rest.ImpersonationConfig{UserName: "provider"},
	})
	for want, credentials := range map[string]Credentials{
		"/clusters/alice/version|Bearer hers|":                          targets.Own("alice", "hers\n"),
		"/clusters/alice/version||":                                     targets.Own("alice", ""),
		"/clusters/alice/version|Bearer hers|system:serviceaccount:a:b": targets.Own("alice", "hers").AsServiceAccount("a", "b"),
		"/clusters/root:dev/version|Basic YTpi|":                        {Server: server.URL + "/clusters/root:dev/", Username: "a", Password: "b"},
	} {
		seen, err := get(t, targets, credentials).Version(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, seen)
	}
}

func TestAnyOtherServerIsSubjectToTheGuard(t *testing.T) {
	var requests atomic.Int32
	server, ca := serve(t, func(http.ResponseWriter, *http.Request) { requests.Add(1) })
	targets := newTargets(t, egress.Options{}, &rest.Config{Host: server.URL + "/clusters/root:provider"})
	target := get(t, targets, Credentials{Server: server.URL, CAData: ca})
	assert.ErrorContains(t, target.knock(), "--egress-allow")
	_, err := target.Version(t.Context())
	assert.True(t, IsUnreachable(err), err)
	assert.Zero(t, requests.Load())
}

func TestTenantsShareNothing(t *testing.T) {
	targets := newTargets(t, egress.Options{}, nil)
	credentials := Credentials{Server: "https://cluster.example", Token: "same"}
	hers := get(t, targets, credentials)
	his, err := targets.Get("bob", credentials)
	require.NoError(t, err)
	assert.Same(t, hers, get(t, targets, credentials))
	assert.NotSame(t, hers, his)
	assert.NotSame(t, hers.pool, his.pool)

	for i := 1; i < maxTargets; i++ {
		get(t, targets, Credentials{Server: credentials.Server, Token: strconv.Itoa(i)})
	}
	oneMore := Credentials{Server: credentials.Server}
	_, err = targets.Get("alice", oneMore)
	assert.ErrorContains(t, err, "1000 sets of credentials")
	_, err = targets.Get("bob", oneMore)
	assert.NoError(t, err)

	targets.sweep(time.Now().Add(2 * idleLife))
	assert.Empty(t, targets.tenants)
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	var requests atomic.Int32
	_, err := atHome(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/metrics", http.StatusFound)
	}).Version(t.Context())
	assert.Error(t, err)
	assert.EqualValues(t, 1, requests.Load())
}

func TestOddAnswersAreErrorsAndNeverAnEmptyCluster(t *testing.T) {
	configMap := Ref{Key{Kind: "ConfigMap", Namespace: "default", Name: "a"}, "v1"}
	withDiscovery := func(otherwise string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if strings.HasSuffix(r.URL.Path, "/api/v1") {
				_, _ = io.WriteString(w, `{"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}`)
				return
			}
			_, _ = io.WriteString(w, otherwise)
		}
	}
	for message, handler := range map[string]http.HandlerFunc{
		"serves no Kubernetes API":          http.NotFound,
		"does not answer like a Kubernetes": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Back soon") },
		"is not a list of configmaps":       withDiscovery("{}"),
		"larger than the limit of 16777216": withDiscovery(strings.Repeat(" ", maxReplyBytes+1)),
	} {
		_, err := atHome(t, handler).Follow(t.Context(), "app", Interest{Objects: []Ref{configMap}}, func() {})
		assert.ErrorContains(t, err, message)
	}
}

func TestAnAPIVersionCannotLeadToAnotherPath(t *testing.T) {
	target := atHome(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was requested", r.URL) })
	for _, gvk := range []schema.GroupVersionKind{{Group: "..", Version: "v1", Kind: "A"}, {Version: "..", Kind: "A"}} {
		_, err := target.Resource(t.Context(), gvk)
		assert.True(t, IsNotServed(err), err)
	}
}

func TestACallersDeadlineIsNoFaultOfTheServer(t *testing.T) {
	target := atHome(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/version") {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, "{}")
	})
	_, err := target.Version(t.Context())
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err = target.requests.Get().AbsPath("/api/v1/configmaps").Do(ctx).Error()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.False(t, IsUnreachable(err), err)
}

// silence is a network on which no connection is ever made.
type silence struct{ dials atomic.Int32 }

func (s *silence) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	s.dials.Add(1)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestASilentServerHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := &silence{}
		loopback, err := egress.ParseAllow([]string{"loopback"})
		require.NoError(t, err)
		targets := newTargets(t, egress.Options{Allow: loopback, Dialer: network}, nil)
		target := get(t, targets, Credentials{Server: "https://127.0.0.1"})
		news := make(chan struct{}, 10)

		start := time.Now()
		for range 50 {
			_, err := target.Follow(t.Context(), "app", Interest{}, func() { news <- struct{}{} })
			require.ErrorContains(t, err, "has not answered yet")
		}
		assert.Equal(t, patience, time.Since(start))
		assert.EqualValues(t, 1, network.dials.Load())

		<-news
		start = time.Now()
		_, err = target.Version(t.Context())
		assert.ErrorContains(t, err, "cannot reach https://127.0.0.1: context deadline exceeded")
		assert.Zero(t, time.Since(start))

		// A follower that never comes back is reminded once, and then dropped with the probe.
		<-news
		<-time.After(renewal + time.Minute)
		dials := network.dials.Load()
		<-time.After(time.Hour)
		assert.Equal(t, dials, network.dials.Load())
		assert.Empty(t, news)
	})
}
