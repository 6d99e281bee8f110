package xrpc

import (
	"cmp"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	maxTracked = 16384
	// introductionFor is how long calls from one new caller share the resolution that the first paid for.
	introductionFor = 5 * time.Second
)

// Rate allows Burst at once, and then PerSecond.
type Rate struct {
	PerSecond float64
	Burst     int
}

// Limits bound what callers can cause. A field that is zero takes its value from DefaultLimits.
type Limits struct {
	// MaxBodyBytes bounds a call's body.
	MaxBodyBytes int64
	// Timeout bounds a call, from reading its body to the backend's answer.
	Timeout time.Duration
	// PerCaller bounds one caller's calls to one Bidder, and PerBidder those of all callers together.
	// Only calls with a good token count. submitRfp has one allowance, the other calls a second,
	// and those of requesters with whom the Bidder has dealt a third.
	PerCaller Rate
	PerBidder Rate
	// ResolutionsPerCluster bounds the DIDs that unknown callers of one workspace's Bidders
	// can make us resolve, and Resolutions those of all. Known callers need neither.
	ResolutionsPerCluster Rate
	Resolutions           Rate
	// RefreshesPerCluster bounds the times that a bad signature makes us look for a newer key.
	RefreshesPerCluster Rate
}

// DefaultLimits lets one requester send a Bidder 300 RFPs at once.
func DefaultLimits() Limits {
	return Limits{
		MaxBodyBytes:          64 << 10,
		Timeout:               30 * time.Second,
		PerCaller:             Rate{10, 300},
		PerBidder:             Rate{30, 1000},
		ResolutionsPerCluster: Rate{2, 50},
		Resolutions:           Rate{50, 500},
		RefreshesPerCluster:   Rate{2, 50},
	}
}

func (l Limits) withDefaults() Limits {
	d := DefaultLimits()
	return Limits{
		MaxBodyBytes:          cmp.Or(l.MaxBodyBytes, d.MaxBodyBytes),
		Timeout:               cmp.Or(l.Timeout, d.Timeout),
		PerCaller:             cmp.Or(l.PerCaller, d.PerCaller),
		PerBidder:             cmp.Or(l.PerBidder, d.PerBidder),
		ResolutionsPerCluster: cmp.Or(l.ResolutionsPerCluster, d.ResolutionsPerCluster),
		Resolutions:           cmp.Or(l.Resolutions, d.Resolutions),
		RefreshesPerCluster:   cmp.Or(l.RefreshesPerCluster, d.RefreshesPerCluster),
	}
}

// lane separates allowances, so that a flood in one leaves the others whole.
type lane int

const (
	rfpLane lane = iota
	contractLane
	partnerLane
)

type scope struct {
	Address
	caller string
	lane   lane
}

// allowance is a token bucket for each scope.
type allowance struct {
	rate    Rate
	what    string
	buckets *simplelru.LRU[scope, *rate.Limiter]
}

func newAllowance(r Rate, what string) *allowance {
	buckets, _ := simplelru.NewLRU[scope, *rate.Limiter](maxTracked, nil)
	return &allowance{r, what, buckets}
}

type claim struct {
	*allowance
	scope scope
}

// take makes all the claims, or none.
func take(now time.Time, claims ...claim) error {
	buckets := make([]*rate.Limiter, len(claims))
	for i, c := range claims {
		bucket, ok := c.buckets.Get(c.scope)
		if !ok {
			bucket = rate.NewLimiter(rate.Limit(c.rate.PerSecond), c.rate.Burst)
			c.buckets.Add(c.scope, bucket)
		}
		if missing := 1 - bucket.TokensAt(now); missing > 0 {
			wait := time.Duration(min(missing/c.rate.PerSecond, time.Hour.Seconds()) * float64(time.Second))
			return RateLimited(wait, "too many %s: the limit is %d at once, then %g a second", c.what, c.rate.Burst, c.rate.PerSecond)
		}
		buckets[i] = bucket
	}
	for _, bucket := range buckets {
		bucket.AllowN(now, 1)
	}
	return nil
}

// limiter enforces Limits in bounded memory.
type limiter struct {
	now func() time.Time

	mu                              sync.Mutex
	perCaller, perBidder            *allowance
	clusterResolutions, resolutions *allowance
	refreshes                       *allowance
	// partners have had an RFP or an accept taken by a Bidder.
	partners *simplelru.LRU[scope, struct{}]
	// introduced and refreshed hold when a look-up of a DID was last paid for.
	introduced, refreshed *simplelru.LRU[string, time.Time]
}

func newLimiter(limits Limits, now func() time.Time) *limiter {
	partners, _ := simplelru.NewLRU[scope, struct{}](maxTracked, nil)
	introduced, _ := simplelru.NewLRU[string, time.Time](maxTracked, nil)
	refreshed, _ := simplelru.NewLRU[string, time.Time](maxTracked, nil)
	return &limiter{
		now:                now,
		perCaller:          newAllowance(limits.PerCaller, "calls from this caller"),
		perBidder:          newAllowance(limits.PerBidder, "calls to this Bidder"),
		clusterResolutions: newAllowance(limits.ResolutionsPerCluster, "new callers in this workspace"),
		resolutions:        newAllowance(limits.Resolutions, "new callers"),
		refreshes:          newAllowance(limits.RefreshesPerCluster, "tokens with a bad signature"),
		partners:           partners, introduced: introduced, refreshed: refreshed,
	}
}

// resolve admits the resolution of a DID that a token claims and the directory does not know.
func (l *limiter) resolve(to Address, did string, in lane) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.partners.Contains(scope{Address: to, caller: did}) {
		return nil
	}
	cluster := scope{Address: Address{Cluster: to.Cluster}, lane: in}
	return l.payOnce(l.introduced, did, claim{l.clusterResolutions, cluster}, claim{l.resolutions, scope{lane: in}})
}

// refresh admits a second look at a DID's key.
func (l *limiter) refresh(to Address, did string, in lane) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.payOnce(l.refreshed, did, claim{l.refreshes, scope{Address: Address{Cluster: to.Cluster}, lane: l.laneOf(to, did, in)}})
}

func (l *limiter) payOnce(paid *simplelru.LRU[string, time.Time], did string, claims ...claim) error {
	now := l.now()
	if at, ok := paid.Get(did); ok && now.Sub(at) < introductionFor {
		return nil
	}
	err := take(now, claims...)
	if err == nil {
		paid.Add(did, now)
	}
	return err
}

// call admits a call whose token has been verified.
func (l *limiter) call(to Address, caller string, in lane) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return take(l.now(), claim{l.perCaller, scope{to, caller, in}}, claim{l.perBidder, scope{Address: to, lane: l.laneOf(to, caller, in)}})
}

func (l *limiter) laneOf(to Address, caller string, in lane) lane {
	if in == contractLane && l.partners.Contains(scope{Address: to, caller: caller}) {
		return partnerLane
	}
	return in
}

func (l *limiter) addPartner(to Address, caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partners.Add(scope{Address: to, caller: caller}, struct{}{})
}
