package network

import (
	"context"
	"net/url"
	"strings"

	"github.com/kcp-tender/tender/internal/market"
)

// Endpoint is where a peer takes calls.
type Endpoint struct {
	// URL is the base, under which /xrpc/ is served.
	URL *url.URL
	// Audience is the aud of the tokens for it. It has no fragment, which the official PDS cannot sign.
	Audience string
}

// ResolveEndpoint reads an endpoint as records write it: a URL, or a DID with the id of one
// of its services. A DID alone means its market service. Only a passing error is worth a retry.
func (n *Network) ResolveEndpoint(ctx context.Context, endpoint string) (Endpoint, error) {
	return n.resolveEndpoint(ctx, endpoint, false)
}

func (n *Network) resolveEndpoint(ctx context.Context, endpoint string, force bool) (Endpoint, error) {
	if !strings.HasPrefix(endpoint, "did:") {
		base, err := parseBaseURL(endpoint)
		if err != nil {
			return Endpoint{}, err
		}
		return Endpoint{base, "did:web:" + base.Host}, nil
	}
	did, fragment, found := strings.Cut(endpoint, "#")
	service := "#" + fragment
	if !found {
		service = market.ServiceMarket
	}
	id, err := n.resolve(ctx, did, force)
	if err != nil {
		return Endpoint{}, err
	}
	raw, ok := id.Services[service]
	switch {
	case !ok && !force:
		return n.resolveEndpoint(ctx, endpoint, true)
	case !ok:
		return Endpoint{}, market.Errorf(market.ErrNotFound, "the document of %s has no service %.100q", did, service)
	}
	base, err := parseBaseURL(raw)
	if err != nil {
		return Endpoint{}, err
	}
	return Endpoint{base, did}, nil
}
