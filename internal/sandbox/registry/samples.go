package registry

import (
	"context"
	"net"
	"net/netip"
	"strings"
)

// SampleHost is the name by which config/samples/images knows the sandbox's
// registry, whatever its port. Clients speak plain HTTP to names under localhost.
const SampleHost = "registry.tender.localhost"

// standIn is what SampleHost resolves to. It is never dialled.
var standIn = netip.MustParseAddr("127.80.0.1")

// StartSamples starts a registry with the images of config/samples/images.
func StartSamples() (*Registry, error) {
	r, err := Start(Options{})
	if err != nil {
		return nil, err
	}
	r.Push("shop/web", "1.0.0", "1.2.0", "1.9.3", "1.10.1", "2.0.0-rc.1", "latest", "sha256-5d41402abc4b.sig",
		"main-9f8e7d6-998", "main-3c2b1a0-1042", "feature-0a1b2c3-1050")
	r.SetPassword("demo", "demo-password")
	r.PushFor("demo", "shop/billing", "2026-01-15", "2026-03-02", "2026-06-21")
	return r, nil
}

// LookupNetIP is the system's resolver, but for SampleHost.
func (r *Registry) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	if strings.EqualFold(host, SampleHost) {
		return []netip.Addr{standIn}, nil
	}
	return net.DefaultResolver.LookupNetIP(ctx, network, host)
}

// DialContext is the system's dialer, but leads any port of SampleHost to the registry.
func (r *Registry) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if target, err := netip.ParseAddrPort(address); err == nil && target.Addr() == standIn {
		address = r.host
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}
