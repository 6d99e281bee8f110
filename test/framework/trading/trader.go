package trading

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/test/framework"
)

// The names of a Trader's Bidder and of its Secret.
const (
	BidderName = "main"
	SecretName = "market"
)

// Trader is a tenant with a Bidder.
type Trader struct {
	*framework.Workspace
	// Account is nil for an account that is not on the sandbox market.
	Account *localmarket.Account
	DID     string
	// Endpoint is where requesters call the Bidder.
	Endpoint string
}

// NewTrader makes a tenant with a ready Bidder that answers everyone, unless edits say otherwise.
func (f *Floor) NewTrader(t testing.TB, edits ...func(*api.BidderSpec)) *Trader {
	t.Helper()
	trader := f.TraderIn(t, f.NewTenant(t), edits...)
	trader.WaitBidder(t, api.ReasonLoggedIn)
	return trader
}

// TraderIn gives a bound workspace a new account, a Secret and a Bidder. It does not wait.
func (f *Floor) TraderIn(t testing.TB, ws *framework.Workspace, edits ...func(*api.BidderSpec)) *Trader {
	t.Helper()
	account := f.NewAccount(t)
	trader := NewTraderOf(t, f.Provider, ws, account.DID, account.Password(), edits...)
	trader.Account = account
	return trader
}

// NewTraderOf gives a bound workspace a Secret and a Bidder for an account on any PDS. It does not wait.
func NewTraderOf(t testing.TB, provider *framework.Provider, ws *framework.Workspace, did, password string, edits ...func(*api.BidderSpec)) *Trader {
	t.Helper()
	require.NoError(t, ws.Client.Create(t.Context(), Secret(password)))
	require.NoError(t, ws.Client.Create(t.Context(), Bidder(did, edits...)))
	return &Trader{Workspace: ws, DID: did, Endpoint: xrpc.Address{Cluster: ws.Cluster.String(), Name: BidderName}.URL(provider.PublicURL)}
}

// Secret returns a Trader's Secret.
func Secret(password string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: SecretName},
		Data:       map[string][]byte{"password": []byte(password)},
	}
}

// Bidder returns a Trader's Bidder.
func Bidder(did string, edits ...func(*api.BidderSpec)) *api.Bidder {
	bidder := &api.Bidder{ObjectMeta: metav1.ObjectMeta{Name: BidderName}, Spec: api.BidderSpec{
		Account: api.Account{Identifier: did, PasswordSecretRef: api.SecretKeyRef{Name: SecretName}},
		Scope:   api.Scope{Mode: api.ScopeEveryone},
	}}
	for _, edit := range edits {
		edit(&bidder.Spec)
	}
	return bidder
}

// Bid returns a free, allowed Bid on an RFP that expires in an hour, unless edits say otherwise.
func Bid(name string, rfp market.Ref, edits ...func(*api.BidSpec)) *api.Bid {
	bid := &api.Bid{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.BidSpec{
		RFP:       api.RecordRef(rfp),
		Requester: rfp.Repo(),
		Offer:     api.Offer{Kind: api.OfferFree},
		Provider:  BidderName,
		Policy:    api.Policy{Verdict: api.VerdictAllow},
		ExpiresAt: time.Now().Add(time.Hour).Format(time.RFC3339),
	}}
	for _, edit := range edits {
		edit(&bid.Spec)
	}
	return bid
}

// Bid makes a Bid by hand.
func (tr *Trader) Bid(t testing.TB, name string, rfp market.Ref, edits ...func(*api.BidSpec)) *api.Bid {
	t.Helper()
	bid := Bid(name, rfp, edits...)
	require.NoError(t, tr.Client.Create(t.Context(), bid))
	return bid
}

// BidName is the name of the Bid that Tender makes for an RFP.
func (tr *Trader) BidName(rfp market.Ref) string { return market.BidKey(tr.DID, rfp) }

// WaitBid waits until done is true of a Bid.
func (tr *Trader) WaitBid(t testing.TB, name, what string, done func(*api.Bid) bool) *api.Bid {
	t.Helper()
	return framework.WaitFor(t, tr.Client, &api.Bid{ObjectMeta: metav1.ObjectMeta{Name: name}}, what, done)
}

// WaitPhase waits until a Bid is in a phase. It fails at once if the Bid ends in another.
func (tr *Trader) WaitPhase(t testing.TB, name string, phase api.BidPhase) *api.Bid {
	t.Helper()
	bid := tr.WaitBid(t, name, string(phase), func(bid *api.Bid) bool { return bid.Status.Phase == phase || bid.Status.Phase.Final() })
	require.Equal(t, phase, bid.Status.Phase, bid.Status.Message)
	return bid
}

// WaitReason waits until a condition of a Bid has a reason.
func (tr *Trader) WaitReason(t testing.TB, name, condition, reason string) *api.Bid {
	t.Helper()
	return tr.WaitBid(t, name, condition+" with reason "+reason, func(bid *api.Bid) bool { return Reason(bid.Status.Conditions, condition) == reason })
}

// WaitBidder waits until the Bidder's Ready condition has a reason, for its current spec.
func (tr *Trader) WaitBidder(t testing.TB, reason string) *api.Bidder {
	t.Helper()
	return framework.WaitFor(t, tr.Client, Bidder(""), "Ready with reason "+reason, func(bidder *api.Bidder) bool {
		return Reason(bidder.Status.Conditions, api.ConditionReady) == reason && bidder.Status.ObservedGeneration == bidder.Generation
	})
}

// WaitMachine waits until a Bid names its ComputeVM, and returns that.
func (tr *Trader) WaitMachine(t testing.TB, bid string) *api.ComputeVM {
	t.Helper()
	name := tr.WaitBid(t, bid, "a ComputeVM", func(bid *api.Bid) bool { return bid.Status.ComputeVM != "" }).Status.ComputeVM
	machine := &api.ComputeVM{}
	require.NoError(t, tr.Client.Get(t.Context(), client.ObjectKey{Name: name}, machine))
	return machine
}

// WaitEvents waits until the workspace has an Event with each of the reasons about an object, and returns all about it.
func (tr *Trader) WaitEvents(t testing.TB, name string, reasons ...string) (events []corev1.Event) {
	t.Helper()
	framework.Eventually(t, fmt.Sprintf("Events %v about %s", reasons, name), func(ctx context.Context) error {
		var list corev1.EventList
		if err := tr.Client.List(ctx, &list, client.MatchingFields{"involvedObject.name": name}); err != nil {
			return err
		}
		events = list.Items
		for _, reason := range reasons {
			if !slices.ContainsFunc(events, func(event corev1.Event) bool { return event.Reason == reason }) {
				return fmt.Errorf("no %s among %d Events", reason, len(events))
			}
		}
		return nil
	})
	return events
}

// Patch applies a JSON merge patch to an object.
func (tr *Trader) Patch(t testing.TB, obj client.Object, format string, args ...any) {
	t.Helper()
	require.NoError(t, tr.Client.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// PatchStatus applies a JSON merge patch to an object's status.
func (tr *Trader) PatchStatus(t testing.TB, obj client.Object, format string, args ...any) {
	t.Helper()
	require.NoError(t, tr.Client.Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// Reason returns the reason of a condition, or "" if it is absent.
func Reason(conditions []metav1.Condition, kind string) string {
	if condition := meta.FindStatusCondition(conditions, kind); condition != nil {
		return condition.Reason
	}
	return ""
}
