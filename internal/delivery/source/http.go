package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/images"
)

// userAgent starts with "git/" because some hosts serve Git's protocol only then.
const userAgent = "git/tender"

// requestLimits lie beyond those of any errand, which are the ones that explain themselves.
func (s *Store) requestLimits() egress.Limits {
	return egress.Limits{Timeout: s.limits.ListTimeout + s.limits.FetchTimeout, MaxReplyBytes: 2 * max(s.limits.DownloadBytes, maxRefsBytes)}
}

// imageCredentials returns c's TLS settings. They are nil if it has none.
func (c Credentials) imageCredentials() (images.Credentials, error) {
	if !c.Insecure && len(c.CA)+len(c.ClientCert)+len(c.ClientKey) == 0 {
		return images.Credentials{}, nil
	}
	config, err := images.TLSConfig(withoutMark(c.CA), withoutMark(c.ClientCert), withoutMark(c.ClientKey))
	if err != nil {
		return images.Credentials{}, fail(ErrInvalid, "the credentials cannot be used: %v", err)
	}
	config.InsecureSkipVerify = c.Insecure
	return images.Credentials{TLS: config}, nil
}

// withoutMark drops a byte-order mark.
func withoutMark(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

// transport returns a guarded way out, with c's TLS settings, that serves until ctx ends.
func (s *Store) transport(ctx context.Context, c Credentials) (http.RoundTripper, error) {
	own, err := c.imageCredentials()
	if own.TLS == nil {
		return s.usual, err
	}
	way := s.guard.Transport(s.requestLimits(), own.TLS)
	context.AfterFunc(ctx, way.CloseIdleConnections)
	return way, nil
}

// request makes a GET, or a POST if there is a body, and returns the reply if it is 200.
// The guard keeps the credentials from following a redirect to another host.
func (s *Store) request(ctx context.Context, c Credentials, u *url.URL, header http.Header, body []byte) (*http.Response, error) {
	way, err := s.transport(ctx, c)
	if err != nil {
		return nil, err
	}
	client, method := &http.Client{Transport: way}, http.MethodGet
	if body != nil {
		method = http.MethodPost
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	request, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header = header
	header.Set("User-Agent", userAgent)
	if c.BearerToken != "" {
		header.Set("Authorization", "Bearer "+c.BearerToken)
	} else if c.Username != "" || c.Password != "" {
		request.SetBasicAuth(c.login())
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		if answered := response.Request.URL; origin(answered) != origin(u) {
			return nil, fmt.Errorf("it redirects to %s, which is sent no credentials: %w", answered.Host, refusal(response.StatusCode, false))
		}
		return nil, refusal(response.StatusCode, header.Get("Authorization") != "" || len(c.ClientCert) > 0)
	}
	return response, nil
}

// withoutURL drops the address from a client's error: after a redirect its query can be a token.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func refusal(status int, loggedIn bool) error {
	answer := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", status, http.StatusText(status)))
	switch denied := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case denied && loggedIn:
		return fail(ErrDenied, "%s; check the credentials and what they may do", answer)
	case denied:
		return fail(ErrDenied, "%s; it needs credentials, or the address is wrong", answer)
	case status == http.StatusNotFound:
		return fail(ErrNotFound, "%s; check the address, and the credentials if it is private", answer)
	}
	return errors.New(answer)
}

// converseHTTP begins Git's smart HTTP protocol.
func (s *Store) converseHTTP(ctx context.Context, e endpoint, service string) (*conversation, error) {
	const refsPath = "/info/refs"
	address := e.url.JoinPath(refsPath)
	address.RawQuery = "service=" + service
	response, err := s.request(ctx, e.credentials, address, http.Header{}, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); kind != "application/x-"+service+"-advertisement" {
		return nil, fmt.Errorf("the server answered with %.60q, not with a list of Git refs; it may be down for maintenance, or the address is not a repository's", kind)
	}
	c := &conversation{close: func() {}}
	if c.advertised, err = readAdvertisement(response.Body); err != nil {
		return nil, err
	}
	// Seeing the reply's end lets the connection serve the next request.
	_, _ = io.CopyN(io.Discard, response.Body, 1)

	// A repository that has moved is spoken to where it now is.
	moved := response.Request.URL
	c.send = func(message []byte) (io.Reader, error) {
		if !strings.HasSuffix(moved.Path, refsPath) {
			return nil, errors.New("it redirects to an address that is not a repository's")
		}
		address := moved.JoinPath("../..", service)
		address.RawQuery, address.User = "", nil
		reply, err := s.request(ctx, e.credentialsFor(address), address, http.Header{ //nolint:bodyclose // The conversation closes it.
			"Content-Type": {"application/x-" + service + "-request"},
			"Accept":       {"application/x-" + service + "-result"},
		}, message)
		if err != nil {
			return nil, err
		}
		c.close = func() { reply.Body.Close() }
		return reply.Body, nil
	}
	return c, nil
}
