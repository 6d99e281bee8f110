package ordeal

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

func TestEachRuleCanBeBroken(t *testing.T) {
	finished := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	due := finished.Add(time.Minute)
	won := &api.Bid{
		Spec: api.BidSpec{ExpiresAt: "2030-01-31T13:00:00Z", TTLSecondsAfterFinished: new(int32(60))},
		Status: api.BidStatus{
			Phase: api.PhaseWon, Receipt: &api.RecordRef{CID: "first"}, ComputeVM: "first",
			Terminated: &api.Termination{Reason: api.EndedOnRequest}, Timings: api.Timings{FinishedAt: api.NewTimestamp(finished)},
		},
	}
	require.Empty(t, brokenRules(nil, won, false, finished))
	require.Empty(t, brokenRules(won, won, true, due))
	require.Equal(t, []string{"it was deleted early"}, brokenRules(won, won, true, due.Add(-time.Millisecond)))

	for rule, edit := range map[string]func(before, after *api.Bid){
		"it was deleted early":                  func(_, b *api.Bid) { b.DeletionTimestamp = &metav1.Time{Time: finished} },
		"it expired early":                      func(_, b *api.Bid) { b.Status.Phase = api.PhaseExpired },
		"it has a contract without a win":       func(_, b *api.Bid) { b.Status.Phase = api.PhaseLost },
		"it was made twice":                     func(_, b *api.Bid) { b.UID = "second" },
		"a final phase was reopened":            func(_, b *api.Bid) { b.Status.Phase = api.PhasePublished },
		"it went back to Deciding":              func(a, b *api.Bid) { a.Status.Phase, b.Status.Phase = api.PhasePublished, api.PhaseDeciding },
		"one of its records was replaced":       func(_, b *api.Bid) { b.Status.Receipt.CID = "second" },
		"its ComputeVM was replaced":            func(_, b *api.Bid) { b.Status.ComputeVM = "second" },
		"the end of its contract was rewritten": func(_, b *api.Bid) { b.Status.Terminated = nil },
		"its TTL started again":                 func(_, b *api.Bid) { b.Status.Timings.FinishedAt = api.NewTimestamp(due) },
	} {
		before, after := won.DeepCopy(), won.DeepCopy()
		edit(before, after)
		require.Contains(t, brokenRules(before, after, false, due), rule)
	}
}
