package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
)

const (
	nsidCreateSession = "com.atproto.server.createSession"

	// A PDS allows 30 logins in 5 minutes and 300 a day, so those after a refusal are spaced out.
	firstLoginWait = 5 * time.Second
	lastLoginWait  = 10 * time.Minute
)

// Session is one tenant's login to one account. It is safe for concurrent use, and keeps
// itself alive. Keep it for as long as the password stays the same: logins are scarce.
//
// Its errors are permanent only where the PDS refuses what was written. Any of
// its calls may fail as Login does, because the password can be revoked.
type Session struct {
	network  *Network
	tenant   string
	did      string
	password string

	renewing      *semaphore.Weighted
	serviceTokens *lru.Cache[serviceTokenKey, serviceToken]

	mu    sync.Mutex
	login *login
	// refusal is the last login's failure, which stands in for new tries for a while.
	refusal    failure
	refusedAt  string
	loginWait  time.Duration
	quota      quota
	pausedTill map[bool]time.Time // by whether the call is a write
}

// login is one pair of tokens, good at one PDS.
type login struct {
	pds string

	DID     string `json:"did"`
	Handle  string `json:"handle"`
	Access  string `json:"accessJwt"`
	Refresh string `json:"refreshJwt"`
	Active  *bool  `json:"active"`
}

// Login opens a session at the PDS that the account's DID document names. Its errors match
// ErrUnknownIdentity, ErrWrongPassword, ErrAccountUnavailable, ErrUnreachable or
// market.ErrRateLimited where one of those is the cause; see also egress.IsRefused.
func (n *Network) Login(ctx context.Context, tenant, identifier, password string) (*Session, error) {
	ctx = egress.WithTenant(ctx, tenant)
	id, err := n.ResolveIdentifier(ctx, identifier)
	if err != nil {
		return nil, err
	}
	tokens, _ := lru.New[serviceTokenKey, serviceToken](maxServiceTokens)
	s := &Session{
		network: n, tenant: tenant, did: id.DID, password: password,
		renewing: semaphore.NewWeighted(1), serviceTokens: tokens, pausedTill: map[bool]time.Time{},
	}
	err = n.atPDS(ctx, s.did, func(pds *url.URL) error {
		_, err := s.loginAt(ctx, pds, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// DID is the account's DID.
func (s *Session) DID() string { return s.did }

// Handle is the account's handle according to its PDS, or "".
func (s *Session) Handle() string { return s.current().Handle }

// PDS is the URL of the account's PDS.
func (s *Session) PDS() string { return s.current().pds }

// String keeps the password and the tokens out of logs.
func (s *Session) String() string { return "session of " + s.did }

// Check asks the PDS whether the session is still good, and renews it if need be.
func (s *Session) Check(ctx context.Context) error {
	var reply login
	if err := s.call(ctx, request{nsid: "com.atproto.server.getSession", output: &reply}); err != nil {
		return err
	}
	return s.vet(&reply)
}

func (s *Session) current() *login {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.login
}

// call sends a request as the account.
func (s *Session) call(ctx context.Context, r request) error {
	if err := s.paused(r); err != nil {
		return err
	}
	ctx = egress.WithTenant(ctx, s.tenant)
	err := s.network.atPDS(ctx, s.did, func(pds *url.URL) error {
		var rejected *login
		for {
			tokens, err := s.loginAt(ctx, pds, rejected)
			if err != nil {
				return err
			}
			r.token = tokens.Access
			header, err := s.network.callPDS(ctx, pds, r)
			s.account(r, header, err)
			if rejected != nil || !isStaleToken(err) {
				return err
			}
			rejected = tokens
		}
	})
	status := statusOf(err)
	switch {
	case err == nil:
		return nil
	case r.points > 0 && !errors.Is(err, market.ErrNotFound) &&
		(status.Status == http.StatusRequestEntityTooLarge || status.named("InvalidRequest", "InvalidRecord")):
		return market.Errorf(market.ErrRefused, "%w", err)
	}
	return mendable{err}
}

func isStaleToken(err error) bool {
	status := statusOf(err)
	return status.Status == http.StatusUnauthorized || status.named("ExpiredToken", "InvalidToken")
}

// loginAt returns tokens for pds other than the rejected ones. Of many callers, one renews them.
func (s *Session) loginAt(ctx context.Context, pds *url.URL, rejected *login) (*login, error) {
	usable := func(l *login) bool { return l != nil && l != rejected && l.pds == pds.String() }
	if tokens := s.current(); usable(tokens) {
		return tokens, nil
	}
	if err := s.renewing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.renewing.Release(1)

	s.mu.Lock()
	old, refusal, refusedAt := s.login, s.refusal, s.refusedAt
	s.mu.Unlock()
	switch {
	case usable(old):
		return old, nil
	case refusedAt == pds.String() && s.network.now().Before(refusal.until):
		return nil, refusal.err
	}
	tokens, err := s.renew(ctx, pds, old)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		s.login, s.refusal, s.loginWait = tokens, failure{}, 0
	case errors.Is(err, ErrWrongPassword), errors.Is(err, ErrAccountUnavailable):
		s.loginWait = min(max(2*s.loginWait, firstLoginWait), lastLoginWait)
		s.refusal, s.refusedAt = failure{err, s.network.now().Add(s.loginWait)}, pds.String()
	case statusOf(err).Status == http.StatusTooManyRequests:
		s.refusal, s.refusedAt = failure{err, s.network.now().Add(cmp.Or(market.RetryAfter(err), defaultPause))}, pds.String()
	}
	return tokens, err
}

// renew uses the refresh token if pds gave it and still takes it, and else the password.
func (s *Session) renew(ctx context.Context, pds *url.URL, old *login) (*login, error) {
	if old != nil && old.pds == pds.String() {
		tokens, err := s.obtain(ctx, pds, request{nsid: "com.atproto.server.refreshSession", token: old.Refresh})
		if !isStaleToken(err) && statusOf(err).Status != http.StatusBadRequest {
			return tokens, err
		}
	}
	tokens, err := s.obtain(ctx, pds, request{nsid: nsidCreateSession, input: struct {
		Identifier string `json:"identifier"`
		Password   string `json:"password"`
	}{s.did, s.password}})
	switch status := statusOf(err); {
	case status.named("AuthFactorTokenRequired"):
		return nil, market.Errorf(ErrWrongPassword, "%s asks for a second factor for %s; use an app password", pds.Host, s.did)
	case errors.Is(err, ErrAccountUnavailable):
	case status.Status == http.StatusUnauthorized, status.Status == http.StatusBadRequest:
		// The PDS's own words are left out: they could repeat the password.
		return nil, market.Errorf(ErrWrongPassword, "%s does not accept the password for %s", pds.Host, s.did)
	}
	return tokens, err
}

func (s *Session) obtain(ctx context.Context, pds *url.URL, r request) (*login, error) {
	tokens := &login{pds: pds.String()}
	r.post, r.output = true, tokens
	if _, err := s.network.callPDS(ctx, pds, r); err != nil {
		return nil, fmt.Errorf("logging in as %s: %w", s.did, err)
	}
	if tokens.Access == "" {
		return nil, market.Errorf(ErrUnreachable, "%s answered a login without a token", pds.Host)
	}
	if err := s.vet(tokens); err != nil {
		return nil, err
	}
	if _, err := syntax.ParseHandle(tokens.Handle); err != nil {
		tokens.Handle = ""
	}
	return tokens, nil
}

func (s *Session) vet(reply *login) error {
	switch {
	case reply.DID != s.did:
		return market.Errorf(ErrAccountUnavailable, "the PDS of %s opened a session for %.100q instead", s.did, reply.DID)
	case reply.Active != nil && !*reply.Active:
		return market.Errorf(ErrAccountUnavailable, "the account %s is deactivated or suspended at its PDS", s.did)
	}
	return nil
}
