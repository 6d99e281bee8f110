package network

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/market"
)

const (
	maxBudgets = 4096
	// maxBudgetWait is how long a request waits for its turn before its caller is told to come back.
	maxBudgetWait = 5 * time.Second
	// defaultPause follows a 429 that names no time.
	defaultPause = 5 * time.Second
	maxHostPause = time.Hour
)

// Budget is a number of requests in a window of time. Its zero value is the
// official PDS's limit for one address: 3,000 in 5 minutes. Negative Requests turn it off.
//
// It does not apply to allowed loopback. A PDS that announces a lower limit gets that one.
type Budget struct {
	Requests int
	Window   time.Duration
}

func (b Budget) perSecond() float64 { return float64(b.Requests) / b.Window.Seconds() }

type budgets struct {
	configured Budget
	guard      *egress.Guard
	now        func() time.Time
	hosts      *lru.Cache[string, *hostBudget]
}

func newBudgets(options Options) *budgets {
	hosts, _ := lru.New[string, *hostBudget](maxBudgets)
	configured := Budget{cmp.Or(options.Budget.Requests, 3000), cmp.Or(options.Budget.Window, 5*time.Minute)}
	return &budgets{configured, options.Guard, options.Now, hosts}
}

func (b *budgets) of(pds *url.URL) *hostBudget {
	host := strings.TrimSuffix(pds.Hostname(), ".")
	if port := strings.TrimLeft(pds.Port(), "0"); port != "" && port != "443" {
		host += ":" + port
	}
	if budget, ok := b.hosts.Get(host); ok {
		return budget
	}
	budget := &hostBudget{host: host, now: b.now}
	if b.configured.Requests > 0 && !b.guard.AllowsLoopback(pds.Hostname()) {
		budget.tighten(b.configured)
	}
	if earlier, ok, _ := b.hosts.PeekOrAdd(host, budget); ok {
		return earlier
	}
	return budget
}

// hostBudget paces the requests to one PDS.
type hostBudget struct {
	host string
	now  func() time.Time

	mu          sync.Mutex
	budget      Budget
	all         *turnstile // nil while there is no limit
	background  *turnstile
	pausedUntil time.Time
}

// turnstile is a token bucket whose waiters are served tenant by tenant.
type turnstile struct {
	gate   *fair.Gate[string]
	bucket *rate.Limiter
}

func newTurnstile(perSecond float64, burst int) *turnstile {
	return &turnstile{fair.NewGate[string](1, 1), rate.NewLimiter(rate.Limit(perSecond), max(burst, 1))}
}

func (t *turnstile) pass(ctx context.Context) error {
	leave, err := t.gate.Enter(ctx, egress.TenantOf(ctx))
	if err != nil {
		return err
	}
	defer leave()
	return t.bucket.Wait(ctx)
}

// tighten adopts a budget if it is the stricter one. A third of it may go at once and the
// rest trickles in, so no window holds more than all of it and no tenant can spend it for
// the others. Background work gets half the trickle, which leaves the burst to urgent work.
func (h *hostBudget) tighten(budget Budget) {
	if h.all != nil && budget.perSecond() >= h.budget.perSecond() {
		return
	}
	h.budget = budget
	h.all = newTurnstile(budget.perSecond()*2/3, budget.Requests/3)
	h.background = newTurnstile(budget.perSecond()/3, budget.Requests/10)
}

// take waits for one request's turn.
func (h *hostBudget) take(ctx context.Context) error {
	h.mu.Lock()
	all, background, pause := h.all, h.background, h.pausedUntil.Sub(h.now())
	h.mu.Unlock()
	if pause > 0 {
		return &waitError{h.host + " has asked this provider to wait: its limit on requests is reached", pause}
	}
	if all == nil {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, maxBudgetWait)
	defer cancel()
	if (fair.PriorityOf(ctx) >= fair.Background && background.pass(brief) != nil) || all.pass(brief) != nil {
		return cmp.Or[error](ctx.Err(), &waitError{"this provider's budget of requests to " + h.host + " is used up for now", maxBudgetWait})
	}
	return nil
}

// learn takes in a reply that speaks of the limit on our address.
func (h *hostBudget) learn(header http.Header, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.now()
	var pause time.Duration
	if limit, ok := parseRateLimit(header, now); ok {
		if limit.limit > 0 && limit.window > 0 {
			h.tighten(Budget{limit.limit, limit.window})
		}
		if limit.remaining == 0 {
			pause = limit.reset.Sub(now)
		}
	}
	if errors.Is(err, market.ErrRateLimited) {
		pause = cmp.Or(market.RetryAfter(err), defaultPause)
	}
	if until := now.Add(min(pause, maxHostPause)); until.After(h.pausedUntil) {
		h.pausedUntil = until
	}
}

// callPDS is call within the host's budget.
func (n *Network) callPDS(ctx context.Context, pds *url.URL, r request) (http.Header, error) {
	budget := n.budgets.of(pds)
	if err := budget.take(ctx); err != nil {
		return nil, err
	}
	header, err := n.call(ctx, pds, r)
	if r.speaksOfAddress(header, n.now()) {
		budget.learn(header, err)
	}
	return header, err
}

// speaksOfAddress reports whether any limit in the reply is the one that all tenants
// share. One account's limits on logins and writes must not hold up the others.
func (r request) speaksOfAddress(header http.Header, now time.Time) bool {
	if r.token == "" {
		return r.nsid != nsidCreateSession
	}
	limit, ok := parseRateLimit(header, now)
	return ok && limit.window > 0 && !limit.countsWrites()
}
