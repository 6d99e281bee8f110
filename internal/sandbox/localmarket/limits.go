package localmarket

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Limit allows so many points in a fixed window, which opens at the first use. The zero value allows everything.
type Limit struct {
	Points int
	Window time.Duration
}

// Limits are one account's rate limits. A create costs 3 points, a put 2 and a delete 1.
type Limits struct {
	Logins, DailyLogins           Limit
	WritePoints, DailyWritePoints Limit
}

// OfficialLimits are the official PDS's limits for an account.
var OfficialLimits = Limits{
	Logins:           Limit{30, 5 * time.Minute},
	DailyLogins:      Limit{300, 24 * time.Hour},
	WritePoints:      Limit{5_000, time.Hour},
	DailyWritePoints: Limit{35_000, 24 * time.Hour},
}

// OfficialAddressLimit is the official PDS's limit on requests from one address.
var OfficialAddressLimit = Limit{3_000, 5 * time.Minute}

// SetLimits replaces the account's rate limits, and forgets what it has spent.
func (a *Account) SetLimits(limits Limits) {
	a.market.mu.Lock()
	defer a.market.mu.Unlock()
	a.limits = limits
	for _, w := range []*window{&a.logins, &a.dailyLogins, &a.writes, &a.dailyWrites} {
		w.mu.Lock()
		w.ends = time.Time{}
		w.mu.Unlock()
	}
}

func (a *Account) currentLimits() Limits {
	a.market.mu.RLock()
	defer a.market.mu.RUnlock()
	return a.limits
}

type window struct {
	mu    sync.Mutex
	spent int
	ends  time.Time
}

type budget struct {
	*window
	limit Limit
}

// take spends points even when they are refused, as the official PDS does.
func (b budget) take(now time.Time, cost int) (left int, ends time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !now.Before(b.ends) {
		b.spent, b.ends = 0, now.Add(b.limit.Window)
	}
	b.spent += cost
	return b.limit.Points - b.spent, b.ends
}

// spend charges every budget. The reply's headers describe the one with the least left.
func (c *call) spend(m *Market, cost int, budgets ...budget) error {
	var refusal error
	for _, b := range budgets {
		if b.limit.Points == 0 {
			continue
		}
		left, ends := b.take(m.opts.Now(), cost)
		if left < 0 {
			refusal = &xrpcError{http.StatusTooManyRequests, "RateLimitExceeded", "Rate Limit Exceeded"}
		}
		if shown, err := strconv.Atoi(c.reply.Get("RateLimit-Remaining")); err == nil && shown <= left {
			continue
		}
		c.reply.Set("RateLimit-Limit", strconv.Itoa(b.limit.Points))
		c.reply.Set("RateLimit-Remaining", strconv.Itoa(max(0, left)))
		c.reply.Set("RateLimit-Reset", strconv.FormatInt(ends.Unix(), 10))
		c.reply.Set("RateLimit-Policy", fmt.Sprintf("%d;w=%d", b.limit.Points, int(b.limit.Window.Seconds())))
	}
	return refusal
}

func limitedByAddress(serve method) method {
	return func(m *Market, c *call) (any, error) {
		if err := c.spend(m, 1, budget{&m.address, m.opts.AddressLimit}); err != nil {
			return nil, err
		}
		return serve(m, c)
	}
}
