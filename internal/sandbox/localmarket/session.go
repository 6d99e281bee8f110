package localmarket

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"
)

const (
	scopeAccess  = "com.atproto.appPass"
	scopeRefresh = "com.atproto.refresh"

	accessLife  = 2 * time.Hour
	refreshLife = 90 * 24 * time.Hour
)

type sessionClaims struct {
	jwt.RegisteredClaims
	Scope string `json:"scope"`
	Epoch int    `json:"epoch"`
}

type session struct {
	DID        string                `json:"did"`
	Handle     string                `json:"handle"`
	Document   *identity.DIDDocument `json:"didDoc,omitempty"`
	Active     bool                  `json:"active"`
	Status     string                `json:"status,omitempty"`
	AccessJWT  string                `json:"accessJwt,omitempty"`
	RefreshJWT string                `json:"refreshJwt,omitempty"`
}

func (m *Market) createSession(c *call) (any, error) {
	if a := c.account; a != nil {
		limits := a.currentLimits()
		if err := c.spend(m, 1, budget{&a.logins, limits.Logins}, budget{&a.dailyLogins, limits.DailyLogins}); err != nil {
			return nil, err
		}
		if c.input.Password == a.Password() {
			return m.newSession(c)
		}
	}
	return nil, &xrpcError{http.StatusUnauthorized, "AuthenticationRequired", "Invalid identifier or password"}
}

// refreshSession leaves the old refresh token usable, as the official PDS does for a grace period.
func (m *Market) refreshSession(c *call) (any, error) {
	if _, err := m.authenticate(c, scopeRefresh); err != nil {
		return nil, err
	}
	return m.newSession(c)
}

func (m *Market) getSession(c *call) (any, error) {
	if _, err := m.authenticate(c, scopeAccess); err != nil {
		return nil, err
	}
	return describeSession(c)
}

func describeSession(c *call) (session, error) {
	s := session{DID: c.account.DID, Handle: c.account.Handle, Active: c.atHome()}
	if !s.Active {
		s.Status = "deactivated"
	}
	var err error
	s.Document, err = c.account.document()
	return s, err
}

func (m *Market) newSession(c *call) (session, error) {
	s, err := describeSession(c)
	if err != nil {
		return s, err
	}
	m.mu.RLock()
	state, life := c.account.state, cmp.Or(c.account.tokenLife, accessLife)
	m.mu.RUnlock()
	if s.AccessJWT, err = m.sessionToken(c, scopeAccess, state.AccessEpoch, life); err != nil {
		return s, err
	}
	s.RefreshJWT, err = m.sessionToken(c, scopeRefresh, state.RefreshEpoch, refreshLife)
	return s, err
}

func (m *Market) sessionToken(c *call, scope string, epoch int, life time.Duration) (string, error) {
	now := m.opts.Now()
	return jwt.NewWithClaims(jwt.SigningMethodHS256, sessionClaims{Scope: scope, Epoch: epoch, RegisteredClaims: jwt.RegisteredClaims{
		ID:        rand.Text(),
		Subject:   c.account.DID,
		Audience:  jwt.ClaimStrings{c.pds},
		IssuedAt:  jwt.NewNumericDate(now),
		ExpiresAt: jwt.NewNumericDate(now.Add(life)),
	}}).SignedString([]byte(m.secret))
}

// claimedSubject is the account that a token says it is for, unchecked.
func claimedSubject(token string) string {
	var claims sessionClaims
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims)
	return claims.Subject
}

func (m *Market) authenticate(c *call, scope string) (*Account, error) {
	if c.token == "" {
		return nil, &xrpcError{http.StatusUnauthorized, "AuthMissing", "Authentication Required"}
	}
	var claims sessionClaims
	_, err := jwt.ParseWithClaims(c.token, &claims, func(*jwt.Token) (any, error) { return []byte(m.secret), nil },
		jwt.WithValidMethods([]string{"HS256"}), jwt.WithAudience(c.pds), jwt.WithTimeFunc(m.opts.Now))
	expired := errors.Is(err, jwt.ErrTokenExpired)
	if (err != nil && !expired) || claims.Scope != scope || c.account == nil || c.account.DID != claims.Subject {
		return nil, &xrpcError{http.StatusBadRequest, "InvalidToken", "Token could not be verified"}
	}
	switch state := c.account.snapshot(); {
	case expired, scope == scopeAccess && claims.Epoch != state.AccessEpoch:
		return nil, &xrpcError{http.StatusBadRequest, "ExpiredToken", "Token has expired"}
	case scope == scopeRefresh && claims.Epoch != state.RefreshEpoch:
		return nil, &xrpcError{http.StatusBadRequest, "ExpiredToken", "Token has been revoked"}
	}
	return c.account, nil
}

func (m *Market) getServiceAuth(c *call) (any, error) {
	a, err := m.authenticate(c, scopeAccess)
	if err != nil {
		return nil, err
	}
	audience, method := c.query.Get("aud"), c.query.Get("lxm")
	if _, err := syntax.ParseDID(audience); err != nil {
		return nil, errInternal // A DID with a service id is no DID.
	}
	now := m.opts.Now()
	expires := now.Add(time.Minute)
	if exp := c.query.Get("exp"); exp != "" {
		seconds, err := strconv.ParseInt(exp, 10, 64)
		if err != nil {
			return nil, errInternal
		}
		expires = time.Unix(seconds, 0)
		if life := expires.Sub(now); life < 0 || life > time.Hour || (method == "" && life > time.Minute) {
			return nil, &xrpcError{http.StatusBadRequest, "BadExpiration", "exp must be within the next hour, or the next minute without lxm"}
		}
	}
	token, err := a.ServiceToken(audience, method, expires)
	return map[string]string{"token": token}, err
}

// ServiceToken signs a service token with the account's key. Unlike
// getServiceAuth it takes any audience and any expiry.
func (a *Account) ServiceToken(audience, method string, expires time.Time) (string, error) {
	key, err := a.SigningKey()
	if err != nil {
		return "", err
	}
	claims, err := json.Marshal(struct {
		Issuer   string `json:"iss"`
		Audience string `json:"aud"`
		Method   string `json:"lxm,omitempty"`
		IssuedAt int64  `json:"iat"`
		Expires  int64  `json:"exp"`
		ID       string `json:"jti"`
	}{a.DID, audience, method, min(a.market.opts.Now().Unix(), expires.Unix()), expires.Unix(), rand.Text()})
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"typ":"JWT","alg":"ES256K"}`)) + "." + encode(claims)
	signature, err := key.HashAndSign([]byte(signed))
	return signed + "." + encode(signature), err
}
