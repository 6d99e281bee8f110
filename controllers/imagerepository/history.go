package imagerepository

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/images/readiness"
)

const (
	firstRetry = time.Second
	lastRetry  = 10 * time.Minute
	// firstScanAge is how old another tenant's listing may be to answer an object's first scan.
	firstScanAge = 30 * time.Second
	sampleSize   = 10
)

// question is what a scan asks. When it changes, the last answer no longer counts.
type question struct {
	// subject is all in the spec that bears on the tags.
	subject string
	// credentials is the version of the Secrets and the ServiceAccount.
	credentials string
	// requestedAt is the tenant's annotation.
	requestedAt string
}

func newQuestion(repository *imagev1.ImageRepository, p plan, credentials string) question {
	spec := repository.Spec
	return question{
		subject:     fmt.Sprintf("%s %q %v %v %s", p.image, p.exclusions, spec.SecretRef, spec.CertSecretRef, spec.Provider),
		credentials: credentials,
		requestedAt: repository.Annotations[imagev1.RequestedAtAnnotation],
	}
}

func (q question) sameTags(other question) bool {
	return q.subject == other.subject && q.credentials == other.credentials
}

// answers reports whether a scan for q also serves other. Taking the annotation away asks for nothing.
func (q question) answers(other question) bool {
	return q.sameTags(other) && (other.requestedAt == "" || other.requestedAt == q.requestedAt)
}

// attempt is one scan, from its start to its end.
type attempt struct {
	question   question
	generation int64
	image      string
	exclusions []string
	anonymous  bool
	started    time.Time
}

// history is what this replica knows of a repository's scans. The schedule
// follows from it and never from the status, which the tenant can write.
type history struct {
	// last is the latest attempt that ended, and good the latest that succeeded.
	last, good *attempt
	listedAt   time.Time
	result     imagev1.ScanResult

	// These are set while last is a failure.
	failure  *readiness.Outcome
	failures int
	failedAt time.Time
	retryAt  time.Time
}

func (h *history) succeeded(a *attempt, listing images.Listing, now time.Time) {
	*h = history{last: a, good: a, listedAt: listing.Time, result: imagev1.ScanResult{
		TagCount:   listing.Tags.Len(),
		ScanTime:   metav1.NewTime(now).Rfc3339Copy(),
		LatestTags: listing.Tags.Greatest(sampleSize),
	}}
}

func (h *history) failed(a *attempt, reason string, cause error, interval time.Duration, now time.Time) {
	if h.last == nil || !h.last.question.sameTags(a.question) {
		h.failures = 0
	}
	h.last, h.failure, h.failedAt = a, new(readiness.Retry(reason, "%v", cause)), now
	h.retryAt = now.Add(wait.Jitter(min(firstRetry<<min(h.failures, 20), interval, lastRetry), 0.2))
	h.failures++
	if limited, ok := errors.AsType[*images.RateLimitedError](cause); ok && limited.Until.After(h.retryAt) {
		h.retryAt = limited.Until
	}
}

// next returns when a scan is due, and after what time a shared listing must
// have begun to answer it. owner names the object among all tenants'.
func (h *history) next(repository *imagev1.ImageRepository, p plan, q question, owner string, now time.Time) (due, since time.Time) {
	switch {
	case h.last == nil && q.requestedAt != "" && q.requestedAt != repository.Status.LastHandledReconcileAt:
		return now, now
	case h.last == nil:
		since = latest(h.listedAt, now.Add(-min(p.interval/2, firstScanAge)))
		if earlier := repository.Status.LastScanResult; earlier != nil {
			// Another replica may have seen later tags than a listing that this one still has.
			since = latest(since, earliest(earlier.ScanTime.Add(time.Second), now))
		}
		return now, since
	case !h.last.question.answers(q), h.failure != nil && h.last.generation != repository.Generation:
		return now, now
	case h.failure != nil:
		return h.retryAt, latest(h.failedAt, now.Add(-p.interval/2))
	case h.good.anonymous:
		owner = h.good.image
	}
	return images.NextScan(owner, h.listedAt, p.interval), latest(h.listedAt, now.Add(-p.interval/2))
}

// report puts what is known into the status, which keeps the last good result through a failure.
func (h *history) report(repository *imagev1.ImageRepository, p plan) {
	status := &repository.Status
	if h.good != nil {
		status.CanonicalImageName = h.good.image
		status.LastScanResult = h.result.DeepCopy()
		status.ObservedExclusionList = append([]string(nil), h.good.exclusions...)
		status.LastHandledReconcileAt = cmp.Or(h.good.question.requestedAt, status.LastHandledReconcileAt)
	}
	outcome := p.success(h.result.TagCount)
	if h.failure != nil {
		outcome = *h.failure
	}
	outcome.Apply(repository.Generation, &status.Conditions, &status.ObservedGeneration)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
