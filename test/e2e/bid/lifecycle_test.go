// Package bid tests the life of Bids that are made by hand.
package bid

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestMain(m *testing.M) { framework.Main(m) }

// meet returns a new tenant and a new requester on the shared floor.
func meet(t *testing.T, edits ...func(*api.BidderSpec)) (*trading.Trader, *trading.Buyer) {
	t.Parallel()
	floor := trading.Shared(t)
	return floor.NewTrader(t, edits...), floor.NewBuyer(t)
}

func ttl(seconds int32) func(*api.BidSpec) {
	return func(spec *api.BidSpec) { spec.TTLSecondsAfterFinished = &seconds }
}

func verdict(verdict string) func(*api.BidSpec) {
	return func(spec *api.BidSpec) { spec.Policy.Verdict = verdict }
}

func expiresAt(text string) func(*api.BidSpec) {
	return func(spec *api.BidSpec) { spec.ExpiresAt = text }
}

func expireAt(t *testing.T, trader *trading.Trader, bid *api.Bid, at time.Time) {
	trader.Patch(t, bid, `{"spec":{"expiresAt":%q}}`, at.Format(time.RFC3339Nano))
}

func TestAWinFromPublishingToCleanUp(t *testing.T) {
	trader, buyer := meet(t)
	rfp := buyer.Post(t, requester.RFPOptions{VM: market.VM{
		CPUs: 4, Mem: "8G", Disk: "20G", Role: "build\x1b[2J", UserData: "#cloud-config\n", Location: &market.Location{Region: "eu"},
	}})
	bid := trader.Bid(t, "first", rfp, verdict("ALLOW"))
	require.Equal(t, api.PhaseDeciding, bid.Status.Phase, "the phase is a default")
	require.EqualValues(t, 86400, *bid.Spec.TTLSecondsAfterFinished)

	offered := buyer.FirstBid(t, rfp)
	bid = trader.WaitReason(t, "first", api.ConditionSubmitted, api.ReasonSubmitted)
	require.Equal(t, api.PhasePublished, bid.Status.Phase)
	require.Equal(t, api.RecordRef(offered.Ref()), *bid.Status.Bid)
	require.Equal(t, string(bid.UID), offered.Fields.BidUID)
	require.Equal(t, trading.BidderName, bid.Status.ClaimedBy)
	require.Equal(t, market.NSIDVM, bid.Spec.PayloadNSID)
	require.Equal(t, buyer.DID()+market.ServiceMarket, bid.Status.Submit.Endpoint)
	require.EqualValues(t, 1, bid.Status.Submit.Attempts)
	require.Len(t, trader.Account.Records(market.NSIDFreeTerms), 1)
	require.Len(t, trader.Account.Records(market.NSIDBadgeBlueKeys), 1)

	contract := buyer.Award(t, rfp)
	machine := trader.WaitMachine(t, "first")
	bid = trader.WaitPhase(t, "first", api.PhaseWon)
	require.Equal(t, api.RecordRef(contract.Accept.Ref()), *bid.Status.Accept)
	require.Equal(t, api.RecordRef(contract.Receipt.Ref()), *bid.Status.Receipt)
	require.True(t, meta.IsStatusConditionTrue(bid.Status.Conditions, api.ConditionConfirmed))
	require.Empty(t, bid.Status.Timings.FinishedAt)
	require.True(t, metav1.IsControlledBy(machine, bid))
	spec := machine.Spec
	require.Equal(t, "4 8Gi 20Gi build[2J eu #cloud-config\n", fmt.Sprintf("%d %s %s %s %s %s", spec.CPUs, &spec.Memory, spec.Disk, spec.Role, spec.Region, spec.UserData))

	again, err := buyer.DeliverAccept(t.Context(), trader.Endpoint, contract.Accept)
	require.NoError(t, err)
	require.Equal(t, contract.Receipt.Ref(), again.Receipt.Ref())
	require.Len(t, trader.Account.Records(market.NSIDReceipt), 1)

	// The tenant's side holds the machine for a while, and the Bid must not finish before it lets go.
	trader.Patch(t, machine, `{"metadata":{"finalizers":["example.com/stop"]}}`)
	_, err = buyer.End(t.Context(), contract)
	require.NoError(t, err)
	framework.WaitFor(t, trader.Client, machine, "being deleted", func(vm *api.ComputeVM) bool { return vm.DeletionTimestamp != nil })
	bid = trader.WaitBid(t, "first", "its own delete event", func(bid *api.Bid) bool { return len(bid.Status.Reports) == 1 })
	require.Equal(t, api.ReasonReleaseRequested, trading.Reason(bid.Status.Conditions, api.ConditionReleasing))
	require.Empty(t, bid.Status.Timings.FinishedAt)
	trader.Patch(t, machine, `{"metadata":{"finalizers":null}}`)

	bid = trader.WaitReason(t, "first", api.ConditionComplete, api.ReasonComputeVMGone)
	require.Equal(t, api.PhaseWon, bid.Status.Phase)
	event, payload := trader.Account.Records(market.NSIDEvent)[0], trader.Account.Records(market.NSIDVMDelete)[0]
	require.Equal(t, api.Termination{
		ReceiptURI: contract.Receipt.URI, ReceiptCID: contract.Receipt.CID, AcceptAuthor: buyer.DID(), Reason: api.EndedOnRequest,
		At: bid.Status.Terminated.At, PayloadURI: payload.URI, PayloadCID: payload.CID, EventURI: event.URI, EventCID: event.CID,
	}, *bid.Status.Terminated)
	timings := bid.Status.Timings
	require.IsNonDecreasing(t, []string{"2", string(timings.RFPSeenAt), string(timings.DecidedAt), string(timings.PublishedAt),
		string(timings.AcceptedAt), string(bid.Status.Terminated.At), string(timings.FinishedAt)})
	trader.WaitEvents(t, "first", "Published", "Won", "ComputeVMCreated", "ContractEnded", "Released")

	trader.Patch(t, bid, `{"spec":{"ttlSecondsAfterFinished":0}}`)
	framework.WaitGone(t, trader.Client, bid)
	require.Len(t, trader.Account.Records(market.NSIDBid), 1, "a win's records stay")
	_, err = buyer.End(t.Context(), contract)
	require.NoError(t, err, "an end that arrives after the Bid has gone is acknowledged")
}

func TestALoserIsWithdrawnAfterItsTTL(t *testing.T) {
	trader, buyer := meet(t)
	rfp := buyer.Post(t)
	trader.Bid(t, "loser", rfp)
	trader.Bid(t, "undecided", rfp, verdict("pending"))
	buyer.FirstBid(t, rfp)
	buyer.AwardToRival(t, rfp)

	bid := trader.WaitPhase(t, "loser", api.PhaseLost)
	require.True(t, meta.IsStatusConditionTrue(bid.Status.Conditions, api.ConditionComplete))
	require.Nil(t, trader.WaitPhase(t, "undecided", api.PhaseLost).Status.Bid)
	require.LessOrEqual(t, len(trader.WaitEvents(t, "loser", "Published", "Lost")), 3)

	trader.Patch(t, bid, `{"spec":{"ttlSecondsAfterFinished":3}}`)
	due, _ := bid.DeleteAt()
	framework.WaitGone(t, trader.Client, bid)
	require.False(t, time.Now().Before(due), "deleted before its time")
	require.Empty(t, trader.Account.Records(market.NSIDBid))
	require.Empty(t, trader.Account.Records(market.NSIDFreeTerms))
}

func TestAFalseAcceptInTheRepositoryLosesNothing(t *testing.T) {
	trader, buyer := meet(t)
	rfp, witness := buyer.Post(t), buyer.Post(t)
	trader.Bid(t, "bid", rfp)
	trader.Bid(t, "witness", witness)
	buyer.AwardToRival(t, rfp, requester.Unsigned)
	buyer.AwardToRival(t, rfp, requester.Forged)
	buyer.AwardToRival(t, witness)

	trader.WaitPhase(t, "witness", api.PhaseLost)
	buyer.Award(t, rfp)
	trader.WaitPhase(t, "bid", api.PhaseWon)
}

func TestExpiry(t *testing.T) {
	trader, buyer := meet(t)
	rfp := buyer.Post(t)
	bid := trader.Bid(t, "published", rfp)
	trader.Bid(t, "undecided", buyer.Post(t), verdict(""), expiresAt(time.Now().Add(2*time.Second).Format("2006-01-02 15:04:05.000Z07:00")))
	trader.Bid(t, "stillborn", buyer.Post(t), expiresAt("2001-02-03t04:05:06.7+08:00"))
	trader.WaitPhase(t, "published", api.PhasePublished)
	deadline := time.Now().Add(time.Second)
	expireAt(t, trader, bid, deadline)

	bid = trader.WaitPhase(t, "published", api.PhaseExpired)
	finished, _ := bid.Status.Timings.FinishedAt.Time()
	require.False(t, finished.Before(deadline.Truncate(time.Millisecond)))
	require.Equal(t, api.ReasonDeadline, trading.Reason(bid.Status.Conditions, api.ConditionExpired))
	trader.WaitEvents(t, "published", "Expired")
	trader.WaitPhase(t, "undecided", api.PhaseExpired)
	trader.WaitPhase(t, "stillborn", api.PhaseExpired)
	require.Len(t, trader.Account.Records(market.NSIDBid), 1)

	expireAt(t, trader, bid, time.Now().Add(time.Hour))
	bid = trader.WaitBid(t, "published", "conditions of the new generation", func(b *api.Bid) bool { return b.Status.Conditions[0].ObservedGeneration == b.Generation })
	require.Equal(t, api.PhaseExpired, bid.Status.Phase, "a final phase never reopens")
}

func TestFailuresNameTheirCause(t *testing.T) {
	trader, buyer := meet(t)
	for name, tc := range map[string]struct {
		rfp             requester.RFPOptions
		edit            func(*api.BidSpec)
		reason, message string
	}{
		"denied":          {edit: verdict("Deny"), reason: api.ReasonPolicyRejected, message: "the verdict is deny"},
		"odd-verdict":     {edit: verdict("maybe"), reason: api.ReasonInvalidSpec, message: `"maybe" is unknown`},
		"odd-offer":       {edit: func(s *api.BidSpec) { s.Offer.Kind = "barter" }, reason: api.ReasonInvalidSpec, message: `"barter" is unknown`},
		"no-zone":         {edit: expiresAt("2999-01-01T00:00:00"), reason: api.ReasonInvalidSpec, message: "has no time zone"},
		"no-time":         {edit: expiresAt("tomorrow"), reason: api.ReasonInvalidSpec, message: "is not an RFC 3339 time"},
		"other-requester": {edit: func(s *api.BidSpec) { s.Requester = trader.DID }, reason: api.ReasonInvalidRFP, message: "not by spec.requester"},
		"no-uri":          {edit: func(s *api.BidSpec) { s.RFP.URI = "https://example.com" }, reason: api.ReasonInvalidRFP, message: "at://"},
		"unsigned":        {rfp: requester.RFPOptions{Signing: requester.Unsigned}, reason: api.ReasonInvalidSignature, message: "no inline signature"},
		"forged":          {rfp: requester.RFPOptions{Signing: requester.Forged}, reason: api.ReasonInvalidSignature, message: "does not hold"},
		"odd-size":        {rfp: requester.RFPOptions{VM: market.VM{Mem: "plenty"}}, reason: api.ReasonInvalidRFP, message: `"plenty" is not a size`},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.edit == nil {
				tc.edit = verdict(api.VerdictAllow)
			}
			trader.Bid(t, name, buyer.Post(t, tc.rfp), tc.edit)
			bid := trader.WaitPhase(t, name, api.PhaseFailed)
			require.Equal(t, tc.reason, trading.Reason(bid.Status.Conditions, api.ConditionFailed))
			require.Contains(t, bid.Status.Message, tc.message)
			require.NotEmpty(t, bid.Status.Timings.FinishedAt)
		})
	}
	trader.WaitEvents(t, "forged", "Failed")
	require.Empty(t, trader.Account.Records(market.NSIDBid))
}

func TestADuplicateFailsAndWithdrawsNothing(t *testing.T) {
	trader, buyer := meet(t)
	rfp := buyer.Post(t)
	trader.Bid(t, "original", rfp)
	trader.WaitPhase(t, "original", api.PhasePublished)
	twin := trader.Bid(t, "twin", rfp)
	trader.WaitReason(t, "twin", api.ConditionFailed, api.ReasonDuplicate)

	require.NoError(t, trader.Client.Delete(t.Context(), twin))
	framework.WaitGone(t, trader.Client, twin)
	require.Len(t, trader.Account.Records(market.NSIDBid), 1)
	buyer.Award(t, rfp)
	trader.WaitPhase(t, "original", api.PhaseWon)
}

func TestEditsAfterPublishing(t *testing.T) {
	trader, buyer := meet(t)
	rfp := buyer.Post(t)
	bid := trader.Bid(t, "bid", rfp, verdict("pending"))
	trader.WaitReason(t, "bid", api.ConditionPublished, api.ReasonAwaitingVerdict)
	require.Empty(t, trader.Account.Records(market.NSIDBid))
	trader.Patch(t, bid, `{"spec":{"policy":{"verdict":"allow"}}}`)
	bid = trader.WaitReason(t, "bid", api.ConditionSubmitted, api.ReasonSubmitted)

	for field, edit := range map[string]func(*api.BidSpec){
		"rfp cannot change":       func(s *api.BidSpec) { s.RFP = api.RecordRef(buyer.Post(t)) },
		"requester cannot change": func(s *api.BidSpec) { s.Requester = trader.DID },
		"spec cannot be removed":  func(s *api.BidSpec) { *s = api.BidSpec{} },
	} {
		edited := bid.DeepCopy()
		edit(&edited.Spec)
		require.ErrorContains(t, trader.Client.Update(t.Context(), edited), field)
	}

	trader.Patch(t, bid, `{"spec":{"policy":{"verdict":"deny"},"provider":"other"}}`)
	trader.WaitReason(t, "bid", api.ConditionSpecIgnored, api.ReasonEditedAfterPublish)
	buyer.Award(t, rfp)
	trader.WaitPhase(t, "bid", api.PhaseWon)
}
