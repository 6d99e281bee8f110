// Package network reads and writes the market's records, and calls its peers.
//
// Work is attributed to the tenant that egress.WithTenant put in the context,
// at the priority that fair.WithPriority put there.
package network

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
)

// DefaultPLCURL is the public directory of did:plc identities.
const DefaultPLCURL = "https://plc.directory"

const (
	// CallTimeout bounds each request. Requesters give their own calls as long.
	CallTimeout = 10 * time.Second

	maxURLLength  = 512
	maxSmallReply = 64 << 10
	maxGetReply   = 2 * market.MaxRecordBytes
	maxListReply  = 4 << 20
)

// Options configure a Network. Only Guard is required.
type Options struct {
	Guard *egress.Guard
	// PLCURL is the provider's own setting, so the guard does not apply to it.
	PLCURL string
	// GuardPLC applies the guard to PLCURL after all, for when someone else chose it.
	GuardPLC bool
	// Budget is how many requests all tenants together may send to one PDS.
	Budget Budget
	// RecordCacheBytes bounds the cache of fetched records. The default is 32 MiB.
	RecordCacheBytes int
	// LookupTXT replaces DNS in resolving handles.
	LookupTXT func(ctx context.Context, name string) ([]string, error)
	// Now replaces the clock by which caches expire and pauses end.
	Now func() time.Time
}

// Network is the process's view of the market. Its caches hold only what anyone may read.
type Network struct {
	guard     *egress.Guard
	client    *http.Client
	plcClient *http.Client
	plcURL    string
	lookupTXT func(context.Context, string) ([]string, error)
	now       func() time.Time

	identities *lookupCache[*Identity]
	handles    *lookupCache[string]
	records    *recordCache
	budgets    *budgets
}

// New returns a Network. It starts nothing, and needs no closing.
func New(options Options) (*Network, error) {
	plcURL, err := parseBaseURL(cmp.Or(options.PLCURL, DefaultPLCURL))
	if err != nil {
		return nil, fmt.Errorf("the PLC directory: %w", err)
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.LookupTXT == nil {
		options.LookupTXT = net.DefaultResolver.LookupTXT
	}
	n := &Network{
		guard:     options.Guard,
		client:    options.Guard.Client(egress.Limits{Timeout: CallTimeout, MaxReplyBytes: maxListReply}),
		plcClient: &http.Client{Timeout: CallTimeout},
		plcURL:    plcURL.String(),
		lookupTXT: options.LookupTXT,
		now:       options.Now,
		records:   newRecordCache(cmp.Or(options.RecordCacheBytes, 32<<20)),
		budgets:   newBudgets(options),
	}
	if options.GuardPLC {
		n.plcClient = n.client
	}
	n.identities = newLookupCache(n.now, n.fetchIdentity)
	n.handles = newLookupCache(n.now, n.fetchHandle)
	return n, nil
}

// parseBaseURL reads a URL under which /xrpc/ is served.
func parseBaseURL(raw string) (*url.URL, error) {
	if len(raw) > maxURLLength {
		return nil, market.Errorf(market.ErrInvalid, "%.60q… is longer than the limit of %d bytes", raw, maxURLLength)
	}
	u, err := url.Parse(strings.TrimRight(raw, "/"))
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Hostname() == "" || u.User != nil || strings.ContainsAny(raw, "?#") {
		return nil, market.Errorf(market.ErrInvalid, "%q is not an https:// URL without user, query or fragment", raw)
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}
