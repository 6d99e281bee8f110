package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

const (
	kcpRequests = "tender_kcp_requests_total"
	// quietFor is longer than Tender puts off any write: a Bidder's counts wait three seconds.
	quietFor = 4 * time.Second
)

// A floor is a provider of the market's export, with its tenants and a sandbox market.
// Each has an export of its own, so no group sees another's Bids.
type floor struct {
	bench    *bench
	provider *framework.Provider
	market   *localmarket.Market
	traders  []*trading.Trader
}

// newFloor makes a floor with new workspaces. They have no Bidders yet.
func (b *bench) newFloor(ctx context.Context, workspaces int) (*floor, error) {
	var p *framework.Provider
	tenants := make([]*framework.Workspace, workspaces)
	err := each(ctx, "", workspaces+1, parallel, func(ctx context.Context, i int) (err error) {
		if i == workspaces {
			p, err = framework.CreateProvider(ctx, framework.WithExports(api.GroupName))
		} else {
			tenants[i], err = newWorkspace(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	err = each(ctx, "", workspaces, parallel, func(ctx context.Context, i int) error { return p.Bind(ctx, tenants[i]) })
	if err != nil {
		return nil, err
	}
	return b.floorOf(p, tenants)
}

func (b *bench) floorOf(p *framework.Provider, tenants []*framework.Workspace) (*floor, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f := &floor{bench: b, provider: p}
	if f.market, err = localmarket.Start(listener, localmarket.Options{}); err != nil {
		return nil, err
	}
	framework.OnClose(f.market.Close)
	for _, ws := range tenants {
		account, err := f.market.CreateAccount("", "")
		if err != nil {
			return nil, err
		}
		f.traders = append(f.traders, &trading.Trader{
			Workspace: ws, Account: account, DID: account.DID,
			Endpoint: xrpc.Address{Cluster: ws.Cluster.String(), Name: trading.BidderName}.URL(p.PublicURL),
		})
	}
	if b.server == nil {
		framework.OnClose(f.release)
	}
	return f, nil
}

// release removes finalizers that no controller is left to remove, so that the owner of a kcp which is not ours can delete the workspaces.
func (f *floor) release() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	return each(ctx, "", len(f.traders), parallel, func(ctx context.Context, i int) error {
		c, bids := f.traders[i].Client, &api.BidList{}
		faults := []error{c.List(ctx, bids), client.IgnoreNotFound(c.Patch(ctx, trading.Bidder(""), noFinalizers))}
		for _, bid := range bids.Items {
			faults = append(faults, client.IgnoreNotFound(c.Patch(ctx, &bid, noFinalizers)))
		}
		return errors.Join(faults...)
	})
}

// trader spreads items evenly over the tenants.
func (f *floor) trader(item int) *trading.Trader { return f.traders[item%len(f.traders)] }

// addBidders gives each tenant a Bidder that answers everyone, and whose Bids outlast the run unless edits say otherwise.
func (f *floor) addBidders(ctx context.Context, edits ...func(*api.BidderSpec)) error {
	return each(ctx, "", len(f.traders), parallel, func(ctx context.Context, i int) error {
		t := f.traders[i]
		bidder := trading.Bidder(t.DID, edits...)
		bidder.Spec.BidLifetime = &longLife
		if err := create(ctx, t.Client, trading.Secret(t.Account.Password())); err != nil {
			return err
		}
		return create(ctx, t.Client, bidder)
	})
}

// A session is Tender at work on a floor, with a requester to trade with it.
type session struct {
	*floor
	tender *subject
	seen   *observer
	buyer  buyer
}

// open starts Tender, and waits until it leads the shard and every Bidder is ready.
func (f *floor) open(ctx context.Context, name string) (_ *session, err error) {
	s := &session{floor: f}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.seen, err = f.observe(ctx); err != nil {
		return nil, err
	}
	if s.buyer, err = f.newBuyer(ctx); err != nil {
		return nil, err
	}
	// One requester sends what many would, so the limit on a caller's rate is lifted.
	if s.tender, err = f.bench.serveFrom(ctx, f.provider, name, "--plc-url", f.market.URL(), "--call-rate", "100000"); err != nil {
		return nil, err
	}
	return s, await(ctx, 250*time.Millisecond, func() error {
		if ready := s.seen.readyBidders(); ready < len(f.traders) {
			return fmt.Errorf("%d of %d Bidders are ready", ready, len(f.traders))
		}
		m, err := s.tender.metrics(ctx)
		if err == nil && m.sum("tender_shard_led") == 0 {
			return errors.New("tender leads no shard")
		}
		return err
	})
}

// newSession is open on a new floor whose tenants have Bidders.
func (b *bench) newSession(ctx context.Context, name string, workspaces int, edits ...func(*api.BidderSpec)) (*session, error) {
	f, err := b.newFloor(ctx, workspaces)
	if err != nil {
		return nil, err
	}
	if err := f.addBidders(ctx, edits...); err != nil {
		return nil, err
	}
	return f.open(ctx, name)
}

func (s *session) close() {
	if s.tender != nil {
		s.tender.stop()
	}
	if s.seen != nil {
		s.seen.stop()
	}
}

// settle waits until Tender has nothing more to do in kcp, and returns its metrics.
func (s *session) settle(ctx context.Context) (m metrics, err error) {
	requests, since := -1.0, time.Now()
	err = await(ctx, 250*time.Millisecond, func() error {
		if m, err = s.tender.metrics(ctx); err != nil {
			return err
		}
		if now := m.work(); now != requests || m.sum("tender_queue_depth") > 0 {
			requests, since = now, time.Now()
		}
		if time.Since(since) < quietFor {
			return errors.New("tender still sends requests to kcp")
		}
		return nil
	})
	return m, err
}

// writes counts the writes other than Events that Tender has sent to kcp, refused ones included.
func (m metrics) writes() float64 { return m.sum(kcpRequests, "verb=write") }

func (m metrics) events() float64 { return m.sum(kcpRequests, "verb=event") }

// work counts all requests but watches. Leases have a client of their own, which is not counted.
func (m metrics) work() float64 { return m.sum(kcpRequests) - m.sum(kcpRequests, "verb=watch") }

// providerClient returns an ordinary client that reaches a tenant as Tender does: through the virtual workspace, as the controller.
func (f *floor) providerClient(ctx context.Context, t *trading.Trader) (client.Client, error) {
	slice := &apisv1alpha1.APIExportEndpointSlice{}
	if err := f.provider.Client.Get(ctx, client.ObjectKey{Name: api.GroupName}, slice); err != nil {
		return nil, err
	}
	if len(slice.Status.APIExportEndpoints) != 1 {
		return nil, fmt.Errorf("the benchmark needs a kcp with one shard, and this has %d", len(slice.Status.APIExportEndpoints))
	}
	config, err := connect.Flags{Kubeconfig: f.provider.ControllerKubeconfig}.Config()
	if err != nil {
		return nil, err
	}
	config.Host = slice.Status.APIExportEndpoints[0].URL + t.Cluster.Path().RequestPath()
	config.ContentType, config.DisableCompression = "application/json", true
	c, err := connect.Client(config, api.AddToScheme)
	if err != nil {
		return nil, err
	}
	// This also gets discovery out of the way.
	return c, persist(ctx, func() error { return c.List(ctx, &api.BidList{}) })
}

func create(ctx context.Context, c client.Client, obj client.Object) error {
	return persist(ctx, func() error {
		if err := c.Create(ctx, obj); client.IgnoreAlreadyExists(err) != nil || err == nil {
			return err
		}
		return c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	})
}
