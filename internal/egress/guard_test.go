package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

var errNotDialled = errors.New("the test's dialer opens nothing")

// recorder stands in for DNS and for the network, so no packet leaves these tests.
type recorder struct {
	answers []netip.Addr
	dialled []string
}

func (r *recorder) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return r.answers, nil
}

func (r *recorder) DialContext(_ context.Context, _, address string) (net.Conn, error) {
	r.dialled = append(r.dialled, address)
	return nil, errNotDialled
}

func recorded(t *testing.T, allow []string, answers ...string) (*Guard, *recorder) {
	r := &recorder{}
	for _, answer := range answers {
		r.answers = append(r.answers, netip.MustParseAddr(answer))
	}
	ranges, err := ParseAllow(allow)
	require.NoError(t, err)
	return New(Options{Allow: ranges, Resolver: r, Dialer: r}), r
}

func TestSpecialAddressesAreNeverDialled(t *testing.T) {
	for _, addr := range []string{
		"0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.1", "127.9.9.9", "169.254.1.1", "172.31.255.255", "192.0.0.8",
		"192.0.2.1", "192.88.99.1", "192.168.1.1", "198.19.0.1", "198.51.100.1", "203.0.113.1", "224.0.0.1", "240.0.0.1",
		"255.255.255.255", "::", "::1", "::10.0.0.1", "::ffff:10.0.0.1", "::ffff:127.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1",
		"100::1", "2001::1", "2001:db8::1", "2002:a00:1::1", "3fff::1", "fc00::1", "fd12::1", "fe80::1", "fe80::1%eth0", "fec0::1", "ff02::1",
	} {
		guard, network := recorded(t, nil, addr)
		for _, host := range []string{addr, "name.example"} {
			_, err := guard.DialContext(t.Context(), "tcp", net.JoinHostPort(host, "443"))
			require.True(t, IsRefused(err), "%s as %s: %v", addr, host, err)
		}
		require.Empty(t, network.dialled, addr)
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	guard, network := recorded(t, nil, "10.0.0.1", "::ffff:172.32.0.1", "127.0.0.1", "2600::1")
	_, err := guard.DialContext(t.Context(), "tcp", "name.example:443")
	require.ErrorIs(t, err, errNotDialled)
	require.Equal(t, []string{"172.32.0.1:443", "[2600::1]:443"}, network.dialled)
}

func TestRefusalDoesNotTellWhatANameResolvedTo(t *testing.T) {
	guard, _ := recorded(t, nil, "10.7.7.7")
	_, err := guard.DialContext(t.Context(), "tcp", "db.example:443")
	require.ErrorContains(t, err, "--egress-allow")
	require.NotContains(t, err.Error(), "10.7.7.7")
}

func TestSchemes(t *testing.T) {
	for _, c := range []struct {
		url, allow string
		dialled    bool
	}{
		{"https://172.32.0.1/", "loopback", true},
		{"http://172.32.0.1/", "loopback", false},
		{"ftp://172.32.0.1/", "loopback", false},
		{"https://10.0.0.1/", "10.0.0.0/8", true},
		{"http://10.0.0.1/", "10.0.0.0/8", false},
		{"http://127.0.0.1/", "10.0.0.0/8", false},
		{"http://127.0.0.1/", "loopback", true},
		{"http://[::1]/", "loopback", true},
	} {
		guard, _ := recorded(t, []string{c.allow})
		_, err := get(t.Context(), guard.Client(Limits{}), c.url)
		require.Equal(t, c.dialled, errors.Is(err, errNotDialled), "%+v: %v", c, err)
		require.Equal(t, !c.dialled, IsRefused(err), "%+v: %v", c, err)
	}
}

func TestParseAllow(t *testing.T) {
	ranges, err := ParseAllow([]string{" Loopback", "10.1.2.3/8", "192.168.0.7", "::ffff:172.16.0.1", "fd00::/8"})
	require.NoError(t, err)
	require.Equal(t, prefixes("127.0.0.0/8", "::1/128", "10.0.0.0/8", "192.168.0.7/32", "172.16.0.1/32", "fd00::/8"), ranges)
	for _, bad := range []string{"", "example.com", "10.0.0.0/33"} {
		_, err := ParseAllow([]string{bad})
		require.ErrorContains(t, err, "is not a range")
	}
}

func TestAllowsLoopback(t *testing.T) {
	open, _ := recorded(t, []string{"loopback", "10.0.0.0/8"})
	closed, _ := recorded(t, nil)
	for host, want := range map[string]bool{"127.0.0.1": true, "localhost": true, "a.localhost": true, "10.0.0.1": false, "localhost.example": false} {
		require.Equal(t, want, open.AllowsLoopback(host), host)
		require.False(t, closed.AllowsLoopback(host), host)
	}
}
