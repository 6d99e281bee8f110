package inspect

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market/network"
)

// Reach says where a check may send requests. Strangers choose the addresses, and
// the requests leave from the tenant's machine, so they are guarded as the provider's are.
type Reach struct {
	// Server is the URL of kcp. If that is on loopback, so may the market be.
	Server string
	// EgressAllow opens more ranges.
	EgressAllow []string
	// PLCURL replaces the directory in the Bidder's status.
	PLCURL string
}

func (r Reach) ranges() ([]netip.Prefix, error) {
	entries := slices.Clone(r.EgressAllow)
	if server, err := url.Parse(r.Server); err == nil {
		if address, err := netip.ParseAddr(server.Hostname()); server.Hostname() == "localhost" || (err == nil && address.IsLoopback()) {
			entries = append(entries, "loopback")
		}
	}
	return egress.ParseAllow(entries)
}

func (r Reach) network(bidder *api.Bidder) (*network.Network, error) {
	ranges, err := r.ranges()
	if err != nil {
		return nil, fmt.Errorf("--egress-allow: %w", err)
	}
	directory := cmp.Or(r.PLCURL, bidder.Status.Directory)
	if directory == "" {
		return nil, fmt.Errorf("the provider has not looked at Bidder %q yet: wait for its status, or name a directory with --plc-url", bidder.Name)
	}
	return network.New(network.Options{Guard: egress.New(egress.Options{Allow: ranges}), PLCURL: directory, GuardPLC: r.PLCURL == ""})
}

// advise makes an error of the market safe to print, and says how to open what the guard shut.
func (Reach) advise(err error) error {
	if egress.IsRefused(err) {
		return fmt.Errorf("%w; if you trust that address, open it with --egress-allow", cleaned(err))
	}
	return cleaned(err)
}
