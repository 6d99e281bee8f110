package v1alpha1

import "time"

// Timestamp is a time in RFC 3339 form. It is text rather than a metav1.Time
// because Bid's schema admits any string, and because deadlines need milliseconds.
type Timestamp string

// NewTimestamp writes t in UTC, to the millisecond.
func NewTimestamp(t time.Time) Timestamp {
	return Timestamp(t.UTC().Format("2006-01-02T15:04:05.000Z07:00"))
}

// Time returns the time, and false if the text is empty or is not one.
func (t Timestamp) Time() (time.Time, bool) {
	if t == "" {
		return time.Time{}, false
	}
	parsed, err := time.Parse(time.RFC3339, string(t))
	return parsed, err == nil
}
