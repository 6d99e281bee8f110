package trade

import (
	"context"
	"sync"

	"github.com/kcp-tender/tender/internal/workspace"
)

// turns is a lock for each object, which takes memory only while it is held.
type turns struct {
	mu   sync.Mutex
	held map[workspace.Request]chan struct{}
}

func (t *turns) take(ctx context.Context, object workspace.Request) (release func(), err error) {
	for {
		t.mu.Lock()
		released, busy := t.held[object]
		if !busy {
			if t.held == nil {
				t.held = map[workspace.Request]chan struct{}{}
			}
			released = make(chan struct{})
			t.held[object] = released
			t.mu.Unlock()
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.held, object)
				close(released)
			}, nil
		}
		t.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
