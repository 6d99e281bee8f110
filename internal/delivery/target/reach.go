package target

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// patience is how long requests wait for the first answer of a server that is in doubt.
	patience = 2 * time.Second

	firstPause   = 250 * time.Millisecond
	longestPause = 30 * time.Second
)

// An UnreachableError says that a server does not answer. Its followers are called when it does.
type UnreachableError struct {
	Server string
	Cause  string
}

func (e *UnreachableError) Error() string { return "cannot reach " + e.Server + ": " + e.Cause }

// IsUnreachable reports whether err comes from a server that does not answer, or that may not be dialled.
func IsUnreachable(err error) bool {
	_, ok := errors.AsType[*UnreachableError](err)
	return ok
}

// Plain returns err without what the HTTP client wrapped round an UnreachableError.
func Plain(err error) error {
	if unreachable, ok := errors.AsType[*UnreachableError](err); ok {
		return unreachable
	}
	return err
}

// reach is what is known of whether a server answers. While it does not, one probe
// in the background waits for it, and requests fail at once.
type reach struct {
	isUp  bool
	fault error
	// doubt ends with the running probe's first attempt, or after patience. It is nil when no probe runs.
	doubt context.Context
	// told is whether anyone was turned away, and so awaits news.
	told bool
}

func (t *Target) unreachable(cause string) error {
	// client-go would take these words as a reason to retry for ten seconds.
	cause = strings.ReplaceAll(cause, "connection reset by peer", "the connection was reset")
	return &UnreachableError{Server: text.Message(t.Server()), Cause: text.Message(cause)}
}

// admit returns nil if a request may be sent.
func (t *Target) admit(ctx context.Context) error {
	mu := &t.tenant.mu
	mu.Lock()
	defer mu.Unlock()
	if t.reach.isUp {
		return nil
	}
	doubt := t.startProbe()
	mu.Unlock()
	select {
	case <-doubt.Done():
	case <-ctx.Done():
	}
	mu.Lock()
	switch {
	case t.reach.isUp:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	t.reach.told = true
	if t.reach.fault == nil {
		return t.unreachable("it has not answered yet")
	}
	return t.reach.fault
}

// failed puts the server in doubt after a request that got no answer.
func (t *Target) failed(cause error) error {
	err := t.unreachable(cause.Error())
	t.tenant.mu.Lock()
	defer t.tenant.mu.Unlock()
	t.reach.isUp, t.reach.fault = false, err
	t.startProbe()
	return err
}

// explain blames a request's lack of time on the server, if others have found that to be down meanwhile.
func (t *Target) explain(cause error) error {
	t.tenant.mu.Lock()
	defer t.tenant.mu.Unlock()
	if t.reach.fault == nil || errors.Is(cause, context.Canceled) {
		return cause
	}
	t.reach.told = true
	return t.reach.fault
}

func (t *Target) startProbe() context.Context {
	if t.reach.doubt == nil {
		var settle context.CancelFunc
		t.reach.doubt, settle = context.WithTimeout(t.life, patience)
		go t.probe(settle)
	}
	return t.reach.doubt
}

// probe tries the server until it answers, or nobody follows it.
func (t *Target) probe(settle func()) {
	defer settle()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := t.knock()
		t.tenant.mu.Lock()
		isNews := t.reach.told && (err == nil || t.reach.fault == nil)
		if t.reach.fault = err; err == nil {
			t.reach = reach{isUp: true}
		}
		var calls []func()
		if isNews {
			for f := range t.followers {
				calls = append(calls, f.changed)
			}
		}
		t.tenant.mu.Unlock()
		settle()
		callAll(calls)
		if err == nil || !sleep(t.life, pause, nil) || t.abandonProbe() {
			return
		}
	}
}

func (t *Target) abandonProbe() bool {
	t.tenant.mu.Lock()
	defer t.tenant.mu.Unlock()
	if len(t.followers) == 0 {
		t.reach.doubt = nil
	}
	return t.reach.doubt == nil
}

// knock asks without credentials, for any answer at all shows that the server is there.
func (t *Target) knock() error {
	req, err := http.NewRequestWithContext(egress.WithTenant(t.life, t.tenant.name), http.MethodGet, t.Server()+"/version", nil)
	if err != nil {
		return t.unreachable(err.Error())
	}
	resp, err := t.pool.requests.RoundTrip(req)
	if err != nil {
		return t.unreachable(err.Error())
	}
	resp.Body.Close()
	return nil
}

// sleep waits for pause or a signal on wake, and reports whether ctx is still alive.
func sleep(ctx context.Context, pause time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(pause):
	}
	return ctx.Err() == nil
}

func callAll(calls []func()) {
	for _, call := range calls {
		call()
	}
}
