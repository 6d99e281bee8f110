package network

import (
	"cmp"
	"net/http"
	"time"

	"github.com/kcp-tender/tender/internal/market"
)

// What one record costs an account, in write points.
const (
	CreatePoints = 3
	PutPoints    = 2
	DeletePoints = 1
)

type quota struct {
	remaining int
	reset     time.Time
}

// WritePoints returns the points that the account has left until resetAt. They are not known
// before the first write of a window, nor while the PDS reports only a tighter limit, or none.
func (s *Session) WritePoints() (remaining int, resetAt time.Time, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.network.now().Before(s.quota.reset) {
		return 0, time.Time{}, false
	}
	return s.quota.remaining, s.quota.reset, true
}

// paused refuses a call that would only meet the same 429 again.
func (s *Session) paused(r request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if wait := s.pausedTill[r.points > 0].Sub(s.network.now()); wait > 0 {
		return &waitError{"the PDS of " + s.did + " has asked that account to wait: its rate limit is reached", wait}
	}
	return nil
}

// account takes in what a reply says of the account's own limits.
func (s *Session) account(r request, header http.Header, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.network.now()
	if statusOf(err).Status == http.StatusTooManyRequests {
		s.pausedTill[r.points > 0] = now.Add(cmp.Or(market.RetryAfter(err), defaultPause))
	}
	if r.points == 0 || header == nil {
		return
	}
	if limit, ok := parseRateLimit(header, now); ok && limit.countsWrites() {
		s.quota = quota{limit.remaining, limit.reset}
	} else if !isStaleToken(err) {
		s.quota.remaining = max(s.quota.remaining-r.points, 0)
	}
}
