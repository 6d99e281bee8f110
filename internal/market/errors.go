package market

import (
	"errors"
	"fmt"
	"time"
)

// The failures that no retry can mend. Test for them with errors.Is.
var (
	// ErrInvalid is a record, address or identifier that is malformed, over a limit or not allowed.
	ErrInvalid = errors.New("invalid")
	// ErrForged is a record without a signature that holds, or one that is not what its CID says.
	ErrForged = errors.New("forged")
	// ErrNotFound is a record or an identity that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrRefused is a call that the other side understood and turned down.
	ErrRefused = errors.New("refused")
)

// ErrTooLarge is the ErrInvalid of a record that is over the limit on size or on nesting.
var ErrTooLarge = fmt.Errorf("%w: too large", ErrInvalid)

// ErrRateLimited is a passing failure: a 429, or a request budget that has run out.
var ErrRateLimited = errors.New("rate limited")

// IsPermanent reports whether trying again is pointless. Every other error may pass.
func IsPermanent(err error) bool {
	// An error that knows better overrules its causes.
	var judged interface{ Permanent() bool }
	if errors.As(err, &judged) {
		return judged.Permanent()
	}
	return errors.Is(err, ErrInvalid) || errors.Is(err, ErrForged) || errors.Is(err, ErrNotFound) || errors.Is(err, ErrRefused)
}

// RetryAfter returns how long the other side asked us to wait, or 0.
func RetryAfter(err error) time.Duration {
	var delayed interface{ RetryDelay() time.Duration }
	if errors.As(err, &delayed) {
		return delayed.RetryDelay()
	}
	return 0
}

// Errorf is fmt.Errorf for an error that also matches kind, whose text is not added to the message.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Errorf(format, args...)}
}

type kindError struct{ kind, cause error }

func (e *kindError) Error() string   { return e.cause.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.cause} }
