package images

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/kcp-tender/tender/internal/text"
)

const (
	// maxRetryAfter is the longest pause that a registry can ask for.
	maxRetryAfter = time.Hour
	maxErrorBytes = 1024
)

// RateLimitedError means that a registry asked for a pause.
type RateLimitedError struct {
	Host   string
	Status int
	Until  time.Time
}

// Error leaves the time out, so that one pause after another reads the same and costs no write.
func (e *RateLimitedError) Error() string {
	return fmt.Sprintf("%s answered %d %s; it is left alone for as long as its Retry-After asks", e.Host, e.Status, http.StatusText(e.Status))
}

// retryAfter turns a request for a pause into an error, whether it comes from the ping, the token service or a page.
type retryAfter struct{ next http.RoundTripper }

func (t retryAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return response, err
	}
	now := time.Now()
	pause := parseRetryAfter(response.Header.Get("Retry-After"), now)
	if pause <= 0 {
		return response, nil
	}
	response.Body.Close()
	return nil, &RateLimitedError{request.URL.Host, response.StatusCode, now.Add(pause)}
}

func parseRetryAfter(value string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(date.Sub(now), maxRetryAfter)
	}
	return 0
}

// explain puts a failed listing into words that are fit for a tenant's status.
// It lets go of the cause, which holds the request and its token.
func explain(err error, credentials Credentials) error {
	if limited, ok := errors.AsType[*RateLimitedError](err); ok {
		return limited
	}
	message := err.Error()
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Source != nil {
		// The local address is the provider's business, and differs on each try.
		message = strings.ReplaceAll(message, network.Source.String()+"->", "")
	}
	const noToken = "no token in bearer response"
	if before, _, found := strings.Cut(message, noToken); found {
		message = before + noToken // The rest is the reply, which can hold a refresh token.
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok &&
		(refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		advice := "the image is private or does not exist"
		if credentials.Login != nil {
			advice = "check the credentials and the image's name"
		}
		message = fmt.Sprintf("the registry answered %d %s (%s): %s", refusal.StatusCode, http.StatusText(refusal.StatusCode), advice, message)
	}
	return errors.New(strings.Clone(text.Clean(credentials.redact(message), maxErrorBytes)))
}
