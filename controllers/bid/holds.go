package bid

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

const longestHold = 30 * time.Second

// holds spaces out a Bid's tries to read and write repositories. Without it, the
// status write that records a failure would start the next try at once. It is
// in memory only: after a restart, one try comes early.
type holds struct {
	mu   sync.Mutex
	bids map[workspace.Request]hold
}

type hold struct {
	uid      types.UID
	deleting bool
	failures int
	until    time.Time
}

func (h hold) isFor(bid *api.Bid) bool {
	return h.uid == bid.UID && h.deleting == (bid.DeletionTimestamp != nil)
}

func (h *holds) until(req workspace.Request, bid *api.Bid) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held := h.bids[req]; held.isFor(bid) {
		return held.until
	}
	return time.Time{}
}

func (h *holds) extend(req workspace.Request, bid *api.Bid, atLeast time.Duration) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.bids[req]
	if !held.isFor(bid) {
		held = hold{uid: bid.UID, deleting: bid.DeletionTimestamp != nil}
	}
	held.failures++
	// Half of a delivery's backoff, since a requester waits only seconds for bids.
	held.until = time.Now().Add(max(min(backoff(held.failures, bid.UID)/2, longestHold), atLeast))
	if h.bids == nil {
		h.bids = map[workspace.Request]hold{}
	}
	h.bids[req] = held
	return held.until
}

func (h *holds) lift(req workspace.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.bids, req)
}
