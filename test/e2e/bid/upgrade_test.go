package bid

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kcp-tender/tender/apiresourceschemas"
	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// revision9 is Bid's schema as another implementation served it: revision 10 without what that added.
func revision9(t *testing.T) *apisv1alpha1.APIResourceSchema {
	all, err := apiresourceschemas.All()
	require.NoError(t, err)
	schema := all[slices.IndexFunc(all, func(s *apisv1alpha1.APIResourceSchema) bool { return s.Name == "v1alpha1-10.bids.socialweb.computer" })]
	schema.Name = "v1alpha1-9.bids.socialweb.computer"
	root, err := schema.Spec.Versions[0].GetSchema()
	require.NoError(t, err)

	var loosen func(*apiextensionsv1.JSONSchemaProps)
	loosen = func(props *apiextensionsv1.JSONSchemaProps) {
		props.XValidations = nil
		for name, property := range props.Properties {
			loosen(&property)
			if name == "status" {
				property.Default = nil
			}
			props.Properties[name] = property
		}
		for _, added := range []string{"receipt", "reports", "publishedSpec", "nextAttemptAt", "abandoned", "rule"} {
			delete(props.Properties, added)
		}
	}
	loosen(root)
	delete(root.Properties["spec"].Properties["policy"].Properties, "message")
	require.NoError(t, schema.Spec.Versions[0].SetSchema(root))
	return schema
}

func TestUpgradeFromRevision9(t *testing.T) {
	t.Parallel()
	home, tenant, old := framework.NewWorkspace(t), framework.NewWorkspace(t), revision9(t)
	floor := &trading.Floor{Market: trading.Shared(t).Market, Provider: &framework.Provider{
		Workspace: home, Exports: []string{api.GroupName},
		ControllerKubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), PublicURL: "http://" + framework.FreeAddress(t),
	}}
	require.NoError(t, home.Client.Create(t.Context(), old))
	require.NoError(t, home.Client.Create(t.Context(), &apisv1alpha1.APIExport{
		ObjectMeta: metav1.ObjectMeta{Name: api.GroupName},
		Spec:       apisv1alpha1.APIExportSpec{LatestResourceSchemas: []string{old.Name}},
	}))
	require.NoError(t, floor.Bind(t.Context(), tenant))

	// The older implementation's records name no UID, and claimedBy is its own name.
	buyer, account := floor.NewBuyer(t), floor.NewAccount(t)
	rfp := buyer.Post(t)
	author, err := buyer.As(t.Context(), account.DID, account.Password())
	require.NoError(t, err)
	terms, err := author.Write(t.Context(), market.FreeTerms{Reason: "free"}, requester.Signed)
	require.NoError(t, err)
	record, err := author.Write(t.Context(), market.Bid{RFP: rfp, Payload: terms.Ref()}, requester.Signed)
	require.NoError(t, err)
	now := api.Timestamp(time.Now().UTC().Format(time.RFC3339))
	store := func(name string, rfp market.Ref, status api.BidStatus) *api.Bid {
		bid := trading.Bid(name, rfp, func(s *api.BidSpec) { s.Provider = "kcp" })
		createWhenServed(t, tenant, bid)
		if bid.Status = status; status.Phase != "" {
			require.NoError(t, tenant.Client.Status().Update(t.Context(), bid))
		}
		return bid
	}
	store("new", buyer.Post(t), api.BidStatus{})
	store("published", rfp, api.BidStatus{Phase: api.PhasePublished, ClaimedBy: "bidder", Bid: new(api.RecordRef(record.Ref())), Timings: api.Timings{PublishedAt: now}})
	lost := store("lost", buyer.Post(t), api.BidStatus{Phase: api.PhaseLost, Message: "outbid", Timings: api.Timings{RFPSeenAt: now, FinishedAt: now}})

	home.Tender(t, "install", "--exports", api.GroupName, "--controller-kubeconfig", floor.ControllerKubeconfig).Succeeds(t)
	require.NoError(t, floor.Bind(t.Context(), tenant))
	floor.Run(t)
	require.NoError(t, tenant.Client.Create(t.Context(), trading.Secret(account.Password())))
	createWhenServed(t, tenant, trading.Bidder(account.DID))
	trader := &trading.Trader{Workspace: tenant}
	trader.Endpoint = trader.WaitBidder(t, api.ReasonLoggedIn).Status.Endpoint

	require.NotEmpty(t, trader.WaitPhase(t, "new", api.PhasePublished).Status.PublishedSpec, "a field of revision 10 is stored")
	require.Equal(t, "200 ", deliver(t, buyer, trader, writeAccept(t, buyer, rfp, record.Ref(), requester.Signed)))
	trader.WaitMachine(t, "published")
	kept := trader.WaitPhase(t, "lost", api.PhaseLost)
	require.Equal(t, lost.Spec, kept.Spec)
	require.Equal(t, lost.Status, kept.Status)
}
