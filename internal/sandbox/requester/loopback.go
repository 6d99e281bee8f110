package requester

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"

	"github.com/kcp-tender/tender/internal/egress"
)

// loopbackGuard lets nothing leave this machine, whatever address a record names.
func loopbackGuard() *egress.Guard {
	return egress.New(egress.Options{
		Allow:    []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")},
		Resolver: loopbackOnly{},
		Dialer:   loopbackOnly{},
	})
}

type loopbackOnly struct{}

func (loopbackOnly) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host != "localhost" {
		return nil, notLoopback(host)
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (loopbackOnly) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if target, err := netip.ParseAddrPort(address); err != nil || !target.Addr().IsLoopback() {
		return nil, notLoopback(address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func checkLoopback(rawURL string) error {
	u, err := url.Parse(rawURL)
	if err != nil || (u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()) {
		return notLoopback(rawURL)
	}
	return nil
}

func notLoopback(address string) error {
	return fmt.Errorf("the sandbox requester talks to loopback only, not to %q", address)
}

// listenDead holds a port that answers nothing. A merely unused port could be taken by another program.
func listenDead() (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	}()
	return listener, nil
}
