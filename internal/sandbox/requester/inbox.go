package requester

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kcp-tender/tender/internal/market"
)

// Bid is a verified bid.
type Bid struct {
	*market.Record
	Fields market.Bid
	// ReceivedAt is when its first submitBid arrived.
	ReceivedAt time.Time
}

// Event is a verified event, with its payload.
type Event struct {
	*market.Record
	Fields  market.Event
	Payload *market.Record
}

// Kind is the collection of the event's payload, such as market.NSIDVMStarted.
func (e Event) Kind() string { return e.Fields.Payload.Collection() }

// Bids lists the bids received on an RFP in order of arrival, each once.
func (r *Requester) Bids(rfp market.Ref) []Bid { return r.bids.list(rfp.URI) }

// WaitForBids returns the bids on an RFP once there are at least count.
func (r *Requester) WaitForBids(ctx context.Context, rfp market.Ref, count int) ([]Bid, error) {
	bids, err := r.bids.wait(ctx, rfp.URI, func(bids []Bid) bool { return len(bids) >= count })
	if err != nil {
		return bids, fmt.Errorf("%d of %d bids on %s arrived: %w", len(bids), count, rfp.URI, err)
	}
	return bids, nil
}

// Events lists the events received under a contract in order of arrival, each once.
func (r *Requester) Events(receipt market.Ref) []Event { return r.events.list(receipt.URI) }

// WaitForEvent returns the first event of a kind under a contract, once there is one.
func (r *Requester) WaitForEvent(ctx context.Context, receipt market.Ref, kind string) (Event, error) {
	wanted := func(e Event) bool { return e.Kind() == kind }
	events, err := r.events.wait(ctx, receipt.URI, func(events []Event) bool { return slices.ContainsFunc(events, wanted) })
	if err != nil {
		return Event{}, fmt.Errorf("no %s event under %s arrived: %w", kind, receipt.URI, err)
	}
	return events[slices.IndexFunc(events, wanted)], nil
}

// Forget frees what was received on an RFP or under a receipt. Long runs need it.
func (r *Requester) Forget(subject market.Ref) {
	r.bids.forget(subject.URI)
	r.events.forget(subject.URI)
}

// inbox keeps records by the URI of the record that they answer.
type inbox[T interface{ Ref() market.Ref }] struct {
	mu    sync.Mutex
	items map[string][]T
	// grown has a channel for each subject that is waited on, which closes at its next item.
	grown map[string]chan struct{}
}

func newInbox[T interface{ Ref() market.Ref }]() *inbox[T] {
	return &inbox[T]{items: map[string][]T{}, grown: map[string]chan struct{}{}}
}

func (in *inbox[T]) add(subject string, item T) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.ContainsFunc(in.items[subject], func(held T) bool { return held.Ref() == item.Ref() }) {
		in.items[subject] = append(in.items[subject], item)
		in.wake(subject)
	}
}

func (in *inbox[T]) forget(subject string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.items, subject)
	in.wake(subject)
}

func (in *inbox[T]) wake(subject string) {
	if grown := in.grown[subject]; grown != nil {
		close(grown)
		delete(in.grown, subject)
	}
}

func (in *inbox[T]) list(subject string) []T {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.items[subject])
}

func (in *inbox[T]) wait(ctx context.Context, subject string, enough func([]T) bool) ([]T, error) {
	for {
		in.mu.Lock()
		items := slices.Clone(in.items[subject])
		if enough(items) {
			in.mu.Unlock()
			return items, nil
		}
		if in.grown[subject] == nil {
			in.grown[subject] = make(chan struct{})
		}
		grown := in.grown[subject]
		in.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
			return items, context.Cause(ctx)
		}
	}
}
