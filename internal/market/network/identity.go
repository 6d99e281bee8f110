package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/kcp-tender/tender/internal/market"
)

const (
	maxServices  = 16
	maxKeyLength = 128
)

var (
	plcPattern = regexp.MustCompile(`^did:plc:[a-z2-7]{24}$`)
	webPattern = regexp.MustCompile(`^did:web:([a-zA-Z0-9][a-zA-Z0-9.-]{0,252})(?:%3[Aa](\d{1,5}))?$`)
)

// Identity is what a DID document says. Caches share it: do not change it.
type Identity struct {
	DID string
	// Handle is the one that the document claims, unverified. It may be empty.
	Handle string
	// Key signs the account's service tokens. It is nil if the document has no usable #atproto key.
	Key atcrypto.PublicKey
	// Services are URLs by id, such as "#atproto_pds".
	Services map[string]string
}

func (i *Identity) pds() (*url.URL, error) {
	raw, ok := i.Services[market.ServicePDS]
	if !ok {
		return nil, unknown(market.ErrInvalid, "the document of %s names no PDS", i.DID)
	}
	pds, err := parseBaseURL(raw)
	if err != nil {
		return nil, unknown(market.ErrInvalid, "the PDS of %s: %w", i.DID, err)
	}
	return pds, nil
}

func unknown(kind error, format string, args ...any) error {
	return market.Errorf(ErrUnknownIdentity, "%w", market.Errorf(kind, format, args...))
}

// Resolve returns the identity of a did:plc or a did:web, from the cache if it can.
func (n *Network) Resolve(ctx context.Context, did string) (*Identity, error) {
	return n.resolve(ctx, did, false)
}

// Refresh is Resolve for when the cached key or PDS has stopped matching.
// It looks again, unless it has just done so.
func (n *Network) Refresh(ctx context.Context, did string) (*Identity, error) {
	return n.resolve(ctx, did, true)
}

func (n *Network) resolve(ctx context.Context, did string, force bool) (*Identity, error) {
	if !plcPattern.MatchString(did) && !webPattern.MatchString(did) {
		return nil, unknown(market.ErrInvalid, "%.100q is neither a did:plc nor the did:web of a host", did)
	}
	return n.identities.get(ctx, did, force)
}

// Knows reports whether did has been resolved before, so that naming it causes no new kind of work.
func (n *Network) Knows(did string) bool { return n.identities.found.Contains(did) }

// ResolveIdentifier returns the identity of a DID, or of a handle that its document claims in turn.
func (n *Network) ResolveIdentifier(ctx context.Context, identifier string) (*Identity, error) {
	identifier = strings.TrimSpace(identifier)
	if strings.HasPrefix(identifier, "did:") {
		return n.Resolve(ctx, identifier)
	}
	parsed, err := syntax.ParseHandle(strings.TrimPrefix(identifier, "@"))
	if err != nil {
		return nil, unknown(market.ErrInvalid, "%.100q is neither a handle, such as alice.example.com, nor a DID", identifier)
	}
	handle := parsed.Normalize()
	if !handle.AllowedTLD() || handle.TLD() == "test" {
		return nil, unknown(market.ErrInvalid, "a handle under .%s cannot be resolved; name the account by its DID", handle.TLD())
	}
	var did string
	for _, force := range []bool{false, true} {
		if did, err = n.handles.get(ctx, handle.String(), force); err != nil {
			return nil, err
		}
		id, err := n.resolve(ctx, did, force)
		if err != nil || id.Handle == handle.String() {
			return id, err
		}
	}
	return nil, unknown(market.ErrInvalid, "the handle %s points to %s, whose document does not claim it", handle, did)
}

func (n *Network) fetchHandle(ctx context.Context, handle string) (string, error) {
	brief, cancel := context.WithTimeout(ctx, CallTimeout/2)
	defer cancel()
	// The final dot keeps the provider's own search domains out of it.
	records, dnsErr := n.lookupTXT(brief, "_atproto."+handle+".")
	for _, record := range records {
		if did, ok := strings.CutPrefix(record, "did="); ok {
			return strings.TrimSpace(did), nil
		}
	}
	body, _, err := n.send(ctx, n.client, "https://"+handle+"/.well-known/atproto-did", request{})
	if did, parseErr := syntax.ParseDID(strings.TrimSpace(string(body))); err == nil && parseErr == nil {
		return strings.Clone(did.String()), nil
	}
	switch {
	case dnsErr != nil && !isNoSuchHost(dnsErr):
		return "", market.Errorf(ErrUnreachable, "resolving the handle %s: its DNS did not answer", handle)
	case err == nil, isAbsent(err), isNoSuchHost(err), market.IsPermanent(err):
		return "", unknown(market.ErrNotFound, "the handle %s does not exist: neither DNS nor its web server names a DID", handle)
	}
	return "", fmt.Errorf("resolving the handle %s: %w", handle, err)
}

func (n *Network) fetchIdentity(ctx context.Context, did string) (*Identity, error) {
	client, target := n.plcClient, n.plcURL+"/"+did
	if base, ok := n.webURL(did); ok {
		client, target = n.client, base.String()+market.DIDDocumentPath
	}
	body, _, err := n.send(ctx, client, target, request{})
	switch {
	case isAbsent(err):
		return nil, unknown(market.ErrNotFound, "%s does not exist", did)
	case market.IsPermanent(err):
		return nil, unknown(market.ErrInvalid, "resolving %s: %w", did, err)
	case err != nil:
		return nil, fmt.Errorf("resolving %s: %w", did, err)
	}
	return parseIdentity(did, body)
}

// webURL returns the origin that a did:web names.
func (n *Network) webURL(did string) (*url.URL, bool) {
	match := webPattern.FindStringSubmatch(did)
	if match == nil {
		return nil, false
	}
	base := &url.URL{Scheme: "https", Host: match[1]}
	if port := match[2]; port != "" {
		base.Host += ":" + port
		if n.guard.AllowsLoopback(match[1]) {
			base.Scheme = "http"
		}
	}
	return base, true
}

func isAbsent(err error) bool {
	return slices.Contains([]int{http.StatusNotFound, http.StatusGone}, statusOf(err).Status)
}

func isNoSuchHost(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}

func parseIdentity(did string, body []byte) (*Identity, error) {
	var doc identity.DIDDocument
	// A document may hold services of other shapes, which are skipped and spoil nothing.
	if err := json.Unmarshal(body, &doc); err != nil {
		if _, ok := errors.AsType[*json.UnmarshalTypeError](err); !ok {
			return nil, market.Errorf(ErrUnreachable, "the document of %s is not JSON", did)
		}
	}
	if doc.DID.String() != did {
		return nil, unknown(market.ErrInvalid, "the document served for %s is that of %.100q", did, doc.DID)
	}
	id := &Identity{DID: did, Services: map[string]string{}}
	parsed := identity.ParseIdentity(&doc)
	if handle, err := parsed.DeclaredHandle(); err == nil {
		id.Handle = handle.Normalize().String()
	}
	if len(parsed.Keys["atproto"].PublicKeyMultibase) <= maxKeyLength {
		if key, err := parsed.PublicKey(); err == nil {
			id.Key = key
		}
	}
	for _, service := range doc.Service {
		name := strings.TrimPrefix(service.ID, did)
		_, taken := id.Services[name]
		fits := len(name) <= maxKeyLength && len(service.ServiceEndpoint) <= maxURLLength
		if !taken && fits && (len(id.Services) < maxServices || name == market.ServicePDS) {
			id.Services[name] = service.ServiceEndpoint
		}
	}
	return id, nil
}
