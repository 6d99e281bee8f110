package ordeal

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
)

// bidderCollections hold the records that are a Bidder's own, and no Bid's.
var bidderCollections = []string{market.NSIDOffering, market.NSIDBadgeBlueKeys}

// brokenRules judges one step in a Bid's history. before is nil for the first.
func brokenRules(before, after *api.Bid, isGone bool, now time.Time) (broken []string) {
	rule := func(isBroken bool, text string) {
		if isBroken {
			broken = append(broken, text)
		}
	}
	is := after.Status
	if deleted := after.DeletionTimestamp; deleted != nil || isGone {
		due, started := after.DeleteAt()
		// kcp's own stamp has whole seconds only.
		rule(!started || now.Before(due) || (deleted != nil && deleted.Time.Before(due.Truncate(time.Second))), "it was deleted early")
	}
	if deadline, err := after.Spec.Deadline(); err == nil && is.Phase == api.PhaseExpired && (before == nil || before.Status.Phase != is.Phase) {
		finished, _ := is.Timings.FinishedAt.Time()
		rule(finished.Before(deadline), "it expired early")
	}
	rule(is.Phase != api.PhaseWon && (is.Receipt != nil || is.ComputeVM != ""), "it has a contract without a win")
	if before == nil {
		return broken
	}
	was := before.Status
	rule(before.UID != after.UID, "it was made twice")
	rule(was.Phase.Final() && is.Phase != was.Phase, "a final phase was reopened")
	rule(was.Phase == api.PhasePublished && is.Phase == api.PhaseDeciding, "it went back to Deciding")
	rule(replaced(was.Bid, is.Bid) || replaced(was.Accept, is.Accept) || replaced(was.Receipt, is.Receipt), "one of its records was replaced")
	rule(was.ComputeVM != "" && is.ComputeVM != was.ComputeVM, "its ComputeVM was replaced")
	rule(was.Terminated != nil && (is.Terminated == nil || is.Terminated.Reason != was.Terminated.Reason), "the end of its contract was rewritten")
	rule(was.Timings.FinishedAt != "" && is.Timings.FinishedAt != was.Timings.FinishedAt, "its TTL started again")
	return broken
}

func replaced(was, is *api.RecordRef) bool { return was != nil && (is == nil || *is != *was) }

// Outcome is how a life ended, without what a fault may rightly change: times, counts of
// tries, and whether the Bidder learned that its bid and its receipt had arrived.
type Outcome struct {
	Phase api.BidPhase
	// Ended is why the contract ended, and Complete the reason of that condition.
	Ended, Complete string
	Reports         []string
	// Machines counts the ComputeVMs that there ever were.
	Machines int
	// Written has an entry for each record that the Bidder's repository ever held, and Kept for those it still holds.
	Written, Kept []string
	// Heard has an entry for each record that the requester was sent.
	Heard []string
}

type recordKey struct {
	Collection string
	Key        string `json:"rkey"`
}

// label is the same for the same record of any Bid.
func (k recordKey) label() string {
	return lastWord(k.Collection) + bidName.ReplaceAllString(k.Key, "")
}

func lastWord(nsid string) string { return nsid[strings.LastIndexByte(nsid, '.')+1:] }

// noteRecord looks at a key before and after each write to it, so no record comes and goes unseen.
func (l *life) noteRecord(key recordKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.records[key]
	if record, found := l.trader.Account.Record(key.Collection, key.Key); found && !slices.Contains(seen, record.CID) {
		seen = append(seen, record.CID)
	}
	l.records[key] = seen
}

// judge compares a life that is over with the undisturbed one.
func (l *life) judge() {
	outcome, untrue := l.sumUp()
	for _, uri := range untrue {
		l.fail("the status names a version of %s that the repository never held", uri)
	}
	if rehearsal := l.stage.rehearsals[l.Script]; rehearsal != nil && rehearsal != l {
		if want, _ := l.stage.Undisturbed(l.Script); !reflect.DeepEqual(outcome, want) {
			l.fail("it ended as\n\t%+v\nand an undisturbed one as\n\t%+v", outcome, want)
		}
	}
}

func (l *life) sumUp() (o Outcome, untrue []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.bid.Status
	o.Phase, o.Machines = status.Phase, len(l.machines)
	if status.Terminated != nil {
		o.Ended = status.Terminated.Reason
	}
	if complete := meta.FindStatusCondition(status.Conditions, api.ConditionComplete); complete != nil {
		o.Complete = complete.Reason
	}
	for key, seen := range l.records {
		if record, found := l.trader.Account.Record(key.Collection, key.Key); found {
			o.Kept = append(o.Kept, key.label())
			if !slices.Contains(seen, record.CID) {
				seen = append(seen, record.CID)
				l.records[key] = seen
			}
		}
		o.Written = append(o.Written, slices.Repeat([]string{key.label()}, len(seen))...)
	}
	named := []*api.RecordRef{status.Bid, status.Receipt}
	for _, report := range status.Reports {
		o.Reports, named = append(o.Reports, string(report.Kind)), append(named, &report.Event)
	}
	for _, ref := range named {
		if ref != nil && !slices.Contains(l.records[recordKey{market.Ref(*ref).Collection(), market.Ref(*ref).RKey()}], ref.CID) {
			untrue = append(untrue, ref.URI)
		}
	}
	o.Heard = heard(l.buyer.Bids(l.rfp), l.buyer.Events(l.receipt))
	for _, list := range [][]string{o.Reports, o.Written, o.Kept, o.Heard} {
		slices.Sort(list)
	}
	l.outcome = o
	return o, untrue
}

func heard(bids []requester.Bid, events []requester.Event) []string {
	all := slices.Repeat([]string{"bid"}, len(bids))
	for _, event := range events {
		all = append(all, lastWord(event.Kind()))
	}
	return all
}
