// Package target reaches the workspaces and clusters that tenants deploy to, with
// the tenants' own credentials, and keeps their live state at hand.
//
// Nothing is shared between tenants: each has its own connections, discovery and watches.
package target

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/egress"
)

// What one tenant may hold at a time.
const (
	maxTargets  = 1000
	maxFeeds    = 2000
	maxRequests = 16
	maxBytes    = 128 << 20
)

// idleLife is how long a target that nobody follows is kept.
const idleLife = 10 * time.Minute

// Options configure Targets.
type Options struct {
	// Egress is the way to every server but Home.
	Egress *egress.Guard
	// Home is the kcp that the provider runs on. Only its address and CA are read.
	Home *rest.Config
}

// Targets holds the targets of every tenant.
type Targets struct {
	egress *egress.Guard
	home   *home
	// life ends all background work.
	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	tenants map[string]*tenant
	swept   time.Time
}

type digest = [sha256.Size]byte

type tenant struct {
	name     string
	requests chan struct{}
	// used is guarded by the mutex of Targets.
	used time.Time

	// mu guards these fields, and the tenant's feeds, followers and reachability.
	mu        sync.Mutex
	targets   map[digest]*Target
	followers map[string]*follower
	feeds     int
	bytes     int
}

func newTenant(name string) *tenant {
	return &tenant{name: name, requests: make(chan struct{}, maxRequests), targets: map[digest]*Target{}, followers: map[string]*follower{}}
}

// A Target is one server, as one set of a tenant's credentials sees it.
type Target struct {
	life   context.Context
	tenant *tenant
	server *url.URL
	pool   *pool

	requests, streams rest.Interface
	dynamic           dynamic.Interface
	discovery         discovery

	used      time.Time
	reach     reach
	feeds     map[scope]*feed
	followers map[*follower]struct{}
}

// New returns Targets that hold nothing yet.
func New(options Options) *Targets {
	life, end := context.WithCancel(context.Background())
	return &Targets{egress: options.Egress, home: newHome(options.Home), life: life, end: end, tenants: map[string]*tenant{}}
}

func (ts *Targets) blankTarget(owner *tenant, server *url.URL) *Target {
	return &Target{life: ts.life, tenant: owner, server: server, feeds: map[scope]*feed{}, followers: map[*follower]struct{}{}}
}

// Close ends every watch.
func (ts *Targets) Close() { ts.end() }

// Own returns the credentials for a tenant's own workspace, given the token of one of its service accounts.
func (ts *Targets) Own(tenant, token string) Credentials {
	return Credentials{Server: ts.home.workspace(tenant), Token: token}
}

// Get returns the tenant's target for the credentials. It sends no request, so call it each time one is needed.
func (ts *Targets) Get(tenantName string, credentials Credentials) (*Target, error) {
	server, err := credentials.check()
	if err != nil {
		return nil, err
	}
	id, now := digestOf(credentials), time.Now()
	owner := ts.tenantNamed(tenantName, now)
	owner.mu.Lock()
	defer owner.mu.Unlock()
	t := owner.targets[id]
	if t == nil {
		if len(owner.targets) >= maxTargets {
			return nil, fmt.Errorf("this workspace already deploys with %d sets of credentials, which is the limit: remove some, or use another workspace", maxTargets)
		}
		if t, err = ts.newTarget(owner, server, credentials); err != nil {
			return nil, err
		}
		owner.targets[id] = t
	}
	t.used = now
	return t, nil
}

func (ts *Targets) tenantNamed(name string, now time.Time) *tenant {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.sweep(now)
	if ts.tenants[name] == nil {
		ts.tenants[name] = newTenant(name)
	}
	ts.tenants[name].used = now
	return ts.tenants[name]
}

// sweep forgets idle targets, and tenants that are left with none.
func (ts *Targets) sweep(now time.Time) {
	if now.Sub(ts.swept) < time.Minute {
		return
	}
	ts.swept = now
	maps.DeleteFunc(ts.tenants, func(_ string, owner *tenant) bool {
		// Everyone waits for the sweep, so it waits for nobody.
		if !owner.mu.TryLock() {
			return false
		}
		defer owner.mu.Unlock()
		maps.DeleteFunc(owner.targets, func(_ digest, t *Target) bool {
			return len(t.followers) == 0 && now.Sub(t.used) > idleLife
		})
		return len(owner.targets) == 0 && now.Sub(owner.used) > idleLife
	})
}

// Unfollow ends what a follower follows, and closes the watches that nobody else needs.
func (ts *Targets) Unfollow(tenantName, name string) {
	ts.mu.Lock()
	owner := ts.tenants[tenantName]
	ts.mu.Unlock()
	if owner == nil {
		return
	}
	owner.mu.Lock()
	defer owner.mu.Unlock()
	if f := owner.followers[name]; f != nil {
		f.leave(nil)
	}
}

// Server returns the target's URL.
func (t *Target) Server() string { return t.server.String() }
