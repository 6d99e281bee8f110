package sandbox

import (
	"context"
	"fmt"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
)

const (
	contractsRoute = "/market/contracts"
	endRoute       = "/market/end"
)

// Ended names the Bid whose contract was ended.
type Ended struct {
	Tenant string `json:"tenant"`
	Bid    string `json:"bid"`
}

// EndContract has the requester of the sandbox in dir end the contract of a Bid, given its name or its RFP's URI.
func EndContract(ctx context.Context, dir, bidOrRFP string) (Ended, error) {
	return call[Ended](ctx, dir, endRoute, bidOrRFP)
}

// Contracts names the Bids whose contracts are running in the sandbox in dir.
func Contracts(ctx context.Context, dir string) ([]string, error) {
	return call[[]string](ctx, dir, contractsRoute, struct{}{})
}

type tenantBid struct {
	tenant string
	*socialweb.Bid
}

func (b tenantBid) running() bool {
	return b.Status.Phase == socialweb.PhaseWon && b.Status.Receipt != nil && b.Status.Accept != nil && b.Status.Terminated == nil
}

// bids lists every tenant's Bids. The requester keeps no memory across restarts, so its contracts are found there.
func (m *marketPeer) bids(ctx context.Context) ([]tenantBid, error) {
	var all []tenantBid
	for _, t := range m.sandbox.tenants {
		c, err := marketClient(t)
		if err != nil {
			return nil, err
		}
		var bids socialweb.BidList
		if err := c.List(ctx, &bids); err != nil {
			return nil, fmt.Errorf("listing %s's Bids: %w", t.name, err)
		}
		for i := range bids.Items {
			all = append(all, tenantBid{t.name, &bids.Items[i]})
		}
	}
	return all, nil
}

func (m *marketPeer) contractNames(ctx context.Context, _ struct{}) (names []string, err error) {
	bids, err := m.bids(ctx)
	for _, bid := range bids {
		if bid.running() {
			names = append(names, bid.Name)
		}
	}
	return names, err
}

func (m *marketPeer) endContract(ctx context.Context, bidOrRFP string) (Ended, error) {
	bids, err := m.bids(ctx)
	if err != nil {
		return Ended{}, err
	}
	var running []tenantBid
	whyNot := fmt.Errorf("no Bid has the name or RFP %.200q: see `kubectl get bids`", bidOrRFP)
	for _, bid := range bids {
		switch {
		case bid.Name != bidOrRFP && bid.Spec.RFP.URI != bidOrRFP:
		case bid.running():
			running = append(running, bid)
		case bid.Status.Terminated != nil:
			whyNot = fmt.Errorf("the contract of %s's Bid %s has ended already", bid.tenant, bid.Name)
		default:
			whyNot = fmt.Errorf("%s's Bid %s has no contract: it is %s", bid.tenant, bid.Name, bid.Status.Phase)
		}
	}
	switch len(running) {
	case 0:
		return Ended{}, whyNot
	case 1:
		return Ended{Tenant: running[0].tenant, Bid: running[0].Name}, m.end(ctx, running[0].Bid)
	}
	return Ended{}, fmt.Errorf("several tenants have a contract under that name: give the RFP instead, such as %s", running[0].Spec.RFP.URI)
}

func (m *marketPeer) end(ctx context.Context, bid *socialweb.Bid) error {
	accept, err := m.requester.Network().Fetch(ctx, market.Ref(*bid.Status.Accept))
	if err != nil {
		return fmt.Errorf("reading the accept: %w", err)
	}
	contract, err := m.requester.VerifyReceipt(ctx, market.Ref(*bid.Status.Receipt), accept)
	if err != nil {
		return err
	}
	_, err = m.requester.End(ctx, contract)
	return err
}
