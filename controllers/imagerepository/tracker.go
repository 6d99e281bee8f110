package imagerepository

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/workspace"
)

// tracked is the state of one repository. Only that repository's reconcile touches history and running.
type tracked struct {
	history
	running *runningScan

	uid types.UID
	// life ends when the repository is forgotten or this replica loses its shard.
	life context.Context
	end  context.CancelFunc
}

// runningScan is an attempt that goes on beside the workers.
type runningScan struct {
	*attempt
	cancel context.CancelFunc
	done   chan struct{}

	// These are set when done is closed.
	listing images.Listing
	reason  string
	err     error
}

func (s *runningScan) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// abandonScan calls a running scan off. It may have stored its tags already, so another is due.
func (t *tracked) abandonScan() {
	if t.running != nil {
		t.running.cancel()
		t.running, t.last, t.failure = nil, nil, nil
	}
}

// tracker holds state and tags for exactly the repositories that this replica
// reconciles. Tags that outlived a lost shard would be stale when it came back.
type tracker struct {
	tags *images.Store[workspace.Request]

	mu     sync.Mutex
	states map[workspace.Request]*tracked
}

// track returns a repository's state, which lasts no longer than term.
func (t *tracker) track(term context.Context, req workspace.Request, uid types.UID) *tracked {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.states[req]; state != nil && state.uid == uid && state.life.Err() == nil {
		return state
	}
	t.drop(req)
	state := &tracked{uid: uid}
	state.life, state.end = context.WithCancel(term)
	t.states[req] = state
	context.AfterFunc(state.life, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.states[req] == state {
			t.drop(req)
		}
	})
	return state
}

func (t *tracker) forget(req workspace.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(req)
}

func (t *tracker) drop(req workspace.Request) {
	if state := t.states[req]; state != nil {
		state.end()
		delete(t.states, req)
		t.tags.Delete(req)
	}
}

// store keeps a scan's tags, unless the scan was called off meanwhile.
func (t *tracker) store(scan context.Context, req workspace.Request, tags images.Stored) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := scan.Err(); err != nil {
		return err
	}
	return t.tags.Put(req, tags)
}
