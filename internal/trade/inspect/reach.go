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
	if isLoopback(r.Server) {
		entries = append(entries, "loopback")
	}
	return egress.ParseAllow(entries)
}

func isLoopback(rawURL string) bool {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(parsed.Hostname())
	return parsed.Hostname() == "localhost" || err == nil && address.IsLoopback()
}

// mayLogIn refuses a directory that only the status names. It says where the password goes, and
// whoever may write a status need not have the right to read the Secret.
func (r Reach) mayLogIn(bidder *api.Bidder) error {
	directory := bidder.Status.Directory
	if r.PLCURL != "" || directory == network.DefaultPLCURL || isLoopback(directory) && isLoopback(r.Server) {
		return nil
	}
	return fmt.Errorf("only the Bidder's status names the directory %q: if you trust it, repeat it with --plc-url", directory)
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
