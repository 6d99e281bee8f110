package service

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/kcp-tender/tender/internal/sandbox/process"
	"github.com/kcp-tender/tender/internal/workspace"
)

const patience = time.Minute

func freeAddress(t *testing.T) string {
	port, err := process.FreePort()
	require.NoError(t, err)
	return process.Address(port)
}

// withoutKCP returns options whose kcp does not answer.
func withoutKCP(t *testing.T) Options {
	options := DefaultOptions()
	options.Config = &rest.Config{Host: "http://" + freeAddress(t)}
	options.Listen, options.OpsListen = freeAddress(t), freeAddress(t)
	return options
}

func serving(handler http.HandlerFunc) []Export {
	return []Export{{Name: "example.com", AddToScheme: corev1.AddToScheme, Setup: func(_ *workspace.Manager, env *Env) error {
		env.Handle("/", handler)
		return nil
	}}}
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

// start returns once the process is healthy. Its stop does not wait.
func start(t *testing.T, options Options, handler http.HandlerFunc) (stop func()) {
	ctx, stop := context.WithCancel(logr.NewContext(t.Context(), logr.Discard()))
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, options, serving(handler)) }()
	t.Cleanup(func() { require.NoError(t, <-ended) })
	require.Eventually(t, func() bool {
		return get(http.DefaultClient, "http://"+options.OpsListen+"/healthz").status == http.StatusOK
	}, patience, time.Millisecond)
	return stop
}

type reply struct {
	status int
	body   string
	closes bool
}

func get(client *http.Client, url string) reply {
	response, err := client.Get(url)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(body), response.Close}
}

func TestWithoutKCPAProcessIsHealthyAndSaysWhyItIsNotReady(t *testing.T) {
	options := withoutKCP(t)
	start(t, options, hello)
	ready := get(http.DefaultClient, "http://"+options.OpsListen+"/readyz")
	require.Equal(t, http.StatusServiceUnavailable, ready.status)
	require.Contains(t, ready.body, "Lease")
	require.Contains(t, ready.body, "export example.com has not caught up")

	metrics := get(http.DefaultClient, "http://"+options.OpsListen+"/metrics").body
	for _, line := range []string{"\ngo_goroutines ", "\nprocess_cpu_seconds_total ", "\ntender_lease_held 0", `tender_egress_refusals_total{reason="address"} 0`} {
		require.Contains(t, metrics, line)
	}
}

func TestProfilesAreServedOnRequestAndNeverInPublic(t *testing.T) {
	for pprof, want := range map[bool]int{false: http.StatusNotFound, true: http.StatusOK} {
		options := withoutKCP(t)
		options.Pprof = pprof
		start(t, options, http.NotFound)
		require.Equal(t, want, get(http.DefaultClient, "http://"+options.OpsListen+"/debug/pprof/heap").status)
		for _, path := range []string{"/debug/pprof/heap", "/metrics"} {
			require.Equal(t, http.StatusNotFound, get(http.DefaultClient, "http://"+options.Listen+path).status)
		}
	}
}

func TestACallInFlightOutlastsTheListener(t *testing.T) {
	options := withoutKCP(t)
	arrived, proceed := make(chan struct{}), make(chan struct{})
	stop := start(t, options, func(w http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-proceed
		assert.NoError(t, r.Context().Err())
		hello(w, r)
	})
	answered := make(chan reply)
	go func() { answered <- get(http.DefaultClient, "http://"+options.Listen) }()
	<-arrived
	stop()
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", options.Listen)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	}, patience, time.Millisecond)
	close(proceed)
	require.Equal(t, reply{http.StatusOK, "hello", true}, <-answered)
}

func TestTLSFollowsARenewedCertificate(t *testing.T) {
	options, dir := withoutKCP(t), t.TempDir()
	options.TLSCertFile, options.TLSKeyFile = filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	issue := func() *http.Client {
		certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(options.TLSCertFile, certificate, 0o600))
		require.NoError(t, os.WriteFile(options.TLSKeyFile, key, 0o600))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(certificate)
		return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	}
	first := issue()
	start(t, options, hello)
	require.Equal(t, "hello", get(first, "https://"+options.Listen).body)
	renewed := issue()
	require.Eventually(t, func() bool { return get(renewed, "https://"+options.Listen).body == "hello" }, patience, 10*time.Millisecond)
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for _, test := range []struct {
		want string
		edit func(*Options)
	}{
		{"--exports", func(o *Options) { o.Exports = []string{"other.example.com"} }},
		{"--replica-name", func(o *Options) { o.ReplicaName = "two words" }},
		{"--replica-name", func(o *Options) { o.ReplicaName = strings.Repeat("x", maxReplicaName+1) }},
		{"--listen", func(o *Options) { o.Listen = taken.Addr().String() }},
		{"--listen", func(o *Options) { o.Listen = "" }},
		{"--ops-listen", func(o *Options) { o.OpsListen = taken.Addr().String() }},
		{"--pprof", func(o *Options) { o.Pprof, o.OpsListen = true, "" }},
		{"--public-url", func(o *Options) { o.PublicURL = "https://example.com/tender" }},
		{"--public-url", func(o *Options) { o.PublicURL = "example.com" }},
		{"--tls-key-file", func(o *Options) { o.TLSCertFile = "tls.crt" }},
		{"--tls-cert-file", func(o *Options) { o.TLSCertFile, o.TLSKeyFile = "absent.crt", "absent.key" }},
		{"--shutdown-delay", func(o *Options) { o.ShutdownDelay = -time.Second }},
		{"--egress-allow", func(o *Options) { o.EgressAllow = []string{"everything"} }},
		{"--call-rate", func(o *Options) { o.Market.CallRate = 0 }},
		{"--call-rate", func(o *Options) { o.Market.CallRate = math.NaN() }},
		{"--call-rate", func(o *Options) { o.Market.CallRate = math.Inf(1) }},
		{"--delivery-disk must", func(o *Options) { require.NoError(t, o.Delivery.Disk.Set("4m")) }},
		{"--delivery-workspace-disk must", func(o *Options) { require.NoError(t, o.Delivery.WorkspaceDisk.Set("5Gi")) }},
	} {
		options := withoutKCP(t)
		test.edit(&options)
		// Had it started, it would return nil at once.
		ctx, stop := context.WithCancel(logr.NewContext(t.Context(), logr.Discard()))
		stop()
		require.ErrorContains(t, Run(ctx, options, serving(hello)), test.want)
	}
}

func TestAWildcardAddressNeedsAPublicURL(t *testing.T) {
	_, err := publicURL(Options{Listen: ":8080"}, &net.TCPAddr{IP: net.IPv6unspecified, Port: 8080})
	require.ErrorContains(t, err, "no address that callers can use")
}
