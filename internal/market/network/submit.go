package network

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	maxServiceTokens = 64
	// serviceTokenReuse is half a token's life. Reuse saves a request to the PDS for each call.
	serviceTokenReuse = 30 * time.Second
	maxViolations     = 8
)

// Outcome is what a failed call to a peer means for the next try.
type Outcome int

const (
	// Retryable failures may pass: the network, 5xx, 404, 408, 429, and any trouble with our own PDS.
	Retryable Outcome = iota
	// Refused calls were turned down by the peer.
	Refused
	// Unresolvable endpoints are malformed, do not exist, or may not be reached.
	Unresolvable
)

// SubmitError is the error of every call to a peer.
type SubmitError struct {
	Outcome Outcome
	// OwnPDS says that our PDS gave no token. The peer was not called, and is not to blame.
	OwnPDS     bool
	RetryAfter time.Duration
	Err        error
}

func (e *SubmitError) Error() string { return e.Err.Error() }
func (e *SubmitError) Unwrap() error { return e.Err }

// Permanent serves market.IsPermanent.
func (e *SubmitError) Permanent() bool { return e.Outcome != Retryable }

func peerError(err error) error {
	e := &SubmitError{RetryAfter: market.RetryAfter(err), Err: err}
	status := statusOf(err).Status
	switch {
	case status == 0 && market.IsPermanent(err):
		e.Outcome = Unresolvable
	case status/100 == 4 && !slices.Contains([]int{http.StatusNotFound, http.StatusRequestTimeout, http.StatusTooManyRequests}, status):
		e.Outcome = Refused
	}
	return e
}

func resolutionError(err error) error {
	e := &SubmitError{RetryAfter: market.RetryAfter(err), Err: err}
	if market.IsPermanent(err) {
		e.Outcome = Unresolvable
	}
	return e
}

// SubmitBid sends a bid to the endpoint that its RFP names. Errors are of type *SubmitError.
func (s *Session) SubmitBid(ctx context.Context, endpoint string, bid *market.Record) error {
	var decoded market.Bid
	if err := bid.Decode(&decoded); err != nil {
		return &SubmitError{Outcome: Refused, Err: err}
	}
	return s.submit(ctx, endpoint, market.NSIDSubmitBid, bid, func(target Endpoint) string {
		// The reference requester does not know its own host when it has a port, only its DID.
		if target.URL.Port() != "" && !strings.HasPrefix(endpoint, "did:") {
			return decoded.RFP.Repo()
		}
		return target.Audience
	})
}

// SubmitEvent sends an event to the endpoint that the accept names. Errors are of type *SubmitError.
func (s *Session) SubmitEvent(ctx context.Context, endpoint string, event *market.Record) error {
	return s.submit(ctx, endpoint, market.NSIDSubmitEvent, event, func(target Endpoint) string { return target.Audience })
}

func (s *Session) submit(ctx context.Context, endpoint, nsid string, record *market.Record, audience func(Endpoint) string) error {
	ctx = egress.WithTenant(ctx, s.tenant)
	target, err := s.network.ResolveEndpoint(ctx, endpoint)
	if err != nil {
		return resolutionError(err)
	}
	var reply struct {
		OK    *bool  `json:"ok"`
		Error string `json:"error"`
	}
	r := request{nsid: nsid, input: market.SubmitRecordInput{URI: record.URI, CID: record.CID, Record: record.Value}}
	body, err := s.callPeer(ctx, target.URL, audience(target), r)
	if err != nil && ctx.Err() == nil {
		// The peer may have moved its service.
		if moved, resolveErr := s.network.resolveEndpoint(ctx, endpoint, true); resolveErr == nil && *moved.URL != *target.URL {
			body, err = s.callPeer(ctx, moved.URL, audience(moved), r)
		}
	}
	if err == nil && json.Unmarshal(body, &reply) == nil && reply.OK != nil && !*reply.OK {
		return &SubmitError{Outcome: Refused, Err: fmt.Errorf("%s declined: %s", target.URL.Host, text.Clean(reply.Error, 256))}
	}
	return err
}

// EvaluatePolicy asks the engine that a policy names: a did:web, which stands
// for its host, or an endpoint. Errors are of type *SubmitError.
func (s *Session) EvaluatePolicy(ctx context.Context, engine string, input market.EvaluatePolicyInput) (market.EvaluatePolicyOutput, error) {
	ctx = egress.WithTenant(ctx, s.tenant)
	var verdict market.EvaluatePolicyOutput
	base, ok := s.network.webURL(engine)
	if !ok {
		target, err := s.network.ResolveEndpoint(ctx, engine)
		if err != nil {
			return verdict, resolutionError(err)
		}
		base = target.URL
	}
	// The reference engine expects the did:web of its host, without the port.
	body, err := s.callPeer(ctx, base, "did:web:"+base.Hostname(), request{nsid: market.NSIDEvaluatePolicy, input: input})
	if err != nil {
		return verdict, err
	}
	if json.Unmarshal(body, &verdict) != nil {
		return market.EvaluatePolicyOutput{}, &SubmitError{Outcome: Refused, Err: fmt.Errorf("the policy engine at %s gave no verdict", base.Host)}
	}
	verdict.Violations = verdict.Violations[:min(len(verdict.Violations), maxViolations)]
	for i, violation := range verdict.Violations {
		verdict.Violations[i] = market.Violation{Message: text.Message(violation.Message), PolicyID: text.Message(violation.PolicyID)}
	}
	return verdict, nil
}

func (s *Session) callPeer(ctx context.Context, base *url.URL, audience string, r request) ([]byte, error) {
	key := serviceTokenKey{audience, r.nsid}
	for fresh := false; ; fresh = true {
		token, reused, err := s.serviceToken(ctx, key, fresh)
		if err != nil {
			return nil, &SubmitError{OwnPDS: true, RetryAfter: market.RetryAfter(err), Err: fmt.Errorf("getting a service token: %w", err)}
		}
		r.post, r.token = true, token
		body, _, err := s.network.send(ctx, s.network.client, base.JoinPath("xrpc", r.nsid).String(), r)
		switch {
		case err == nil:
			return body, nil
		case !reused || statusOf(err).Status != http.StatusUnauthorized:
			return nil, peerError(err)
		}
		// The account's key may have changed, or the peer takes each token only once.
	}
}

type serviceTokenKey struct{ audience, method string }

type serviceToken struct {
	Token string `json:"token"`
	until time.Time
}

func (s *Session) serviceToken(ctx context.Context, key serviceTokenKey, fresh bool) (token string, reused bool, err error) {
	now := s.network.now()
	if kept, ok := s.serviceTokens.Get(key); ok && !fresh && now.Before(kept.until) {
		return kept.Token, true, nil
	}
	reply := serviceToken{until: now.Add(serviceTokenReuse)}
	params := url.Values{"aud": {key.audience}, "lxm": {key.method}}
	if err := s.call(ctx, request{nsid: "com.atproto.server.getServiceAuth", params: params, output: &reply}); err != nil {
		return "", false, err
	}
	if reply.Token == "" {
		return "", false, market.Errorf(ErrUnreachable, "the PDS of %s answered without one", s.did)
	}
	s.serviceTokens.Add(key, reply)
	return reply.Token, false, nil
}
