package v1alpha1

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDeadlineReadsEverySpelling(t *testing.T) {
	noon := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for spelling, want := range map[string]time.Time{
		"2030-01-31T12:00:00Z":            noon,
		"2030-01-31t12:00:00z":            noon,
		"2030-01-31 12:00:00Z":            noon,
		" 2030-01-31T12:00:00Z\n":         noon,
		"2030-01-31T13:30:00+01:30":       noon,
		"2030-01-31 07:00:00 -05:00":      noon,
		"2030-01-31T12:00:00-00:00":       noon,
		"2030-01-31T11:59:60Z":            noon,
		"2030-01-31T12:00:00.25Z":         noon.Add(250 * time.Millisecond),
		"2030-01-31T12:00:00.0000000019Z": noon.Add(time.Nanosecond),
	} {
		got, err := BidSpec{ExpiresAt: spelling}.Deadline()
		require.NoError(t, err, spelling)
		require.Equal(t, want, got.UTC(), spelling)
	}
}

func TestDeadlineNamesWhatIsWrong(t *testing.T) {
	for spelling, want := range map[string]string{
		"2030-01-31T12:00:00":   "has no time zone",
		"2030-01-31 12:00:00.5": "has no time zone",
		"2030-02-30T12:00:00Z":  "not a date and time that exists",
		"2030-01-31":            "not an RFC 3339 time",
		"01/02/2030 12:00":      "not an RFC 3339 time",
		"":                      "not an RFC 3339 time",
	} {
		_, err := BidSpec{ExpiresAt: spelling}.Deadline()
		require.ErrorContains(t, err, want, spelling)
	}
}

func TestDeleteAt(t *testing.T) {
	finished := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		phase      BidPhase
		finishedAt Timestamp
		ttl        int32
		want       time.Time
	}{
		"after its TTL":             {PhaseLost, NewTimestamp(finished), 60, finished.Add(time.Minute)},
		"at once":                   {PhaseFailed, NewTimestamp(finished), 0, finished},
		"not while it runs":         {PhaseWon, "", 0, time.Time{}},
		"not while it is open":      {PhasePublished, NewTimestamp(finished), 0, time.Time{}},
		"not on an unreadable time": {PhaseLost, "yesterday", 0, time.Time{}},
	} {
		bid := Bid{Spec: BidSpec{TTLSecondsAfterFinished: &tc.ttl}, Status: BidStatus{Phase: tc.phase, Timings: Timings{FinishedAt: tc.finishedAt}}}
		got, started := bid.DeleteAt()
		require.Equal(t, tc.want, got, name)
		require.Equal(t, !tc.want.IsZero(), started, name)
	}
}
