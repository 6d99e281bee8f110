// Package replicas_test runs several processes for one provider, on one shard and on two, and stops, kills and cuts off each in turn.
package replicas_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/replica"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestMain(m *testing.M) { framework.Main(m) }

func holder(lease coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func listLeases(ctx context.Context, floor *trading.Floor, kind string) ([]coordinationv1.Lease, error) {
	var list coordinationv1.LeaseList
	err := floor.Client.List(ctx, &list, client.InNamespace(installation.Namespace), client.MatchingLabels{replica.KindLabel: kind})
	return list.Items, err
}

// waitHolders waits until the Leases of a kind are held by exactly these replicas, one each, and returns them in that order.
func waitHolders(t *testing.T, floor *trading.Floor, kind string, holders ...string) []coordinationv1.Lease {
	t.Helper()
	found := make([]coordinationv1.Lease, len(holders))
	framework.Eventually(t, fmt.Sprintf("the %s Leases are held by %q", kind, holders), func(ctx context.Context) error {
		leases, err := listLeases(ctx, floor, kind)
		if err != nil {
			return err
		}
		held := map[string]coordinationv1.Lease{}
		for _, lease := range leases {
			held[holder(lease)] = lease
		}
		for i, name := range holders {
			var ok bool
			if found[i], ok = held[name]; !ok {
				return fmt.Errorf("%q holds none of %v", name, leases)
			}
		}
		if len(leases) != len(holders) {
			return fmt.Errorf("there are %d: %v", len(leases), leases)
		}
		return nil
	})
	return found
}

func get(ctx context.Context, url string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func requireGet(t *testing.T, url string, want int) string {
	t.Helper()
	status, body, err := get(t.Context(), url)
	require.NoError(t, err)
	require.Equal(t, want, status, "%s: %s", url, body)
	return body
}

// requireServed shows that some replica reconciles the trader's workspace.
func requireServed(t *testing.T, trader *trading.Trader, buyer *trading.Buyer, name string) {
	t.Helper()
	trader.Bid(t, name, buyer.Post(t))
	trader.WaitPhase(t, name, api.PhasePublished)
}
