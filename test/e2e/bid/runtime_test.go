package bid

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/internal/workspace"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// createWhenServed outlasts the moment after binding in which kcp does not serve a kind yet.
func createWhenServed(t *testing.T, ws *framework.Workspace, obj client.Object) {
	t.Helper()
	framework.Eventually(t, "creating "+obj.GetName(), func(ctx context.Context) error { return ws.Client.Create(ctx, obj) })
}

// metric adds up the samples of a replica whose name and labels match pattern.
func metric(t *testing.T, replica *framework.Replica, pattern string) (sum float64) {
	for _, sample := range trading.Scrape(t, replica, pattern+`\S* \S+`) {
		value, err := strconv.ParseFloat(strings.Fields(sample)[1], 64)
		require.NoError(t, err)
		sum += value
	}
	return sum
}

func TestOneNameInTwoWorkspacesBeforeStartUp(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	buyer := floor.NewBuyer(t)
	winner, loser := floor.TraderIn(t, floor.NewTenant(t)), floor.TraderIn(t, floor.NewTenant(t))
	rfp := buyer.Post(t)
	winner.Bid(t, "same", rfp)
	loser.Bid(t, "same", rfp)
	replica := floor.Run(t)

	offered, err := buyer.FetchBid(t.Context(), market.Ref(*winner.WaitPhase(t, "same", api.PhasePublished).Status.Bid))
	require.NoError(t, err)
	require.Equal(t, winner.DID, offered.Repo())
	require.Equal(t, loser.DID, market.Ref(*loser.WaitPhase(t, "same", api.PhasePublished).Status.Bid).Repo())
	require.Equal(t, "200 ", deliver(t, buyer, winner, writeAccept(t, buyer, rfp, offered.Ref(), requester.Signed)))
	winner.WaitMachine(t, "same")
	loser.WaitPhase(t, "same", api.PhaseLost)

	t.Run("and no writes once settled", func(t *testing.T) {
		framework.WaitFor(t, winner.Client, trading.Bidder(""), "counted", func(b *api.Bidder) bool { return b.Status.Wins == 1 && b.Status.OpenBids == 0 })
		framework.WaitFor(t, loser.Client, trading.Bidder(""), "counted", func(b *api.Bidder) bool { return b.Status.OpenBids == 0 })
		// A restart reconciles everything again: the hardest test of "only when it changed".
		replica.Kill()
		polls := buyer.Account.Calls(localmarket.ListRecords)
		replica.Start(t)
		framework.Eventually(t, "every object reconciled, and a poll made", func(context.Context) error {
			for _, controller := range []string{"bid", "bid-ttl", "bidder"} {
				if done := metric(t, replica, `controller_runtime_reconcile_total\{controller="`+controller+`"`); done < 2 {
					return fmt.Errorf("%v reconciles of %s", done, controller)
				}
			}
			if buyer.Account.Calls(localmarket.ListRecords) == polls {
				return errors.New("no poll yet")
			}
			return nil
		})
		require.Positive(t, metric(t, replica, `tender_kcp_requests_total\{\S*verb="read"`))
		require.Zero(t, metric(t, replica, `tender_kcp_requests_total\{\S*verb="(?:write|event)"`))
	})
}

func TestAKillLosesNoRetryAndNoTTL(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	replica := floor.Run(t) // Nobody has bound yet, and it is ready all the same.
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)
	down := buyer.Inject(fault.Fault{Status: http.StatusServiceUnavailable})
	trader.Bid(t, "retrying", buyer.Post(t))
	brief := trader.Bid(t, "brief", buyer.Post(t), verdict(api.VerdictDeny))
	trader.Bid(t, "lasting", buyer.Post(t), verdict(api.VerdictDeny), ttl(3600))
	finished, _ := trader.WaitPhase(t, "brief", api.PhaseFailed).Status.Timings.FinishedAt.Time()
	trader.WaitPhase(t, "lasting", api.PhaseFailed)
	trader.WaitBid(t, "retrying", "two tries", func(bid *api.Bid) bool { return bid.Status.Submit != nil && bid.Status.Submit.Attempts >= 2 })
	trader.Patch(t, brief, `{"spec":{"ttlSecondsAfterFinished":%d}}`, int(time.Since(finished).Seconds())+4)

	replica.Kill()
	before := *trader.WaitPhase(t, "retrying", api.PhasePublished).Status.Submit
	down.Clear()
	replica.Start(t)

	after := *trader.WaitReason(t, "retrying", api.ConditionSubmitted, api.ReasonSubmitted).Status.Submit
	require.Greater(t, after.Attempts, before.Attempts, "the count outlives the process")
	require.GreaterOrEqual(t, after.SubmittedAt, before.NextAttemptAt, "the backoff outlives the process")
	due, _ := brief.DeleteAt()
	framework.WaitGone(t, trader.Client, brief)
	require.False(t, time.Now().Before(due))
	trader.WaitPhase(t, "lasting", api.PhaseFailed)

	t.Run("and a deleted endpoint slice comes back", func(t *testing.T) {
		slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: api.GroupName}}
		require.NoError(t, floor.Client.Delete(t.Context(), slice))
		framework.WaitFor(t, floor.Client, slice, "an endpoint", func(s *apisv1alpha1.APIExportEndpointSlice) bool { return len(s.Status.APIExportEndpoints) > 0 })
		trader.Bid(t, "afterwards", buyer.Post(t))
		trader.WaitPhase(t, "afterwards", api.PhasePublished)
	})
}

func TestAnUnreadableBidHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	replica := floor.Run(t)
	trader, neighbour, buyer := floor.NewTrader(t), floor.NewTrader(t), floor.NewBuyer(t)
	trader.Bid(t, "odd", buyer.Post(t))
	trader.WaitReason(t, "odd", api.ConditionSubmitted, api.ReasonSubmitted)
	odd, err := workspace.Untyped(trader.Client, named("odd"))
	require.NoError(t, err)
	trader.PatchStatus(t, odd, `{"status":{"conditions":[{"type":["a","list"],"lastTransitionTime":"never"}]}}`)
	trader.WaitEvents(t, "odd", "Unreadable")

	// First it came through the watch, and now it comes through the list.
	replica.Kill()
	replica.Start(t)
	for _, tenant := range []*trading.Trader{trader, neighbour} {
		rfp := buyer.Post(t)
		tenant.Bid(t, "sound", rfp)
		buyer.Award(t, rfp)
	}
	remove(t, trader, odd)
	require.Len(t, trader.Account.Records(market.NSIDBid), 1, "the odd one was withdrawn")
}

func TestATenantWhoIsNoAdministrator(t *testing.T) {
	t.Parallel()
	floor := trading.Shared(t)
	home := framework.NewWorkspace(t).Owner(t, "carol", framework.TenantGroup)
	home.Tender(t, "bind", floor.Path.Join(api.GroupName).String(), "--yes").Succeeds(t)
	trader, buyer := floor.TraderIn(t, home), floor.NewBuyer(t)

	rfp := buyer.Post(t)
	bid := trading.Bid("bid", rfp)
	bid.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}
	require.NoError(t, home.Client.Create(t.Context(), bid, client.FieldOwner("kubectl")))
	buyer.Award(t, rfp)
	trader.WaitMachine(t, "bid")

	bid = trader.WaitPhase(t, "bid", api.PhaseWon)
	require.Equal(t, "{}", bid.Annotations[corev1.LastAppliedConfigAnnotation], "our writes keep what our caches drop")
	require.Contains(t, fmt.Sprint(bid.ManagedFields), "kubectl")
}
