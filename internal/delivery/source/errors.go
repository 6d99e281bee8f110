package source

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/text"
)

const maxErrorBytes = 1024

// failure has a cause that errors.Is finds and that its message does not repeat.
type failure struct {
	cause   error
	message string
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.cause }

func fail(cause error, format string, args ...any) error {
	return &failure{cause, fmt.Sprintf(format, args...)}
}

// explain puts an error into words that are fit for a tenant's status, and the same on each try.
// It lets go of the error itself, which can hold a request and its credentials.
func (s *Store) explain(e endpoint, err error) error {
	message := err.Error()
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Source != nil {
		message = strings.ReplaceAll(message, network.Source.String()+"->", "")
	}
	message = s.home.hide(e.redact(message))
	explained := &failure{message: strings.Clone(text.Clean(e.String()+": "+message, maxErrorBytes))}
	for _, cause := range []error{ErrInvalid, ErrDenied, ErrNotFound, ErrLimit, ErrMoved} {
		if errors.Is(err, cause) {
			explained.cause = cause
		}
	}
	if refused, ok := errors.AsType[*egress.RefusedError](err); ok {
		explained.cause = refused
	}
	return explained
}
