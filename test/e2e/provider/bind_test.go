package provider

import (
	"context"
	"errors"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/test/framework"
)

func TestATenantBindsOnlyOnceItsGroupIsAllowed(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	install(t, ws, "--allow-bind", "others").Succeeds(t)
	alice := framework.NewWorkspace(t).Owner(t, "alice", "team-a")
	export := ws.Path.String() + ":" + market

	alice.Tender(t, "bind", "--yes", export).Fails(t, "you may not bind it", "--allow-bind")
	alice.Tender(t, "bind", market).Fails(t, "does not name an export")
	alice.Tender(t, "bind", ws.Path.String()+":nonesuch").Fails(t, "does not exist")

	install(t, ws, "--allow-bind", "team-a").Succeeds(t)
	answer := func(stdin string) framework.Result {
		return framework.Command{Args: []string{"bind", export, "-o", "json"}, Kubeconfig: alice.Kubeconfig, Stdin: stdin}.Run(t)
	}
	framework.Eventually(t, "kcp's authorizer learns of the group", func(ctx context.Context) error {
		_, err := binding.Bind(ctx, alice.Config, binding.Reference{Path: ws.Path, Export: market}, nil)
		return err
	})
	for _, no := range []string{"n\n", "\n", ""} {
		answer(no).Fails(t, "ALL Secrets", "until you accept its claims")
	}
	require.Empty(t, get(t, alice, &apisv1alpha1.APIBinding{ObjectMeta: named(market)}).Spec.PermissionClaims)

	answer("Yes\n").Succeeds(t)
	applied := get(t, alice, &apisv1alpha1.APIBinding{ObjectMeta: named(market)}).Status.AppliedPermissionClaims
	require.Len(t, applied, len(exportOf(t, ws, market).Spec.PermissionClaims))
	store(t, alice, bid("first", nil))

	again := answer("")
	require.False(t, decode[[]binding.Result](t, again.Succeeds(t))[0].Created)
	require.Empty(t, again.Stderr, "there is nothing left to ask")
}

func TestAWorkspaceOfOurTypeIsBornBound(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	install(t, ws).Succeeds(t)
	tenant := framework.NewWorkspace(t, framework.OfType(ws.Path, installation.WorkspaceType))
	store(t, tenant, bid("first", nil))

	// The logical cluster's name is another spelling of the provider's path.
	for _, path := range []string{ws.Path.String(), ws.Cluster.String()} {
		bound := decode[[]binding.Result](t, tenant.Tender(t, "bind", "-o", "json", path+":"+market).Succeeds(t))[0]
		require.False(t, bound.Created)
		require.NotEqual(t, market, bound.Binding)
		require.NotEmpty(t, bound.Claims)
		require.Equal(t, bound.Claims, binding.InState(bound.Claims, binding.Accepted))
	}
}

func TestBindAnswersLaterClaimsAndKeepsRejections(t *testing.T) {
	t.Parallel()
	ws, rival := framework.NewWorkspace(t), framework.NewWorkspace(t)
	// The rival goes first, so that kcp's authorizer knows of its grant once it knows of the other.
	publish(t, rival, crd("Widget", size), "--allow-bind", "team-b").Succeeds(t)
	publish(t, ws, crd("Widget", size), "--claim", "secrets", "--allow-bind", "team-b").Succeeds(t)
	tenant := framework.NewWorkspace(t).Owner(t, "bob", "team-b")
	framework.Eventually(t, "bob binds by the logical cluster's name", func(ctx context.Context) error {
		_, err := binding.Bind(ctx, tenant.Config, binding.Reference{Path: ws.Cluster.Path(), Export: shop}, binding.AcceptAll)
		return err
	})
	bound := &apisv1alpha1.APIBinding{ObjectMeta: named(shop)}
	edit(t, tenant, bound, func(b *apisv1alpha1.APIBinding) { b.Spec.PermissionClaims[0].State = apisv1alpha1.ClaimRejected })

	require.Contains(t, publish(t, ws, crd("Widget", size), "--claim", "configmaps").Succeeds(t), "new claims, for tenants to accept with `tender bind`: configmaps")
	framework.WaitFor(t, tenant.Client, bound, "the new claim", func(b *apisv1alpha1.APIBinding) bool { return len(b.Status.ExportPermissionClaims) == 2 })
	export := binding.Reference{Path: ws.Path, Export: shop}
	result, err := binding.Bind(patient(t), tenant.Config, export, func(_ context.Context, _ binding.Reference, claims []binding.Claim) (bool, error) {
		if len(claims) != 1 || claims[0].Resource != "configmaps" {
			return false, errors.New("asked about more than the new claim")
		}
		return true, nil
	})
	require.NoError(t, err)
	require.Equal(t, shop, result.Binding)
	require.Equal(t, "secrets", binding.InState(result.Claims, binding.Rejected)[0].Resource)
	require.Equal(t, "configmaps", binding.InState(result.Claims, binding.Accepted)[0].Resource)

	// An export of the same name elsewhere is not the one that is bound, and its Widgets collide.
	tenant.Tender(t, "bind", rival.Path.String()+":"+shop).Fails(t, "kubectl delete apibinding "+shop+"-")
}
