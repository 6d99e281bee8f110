package egress

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// loopbackDialer keeps a faulty guard from sending anything off this machine.
type loopbackDialer struct{}

func (loopbackDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, "127.0.0.1:") {
		return nil, errNotDialled
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func local(onRefusal func(string)) *Guard {
	return New(Options{Allow: loopback, Dialer: loopbackDialer{}, OnRefusal: onRefusal})
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func redirectTo(url string) http.HandlerFunc {
	return http.RedirectHandler(url, http.StatusTemporaryRedirect).ServeHTTP
}

func get(ctx context.Context, client *http.Client, url string) (string, error) {
	return send(ctx, client, http.MethodGet, url, nil)
}

func send(ctx context.Context, client *http.Client, method, url string, body io.Reader) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "secret")
	req.Header.Set("Private-Token", "secret")
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return string(reply), err
}

func TestRedirects(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"), r.Header.Get("Private-Token"))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", echo)
	mux.Handle("/same", redirectTo("/echo"))
	mux.Handle("/other", redirectTo(serve(t, echo)))
	mux.Handle("/inside", redirectTo("https://10.0.0.1/"))
	mux.Handle("/loop", redirectTo("/loop"))
	url := serve(t, mux.ServeHTTP)
	refusals := make(chan string, 8)
	client := local(func(reason string) { refusals <- reason }).Client(Limits{})

	reply, err := get(t.Context(), client, url+"/same")
	require.NoError(t, err)
	require.Equal(t, "secretsecret", reply)

	reply, err = get(t.Context(), client, url+"/other")
	require.NoError(t, err)
	require.Empty(t, reply, "credentials stay with their host and port")

	_, err = send(t.Context(), client, http.MethodPost, url+"/other", strings.NewReader("password"))
	require.True(t, IsRefused(err), err)
	require.Equal(t, ReasonRedirect, <-refusals)

	for path, reason := range map[string]string{"/inside": ReasonAddress, "/loop": ReasonRedirect} {
		_, err = get(t.Context(), client, url+path)
		require.True(t, IsRefused(err), err)
		require.Equal(t, reason, <-refusals)
	}
}

func TestClientCertificateStaysWithItsHost(t *testing.T) {
	start := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server
	}
	counter := start(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.TLS.PeerCertificates)) })
	redirector := start(redirectTo(counter.URL))
	roots := x509.NewCertPool()
	roots.AddCert(counter.Certificate())
	client := &http.Client{Transport: local(nil).Transport(Limits{}, &tls.Config{RootCAs: roots, Certificates: counter.TLS.Certificates})}

	for url, certificates := range map[string]string{counter.URL: "1", redirector.URL: "0"} {
		reply, err := get(t.Context(), client, url)
		require.NoError(t, err)
		require.Equal(t, certificates, reply)
	}
}

func TestReplySizeIsCountedAfterDecompression(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		fmt.Fprint(compressed, strings.Repeat("a", 5000))
	})
	reply, err := get(t.Context(), local(nil).Client(Limits{MaxReplyBytes: 5000}), url)
	require.NoError(t, err)
	require.Len(t, reply, 5000)

	_, err = get(t.Context(), local(nil).Client(Limits{MaxReplyBytes: 4999}), url)
	require.True(t, IsRefused(err), err)
	require.ErrorContains(t, err, "limit of 4999 bytes")
}

func TestTimeoutCoversTheBody(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	client := &http.Client{Transport: local(nil).Transport(Limits{Timeout: 50 * time.Millisecond}, nil)}
	_, err := get(t.Context(), client, url)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestTenantsShareNoConnection(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
	client := local(nil).Client(Limits{})
	connection := func(tenant string) string {
		reply, err := get(WithTenant(t.Context(), tenant), client, url)
		require.NoError(t, err)
		return reply
	}
	alice := connection("alice")
	require.NotEqual(t, alice, connection("bob"))
	require.Equal(t, alice, connection("alice"))
}
