package replicas_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/replica"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// shortLease is for a replica whose Lease a test waits out.
const shortLease = "--lease-duration=30s"

func TestARestartedProcessTakesItsLeasesBack(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	lone := floor.Run(t)
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)
	host, err := os.Hostname()
	require.NoError(t, err)
	name := host + "_" + strings.TrimPrefix(lone.URL, "http://")
	own, shard := waitHolders(t, floor, replica.KindReplica, name)[0], waitHolders(t, floor, replica.KindShard, name)[0]
	require.Equal(t, api.GroupName, shard.Annotations[replica.ExportAnnotation])

	lone.Kill()
	lone.Start(t)
	requireServed(t, trader, buyer, "after-kill")
	require.Equal(t, own.UID, waitHolders(t, floor, replica.KindReplica, name)[0].UID, "its Lease had to expire first")
	again := waitHolders(t, floor, replica.KindShard, name)[0]
	require.True(t, shard.Spec.AcquireTime.Before(again.Spec.AcquireTime))
	require.Nil(t, again.Spec.LeaseTransitions, "the shard changed hands")

	lone.Stop(t)
	waitHolders(t, floor, replica.KindReplica)
	waitHolders(t, floor, replica.KindShard, "")
	lone.Start(t)
	requireServed(t, trader, buyer, "after-stop")
}

func TestAStoppingReplicaHandsOverAndStillAnswers(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	first := floor.Run(t, "--replica-name=first", "--shutdown-delay=1h")
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)
	floor.Run(t, "--replica-name=second")
	waitHolders(t, floor, replica.KindShard, "first")

	signalled := time.Now()
	first.Signal(t, syscall.SIGTERM)
	taken := waitHolders(t, floor, replica.KindShard, "second")[0]
	t.Logf("the shard was taken %s after SIGTERM", taken.Spec.AcquireTime.Sub(signalled))
	waitHolders(t, floor, replica.KindReplica, "second")
	require.NotContains(t, first.Log(), "Could not release")
	require.Zero(t, scrape(t, first).sum("tender_shard_led"))
	require.Contains(t, requireGet(t, first.OpsURL+"/readyz", http.StatusServiceUnavailable), "shutting down")
	requireGet(t, first.OpsURL+"/healthz", http.StatusOK)

	// The public URL is the first's: it takes the calls, and the second does the reconciling.
	rfp := buyer.Post(t)
	reply, err := buyer.SubmitRFP(t.Context(), trader.Endpoint, rfp)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, reply.Status, reply.Message)
	_, err = buyer.Accept(t.Context(), buyer.FirstBid(t, rfp), requester.AcceptOptions{})
	require.NoError(t, err)
	trader.WaitMachine(t, trader.BidName(rfp))
}

func TestAKilledReplicasWorkResumes(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	doomed := floor.Run(t, "--replica-name=doomed", shortLease, "--listen", framework.FreeAddress(t))
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)
	floor.Run(t, "--replica-name=survivor")
	waitHolders(t, floor, replica.KindShard, "doomed")
	last := waitHolders(t, floor, replica.KindReplica, "doomed", "survivor")[0]

	killed := time.Now()
	doomed.Kill()
	requireServed(t, trader, buyer, "orphan")
	taken := waitHolders(t, floor, replica.KindShard, "survivor")[0]
	t.Logf("the shard was taken %s after SIGKILL", taken.Spec.AcquireTime.Sub(killed))
	requireAfterExpiry(t, last, taken)
	waitHolders(t, floor, replica.KindReplica, "survivor")
}

// The replica still reaches its tenants, whose shard has a URL of its own: only the lack of a Lease stops it.
func TestAReplicaThatCannotRenewStops(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	link, kubeconfig := newLink(t, floor.ControllerKubeconfig)
	cutOff := floor.Run(t, "--replica-name=cut-off", shortLease, "--kubeconfig", kubeconfig)
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)
	other := floor.Run(t, "--replica-name=other")
	last := waitHolders(t, floor, replica.KindReplica, "cut-off", "other")[0]
	waitLeads(t, cutOff, 1)

	link.setCut(true)
	taken := waitHolders(t, floor, replica.KindShard, "other")[0]
	requireAfterExpiry(t, last, taken)
	waitLeads(t, cutOff, 0)
	seen := scrape(t, cutOff)
	require.Zero(t, seen.sum("tender_lease_held"))
	requireServed(t, trader, buyer, "while-cut")
	require.Equal(t, seen.sum("controller_runtime_reconcile_total"), scrape(t, cutOff).sum("controller_runtime_reconcile_total"))

	// Requesters remember a failure to fetch the issuer's document, so it must stay in service.
	requireGet(t, cutOff.OpsURL+"/readyz", http.StatusOK)
	requireGet(t, cutOff.OpsURL+"/healthz", http.StatusOK)
	require.Contains(t, requireGet(t, cutOff.URL+"/.well-known/did.json", http.StatusOK), "verificationMethod")

	link.setCut(false)
	waitHolders(t, floor, replica.KindReplica, "cut-off", "other")
	other.Stop(t)
	requireServed(t, trader, buyer, "mended")
}

func requireAfterExpiry(t *testing.T, silent, taken coordinationv1.Lease) {
	t.Helper()
	expiry := silent.Spec.RenewTime.Add(time.Duration(*silent.Spec.LeaseDurationSeconds) * time.Second)
	require.False(t, taken.Spec.AcquireTime.Time.Before(expiry), "taken at %s, before the Lease expired at %s", taken.Spec.AcquireTime, expiry)
}
