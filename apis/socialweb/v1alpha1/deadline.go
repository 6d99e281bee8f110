package v1alpha1

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var timePattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d):(\d\d)(\.\d+)?(?: ?(Z|[+-]\d\d:[0-5]\d))?$`)

// Deadline reads expiresAt in any unambiguous RFC 3339 spelling.
func (s BidSpec) Deadline() (time.Time, error) {
	parts := timePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(s.ExpiresAt)))
	if parts == nil {
		return time.Time{}, fmt.Errorf("spec.expiresAt %.64q is not an RFC 3339 time such as 2030-01-31T12:00:00Z", s.ExpiresAt)
	}
	date, clock, second, fraction, zone := parts[1], parts[2], parts[3], parts[4], parts[5]
	if zone == "" {
		return time.Time{}, fmt.Errorf("spec.expiresAt %.64q has no time zone: add Z for UTC, or an offset such as +01:00", s.ExpiresAt)
	}
	var leap time.Duration
	if second == "60" { // RFC 3339 has leap seconds; Go does not.
		second, leap = "59", time.Second
	}
	deadline, err := time.Parse(time.RFC3339, date+"T"+clock+":"+second+fraction+zone)
	if err != nil {
		return time.Time{}, fmt.Errorf("spec.expiresAt %.64q is not a date and time that exists", s.ExpiresAt)
	}
	return deadline.Add(leap), nil
}

// DeleteAt returns when the Bid's TTL runs out, and false if that has not started.
func (b *Bid) DeleteAt() (time.Time, bool) {
	finished, ok := b.Status.Timings.FinishedAt.Time()
	if !ok || !b.Status.Phase.Final() || b.Spec.TTLSecondsAfterFinished == nil {
		return time.Time{}, false
	}
	return finished.Add(time.Duration(*b.Spec.TTLSecondsAfterFinished) * time.Second), true
}

// Finished reports whether the Bid has lost, expired or failed, or has won and its machine is gone.
func (b *Bid) Finished() bool { return b.Status.Phase.Final() && b.Status.Timings.FinishedAt != "" }

// Running reports whether the Bid has won and its contract has not ended.
func (b *Bid) Running() bool {
	return b.Status.Phase == PhaseWon && b.Status.Terminated == nil && !b.Finished()
}
