package imagerepository

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/workspace"
)

func TestTimesGetTheirDefaultsAndLimits(t *testing.T) {
	for _, c := range []struct {
		interval, timeout         imagev1.Duration
		wantInterval, wantTimeout time.Duration
		notes                     int
	}{
		{"", "", time.Minute, time.Minute, 0},
		{"0s", "", MinInterval, MinInterval, 1},
		{"5s", "1ms", MinInterval, time.Second, 0},
		{"1.5h", "", 90 * time.Minute, images.MaxTimeout, 0},
		{"1m", "60m", time.Minute, images.MaxTimeout, 1},
	} {
		p, stalled := newPlan(imagev1.ImageRepositorySpec{Image: "alpine", Interval: c.interval, Timeout: c.timeout})
		require.Nil(t, stalled)
		require.Equal(t, []time.Duration{c.wantInterval, c.wantTimeout}, []time.Duration{p.interval, p.timeout}, c)
		require.Len(t, p.notes, c.notes, c)
	}
}

func TestWhenAScanIsDue(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	repository := &imagev1.ImageRepository{Spec: imagev1.ImageRepositorySpec{Image: "alpine", Interval: "10m"}}
	p, _ := newPlan(repository.Spec)
	q := question{subject: "s", requestedAt: "1"}
	var h history
	expect := func(q question, wantDue, wantSince time.Time) {
		t.Helper()
		due, since := h.next(repository, p, q, "uid", now)
		require.Equal(t, []time.Time{wantDue, wantSince}, []time.Time{due, since})
	}

	expect(question{}, now, now.Add(-firstScanAge))
	expect(q, now, now)
	repository.Status.LastScanResult = &imagev1.ScanResult{ScanTime: metav1.NewTime(now.Add(time.Hour))}
	expect(question{}, now, now)

	listed := now.Add(-time.Minute)
	h.succeeded(&attempt{question: q, image: "public", anonymous: true}, images.Listing{Time: listed}, now)
	expect(q, images.NextScan("public", listed, p.interval), listed)
	expect(question{subject: "s"}, images.NextScan("public", listed, p.interval), listed)
	expect(question{subject: "s", requestedAt: "2"}, now, now)
	expect(question{subject: "t", requestedAt: "1"}, now, now)
	expect(question{subject: "s", requestedAt: "1", credentials: "new"}, now, now)
	h.good.anonymous = false
	expect(q, images.NextScan("uid", listed, p.interval), listed)

	for failures := range 100 {
		h.failed(&attempt{question: q}, "Reason", errors.New("down"), p.interval, now)
		wait := min(time.Second<<min(failures, 10), p.interval)
		require.WithinRange(t, h.retryAt, now.Add(wait), now.Add(wait*6/5))
	}
	h.failed(&attempt{question: q}, "Reason", &images.RateLimitedError{Until: now.Add(time.Hour)}, p.interval, now)
	expect(q, now.Add(time.Hour), now)
	repository.Generation++
	expect(q, now, now)
}

func TestTagsGoWithTheirObjectAndWithTheLead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tags := images.NewStore(func(workspace.Request) string { return "" }, 100)
		tracker := &tracker{tags: tags, states: map[workspace.Request]*tracked{}}
		req := workspace.Request{Name: "app"}
		held := func() bool {
			synctest.Wait()
			_, found := tags.Get(req)
			return found
		}
		term, lose := context.WithCancel(t.Context())

		first := tracker.track(term, req, "first")
		require.NoError(t, tracker.store(first.life, req, images.Stored{}))
		require.Same(t, first, tracker.track(term, req, "first"))
		require.True(t, held())

		second := tracker.track(term, req, "second")
		require.Error(t, tracker.store(first.life, req, images.Stored{}), "a late scan of the deleted object")
		require.False(t, held())
		require.NoError(t, tracker.store(second.life, req, images.Stored{}))
		require.True(t, held())

		lose()
		require.False(t, held())
		require.Empty(t, tracker.states)
	})
}
