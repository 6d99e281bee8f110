package network

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kcp-tender/tender/internal/market"
)

// The causes that a tenant can be told apart, beside market.ErrRateLimited. Test for them with errors.Is.
var (
	// ErrUnknownIdentity is a handle or DID that is malformed, does not exist, or names no PDS.
	ErrUnknownIdentity = errors.New("unknown identity")
	// ErrWrongPassword is a login that the PDS turned down.
	ErrWrongPassword = errors.New("wrong password")
	// ErrAccountUnavailable is an account that is deactivated or taken down, or a session for another one.
	ErrAccountUnavailable = errors.New("account unavailable")
	// ErrUnreachable is a server that gave no usable answer: none at all, a 5xx or garbage.
	ErrUnreachable = errors.New("unreachable")
)

// StatusError is a reply other than 2xx. Its text is cleaned and cut.
type StatusError struct {
	Host       string
	Status     int
	Name       string
	Message    string
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	message := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", e.Host, e.Status, e.Name))
	if e.Message != "" {
		message += ": " + e.Message
	}
	return message
}

// RetryDelay serves market.RetryAfter.
func (e *StatusError) RetryDelay() time.Duration { return e.RetryAfter }

// Is sorts the reply into the kinds of error.
func (e *StatusError) Is(target error) bool {
	switch target {
	case market.ErrRateLimited:
		return e.Status == http.StatusTooManyRequests
	case ErrUnreachable:
		return e.Status >= 500 || e.Status == http.StatusRequestTimeout
	case ErrAccountUnavailable:
		return e.named("AccountDeactivated", "AccountTakedown", "RepoDeactivated")
	case market.ErrNotFound:
		// A bare 404 is not enough: a proxy in front of a PDS that is down sends those too.
		return e.Status < 500 && (e.named("RecordNotFound", "RepoNotFound", "RepoTakendown") ||
			strings.HasPrefix(e.Message, "Could not locate record") || strings.HasPrefix(e.Message, "Could not find repo"))
	}
	return false
}

func (e *StatusError) named(names ...string) bool { return slices.Contains(names, e.Name) }

func statusOf(err error) *StatusError {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status
	}
	return &StatusError{}
}

// waitError is a request that was not sent, because of a rate limit.
type waitError struct {
	what string
	wait time.Duration
}

func (e *waitError) Error() string             { return e.what }
func (e *waitError) Unwrap() error             { return market.ErrRateLimited }
func (e *waitError) RetryDelay() time.Duration { return e.wait }

// mendable marks a failure that waiting or the tenant can mend, whatever caused it.
type mendable struct{ error }

func (e mendable) Unwrap() error { return e.error }
func (mendable) Permanent() bool { return false }
