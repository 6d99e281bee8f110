package trade

import (
	"slices"
	"sync"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

// wishes are the reservations that wait to be written, for each Bidder and in order of arrival.
type wishes struct {
	mu      sync.Mutex
	waiting map[workspace.Request][]*api.Reservation
}

func (w *wishes) add(bidder workspace.Request, wish *api.Reservation) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[workspace.Request][]*api.Reservation{}
	}
	w.waiting[bidder] = append(w.waiting[bidder], wish)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiting[bidder] = slices.DeleteFunc(w.waiting[bidder], func(other *api.Reservation) bool { return other == wish })
		if len(w.waiting[bidder]) == 0 {
			delete(w.waiting, bidder)
		}
	}
}

func (w *wishes) of(bidder workspace.Request) []*api.Reservation {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.waiting[bidder])
}
