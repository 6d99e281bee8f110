package images

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/stretchr/testify/require"
)

// rig is a Scanner on a clock that the test drives. Its registries take a second,
// and an image's name says how else they behave.
type rig struct {
	*Scanner
	t     *testing.T
	asked atomic.Int32
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.Scanner = newScanner(func(ctx context.Context, scan Scan) (Tags, error) {
			r.asked.Add(1)
			name, takes := scan.Image.String(), time.Second
			switch {
			case strings.Contains(name, "limited"):
				return Tags{}, &RateLimitedError{scan.Image.Host(), 429, time.Now().Add(time.Minute)}
			case strings.Contains(name, "broken"):
				return Tags{}, errors.New("broken")
			case strings.Contains(name, "stuck"):
				takes = time.Hour
			case strings.Contains(name, "fast"):
				takes = 0
			}
			select {
			case <-ctx.Done():
				return Tags{}, ctx.Err()
			case <-time.After(takes):
				return tagsOf("public"), nil
			}
		})
		test(t, r)
	})
}

func (r *rig) request(tenant, name string) Scan {
	return Scan{Tenant: tenant, Image: image(r.t, name), Since: time.Now().Add(-30 * time.Second), Timeout: time.Minute}
}

func (r *rig) scan(scan Scan) (took time.Duration, err error) {
	start := time.Now()
	_, err = r.Scan(r.t.Context(), scan)
	return time.Since(start), err
}

func (r *rig) succeeds(scan Scan) time.Duration {
	r.t.Helper()
	took, err := r.scan(scan)
	require.NoError(r.t, err)
	return took
}

func (r *rig) inBackground(scan Scan) {
	go func() { _, _ = r.scan(scan) }()
}

var login = Credentials{Login: &authn.AuthConfig{Username: "u", Password: "secret"}}

func TestTwoHundredTenantsShareOneListing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var scans sync.WaitGroup
		var failed atomic.Int32
		for i := range 200 {
			scan := r.request(fmt.Sprint(i), "h.io/app")
			scans.Go(func() {
				if _, err := r.scan(scan); err != nil {
					failed.Add(1)
				}
			})
		}
		scans.Wait()
		require.Zero(t, failed.Load())
		require.Zero(t, r.succeeds(r.request("late", "h.io/app")))
		require.EqualValues(t, 1, r.asked.Load())

		fresh := r.request("late", "h.io/app")
		fresh.Since = time.Now()
		r.succeeds(fresh)
		require.EqualValues(t, 2, r.asked.Load())
	})
}

func TestAScanWithCredentialsNeitherGivesNorTakes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		private := r.request("a", "h.io/app")
		private.Credentials = login
		r.succeeds(private)
		r.succeeds(r.request("a", "h.io/app"))
		r.succeeds(private)
		require.EqualValues(t, 3, r.asked.Load())
	})
}

func TestASharedListingOutlastsTheScanThatBeganIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		hasty := r.request("hasty", "h.io/app")
		hasty.Timeout = time.Millisecond
		r.inBackground(hasty)
		synctest.Wait()
		r.succeeds(r.request("patient", "h.io/app"))
		require.EqualValues(t, 1, r.asked.Load())
	})
}

func TestAListingThatNobodyAwaitsEnds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_, err := r.scan(r.request("a", "h.io/stuck"))
		require.EqualError(t, err, "h.io did not list the tags within the timeout of 1m0s")
		<-time.After(time.Minute)
		synctest.Wait()
		require.Empty(t, r.public.running)
		require.Zero(t, r.public.ended.Len())
		require.Empty(t, r.turns.hosts)
	})
}

func TestAFailureIsSharedOnlyBriefly(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, want := range []int{1, 1, 2} {
			_, err := r.scan(r.request("a", "h.io/broken"))
			require.EqualError(t, err, "broken")
			require.EqualValues(t, want, r.asked.Load())
			<-time.After(failureLife * 2 / 3)
		}
	})
}

func TestStuckScansHoldOnlyTheirTenantsSlots(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for i := range 100 {
			r.inBackground(r.request("a", fmt.Sprint("h.io/stuck", i)))
		}
		synctest.Wait()
		require.EqualValues(t, scansPerTenantAndHost, r.asked.Load())
		r.inBackground(r.request("a", "h.io/app"))
		synctest.Wait()
		require.Equal(t, time.Second, r.succeeds(r.request("b", "h.io/app")))
		require.Equal(t, time.Second, r.succeeds(r.request("a", "other.io/app")))

		r.asked.Store(scansPerTenantAndHost)
		for i := range 100 {
			r.inBackground(r.request("a", fmt.Sprintf("h%d.io/stuck", i)))
		}
		synctest.Wait()
		require.EqualValues(t, scansPerTenant, r.asked.Load())
	})
}

func TestTenantsTakeTurnsAtAHostsRate(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for i := range 500 {
			r.inBackground(r.request("a", fmt.Sprint("h.io/fast", i)))
		}
		<-time.After(5*time.Second + time.Millisecond)
		synctest.Wait()
		require.EqualValues(t, listingBurst+5*listingsPerSecond, r.asked.Load())
		require.LessOrEqual(t, r.succeeds(r.request("b", "h.io/fast")), 3*time.Second/listingsPerSecond)
	})
}

func TestRetryAfterPausesOneTenantAtOneHost(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, scan := range []Scan{r.request("a", "h.io/limited"), r.request("a", "h.io/app"), r.request("c", "h.io/limited")} {
			_, err := r.scan(scan)
			require.ErrorContains(t, err, "h.io answered 429")
		}
		require.EqualValues(t, 1, r.asked.Load())

		r.succeeds(r.request("b", "h.io/other"))
		r.succeeds(r.request("a", "other.io/app"))
		private := r.request("a", "h.io/app")
		private.Credentials = login
		r.succeeds(private)

		<-time.After(time.Minute)
		r.succeeds(r.request("a", "h.io/app"))
		require.Empty(t, r.turns.pauses)
	})
}

func TestPublicListingsAreBounded(t *testing.T) {
	public := newPublicListings()
	big := Tags{lines: strings.Repeat("x", 1<<20)}
	for i := range 200 {
		public.keep(fmt.Sprint(i%150), &flight{tags: big})
	}
	require.Equal(t, maxPublicBytes, public.bytes)
	require.Equal(t, maxPublicBytes>>20, public.ended.Len())
}
