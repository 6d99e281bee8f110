package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

var (
	loopback = prefixes("127.0.0.0/8", "::1/128")

	// globalUnicast is the only part of IPv6 that is handed out to the public. NAT64,
	// unique local, link-local, multicast and IPv4-compatible addresses lie outside it.
	globalUnicast = netip.MustParsePrefix("2000::/3")

	special = prefixes(
		"0.0.0.0/8",        // this network
		"10.0.0.0/8",       // private
		"100.64.0.0/10",    // carrier-grade NAT
		"127.0.0.0/8",      // loopback
		"168.63.129.16/32", // Azure's host agent
		"169.254.0.0/16",   // link-local
		"172.16.0.0/12",    // private
		"192.0.0.0/24",     // protocol assignments
		"192.0.2.0/24",     // documentation
		"192.88.99.0/24",   // 6to4 relays
		"192.168.0.0/16",   // private
		"198.18.0.0/15",    // benchmarking
		"198.51.100.0/24",  // documentation
		"203.0.113.0/24",   // documentation
		"224.0.0.0/3",      // multicast, reserved and broadcast
		"2001::/23",        // protocol assignments, Teredo among them
		"2001:db8::/32",    // documentation
		"2002::/16",        // 6to4
		"3fff::/20",        // documentation
	)
)

func prefixes(texts ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		parsed[i] = netip.MustParsePrefix(text)
	}
	return parsed
}

// ParseAllow reads ranges to open: CIDRs, single addresses, or the word "loopback".
func ParseAllow(entries []string) ([]netip.Prefix, error) {
	var allow []netip.Prefix
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		if strings.EqualFold(entry, "loopback") {
			allow = append(allow, loopback...)
			continue
		}
		prefix, err := netip.ParsePrefix(entry)
		if addr, addrErr := netip.ParseAddr(entry); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf(`%q is not a range: write a CIDR such as 10.0.0.0/8, an IP address, or "loopback"`, entry)
		}
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		allow = append(allow, prefix.Masked())
	}
	return allow, nil
}

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func isPublic(addr netip.Addr) bool {
	return (addr.Is4() || globalUnicast.Contains(addr)) && !within(special, addr)
}
