// Package egress is the one way out to an address that a tenant or a stranger chose.
//
// It allows HTTPS to public addresses only. A name is resolved once and the checked
// address is the one dialled, so neither DNS nor a redirect can lead inside.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// The reasons for a refusal. There are few, so they can label a metric.
const (
	ReasonAddress  = "address"
	ReasonScheme   = "scheme"
	ReasonRedirect = "redirect"
	ReasonSize     = "size"
)

const (
	dialTimeout = 10 * time.Second
	// nextAddressTimeout is how long one address of a host may keep the others waiting.
	nextAddressTimeout = 3 * time.Second
)

// RefusedError is a request or a reply that the guard stopped. Trying again will not help.
type RefusedError struct {
	Reason  string
	Message string
}

func (e *RefusedError) Error() string { return e.Message }

// IsRefused reports whether the guard caused err.
func IsRefused(err error) bool {
	_, ok := errors.AsType[*RefusedError](err)
	return ok
}

// Resolver finds a host's addresses, as *net.Resolver does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Dialer opens connections, as *net.Dialer does.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Options configure a Guard. All are optional.
type Options struct {
	// Allow opens ranges that are not public. Allowed loopback may also use plain HTTP.
	Allow    []netip.Prefix
	Resolver Resolver
	Dialer   Dialer
	// OnRefusal is called with one of the Reason constants.
	OnRefusal func(reason string)
}

// Guard decides which addresses may be reached.
type Guard struct{ options Options }

// New returns a guard.
func New(options Options) *Guard {
	if options.Resolver == nil {
		options.Resolver = net.DefaultResolver
	}
	if options.Dialer == nil {
		options.Dialer = &net.Dialer{}
	}
	return &Guard{options}
}

// AllowsLoopback reports whether host, without a port, names this machine and the guard allows that.
func (g *Guard) AllowsLoopback(host string) bool {
	if host = strings.ToLower(host); host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return slices.ContainsFunc(g.options.Allow, func(p netip.Prefix) bool {
			return slices.ContainsFunc(loopback, p.Overlaps)
		})
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && g.permits(addr, true)
}

// DialContext connects to a permitted address, for protocols that bring their own encryption.
func (g *Guard) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return g.dial(ctx, network, address, false)
}

func (g *Guard) permits(addr netip.Addr, plain bool) bool {
	addr = addr.Unmap().WithZone("")
	if plain {
		return addr.IsLoopback() && within(g.options.Allow, addr)
	}
	return isPublic(addr) || within(g.options.Allow, addr)
}

func (g *Guard) dial(ctx context.Context, network, address string, plain bool) (net.Conn, error) {
	if !strings.HasPrefix(network, "tcp") {
		return nil, g.refuse(ReasonScheme, "%s connections are not allowed", network)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addrs, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	addrs = slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return !g.permits(addr, plain) })
	switch {
	case len(addrs) == 0 && plain:
		return nil, g.refusePlain(host)
	case len(addrs) == 0:
		// What the name resolved to is left out: it would map the provider's network for a tenant.
		return nil, g.refuse(ReasonAddress, "%s is not a public address; the provider can open its range with --egress-allow", host)
	}

	attempt := func(ctx context.Context, addr netip.Addr) (net.Conn, error) {
		return g.options.Dialer.DialContext(ctx, network, net.JoinHostPort(addr.Unmap().String(), port))
	}
	last := len(addrs) - 1
	for _, addr := range addrs[:last] {
		brief, cancel := context.WithTimeout(ctx, nextAddressTimeout)
		conn, err := attempt(brief, addr)
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return attempt(ctx, addrs[last])
}

func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	addrs, err := g.options.Resolver.LookupNetIP(ctx, "ip", host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		// The provider's name server is nobody else's business.
		anonymous := *dns
		anonymous.Server = ""
		return nil, &anonymous
	}
	return addrs, err
}

func (g *Guard) refusePlain(host string) error {
	return g.refuse(ReasonScheme, "plain HTTP to %s is not allowed; use an https:// address", host)
}

func (g *Guard) refuse(reason, format string, args ...any) error {
	if g.options.OnRefusal != nil {
		g.options.OnRefusal(reason)
	}
	return &RefusedError{reason, fmt.Sprintf(format, args...)}
}
