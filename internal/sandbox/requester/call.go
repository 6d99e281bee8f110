package requester

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"

	"github.com/kcp-tender/tender/internal/text"
)

// Reply is a bidder's answer to a call.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// Name and Message are the body's "error" and "message", if it has them.
	Name, Message string
}

// Refusal is a reply other than 200, as an error.
type Refusal struct{ Reply }

func (r *Refusal) Error() string {
	return text.Message(fmt.Sprintf("the bidder answered %d %s: %s", r.Status, r.Name, r.Message))
}

// Decode reads the body of a 200. Any other reply gives a *Refusal.
func (r *Reply) Decode(output any) error {
	if r.Status != http.StatusOK {
		return &Refusal{*r}
	}
	return json.Unmarshal(r.Body, output)
}

// token is the service token of one call.
type token struct {
	audience, method string
	expires          time.Time
	verbatim         *string
}

// TokenOption changes the token of one call.
type TokenOption func(*token)

// WithAudience replaces the token's aud, which is the did:web of the endpoint's host.
func WithAudience(audience string) TokenOption { return func(t *token) { t.audience = audience } }

// WithMethod replaces the token's lxm, which is the NSID of the call.
func WithMethod(nsid string) TokenOption { return func(t *token) { t.method = nsid } }

// WithExpiry replaces the token's exp, which is a minute away. A PDS signs none in the past: see StartLocal.
func WithExpiry(at time.Time) TokenOption { return func(t *token) { t.expires = at } }

// WithToken sends this token instead, or none if it is empty.
func WithToken(verbatim string) TokenOption { return func(t *token) { t.verbatim = &verbatim } }

// Token returns a service token of the requester's, good for a minute.
func (r *Requester) Token(ctx context.Context, audience, nsid string) (string, error) {
	return r.sign(ctx, token{audience: audience, method: nsid, expires: time.Now().Add(time.Minute)})
}

// Call sends one XRPC procedure to an endpoint, a URL or a DID with a service
// id, and never retries. It fails only if no reply comes. An input of type
// []byte is sent as it is.
func (r *Requester) Call(ctx context.Context, endpoint, nsid string, input any, options ...TokenOption) (*Reply, error) {
	target, err := r.network.ResolveEndpoint(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	body, verbatim := input.([]byte)
	if !verbatim {
		if body, err = json.Marshal(input); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.URL.JoinPath("xrpc", nsid).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	t := token{audience: "did:web:" + target.URL.Host, method: nsid, expires: time.Now().Add(time.Minute)}
	for _, option := range options {
		option(&t)
	}
	if t.verbatim == nil {
		signed, err := r.sign(ctx, t)
		if err != nil {
			return nil, fmt.Errorf("getting a token for %s: %w", nsid, err)
		}
		t.verbatim = &signed
	}
	if *t.verbatim != "" {
		request.Header.Set("Authorization", "Bearer "+*t.verbatim)
	}
	return r.send(request)
}

func (r *Requester) send(request *http.Request) (*Reply, error) {
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	var refusal struct{ Error, Message string }
	_ = json.Unmarshal(body, &refusal) // The body need not be JSON.
	return &Reply{response.StatusCode, response.Header, body, refusal.Error, refusal.Message}, nil
}

// pdsSigner has the account's PDS sign each token. It needs a login of its own,
// because a network.Session asks only for the tokens that a bidder sends.
func pdsSigner(ctx context.Context, pds string, opts Options) (func(context.Context, token) (string, error), error) {
	client, err := atclient.LoginWithPasswordHost(ctx, pds, opts.DID, opts.Password, "", nil)
	if err != nil {
		return nil, fmt.Errorf("logging in as %s: %w", opts.DID, err)
	}
	return func(ctx context.Context, t token) (string, error) {
		var granted struct{ Token string }
		params := map[string]any{"aud": t.audience, "exp": t.expires.Unix()}
		if t.method != "" {
			params["lxm"] = t.method
		}
		err := client.Get(ctx, "com.atproto.server.getServiceAuth", params, &granted)
		return granted.Token, err
	}, nil
}
