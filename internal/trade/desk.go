// Package trade holds what the Bid and Bidder controllers share: the caches,
// the tenants' accounts on the market, and the Bidders' capacity.
package trade

import (
	"cmp"
	"context"
	"fmt"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/workspace"
)

// Desk is the process's place on the market, from which it trades for every tenant.
type Desk struct {
	*workspace.Manager
	Options service.MarketOptions
	Network *network.Network

	Bids    *workspace.Cache[*api.Bid]
	Bidders *workspace.Cache[*api.Bidder]
	Secrets *workspace.Cache[*metav1.PartialObjectMetadata]
	// BidsByRFP finds Bids by their RFP's URI.
	BidsByRFP workspace.Index[*api.Bid]

	publicURL string
	keys      *keys
	accounts  accounts
	reserving turns
	wishes    wishes
	onTrouble func(workspace.Request)
}

// NewDesk declares the shared caches, and serves the issuer's DID document.
func NewDesk(m *workspace.Manager, env *service.Env) (*Desk, error) {
	d := &Desk{
		Manager:   m,
		Options:   env.Market,
		Bids:      workspace.Watch(m, &api.Bid{}, "bids", meta.RESTScopeRoot),
		Bidders:   workspace.Watch(m, &api.Bidder{}, "bidders", meta.RESTScopeRoot),
		Secrets:   workspace.WatchMetadata(m, &corev1.Secret{}, "secrets", meta.RESTScopeNamespace),
		publicURL: env.PublicURL,
	}
	d.BidsByRFP = d.Bids.AddIndex(func(bid *api.Bid) []string { return []string{bid.Spec.RFP.URI} })
	d.Bidders.OnChange(func(before, after *api.Bidder) {
		if after == nil {
			d.accounts.forget(workspace.RequestFor(before))
		}
	})

	var err error
	if d.Network, err = network.New(network.Options{Guard: env.Egress, PLCURL: env.Market.PLCURL}); err != nil {
		return nil, fmt.Errorf("--plc-url: %w", err)
	}
	if d.keys, err = newKeys(env.Config, env.PublicURL); err != nil {
		return nil, err
	}
	m.Go(d.keys.follow)
	env.Handle(market.DIDDocumentPath, d.keys.issuer)
	env.ReadyWhen(d.keys.ready)
	return d, nil
}

// ForTenant charges the market requests made under ctx to one workspace.
func ForTenant(ctx context.Context, cluster logicalcluster.Name) context.Context {
	return egress.WithTenant(ctx, cluster.String())
}

// Endpoint is the URL at which requesters call a Bidder.
func (d *Desk) Endpoint(bidder *api.Bidder) string {
	return xrpc.Address{Cluster: logicalcluster.From(bidder).String(), Name: bidder.Name}.URL(d.publicURL)
}

// BidderOf returns the Bidder that a Bid belongs to, or why there is none.
func (d *Desk) BidderOf(bid *api.Bid) (*api.Bidder, *Cause) {
	// A Bid that another implementation published has that one's own name in claimedBy.
	claimed := bid.Status.PublishedSpec != "" && bid.Status.ClaimedBy != ""
	req := workspace.Request{Cluster: logicalcluster.From(bid), Name: bid.Spec.Provider}
	if claimed {
		req.Name = bid.Status.ClaimedBy
	}
	if bidder, found := d.Bidders.Get(req); found {
		return bidder, nil
	}
	if _, cause := d.Bidders.Unreadable(req); cause != nil {
		return nil, Because(api.ReasonBidderNotReady, "Bidder %q cannot be read: %v", req.Name, cause)
	}
	switch all := d.Bidders.List(req.Cluster); {
	case claimed:
		return nil, Because(api.ReasonBidderNotFound, "Bidder %q is gone", req.Name)
	case len(all) == 1:
		return all[0], nil
	case len(all) == 0:
		return nil, Because(api.ReasonBidderNotFound, "this workspace has no Bidder: create one")
	default:
		return nil, Because(api.ReasonBidderNotFound, "none of this workspace's %d Bidders is named %.64q: name one in spec.provider", len(all), req.Name)
	}
}

// NotReady returns why a Bidder cannot make new bids, or nil.
func NotReady(bidder *api.Bidder) *Cause {
	ready := meta.FindStatusCondition(bidder.Status.Conditions, api.ConditionReady)
	switch {
	case bidder.DeletionTimestamp != nil:
		return Because(api.ReasonBidderNotReady, "Bidder %q is being deleted", bidder.Name)
	case ready == nil:
		return Because(api.ReasonBidderNotReady, "Bidder %q has not logged in yet", bidder.Name)
	case ready.Status != metav1.ConditionTrue:
		return Because(api.ReasonBidderNotReady, "Bidder %q is not ready: %s", bidder.Name, cmp.Or(ready.Message, ready.Reason))
	}
	return nil
}

// OnTrouble sets what ReportTrouble calls.
func (d *Desk) OnTrouble(handler func(bidder workspace.Request)) { d.onTrouble = handler }

// ReportTrouble asks for a check of a Bidder whose PDS has just failed. If the
// fault lasts, the Bidder turns unready, and its Bids wait instead of each trying.
func (d *Desk) ReportTrouble(bidder *api.Bidder) { d.onTrouble(workspace.RequestFor(bidder)) }
