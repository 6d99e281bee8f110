package bid

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// maxPages bounds one look at a repository, and so what is remembered of it.
	maxPages = 20
	// maxPerSubject bounds the records that one RFP or receipt makes us verify.
	maxPerSubject = 8
	// rescanEvery is how often all pages are read. In between only the newest are, which suffices for TID keys.
	rescanEvery = 5 * time.Minute
	// hintGap is the least time between two looks, however many hints arrive.
	hintGap = 250 * time.Millisecond
)

// feed is one collection of one requester's repository.
type feed struct{ requester, collection string }

// topic is the part of a feed that is about one subject: an RFP for accepts, a receipt for events.
type topic struct {
	feed
	subject string
}

type lister interface {
	List(ctx context.Context, did, collection, cursor string) (network.Page, error)
}

// requesterWatch polls requesters' repositories: once for each, however many Bids
// of however many tenants wait on it. What it holds is public, and unverified.
type requesterWatch struct {
	network    lister
	stillWaits func(bid workspace.Request, collection string) bool
	wake       func(workspace.Request)
	slots      *fair.Gate[logicalcluster.Name]
	due        chan *poll
	stopped    chan struct{}

	mu    sync.Mutex
	polls map[feed]*poll
}

type poll struct {
	feed
	waiting  map[workspace.Request]string // The subject that each Bid waits on.
	youngest time.Time
	found    map[string][]market.Ref // By subject.

	timer    *time.Timer
	dueAt    time.Time
	lookedAt time.Time
	looking  bool
	hinted   bool

	// These belong to the one look that is under way.
	seen      map[market.Ref]bool
	scannedAt time.Time
}

func newRequesterWatch(network lister, stillWaits func(workspace.Request, string) bool, wake func(workspace.Request)) *requesterWatch {
	return &requesterWatch{
		network: network, stillWaits: stillWaits, wake: wake,
		slots: fair.NewGate[logicalcluster.Name](64, 4),
		due:   make(chan *poll), stopped: make(chan struct{}), polls: map[feed]*poll{},
	}
}

// interval is the time between looks. Auctions close within seconds, so it grows with the age of the youngest Bid.
func (p *poll) interval(now time.Time) time.Duration {
	shortest := 2 * time.Second
	if p.collection == market.NSIDEvent {
		shortest = 10 * time.Second // These are polled only in case a call was missed.
	}
	return min(max(now.Sub(p.youngest)/20, shortest), time.Minute)
}

// watch has a Bid woken when a record on its topic is found.
func (w *requesterWatch) watch(t topic, bid workspace.Request, since time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.polls[t.feed]
	if p == nil {
		p = &poll{feed: t.feed, waiting: map[workspace.Request]string{}}
		w.polls[t.feed] = p
	}
	if subject, waits := p.waiting[bid]; waits && subject == t.subject {
		return
	}
	p.waiting[bid] = t.subject
	if len(p.found[t.subject]) > 0 {
		w.wake(bid)
	}
	if since.After(p.youngest) {
		p.youngest = since
	}
	now := time.Now()
	if p.timer == nil {
		// The first look comes soon even for old Bids: after a restart, much may have happened.
		w.schedule(p, now.Add(min(p.interval(now), 2*time.Second)))
	} else {
		w.schedule(p, now.Add(p.interval(now)))
	}
}

// found returns the records on a topic that have been seen so far.
func (w *requesterWatch) found(t topic) []market.Ref {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.polls[t.feed]; p != nil {
		return slices.Clone(p.found[t.subject])
	}
	return nil
}

// Hint says that a repository has a new accept or event. If Bids wait on it, it is looked at now.
func (c *Controller) Hint(did, collection string) { c.requesters.hint(feed{did, collection}) }

func (w *requesterWatch) hint(f feed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.polls[f]; p != nil {
		p.hinted = true
		w.schedule(p, p.lookedAt.Add(hintGap))
	}
}

// schedule brings a poll's next look forward to at.
func (w *requesterWatch) schedule(p *poll, at time.Time) {
	switch {
	case p.looking:
	case p.timer == nil:
		p.dueAt, p.timer = at, time.AfterFunc(time.Until(at), func() {
			select {
			case w.due <- p:
			case <-w.stopped:
			}
		})
	case p.dueAt.IsZero() || at.Before(p.dueAt):
		p.dueAt = at
		p.timer.Reset(time.Until(at))
	}
}

func (w *requesterWatch) run(ctx context.Context) {
	ctx = fair.WithPriority(ctx, fair.Background)
	var looks sync.WaitGroup
	defer looks.Wait()
	defer close(w.stopped)
	for {
		select {
		case <-ctx.Done():
			return
		case p := <-w.due:
			if payer, ok := w.begin(p); ok {
				looks.Go(func() { w.look(ctx, p, payer) })
			}
		}
	}
}

// begin drops the Bids that wait no more, and returns the tenant who is charged for the look.
func (w *requesterWatch) begin(p *poll) (payer logicalcluster.Name, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.looking || w.polls[p.feed] != p {
		return "", false
	}
	for bid := range p.waiting {
		if w.stillWaits(bid, p.collection) {
			payer = bid.Cluster
		} else {
			delete(p.waiting, bid)
		}
	}
	if len(p.waiting) == 0 {
		delete(w.polls, p.feed)
		return "", false
	}
	p.looking, p.hinted = true, false
	return payer, true
}

func (w *requesterWatch) look(ctx context.Context, p *poll, payer logicalcluster.Name) {
	leave, err := w.slots.Enter(ctx, payer)
	if err != nil {
		return
	}
	records, whole, err := p.read(trade.ForTenant(ctx, payer), w.network)
	leave()
	if err != nil {
		log.FromContext(ctx).V(1).Info("Cannot poll a requester", "requester", p.requester, "cause", err.Error())
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	before := p.found
	if whole || p.found == nil {
		p.found = map[string][]market.Ref{}
	}
	news := map[string]bool{}
	for _, record := range records {
		subject, ref := subjectOf(record), record.Ref()
		if subject != "" && len(p.found[subject]) < maxPerSubject && !slices.Contains(p.found[subject], ref) {
			news[subject] = news[subject] || !slices.Contains(before[subject], ref)
			p.found[subject] = append(p.found[subject], ref)
		}
	}
	for bid, subject := range p.waiting {
		if news[subject] {
			w.wake(bid)
		}
	}
	now := time.Now()
	p.looking, p.lookedAt, p.dueAt = false, now, time.Time{}
	wait := p.interval(now)
	if p.hinted {
		wait = hintGap
	}
	w.schedule(p, now.Add(max(wait, min(market.RetryAfter(err), rescanEvery))))
}

// read lists the feed down to what was seen before or, now and then, whole.
func (p *poll) read(ctx context.Context, repositories lister) (records []*market.Record, whole bool, err error) {
	whole = time.Since(p.scannedAt) >= rescanEvery
	cursor := ""
	for range maxPages {
		page, err := repositories.List(ctx, p.requester, p.collection, cursor)
		if err != nil {
			return records, false, err // Not marked as seen, so the next look goes as far again.
		}
		records, cursor = append(records, page.Records...), page.Cursor
		caughtUp := !whole && len(page.Records) > 0 && p.seen[page.Records[len(page.Records)-1].Ref()]
		if cursor == "" || caughtUp {
			break
		}
	}
	if whole {
		p.seen, p.scannedAt = map[market.Ref]bool{}, time.Now()
	}
	fresh := records[:0]
	for _, record := range records {
		if !p.seen[record.Ref()] {
			p.seen[record.Ref()] = true
			fresh = append(fresh, record)
		}
	}
	if len(p.seen) > 2*maxPages*network.PageSize {
		p.scannedAt = time.Time{}
	}
	return fresh, whole, nil
}

// subjectOf returns the RFP that an accept is for, or the receipt that a delete event ends.
func subjectOf(record *market.Record) string {
	var accept market.Accept
	if record.Collection() == market.NSIDAccept && record.Decode(&accept) == nil {
		return accept.RFP.URI
	}
	var event market.Event
	if record.Decode(&event) == nil && event.Payload.Collection() == market.NSIDVMDelete {
		return event.Receipt.URI
	}
	return ""
}
