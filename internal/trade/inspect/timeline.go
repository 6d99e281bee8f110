package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
)

type timeline struct{ past, planned []Moment }

// timelineOf returns what has happened to a Bid, oldest first, and then what is due.
func timelineOf(bid *api.Bid) []Moment {
	var t timeline
	status, timings := bid.Status, bid.Status.Timings
	t.add(cmp.Or(timings.RFPSeenAt, api.NewTimestamp(bid.CreationTimestamp.Time)), "RFP seen", "")
	t.add(timings.DecidedAt, "Decided", "the verdict and the RFP passed their checks")
	t.add(timings.PublishedAt, "Published", uriOf(status.Bid))
	t.delivery("Bid", status.Submit)
	t.add(timings.AcceptedAt, "Won", uriOf(status.Accept))
	if end := status.Terminated; end != nil {
		t.add(end.At, "Contract ended", end.Reason)
	}
	for _, report := range status.Reports {
		event := fmt.Sprintf("Event %s", report.Kind)
		t.add(report.At, event+" written", report.Address)
		t.delivery(event, report.Delivery)
	}
	if status.Phase == api.PhaseWon {
		t.add(timings.FinishedAt, "Finished", "no ComputeVM is left")
	} else {
		t.add(timings.FinishedAt, string(status.Phase), status.Message)
	}
	if bid.DeletionTimestamp != nil {
		t.add(api.NewTimestamp(bid.DeletionTimestamp.Time), "Deletion requested", "")
	}

	if deadline, err := bid.Spec.Deadline(); err == nil && !status.Phase.Final() {
		t.plan(deadline, "Will expire", "unless an accept comes first")
	}
	if at, started := bid.DeleteAt(); started {
		t.plan(at, "Will be deleted", "spec.ttlSecondsAfterFinished")
	}
	byTime := func(a, b Moment) int { return a.At.Compare(b.At) }
	slices.SortStableFunc(t.past, byTime)
	slices.SortStableFunc(t.planned, byTime)
	return append(t.past, t.planned...)
}

func (t *timeline) add(stamp api.Timestamp, step, detail string) {
	if at, ok := stamp.Time(); ok {
		t.past = append(t.past, Moment{At: at, Step: text.Message(step), Detail: text.Message(detail)})
	}
}

func (t *timeline) plan(at time.Time, step, detail string) {
	t.planned = append(t.planned, Moment{At: at, Step: text.Message(step), Detail: detail, Planned: true})
}

func (t *timeline) delivery(what string, d *api.Delivery) {
	if d == nil {
		return
	}
	try := fmt.Sprintf("try %d", d.Attempts)
	if d.SubmittedAt != "" {
		t.add(d.SubmittedAt, what+" delivered", try+" to "+d.Endpoint)
		return
	}
	t.add(d.LastAttemptAt, what+" not delivered", sentence(try, d.LastError))
	if at, ok := d.NextAttemptAt.Time(); ok {
		t.plan(at, what+" will be sent again", "")
	}
}

func uriOf(ref *api.RecordRef) string {
	if ref == nil {
		return ""
	}
	return ref.URI
}
