package xrpc

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

const (
	maxTokenBytes = 4 << 10
	// maxTokenLife is the longest that a PDS grants, and some minutes for a clock that is ahead.
	maxTokenLife = time.Hour + 5*time.Minute
	resolveRetry = 2 * time.Second
)

// Directory finds callers' keys, as *network.Network does.
type Directory interface {
	Resolve(ctx context.Context, did string) (*network.Identity, error)
	Refresh(ctx context.Context, did string) (*network.Identity, error)
	Knows(did string) bool
}

// Audiences returns every aud by which peers address the service at baseURL that acts for did:
// the host's did:web with and without its port, and the DID, each bare or with a service id.
func Audiences(baseURL, did string) []string {
	var names []string
	if did != "" {
		names = append(names, did)
	}
	if u, err := url.Parse(baseURL); err == nil && u.Hostname() != "" {
		host := "did:web:" + strings.ToLower(u.Hostname())
		names = append(names, host)
		if port := u.Port(); port != "" {
			names = append(names, host+":"+port, host+"%3A"+port)
		}
	}
	var audiences []string
	for _, name := range names {
		audiences = append(audiences, name, name+market.ServiceMarket, name+market.ServiceComputeEvent)
	}
	return audiences
}

// Verifier checks service tokens.
type Verifier struct {
	Directory Directory
	// Now replaces the clock.
	Now func() time.Time
}

// Verify returns the DID that signed the token in an Authorization header, if the token is
// unexpired, for this method and for one of the audiences. Its errors are of type *Error.
func (v Verifier) Verify(ctx context.Context, authorization, method string, audiences []string) (did string, err error) {
	now := time.Now
	if v.Now != nil {
		now = v.Now
	}
	t, err := parseToken(authorization, method, now())
	if err != nil {
		return "", err
	}
	if err := t.checkAudience(audiences); err != nil {
		return "", err
	}
	if err := t.checkSignature(ctx, v.Directory, func() error { return nil }); err != nil {
		return "", err
	}
	return t.Issuer, nil
}

// token is a service token. Until checkSignature has passed, its claims are anyone's.
type token struct {
	jwt.RegisteredClaims
	Method string `json:"lxm"`

	signed    string
	signature []byte
}

// parseToken makes the checks that cost nothing and do not depend on who is called.
func parseToken(authorization, method string, now time.Time) (*token, error) {
	scheme, raw, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, Unauthorized("send a service token as Authorization: Bearer <JWT>")
	}
	if len(raw) > maxTokenBytes {
		return nil, Unauthorized("the token is longer than the limit of %d bytes", maxTokenBytes)
	}
	var (
		t      token
		header struct {
			Type      string `json:"typ"`
			Algorithm string `json:"alg"`
		}
	)
	parts := strings.Split(strings.TrimSpace(raw), ".")
	if len(parts) != 3 || !decodePart(parts[0], &header) || !decodePart(parts[1], &t) {
		return nil, Unauthorized("the token is not a JWT")
	}
	signature, signatureErr := base64.RawURLEncoding.DecodeString(parts[2])
	t.signed, t.signature = parts[0]+"."+parts[1], signature
	_, issuerErr := syntax.ParseDID(t.Issuer)

	switch {
	case header.Algorithm != "ES256K" && header.Algorithm != "ES256", signatureErr != nil, len(signature) != 64:
		return nil, Unauthorized("the token must be signed with ES256K or ES256")
	case header.Type != "" && !strings.EqualFold(header.Type, "JWT"):
		return nil, Unauthorized("the token is of type %.40q, not a service token", header.Type)
	case t.ExpiresAt == nil:
		return nil, Unauthorized("the token has no exp")
	case !now.Before(t.ExpiresAt.Time):
		return nil, Unauthorized("the token has expired")
	case t.ExpiresAt.Sub(now) > maxTokenLife:
		return nil, Unauthorized("the token's exp is further away than the limit of one hour")
	case t.Method != method:
		return nil, Unauthorized("the token's lxm is %.100q, not %s", t.Method, method)
	case issuerErr != nil:
		return nil, Unauthorized("the token's iss is not a DID")
	}
	return &t, nil
}

func decodePart(part string, into any) bool {
	raw, err := base64.RawURLEncoding.DecodeString(part)
	return err == nil && json.Unmarshal(raw, into) == nil
}

func (t *token) checkAudience(audiences []string) error {
	if len(t.Audience) != 1 || !slices.Contains(audiences, t.Audience[0]) {
		return Unauthorized("the token's aud is %.100q, which is not this service", strings.Join(t.Audience, ","))
	}
	return nil
}

// checkSignature looks the key up afresh if the known one fails and mayRefresh does not object.
func (t *token) checkSignature(ctx context.Context, directory Directory, mayRefresh func() error) error {
	holds := func(id *network.Identity) bool {
		// Unlike records, tokens may have a high S.
		return id.Key != nil && id.Key.HashAndVerifyLenient([]byte(t.signed), t.signature) == nil
	}
	id, err := directory.Resolve(ctx, t.Issuer)
	if err == nil && !holds(id) {
		if err := mayRefresh(); err != nil {
			return err
		}
		if id, err = directory.Refresh(ctx, t.Issuer); err == nil && !holds(id) {
			return Unauthorized("the token is not signed by the #atproto key of %s", t.Issuer)
		}
	}
	// The cause is left out: it would tell a stranger what the provider can reach.
	switch {
	case market.IsPermanent(err):
		return Unauthorized("the token's iss, %s, does not resolve", t.Issuer)
	case err != nil:
		return Unavailable(resolveRetry, "the token's iss, %s, cannot be resolved just now", t.Issuer)
	}
	return nil
}
