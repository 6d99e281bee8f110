package main

import (
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
)

// A specimen is one real Bid that Tender made and lost, as it was in each phase.
// Copies of it give the bare baselines and the held Bids their true size.
type specimen struct{ published, lost *api.Bid }

// takeSpecimen runs one auction. The first of a run is kept.
func (s *session) takeSpecimen(ctx context.Context, into *specimen) error {
	if into.lost != nil {
		return nil
	}
	o, err := s.buyer.ask(ctx, s.trader(0))
	if err != nil {
		return err
	}
	if _, err := s.seen.await(ctx, o.bid, api.PhasePublished); err != nil {
		return err
	}
	into.published, _ = s.seen.bids.Get(o.bid)
	if _, err := s.buyer.turnDown(ctx, o); err != nil {
		return err
	}
	if _, err := s.seen.await(ctx, o.bid, api.PhaseLost); err != nil {
		return err
	}
	into.lost, _ = s.seen.bids.Get(o.bid)
	return nil
}

// newBid returns the specimen as Tender created it, but for another account and RFP.
func (s *specimen) newBid(did string, rfp market.Ref) *api.Bid {
	bid := &api.Bid{
		ObjectMeta: metav1.ObjectMeta{
			Name:        market.BidKey(did, rfp),
			Labels:      maps.Clone(s.lost.Labels),
			Annotations: map[string]string{api.SeenAtAnnotation: s.lost.Annotations[api.SeenAtAnnotation]},
			Finalizers:  []string{api.BidFinalizer},
		},
		Spec: *s.lost.Spec.DeepCopy(),
	}
	bid.Spec.RFP, bid.Spec.Requester = api.RecordRef(rfp), rfp.Repo()
	return bid
}

// statusLike returns the status of one of the specimen's phases, for a Bid from newBid.
func statusLike(phase, bid *api.Bid, did string) api.BidStatus {
	status := *phase.Status.DeepCopy()
	status.Bid.URI = market.URI(did, market.NSIDBid, bid.Name)
	return status
}

// numberedRFP names an RFP that was never posted, with a key as long as a real one's.
func (s *specimen) numberedRFP(n int) market.Ref {
	return market.Ref{URI: market.URI(s.lost.Spec.Requester, market.NSIDRFP, fmt.Sprintf("%013d", n)), CID: s.lost.Spec.RFP.CID}
}
