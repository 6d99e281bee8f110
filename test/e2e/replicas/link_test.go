package replicas_test

import (
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/test/framework"
)

// link relays connections to the tests' kcp, unless it is cut.
type link struct {
	mu    sync.Mutex
	isCut bool
	open  []net.Conn
}

// newLink returns a link, and a copy of the kubeconfig that goes through it.
func newLink(t *testing.T, kubeconfig string) (*link, string) {
	t.Helper()
	config, err := connect.Flags{Kubeconfig: kubeconfig}.Config()
	require.NoError(t, err)
	server, err := url.Parse(config.Host)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)

	l, target := &link{}, server.Host
	t.Cleanup(func() {
		_ = listener.Close()
		l.setCut(true)
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.relay(near, target)
		}
	}()

	server.Host = listener.Addr().String()
	config.Host = server.String()
	through, err := framework.WriteKubeconfig(config)
	require.NoError(t, err)
	return l, through
}

func (l *link) relay(near net.Conn, target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isCut {
		_ = near.Close()
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		_ = near.Close()
		return
	}
	l.open = append(l.open, near, far)
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pipe(near, far)
	go pipe(far, near)
}

func (l *link) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = cut
	for _, conn := range l.open {
		_ = conn.Close()
	}
	l.open = nil
}
