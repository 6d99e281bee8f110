package bid

import (
	"net/http"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/internal/workspace"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestABidGoesOnOnceItsBidderIsMended(t *testing.T) {
	t.Parallel()
	floor := trading.Shared(t)
	tenant, buyer, account := framework.NewWorkspace(t), floor.NewBuyer(t), floor.NewAccount(t)
	trader := &trading.Trader{Workspace: tenant}
	export := floor.Path.Join(api.GroupName).String()
	binding := &apisv1alpha1.APIBinding{}
	binding.Name = "mine"
	binding.Spec.Reference.Export = &apisv1alpha1.ExportBindingReference{Path: floor.Path.String(), Name: api.GroupName}
	require.NoError(t, tenant.Client.Create(t.Context(), binding))
	framework.WaitFor(t, tenant.Client, binding, "bound", func(b *apisv1alpha1.APIBinding) bool { return b.Status.Phase == apisv1alpha1.APIBindingPhaseBound })
	createWhenServed(t, tenant, trading.Bid("bid", buyer.Post(t), func(s *api.BidSpec) { s.Provider = "anyone" }))
	trader.WaitReason(t, "bid", api.ConditionPublished, api.ReasonBidderNotFound)

	expect := func(reason, fix string) {
		t.Helper()
		ready := meta.FindStatusCondition(trader.WaitBidder(t, reason).Status.Conditions, api.ConditionReady)
		require.Contains(t, ready.Message, fix)
		require.NotContains(t, ready.Message, "hunter2")
		trader.WaitBid(t, "bid", "the Bidder's cause", func(bid *api.Bid) bool {
			return bid.Status.Message == `Bidder "main" is not ready: `+ready.Message
		})
	}
	createWhenServed(t, tenant, trading.Bidder(account.DID))
	expect(api.ReasonClaimNotAccepted, "tender bind")

	tenant.Tender(t, "bind", export, "--yes").Succeeds(t)
	expect(api.ReasonSecretNotFound, "default/market")

	secret := trading.Secret("")
	require.NoError(t, tenant.Client.Create(t.Context(), secret))
	expect(api.ReasonSecretInvalid, `the key "password"`)

	trader.Patch(t, secret, `{"stringData":{"password":"hunter2"}}`)
	expect(api.ReasonLoginFailed, "put a valid app password")

	down := account.Inject(fault.Fault{Status: http.StatusBadGateway})
	trader.Patch(t, secret, `{"stringData":{"password":%q}}`, account.Password()+"\n")
	expect(api.ReasonPDSUnreachable, "check that it is up")

	down.Clear()
	require.Equal(t, account.DID, trader.WaitBidder(t, api.ReasonLoggedIn).Status.DID)
	require.Equal(t, trading.BidderName, trader.WaitPhase(t, "bid", api.PhasePublished).Status.ClaimedBy)
}

func TestSeveralBiddersNeedAName(t *testing.T) {
	trader, buyer := meet(t)
	second := trading.Bidder(trader.DID)
	second.Name = "second"
	require.NoError(t, trader.Client.Create(t.Context(), second))
	framework.WaitFor(t, trader.Client, second, "ready", func(b *api.Bidder) bool { return meta.IsStatusConditionTrue(b.Status.Conditions, api.ConditionReady) })

	rfp := buyer.Post(t)
	bid := trader.Bid(t, "bid", rfp, func(s *api.BidSpec) { s.Provider = "kcp" })
	require.Contains(t, trader.WaitReason(t, "bid", api.ConditionPublished, api.ReasonBidderNotFound).Status.Message, "spec.provider")
	trader.Patch(t, bid, `{"spec":{"provider":"second"}}`)
	require.Equal(t, "second", trader.WaitPhase(t, "bid", api.PhasePublished).Status.ClaimedBy)

	offered := buyer.FirstBid(t, rfp)
	require.Equal(t, "403 Forbidden", deliver(t, buyer, trader, writeAccept(t, buyer, rfp, offered.Ref(), requester.Signed)), "the bid is not main's")
}

// Parsing 1e-999999999 would stall the watch that all tenants share, so kcp must never store it.
func TestQuantitiesWithAnExponentAreRefused(t *testing.T) {
	trader, _ := meet(t)
	const explosive = `"1e-999999999"`
	patch := func(body string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(body)) }
	machine := &api.ComputeVM{ObjectMeta: metav1.ObjectMeta{Name: "vm"}, Spec: api.ComputeVMSpec{CPUs: 1, Memory: resource.MustParse("1.5Gi")}}
	require.NoError(t, trader.Client.Create(t.Context(), machine))
	bidder, err := workspace.Untyped(trader.Client, trading.Bidder(""))
	require.NoError(t, err)
	vm, err := workspace.Untyped(trader.Client, machine)
	require.NoError(t, err)

	for field, err := range map[string]error{
		"spec.capacity.memory": trader.Client.Patch(t.Context(), bidder, patch(`{"spec":{"capacity":{"memory":`+explosive+`}}}`), client.DryRunAll),
		"status.inUse.memory":  trader.Client.Status().Patch(t.Context(), bidder, patch(`{"status":{"inUse":{"memory":`+explosive+`}}}`), client.DryRunAll),
		"spec.memory":          trader.Client.Patch(t.Context(), vm, patch(`{"spec":{"memory":`+explosive+`}}`), client.DryRunAll),
		"spec.disk":            trader.Client.Patch(t.Context(), vm, patch(`{"spec":{"disk":`+explosive+`}}`), client.DryRunAll),
	} {
		require.ErrorContains(t, err, field)
	}
}
