package xrpc

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/kcp-tender/tender/internal/text"
)

// Error is a refusal as the caller sees it.
type Error struct {
	Status     int
	Name       string
	Message    string
	RetryAfter time.Duration
}

func (e *Error) Error() string { return fmt.Sprintf("%d %s: %s", e.Status, e.Name, e.Message) }

// Errorf returns a refusal with a formatted message.
func Errorf(status int, name, format string, args ...any) *Error {
	return &Error{Status: status, Name: name, Message: fmt.Sprintf(format, args...)}
}

// InvalidRequest is a 400.
func InvalidRequest(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, "InvalidRequest", format, args...)
}

// Unauthorized is a 401.
func Unauthorized(format string, args ...any) *Error {
	return Errorf(http.StatusUnauthorized, "Unauthorized", format, args...)
}

// Forbidden is a 403.
func Forbidden(format string, args ...any) *Error {
	return Errorf(http.StatusForbidden, "Forbidden", format, args...)
}

// NotFound is a 404.
func NotFound(format string, args ...any) *Error {
	return Errorf(http.StatusNotFound, "NotFound", format, args...)
}

// RateLimited is a 429.
func RateLimited(retryAfter time.Duration, format string, args ...any) *Error {
	return &Error{http.StatusTooManyRequests, "RateLimitExceeded", fmt.Sprintf(format, args...), retryAfter}
}

// Unavailable is a 503: an outage, and no judgement of the call.
func Unavailable(retryAfter time.Duration, format string, args ...any) *Error {
	return &Error{http.StatusServiceUnavailable, "Unavailable", fmt.Sprintf(format, args...), retryAfter}
}

// Write sends the error as an XRPC reply.
func (e *Error) Write(w http.ResponseWriter) {
	if e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
	}
	if e.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, e.Status, struct {
		Error   string `json:"error"`
		Message string `json:"message"`
	}{e.Name, text.Message(e.Message)})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the caller has gone.
}
