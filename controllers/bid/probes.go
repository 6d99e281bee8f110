package bid

import (
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"

	"github.com/kcp-tender/tender/internal/workspace"
)

// firstTryGap is how soon a new bid may probe a dead endpoint. It cannot wait
// out the backoff: a requester that is back takes bids for seconds only.
const firstTryGap = time.Second

type endpointHealth int

const (
	unknown endpointHealth = iota
	alive
	dead
)

// endpointKey holds the cluster, so that no tenant's failures hold back another's calls.
type endpointKey struct {
	cluster  logicalcluster.Name
	endpoint string
}

// probes lets one Bid at a time try an endpoint that has failed. The tenant's
// other Bids for that endpoint wait for its result, and write nothing.
type probes struct {
	wake func(workspace.Request)

	mu      sync.Mutex
	outages map[endpointKey]*outage
	sweepAt time.Time
}

type outage struct {
	failures  int
	failedAt  time.Time
	probeAt   time.Time
	askedWait time.Duration // The endpoint's Retry-After.
	probing   bool
	waiting   map[workspace.Request]struct{}
}

// admit says whether a Bid may call now. If not, it is woken when a call ends, and should look again at retryAt.
func (p *probes) admit(key endpointKey, bid workspace.Request, isFirstTry bool, now time.Time) (isProbe bool, retryAt time.Time, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.outages[key]
	switch {
	case o == nil:
		return false, time.Time{}, true
	case o.probing:
	case !now.Before(o.probeAt), isFirstTry && !o.has(bid) && now.Sub(o.failedAt) >= max(firstTryGap, o.askedWait):
		o.probing = true
		delete(o.waiting, bid)
		return true, time.Time{}, true
	default:
		retryAt = o.probeAt
	}
	o.waiting[bid] = struct{}{}
	return false, retryAt, false
}

func (o *outage) has(bid workspace.Request) bool {
	_, waits := o.waiting[bid]
	return waits
}

// report takes the result of a call that admit allowed.
func (p *probes) report(key endpointKey, isProbe bool, health endpointHealth, retryAfter time.Duration, now time.Time) {
	for _, bid := range p.update(key, isProbe, health, min(retryAfter, deliveryWindow), now) {
		p.wake(bid)
	}
}

func (p *probes) update(key endpointKey, isProbe bool, health endpointHealth, retryAfter time.Duration, now time.Time) (woken []workspace.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.outages[key]
	switch {
	case o == nil && health == dead:
		p.sweep(now)
		o = &outage{waiting: map[workspace.Request]struct{}{}}
		p.outages[key] = o
	case o == nil, !isProbe && health != alive:
		return nil // Calls that were in flight together count as one failure.
	}
	o.probing = false
	switch health {
	case alive:
		delete(p.outages, key)
	case dead:
		o.failures++
		o.failedAt, o.askedWait = now, retryAfter
		o.probeAt = now.Add(max(plainBackoff(o.failures), retryAfter))
	case unknown:
	}
	for bid := range o.waiting {
		woken = append(woken, bid)
	}
	return woken
}

// sweep forgets the endpoints that nothing has tried for a whole window.
func (p *probes) sweep(now time.Time) {
	if p.outages == nil {
		p.outages = map[endpointKey]*outage{}
	}
	if now.Before(p.sweepAt) {
		return
	}
	p.sweepAt = now.Add(time.Minute)
	for key, o := range p.outages {
		if !o.probing && now.Sub(o.probeAt) > deliveryWindow {
			delete(p.outages, key)
		}
	}
}
