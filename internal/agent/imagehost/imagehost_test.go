package imagehost

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestHeartbeatsAreOverAMinuteApart(t *testing.T) {
	at := func(offset time.Duration) *metav1.Time { return new(metav1.NewTime(now.Add(offset))) }
	require.Zero(t, untilHeartbeat(nil, now))
	require.Equal(t, 62*time.Second, untilHeartbeat(at(0), now))
	require.Positive(t, untilHeartbeat(at(-time.Minute), now))
	require.Negative(t, untilHeartbeat(at(-2*time.Minute), now))
	require.Zero(t, untilHeartbeat(at(time.Hour), now), "a clock that was set back does not silence the host")
}

func TestALateReportShowsWhatWentButChangesNoOutcome(t *testing.T) {
	run, later := api.RunID{ListUID: "a", Generation: 1}, api.RunID{ListUID: "a", Generation: 2}
	report := api.Report{RunID: run, Outcome: api.Succeeded, RemovedCount: 2}
	host := &api.ImageHost{Status: api.ImageHostStatus{
		Order: &api.Order{RunID: later}, LastRun: &api.Report{RunID: run, Outcome: api.Failed, Message: "no answer"},
	}}
	reported, changed := withReport(host, report, now)
	require.True(t, changed)
	require.Equal(t, &api.Report{RunID: run, Outcome: api.Failed, Message: "no answer", RemovedCount: 2, FinishedAt: metav1.NewTime(now)}, reported.Status.LastRun)
	require.Equal(t, host.Status.Order, reported.Status.Order)

	_, changed = withReport(reported, report, now)
	require.False(t, changed, "a report whose answer was lost is not written twice")
	host.Status.LastRun.RunID = later
	_, changed = withReport(host, report, now)
	require.False(t, changed, "a later run's report stays")
}
