package images

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kcp-tender/tender/internal/fair"
)

const (
	// Slots are held for as long as a registry takes, so each tenant has its own.
	scansPerTenant        = 8
	scansPerTenantAndHost = 4
	// What tenants share of a host is a rate, which a slow listing uses no more of than a fast one.
	listingsPerSecond = 10
	listingBurst      = 20
)

type tenantHost struct{ tenant, host string }

// caller is whom a registry's request for a pause applies to. A tenant that
// answers it by logging in has another quota, and need not wait.
type caller struct {
	tenantHost
	anonymous bool
}

// turns decides when a scan may go on.
type turns struct {
	tenants     *fair.Gate[string]
	tenantHosts *fair.Gate[tenantHost]

	mu     sync.Mutex
	hosts  map[string]*hostLine
	pauses map[caller]*RateLimitedError
}

// hostLine admits one scan at a time to a host's rate, tenant by tenant.
type hostLine struct {
	front *fair.Gate[string]
	rate  *rate.Limiter
	users int
}

func newTurns() *turns {
	return &turns{
		tenants:     fair.NewGate[string](math.MaxInt, scansPerTenant),
		tenantHosts: fair.NewGate[tenantHost](math.MaxInt, scansPerTenantAndHost),
		hosts:       map[string]*hostLine{},
		pauses:      map[caller]*RateLimitedError{},
	}
}

// slot waits for one of the tenant's own slots.
func (t *turns) slot(ctx context.Context, who tenantHost) (leave func(), err error) {
	leaveHost, err := t.tenantHosts.Enter(ctx, who)
	if err != nil {
		return nil, err
	}
	leaveTenant, err := t.tenants.Enter(ctx, who.tenant)
	if err != nil {
		leaveHost()
		return nil, err
	}
	return func() { leaveTenant(); leaveHost() }, nil
}

// atFront calls start when it is the tenant's turn at the host, and no other
// scan's. start calls pace before it causes a listing, and must not wait for one.
func (t *turns) atFront(ctx context.Context, who tenantHost, start func(pace func() error) error) error {
	line := t.joinLine(who.host)
	// The line outlasts its last user until its burst is whole again.
	defer time.AfterFunc(listingBurst*time.Second/listingsPerSecond, func() { t.leaveLine(who.host) })
	leave, err := line.front.Enter(ctx, who.tenant)
	if err != nil {
		return err
	}
	defer leave()
	return start(func() error { return line.rate.Wait(ctx) })
}

func (t *turns) joinLine(host string) *hostLine {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hosts[host] == nil {
		t.hosts[host] = &hostLine{front: fair.NewGate[string](1, 1), rate: rate.NewLimiter(listingsPerSecond, listingBurst)}
	}
	t.hosts[host].users++
	return t.hosts[host]
}

func (t *turns) leaveLine(host string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hosts[host].users--; t.hosts[host].users == 0 {
		delete(t.hosts, host)
	}
}

// pause keeps a caller away from a host. Other tenants still get their own answer:
// otherwise one of them could close a registry to all.
func (t *turns) pause(who caller, limited *RateLimitedError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held := t.pauses[who]; held != nil && !limited.Until.After(held.Until) {
		return
	}
	t.pauses[who] = limited
	time.AfterFunc(time.Until(limited.Until), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.pauses[who] == limited {
			delete(t.pauses, who)
		}
	})
}

// paused returns the registry's request for a pause, while that lasts.
func (t *turns) paused(who caller) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if limited := t.pauses[who]; limited != nil && time.Now().Before(limited.Until) {
		return limited
	}
	return nil
}
