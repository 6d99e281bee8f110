// Package faults_test shows that a Bid's life ends the same whatever goes wrong on the way.
//
// A run takes a seeded sample of the mishaps. TENDER_FAULTS=all takes every one,
// and TENDER_FAULT_SEED repeats the choices of a run whose log shows that seed.
package faults_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos/ordeal"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// sampleSize is how many cases of each mishap a short run takes.
const sampleSize = 10

func TestMain(m *testing.M) { framework.Main(m) }

func TestMishapAtEachEffect(t *testing.T) {
	t.Parallel()
	random := ordeal.Random(t)
	stage := ordeal.NewStage(t, trading.NewFloor(t), ordeal.Size{Tenants: 4, Lives: 40})
	requireSoundRehearsals(t, stage)

	// Crashes run apart from the rest, whose effects they would keep skipping.
	for _, mishaps := range [][]ordeal.Mishap{{ordeal.CrashBefore, ordeal.CrashAfter}, {ordeal.LostRequest, ordeal.LostReply, ordeal.Blindness}} {
		var chosen []ordeal.Case
		for _, mishap := range mishaps {
			cases := stage.Cases(mishap)
			if os.Getenv("TENDER_FAULTS") != "all" {
				random.Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
				cases = cases[:sampleSize]
			}
			chosen = append(chosen, cases...)
		}
		t.Logf("%d cases of %q", len(chosen), mishaps)
		stage.Endure(chosen)
	}
	stage.Settle()
}

// requireSoundRehearsals pins down the undisturbed lives, with which all others are compared.
func requireSoundRehearsals(t *testing.T, stage *ordeal.Stage) {
	t.Helper()
	bid := []string{"bid", "free-payload"}
	quit := []string{"bid", "delete-delete", "event-delete", "free-payload", "receipt"}
	won := []string{
		"bid", "delete-delete", "event-delete", "event-onNetwork-932de9bf", "event-started",
		"free-payload", "onNetwork-onNetwork-932de9bf", "receipt", "started-started",
	}
	var effects []string
	for script, want := range map[*ordeal.Script]ordeal.Outcome{
		ordeal.Winning: {
			Phase: api.PhaseWon, Ended: api.EndedOnRequest, Complete: api.ReasonComputeVMGone, Machines: 1,
			Reports: []string{"delete", "onNetwork", "started"}, Written: won, Kept: won, Heard: []string{"bid", "onNetwork", "started"},
		},
		ordeal.Quitting: {
			Phase: api.PhaseWon, Ended: api.EndedVMDeleted, Complete: api.ReasonComputeVMGone, Machines: 1,
			Reports: []string{"delete"}, Written: quit, Kept: quit, Heard: []string{"bid", "delete"},
		},
		ordeal.Losing:   {Phase: api.PhaseLost, Complete: api.ReasonLost, Written: bid, Heard: []string{"bid"}},
		ordeal.Expiring: {Phase: api.PhaseExpired, Complete: api.ReasonExpired, Written: bid, Heard: []string{"bid"}},
	} {
		got, own := stage.Undisturbed(script)
		t.Logf("the %s life has %d effects:\n%s", script.Name, len(own), strings.Join(own, "\n"))
		require.Equal(t, want, got, script.Name)
		effects = append(effects, own...)
	}
	for _, party := range []string{"kcp PUT bids/status", "kcp PUT bidders/status", "kcp POST computevms", "PDS", "requester", "reply"} {
		require.True(t, slices.ContainsFunc(effects, func(effect string) bool { return strings.HasPrefix(effect, party) }), "no effect of %q was seen", party)
	}
}

// A refusal is final, so it must rest on a write that beats any win which is still on its way.
func TestALateAcceptIsRefusedOnlyOnceTheExpiryIsStored(t *testing.T) {
	t.Parallel()
	line, _, trader, buyer := tradeThroughALine(t)
	rfp := buyer.Post(t)
	bid := trader.Bid(t, "late", rfp)
	offered := buyer.FirstBid(t, rfp)
	trader.WaitPhase(t, bid.Name, api.PhasePublished)

	refused := make(chan struct{})
	defer close(refused)
	delayed := line.Inject(fault.Fault{
		Collection: "bids/status", Times: 1, Before: func(fault.Call) { <-refused },
		Match: func(call fault.Call) bool { return bytes.Contains(call.Body, []byte(`"phase":"Expired"`)) },
	})
	trader.Patch(t, bid, `{"spec":{"expiresAt":%q}}`, time.Now().Format(time.RFC3339))
	awaitHits(t, delayed, 1)

	_, err := buyer.Accept(t.Context(), offered, requester.AcceptOptions{})
	require.ErrorContains(t, err, "BidClosed")
	require.NoError(t, trader.Client.Get(t.Context(), client.ObjectKeyFromObject(bid), bid))
	require.Equal(t, api.PhaseExpired, bid.Status.Phase)
}
