// Package shards_test runs one provider on a kcp with two shards behind the front proxy.
package shards_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
)

// stuckCalls is how many market calls are left waiting on the frozen shard.
const stuckCalls = 8

func TestMain(m *testing.M) { framework.Main(m) }

// A sharded kcp is costly to start, so this is one story in which each step builds on the last.
func TestTwoShards(t *testing.T) {
	server := framework.NewKCP(t, 2)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	pds, err := localmarket.Start(listener, localmarket.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { pds.Close() })
	account, err := pds.CreateAccount("", "")
	require.NoError(t, err)
	buyer, err := requester.StartLocal(t.Context(), pds, account, requester.Options{CallTimeout: framework.Patience})
	require.NoError(t, err)
	t.Cleanup(func() { buyer.Close() })

	provider := framework.NewProvider(t, framework.On(server), framework.OnShard(0), framework.WithExports(socialweb.GroupName))
	near := newSeller(t, provider.NewTenant(t, framework.OnShard(0)), pds, buyer)
	replica := provider.Run(t, "--plc-url", pds.URL())
	// The second shard gets its first tenant while the provider runs.
	far := newSeller(t, provider.NewTenant(t, framework.OnShard(1)), pds, buyer)
	farShard := server.Shards[1]
	step := func(name string, f func(*testing.T)) {
		if !t.Run(name, f) {
			t.FailNow()
		}
	}

	step("each tenant is on its own shard only", func(t *testing.T) {
		require.NoError(t, near.readFrom(t, server.Shards[0]))
		require.Error(t, near.readFrom(t, farShard))
		require.NoError(t, far.readFrom(t, farShard))
		require.Error(t, far.readFrom(t, server.Shards[0]))
	})

	step("market calls find the tenants of both shards", func(t *testing.T) {
		near.wins(t)
		far.wins(t)
	})

	step("a frozen shard does not hold up the other", func(t *testing.T) {
		endpoint := far.endpoint(t)
		require.NoError(t, farShard.Freeze())
		defer func() { require.NoError(t, farShard.Thaw()) }()
		var stuck sync.WaitGroup
		defer stuck.Wait()
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		for range stuckCalls {
			rfp, err := buyer.PostRFP(ctx, requester.RFPOptions{})
			require.NoError(t, err)
			stuck.Go(func() { _, _ = buyer.SubmitRFP(ctx, endpoint, rfp.Ref()) }) // Any outcome will do.
		}
		near.wins(t)
		require.NoError(t, replica.Ready(t.Context()))
	})
	step("service resumes after the thaw", far.wins)

	step("a provider that starts while a shard is down serves the other", func(t *testing.T) {
		farShard.Kill()
		replica.Stop(t)
		replica.Start(t)
		near.wins(t)
	})

	step("service resumes when that shard returns", func(t *testing.T) {
		require.NoError(t, farShard.Start(t.Context()))
		far.wins(t)
	})
}

// A seller is a tenant whose Bidder answers the buyer.
type seller struct {
	*framework.Workspace
	buyer *requester.Requester
}

func newSeller(t *testing.T, ws *framework.Workspace, pds *localmarket.Market, buyer *requester.Requester) seller {
	t.Helper()
	account, err := pds.CreateAccount("", "")
	require.NoError(t, err)
	require.NoError(t, ws.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "account"},
		StringData: map[string]string{"password": account.Password()},
	}))
	require.NoError(t, ws.Client.Create(t.Context(), &socialweb.Bidder{
		ObjectMeta: metav1.ObjectMeta{Name: "default"},
		Spec: socialweb.BidderSpec{
			Account: socialweb.Account{Identifier: account.DID, PasswordSecretRef: socialweb.SecretKeyRef{Name: "account"}},
			Scope:   socialweb.Scope{Mode: socialweb.ScopeEveryone},
		},
	}))
	return seller{ws, buyer}
}

// readFrom asks one shard, not the proxy, for the seller's Bidders.
func (s seller) readFrom(t *testing.T, shard *kcp.Component) error {
	t.Helper()
	cfg := rest.CopyConfig(s.Config)
	cfg.Host = shard.URL
	c, err := connect.Client(connect.In(cfg, s.Cluster.Path()), socialweb.AddToScheme)
	require.NoError(t, err)
	return c.List(t.Context(), &socialweb.BidderList{})
}

func (s seller) endpoint(t *testing.T) string {
	t.Helper()
	bidder := &socialweb.Bidder{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	return framework.WaitFor(t, s.Client, bidder, "is on the market", func(b *socialweb.Bidder) bool {
		return meta.IsStatusConditionTrue(b.Status.Conditions, socialweb.ConditionOffering)
	}).Status.Endpoint
}

// wins takes the seller through a contract, which needs each of the market's calls to find it.
func (s seller) wins(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*framework.Patience)
	defer cancel()
	endpoint := s.endpoint(t)
	rfp, err := s.buyer.PostRFP(ctx, requester.RFPOptions{})
	require.NoError(t, err)
	// The provider may still be finding its way back to a shard.
	framework.Eventually(t, "the Bidder takes the RFP", func(ctx context.Context) error {
		reply, err := s.buyer.SubmitRFP(ctx, endpoint, rfp.Ref())
		if err != nil {
			return err
		}
		return reply.Decode(&market.SubmitRFPOutput{})
	})
	bids, err := s.buyer.WaitForBids(ctx, rfp.Ref(), 1)
	require.NoError(t, err)
	contract, err := s.buyer.Accept(ctx, bids[0], requester.AcceptOptions{})
	require.NoError(t, err)
	s.awaitBid(t, rfp.Ref(), "has a machine", func(status socialweb.BidStatus) bool { return status.ComputeVM != "" })
	_, err = s.buyer.End(ctx, contract)
	require.NoError(t, err)
	s.awaitBid(t, rfp.Ref(), "has finished", func(status socialweb.BidStatus) bool { return status.Timings.FinishedAt != "" })
}

func (s seller) awaitBid(t *testing.T, rfp market.Ref, what string, done func(socialweb.BidStatus) bool) {
	t.Helper()
	framework.Eventually(t, "the won Bid "+what, func(ctx context.Context) error {
		var bids socialweb.BidList
		if err := s.Client.List(ctx, &bids); err != nil {
			return err
		}
		for _, bid := range bids.Items {
			if bid.Spec.RFP.URI != rfp.URI {
				continue
			}
			if bid.Status.Phase == socialweb.PhaseWon && done(bid.Status) {
				return nil
			}
			return fmt.Errorf("its status is %+v", bid.Status)
		}
		return fmt.Errorf("there is no Bid on %s", rfp.URI)
	})
}
