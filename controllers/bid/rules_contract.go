package bid

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

const defaultUnconfirmedWinTimeout = time.Hour

// contractFacts are what a step observed or did for a Bid that has won.
type contractFacts struct {
	// receipt is set when the receipt is known to be in the Bidder's repository.
	receipt *api.RecordRef
	// confirmed is set when the requester is being handed its receipt.
	confirmed bool
	// machine is the Bid's ComputeVM, and machineGone says that a live read found none.
	machine     *api.ComputeVM
	machineGone bool
	// terms are the Bidder's, if it is there.
	terms *api.BidderSpec
	// endRequest is the requester's verified delete.
	endRequest *endRequest
	// report is an event that was written or sent, and reportPayload its payload.
	report        *api.Report
	reportPayload api.RecordRef
	// writeError is why a receipt or an event could not be written.
	writeError string
}

type endRequest struct{ event, payload api.RecordRef }

var endMessages = map[string]string{
	api.EndedOnRequest:      "the requester ended the contract",
	api.EndedVMFailed:       "the ComputeVM failed",
	api.EndedVMDeleted:      "the ComputeVM was deleted",
	api.EndedBidDeleted:     "the Bid was deleted",
	api.EndedTimeLimit:      "the contract reached the Bidder's maxContractDuration",
	api.EndedNeverConfirmed: "the requester never collected its receipt",
}

func (s *draft) followContract(f contractFacts) {
	if s.Receipt == nil && f.receipt != nil {
		s.Receipt, s.LastError = f.receipt, ""
		if s.Terminated != nil && s.Terminated.ReceiptURI == "" {
			s.Terminated.ReceiptURI, s.Terminated.ReceiptCID = f.receipt.URI, f.receipt.CID
		}
	}
	if f.confirmed || f.endRequest != nil {
		s.set(api.ConditionConfirmed, true, api.ReasonReceiptDelivered, "")
	}
	// Only the first error of a run is written: their texts vary.
	s.LastError = cmp.Or(s.LastError, f.writeError)
	if s.Timings.FinishedAt == "" {
		s.followMachine(f)
	}
	s.noteReports(f)
}

func (s *draft) followMachine(f contractFacts) {
	if f.machine != nil {
		s.ComputeVM = f.machine.Name
	}
	if s.Terminated == nil {
		reason := s.endReason(f)
		if reason == "" {
			return
		}
		s.terminate(reason, f.endRequest)
	}
	if !f.machineGone {
		s.set(api.ConditionReleasing, true, api.ReasonReleaseRequested, "waiting for the ComputeVM to be gone")
		return
	}
	s.Timings.FinishedAt = s.timestamp()
	s.set(api.ConditionReleasing, false, api.ReasonReleased, "")
	if s.ComputeVM == "" {
		s.set(api.ConditionComplete, true, api.ReasonNeverBound, s.Message)
	} else {
		s.set(api.ConditionComplete, true, api.ReasonComputeVMGone, s.Message)
	}
}

func (s *draft) endReason(f contractFacts) string {
	switch {
	case f.endRequest != nil:
		return api.EndedOnRequest
	case s.bid.DeletionTimestamp != nil:
		return api.EndedBidDeleted
	case f.machine != nil && f.machine.Status.Phase == api.VMFailed:
		return api.EndedVMFailed
	case f.machine != nil && f.machine.DeletionTimestamp != nil, f.machineGone && s.ComputeVM != "":
		return api.EndedVMDeleted
	case f.terms == nil:
		return ""
	}
	if at, reason := timeLimit(s.BidStatus, f.terms); reason != "" && !s.now.Before(at) {
		return reason
	}
	return ""
}

// timeLimit returns when and why a running contract ends by itself. Without a reason, it does not.
func timeLimit(status api.BidStatus, terms *api.BidderSpec) (at time.Time, reason string) {
	accepted, ok := status.Timings.AcceptedAt.Time()
	if !ok {
		return time.Time{}, ""
	}
	if limit := terms.MaxContractDuration; limit != nil {
		at, reason = accepted.Add(limit.Duration), api.EndedTimeLimit
	}
	if meta.IsStatusConditionFalse(status.Conditions, api.ConditionConfirmed) || status.ComputeVM == "" {
		patience := defaultUnconfirmedWinTimeout
		if terms.UnconfirmedWinTimeout != nil {
			patience = terms.UnconfirmedWinTimeout.Duration
		}
		if end := accepted.Add(patience); reason == "" || end.Before(at) {
			at, reason = end, api.EndedNeverConfirmed
		}
	}
	return at, reason
}

func (s *draft) terminate(reason string, request *endRequest) {
	s.Message = endMessages[reason]
	s.Terminated = &api.Termination{AcceptAuthor: s.bid.Spec.Requester, Reason: reason, At: s.timestamp()}
	if s.Receipt != nil {
		s.Terminated.ReceiptURI, s.Terminated.ReceiptCID = s.Receipt.URI, s.Receipt.CID
	}
	if request != nil {
		s.noteEndRecords(request.event, request.payload)
	}
}

func (s *draft) noteEndRecords(event, payload api.RecordRef) {
	t := s.Terminated
	t.EventURI, t.EventCID, t.PayloadURI, t.PayloadCID = event.URI, event.CID, payload.URI, payload.CID
}

func (s *draft) noteReports(f contractFacts) {
	if report := f.report; report != nil {
		s.LastError = ""
		if i := reportIndex(s.Reports, report.Kind); i >= 0 {
			s.Reports[i] = *report.DeepCopy()
		} else {
			s.Reports = append(s.Reports, *report.DeepCopy())
		}
		if report.Kind == api.ReportDelete && s.Terminated != nil && f.reportPayload.URI != "" {
			s.noteEndRecords(report.Event, f.reportPayload)
		}
	}
	for _, report := range s.Reports {
		// News of a machine is worthless once its contract has ended.
		outdated := s.Terminated != nil && report.Kind != api.ReportDelete
		if d := report.Delivery; isPending(d) && (outdated || !s.now.Before(windowEnd(report.At))) {
			d.Abandoned, d.NextAttemptAt = api.ReasonWindowOver, ""
		}
	}
}

func reportIndex(reports []api.Report, kind api.ReportKind) int {
	return slices.IndexFunc(reports, func(r api.Report) bool { return r.Kind == kind })
}

// missingReports returns the events that a won Bid has yet to write.
func missingReports(status api.BidStatus, machine *api.ComputeVM, now time.Time) []api.Report {
	var wanted []api.Report
	switch {
	case status.Receipt == nil:
	case status.Terminated != nil:
		if now.Before(windowEnd(status.Terminated.At)) {
			wanted = append(wanted, api.Report{Kind: api.ReportDelete})
		}
	case machine != nil:
		if machine.Status.Phase == api.VMRunning {
			wanted = append(wanted, api.Report{Kind: api.ReportStarted})
		}
		if machine.Status.Address != "" {
			wanted = append(wanted, api.Report{Kind: api.ReportOnNetwork, Address: machine.Status.Address})
		}
	}
	return slices.DeleteFunc(wanted, func(report api.Report) bool {
		i := reportIndex(status.Reports, report.Kind)
		return i >= 0 && status.Reports[i].Address == report.Address
	})
}

// owesReports reports whether an ended contract has an event left to write or to send.
func owesReports(status api.BidStatus, now time.Time) bool {
	return len(missingReports(status, nil, now)) > 0 ||
		slices.ContainsFunc(status.Reports, func(r api.Report) bool { return isPending(r.Delivery) })
}
