package bid

import (
	"hash/fnv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// deliveryWindow is how long a bid or an event is offered to the requester.
	deliveryWindow = 10 * time.Minute
	firstBackoff   = 2 * time.Second
	longestBackoff = time.Minute
)

// attempt is the result of one call to a requester.
type attempt struct {
	err error
	// abandon is why no further try can help, if that is so.
	abandon    string
	retryAfter time.Duration
}

// afterAttempt returns a delivery's state after a try.
func afterAttempt(d api.Delivery, try attempt, uid types.UID, now time.Time) *api.Delivery {
	d.Attempts++
	d.LastAttemptAt, d.NextAttemptAt, d.LastError = api.NewTimestamp(now), "", ""
	if try.err == nil {
		d.SubmittedAt = d.LastAttemptAt
		return &d
	}
	d.LastError, d.Abandoned = text.Message(try.err.Error()), try.abandon
	if try.abandon == "" {
		d.NextAttemptAt = api.NewTimestamp(now.Add(max(backoff(int(d.Attempts), uid), min(try.retryAfter, deliveryWindow))))
	}
	return &d
}

// backoff is the wait after a number of failures: 2, 4, 8, 16, 32, then 60 seconds,
// and up to a fifth more. The jitter comes from the UID, so that the rules stay pure.
func backoff(failures int, uid types.UID) time.Duration {
	wait := plainBackoff(failures)
	hash := fnv.New32a()
	_, _ = hash.Write(append([]byte{byte(failures)}, uid...))
	return wait + wait*time.Duration(hash.Sum32()%200)/1000
}

func plainBackoff(failures int) time.Duration {
	return min(firstBackoff<<min(max(failures-1, 0), 5), longestBackoff)
}

func isPending(d *api.Delivery) bool { return d != nil && d.SubmittedAt == "" && d.Abandoned == "" }

// nextAttempt is when a pending delivery is due. It is worked out from the status, so a restart loses nothing.
func nextAttempt(d *api.Delivery, uid types.UID) time.Time {
	if next, ok := d.NextAttemptAt.Time(); ok {
		return next
	}
	if last, ok := d.LastAttemptAt.Time(); ok {
		return last.Add(backoff(int(d.Attempts), uid))
	}
	return time.Time{}
}

// windowEnd is when tries that began at start stop. An unreadable start counts as long ago.
func windowEnd(start api.Timestamp) time.Time {
	began, _ := start.Time()
	return began.Add(deliveryWindow)
}

func (s *draft) noteSubmit(latest *api.Delivery) {
	if latest != nil && (s.Submit == nil || latest.Attempts > s.Submit.Attempts) {
		s.Submit = latest.DeepCopy()
	}
	d := s.Submit
	if d == nil || d.Endpoint == "" {
		return
	}
	if isPending(d) && (s.Phase != api.PhasePublished || !s.now.Before(windowEnd(s.Timings.PublishedAt))) {
		d.Abandoned, d.NextAttemptAt = api.ReasonWindowOver, ""
	}
	switch {
	case d.SubmittedAt != "":
		s.set(api.ConditionSubmitted, true, api.ReasonSubmitted, "")
	case d.Abandoned != "":
		s.set(api.ConditionSubmitted, false, d.Abandoned, d.LastError)
	case d.Attempts == 0:
		s.set(api.ConditionSubmitted, false, api.ReasonPending, "waiting for the requester's endpoint to answer")
	default:
		s.set(api.ConditionSubmitted, false, api.ReasonRetrying, d.LastError)
	}
}
