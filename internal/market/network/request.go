package network

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
)

// maxRetryAfter is the longest window of a PDS's limits.
const maxRetryAfter = 24 * time.Hour

// request is one call.
type request struct {
	nsid   string
	params url.Values
	post   bool
	input  any
	output any
	token  string
	// maxReply bounds the reply's body. The default is maxSmallReply.
	maxReply int64
	// points is what a write costs the account.
	points int
}

// call sends an XRPC request. The header is nil if no reply came.
func (n *Network) call(ctx context.Context, base *url.URL, r request) (http.Header, error) {
	target := base.JoinPath("xrpc", r.nsid)
	target.RawQuery = r.params.Encode()
	body, header, err := n.send(ctx, n.client, target.String(), r)
	if err == nil && r.output != nil && json.Unmarshal(body, r.output) != nil {
		err = market.Errorf(ErrUnreachable, "%s answered %s with something other than its JSON reply", base.Host, r.nsid)
	}
	return header, err
}

func (n *Network) send(ctx context.Context, client *http.Client, target string, r request) ([]byte, http.Header, error) {
	req, err := r.build(ctx, target)
	if err != nil {
		return nil, nil, market.Errorf(market.ErrInvalid, "%w", err)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, transportError(req.URL.Host, err)
	}
	defer resp.Body.Close()
	limit := max(r.maxReply, maxSmallReply)
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	switch {
	case resp.Request.Method != req.Method:
		// The 200 of whatever page it led to would pass for an acknowledgement.
		return nil, nil, market.Errorf(market.ErrInvalid, "%s redirected the call to a page instead of answering it", req.URL.Host)
	case resp.StatusCode/100 != 2:
		return nil, resp.Header, n.statusError(req.URL.Host, resp, body)
	case err != nil:
		return nil, resp.Header, transportError(req.URL.Host, err)
	case int64(len(body)) > limit:
		return nil, resp.Header, market.Errorf(market.ErrTooLarge, "the reply from %s is larger than the limit of %d bytes", req.URL.Host, limit)
	}
	return body, resp.Header, nil
}

func (r request) build(ctx context.Context, target string) (*http.Request, error) {
	method := http.MethodGet
	if r.post {
		method = http.MethodPost
	}
	var body bytes.Buffer
	if r.input != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(r.input); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, target, &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "tender")
	if r.input != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	return req, nil
}

func transportError(host string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if egress.IsRefused(err) {
		return market.Errorf(market.ErrInvalid, "%w", err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		// Tenants read this error, and the provider's own address is in it.
		err = op.Err
	}
	return market.Errorf(ErrUnreachable, "cannot reach %s: %w", host, err)
}

func (n *Network) statusError(host string, resp *http.Response, body []byte) *StatusError {
	var reply struct{ Error, Message string }
	_ = json.Unmarshal(body, &reply) // A proxy's error page has neither.
	e := &StatusError{Host: host, Status: resp.StatusCode, Name: text.Clean(reply.Error, 64), Message: text.Clean(reply.Message, 256)}

	now := n.now()
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(after, 10, 32); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		e.RetryAfter = at.Sub(now)
	} else if limit, ok := parseRateLimit(resp.Header, now); ok && e.Status == http.StatusTooManyRequests {
		e.RetryAfter = limit.reset.Sub(now)
	}
	e.RetryAfter = min(max(e.RetryAfter, 0), maxRetryAfter)
	return e
}

// rateLimit is what a reply says of the limit that is nearest to running out.
type rateLimit struct {
	limit     int
	remaining int
	// window is 0 if the reply names none.
	window time.Duration
	reset  time.Time
}

func parseRateLimit(header http.Header, now time.Time) (l rateLimit, ok bool) {
	number := func(s string) (int64, bool) {
		n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 40)
		return n, err == nil
	}
	reset, ok := number(header.Get("RateLimit-Reset"))
	if !ok {
		return l, false
	}
	// A PDS sends a Unix time, where the IETF's draft has seconds from now.
	const longest = int64(maxRetryAfter / time.Second)
	if reset > 1e9 {
		reset -= now.Unix()
	}
	// The reset is rounded down to a second, so one is added.
	l.reset = now.Truncate(time.Second).Add(time.Duration(min(max(reset, 0)+1, longest)) * time.Second)

	limit, _ := number(header.Get("RateLimit-Limit"))
	remaining, ok := number(header.Get("RateLimit-Remaining"))
	l.limit, l.remaining = int(limit), int(max(remaining, 0))
	if _, window, found := strings.Cut(header.Get("RateLimit-Policy"), ";w="); found {
		seconds, _ := number(window)
		l.window = time.Duration(min(max(seconds, 0), longest)) * time.Second
	}
	return l, ok
}

// countsWrites tells an account's hourly and daily write limits from the shorter one on our address.
func (l rateLimit) countsWrites() bool { return l.window >= time.Hour }
