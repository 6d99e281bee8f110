package images

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fair"
)

const (
	// MaxTimeout is the longest that a registry is given for one listing.
	MaxTimeout = 10 * time.Minute
	// MatchTimeout is the longest that a tenant's patterns may take over one image's tags.
	MatchTimeout = 30 * time.Second
)

var requestLimits = egress.Limits{Timeout: 2 * time.Minute, MaxReplyBytes: MaxReplyBytes}

// Scan asks for an image's tags.
type Scan struct {
	Tenant      string
	Image       Image
	Credentials Credentials
	// Exclude drops the tags that match any of its patterns.
	Exclude []*regexp.Regexp
	// Since lets a listing that began after it answer an anonymous scan, whoever it was made for.
	Since time.Time
	// Timeout bounds the listing. It does not count the wait for a turn.
	Timeout time.Duration
}

// Listing is the answer to a Scan.
type Listing struct {
	Tags Tags
	// Time is when the registry was asked.
	Time time.Time
}

// Scanner lists tags for all tenants. Nothing that one tenant's scan holds
// while it waits for a registry is needed by another tenant.
type Scanner struct {
	turns  *turns
	public *publicListings
	// matching keeps each tenant's patterns to one core.
	matching *fair.Gate[string]
	list     func(context.Context, Scan) (Tags, error)
}

// NewScanner returns a scanner that reaches registries and their token services through guard.
func NewScanner(guard *egress.Guard) *Scanner {
	usual := guard.Transport(requestLimits, nil)
	return newScanner(func(ctx context.Context, scan Scan) (Tags, error) {
		way := usual
		if scan.Credentials.TLS != nil {
			way = guard.Transport(requestLimits, scan.Credentials.TLS)
			defer way.CloseIdleConnections()
		}
		return list(egress.WithTenant(ctx, scan.Tenant), way, scan.Image, scan.Credentials.Login)
	})
}

func newScanner(list func(context.Context, Scan) (Tags, error)) *Scanner {
	return &Scanner{turns: newTurns(), public: newPublicListings(), matching: fair.NewGate[string](math.MaxInt, 1), list: list}
}

// Scan waits for the tenant's turn, at the priority of ctx, and returns the tags.
// That can take minutes, so do not call it on a worker that tenants share.
func (s *Scanner) Scan(ctx context.Context, scan Scan) (Listing, error) {
	who := caller{tenantHost{scan.Tenant, scan.Image.Host()}, scan.Credentials.Anonymous()}
	leave, err := s.turns.slot(ctx, who.tenantHost)
	if err != nil {
		return Listing{}, err
	}
	defer leave()

	fetch := s.fetchPrivate
	if who.anonymous {
		fetch = s.fetchPublic
	}
	listing, err := fetch(ctx, who, scan)
	if limited, ok := errors.AsType[*RateLimitedError](err); ok {
		s.turns.pause(who, limited)
	}
	if err != nil {
		return Listing{}, err
	}
	if listing.Tags, err = s.exclude(ctx, scan, listing.Tags); err == nil && who.anonymous {
		listing.Tags = listing.Tags.intern()
	}
	return listing, err
}

func (s *Scanner) fetchPrivate(ctx context.Context, who caller, scan Scan) (Listing, error) {
	if err := s.turns.paused(who); err != nil {
		return Listing{}, err
	}
	if err := s.turns.atFront(ctx, who.tenantHost, func(pace func() error) error { return pace() }); err != nil {
		return Listing{}, err
	}
	return within(ctx, scan, func(ctx context.Context) (Listing, error) {
		started := time.Now()
		tags, err := s.ask(ctx, scan)
		return Listing{tags, started}, err
	})
}

// fetchPublic shares only listings that have begun. One that still waited for
// its tenant's turn would make others wait behind that tenant.
func (s *Scanner) fetchPublic(ctx context.Context, who caller, scan Scan) (Listing, error) {
	image := scan.Image.String()
	var f *flight
	joined := func() bool {
		if f = s.public.join(image, scan.Since); f != nil {
			sharedScans.Inc()
		}
		return f != nil
	}
	if !joined() {
		err := s.turns.atFront(ctx, who.tenantHost, func(pace func() error) error {
			if joined() {
				return nil
			}
			if err := s.turns.paused(who); err != nil {
				return err
			}
			if err := pace(); err != nil {
				return err
			}
			f = s.public.start(ctx, image, func(ctx context.Context) (Tags, error) { return s.ask(ctx, scan) })
			return nil
		})
		if err != nil {
			return Listing{}, err
		}
	}
	return within(ctx, scan, func(ctx context.Context) (Listing, error) { return s.public.await(ctx, image, f) })
}

// within gives fetch the scan's time, and names the timeout if it passes.
func within(ctx context.Context, scan Scan, fetch func(context.Context) (Listing, error)) (Listing, error) {
	timeout := min(scan.Timeout, MaxTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	listing, err := fetch(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("%s did not list the tags within the timeout of %s", scan.Image.Host(), timeout)
	}
	return listing, err
}

func (s *Scanner) ask(ctx context.Context, scan Scan) (Tags, error) {
	tags, err := s.list(ctx, scan)
	result := "ok"
	if err != nil {
		err, result = explain(err, scan.Credentials), "failed"
	}
	if _, ok := errors.AsType[*RateLimitedError](err); ok {
		result = "rate_limited"
	}
	listings.WithLabelValues(result).Inc()
	return tags, err
}

func (s *Scanner) exclude(ctx context.Context, scan Scan, tags Tags) (Tags, error) {
	leave, err := s.matching.Enter(ctx, scan.Tenant)
	if err != nil {
		return Tags{}, err
	}
	defer leave()
	limited, cancel := context.WithTimeout(ctx, MatchTimeout)
	defer cancel()
	kept, err := tags.Without(limited, scan.Exclude)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("the exclusions took longer than the limit of %s; use fewer or simpler patterns", MatchTimeout)
	}
	return kept, err
}
