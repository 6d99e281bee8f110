package provider

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/test/framework"
)

func widgetIn(phase, name string) *unstructured.Unstructured {
	w := widget(name, nil)
	w.Object["status"] = fields{"phase": phase}
	return w
}

func TestStatus(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	require.Contains(t, ws.Tender(t, "status").Succeeds(t), "has no exports")
	ws.Tender(t, "status", "nonesuch").Fails(t, `no export "nonesuch"`)
	publish(t, ws, crd("Widget", size), "--claim", "secrets").Succeeds(t)
	unbound := decode[provider.Status](t, ws.Tender(t, "status", "-o", "json").Succeeds(t)).Exports[0]
	require.Empty(t, unbound.Problems)
	require.Empty(t, unbound.Workspaces)

	alice, bob := newTenant(t, ws, shop), framework.NewWorkspace(t)
	_, err := binding.Bind(patient(t), bob.Config, binding.Reference{Path: ws.Path, Export: shop}, nil)
	require.NoError(t, err)
	store(t, alice, widgetIn("Won", "a"), widgetIn("Lost\x1b", "b"), widget("c", nil))
	store(t, bob, widgetIn("Won", "a"))

	export := decode[provider.Status](t, ws.Tender(t, "status", "-o", "json").Succeeds(t)).Exports[0]
	require.Equal(t, []provider.ResourceStatus{{
		Resource: "widgets.example.com", Schema: widgets1, Revision: 1, Objects: new(4), Phases: map[string]int{"Won": 2, "Lost": 1},
	}}, export.Resources)
	require.ElementsMatch(t, []provider.BindingStatus{
		{Tenant: provider.Tenant{Cluster: alice.Cluster.String(), Path: alice.Path.String()}, Binding: shop},
		{Tenant: provider.Tenant{Cluster: bob.Cluster.String(), Path: bob.Path.String()}, Binding: shop, UnansweredClaims: []string{"secrets"}},
	}, export.Workspaces)
	require.Contains(t, export.Endpoints[0], "/services/apiexport/"+ws.Cluster.String()+"/"+shop)

	watch := framework.NewProcess(t, framework.Command{Args: []string{"status", "--watch", "--interval", "200ms"}, Kubeconfig: ws.Kubeconfig})
	require.Contains(t, watch.WaitForLog(t, "unanswered: secrets"), "Lost 1, Won 2")
	store(t, bob, widgetIn("Won", "b"))
	watch.WaitForLog(t, "Lost 1, Won 3")
	watch.Stop(t)
	require.Equal(t, 2, strings.Count(watch.Log(), "Export "+shop), "it prints only what has changed")
}

func TestAProviderNeedsRightsOnlyInItsOwnWorkspace(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t).Owner(t, "pat")
	install(t, ws).Succeeds(t)
	tenant := newTenant(t, ws, market)
	store(t, tenant, bid("first", nil))

	export := decode[provider.Status](t, ws.Tender(t, "status", "-o", "json").Succeeds(t)).Exports[0]
	require.Empty(t, export.Problems)
	require.Equal(t, tenant.Cluster.String(), export.Workspaces[0].Cluster)
	bids := slices.IndexFunc(export.Resources, func(r provider.ResourceStatus) bool { return r.Resource == "bids."+market })
	require.Equal(t, map[string]int{"Deciding": 1}, export.Resources[bids].Phases)
}
