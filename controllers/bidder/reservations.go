package bidder

import (
	"context"

	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

// reservations returns those whose Bids exist and have not finished. Another
// replica may reserve for a Bid that this cache lacks, so a miss is checked in kcp.
func (c *Controller) reservations(ctx context.Context, kube client.Client, bidder *api.Bidder, bids []*api.Bid) ([]api.Reservation, error) {
	var kept []api.Reservation
	for _, reservation := range c.Unreleased(bidder) {
		req := workspace.Request{Cluster: logicalcluster.From(bidder), Name: reservation.Bid}
		if bid, _ := c.Bids.Unreadable(req); bid == nil || bid.UID != reservation.UID {
			live := &metav1.PartialObjectMetadata{}
			live.SetGroupVersionKind(api.GroupVersion.WithKind("Bid"))
			if err := kube.Get(ctx, req.Key(), live); client.IgnoreNotFound(err) != nil {
				return nil, err
			} else if live.UID != reservation.UID {
				continue
			}
		}
		kept = append(kept, reservation)
	}
	return restoreReservations(ctx, kube, kept, bids)
}

// restoreReservations adds those of running contracts that lack one, as they do
// once their Bidder has been made anew. Their machines would be booked twice otherwise.
func restoreReservations(ctx context.Context, kube client.Reader, held []api.Reservation, bids []*api.Bid) ([]api.Reservation, error) {
	reserved := sets.New[types.UID]()
	for _, reservation := range held {
		reserved.Insert(reservation.UID)
	}
	for _, bid := range bids {
		if !bid.Running() || bid.Status.ComputeVM == "" || reserved.Has(bid.UID) {
			continue
		}
		var machine api.ComputeVM
		if err := kube.Get(ctx, client.ObjectKey{Name: bid.Status.ComputeVM}, &machine); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if metav1.IsControlledBy(&machine, bid) {
			held = append(held, api.Reservation{UID: bid.UID, Bid: bid.Name, CPUs: machine.Spec.CPUs, MemoryBytes: max(machine.Spec.Memory.Value(), 0)})
		}
	}
	return held, nil
}
