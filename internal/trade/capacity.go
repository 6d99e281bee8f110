package trade

import (
	"context"
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

// reserveTries bounds the rounds that Reserve may lose to other writers of the Bidder.
const reserveTries = 20

// Reserve holds capacity for a Bid, or returns a *Cause if there is no room. It
// can be repeated. The write is guarded by the Bidder's resourceVersion, so
// accepts that arrive together cannot overbook, on any number of replicas.
func (d *Desk) Reserve(ctx context.Context, bidder *api.Bidder, bid *api.Bid, machine market.Resources) error {
	req := workspace.RequestFor(bidder)
	kube, err := d.Client(req.Cluster)
	if err != nil {
		return err
	}
	// Within one replica, taking turns is cheaper than losing rounds, and whoever has the turn reserves for those who wait.
	own := api.Reservation{UID: bid.UID, Bid: bid.Name, CPUs: machine.CPUs, MemoryBytes: machine.MemoryBytes}
	defer d.wishes.add(req, &own)()
	release, err := d.reserving.take(ctx, req)
	if err != nil {
		return err
	}
	defer release()
	if newer, found := d.Bidders.Get(req); found {
		bidder = newer
	}
	bidder = bidder.DeepCopy()

	for try := range reserveTries {
		isLive := try > 0
		if isLive {
			if err := kube.Get(ctx, req.Key(), bidder); err != nil {
				return err
			}
		}
		held := d.Unreleased(bidder)
		if holds(held, own) {
			return nil
		}
		bidder.Status.Reservations = held
		if full := decide.Room(bidder, machine); full != nil && isLive {
			return Because(api.ReasonNoCapacity, "Bidder %q has no room: %v", bidder.Name, full)
		} else if full != nil {
			continue
		}
		addIfRoom(bidder, own)
		for _, wanted := range d.wishes.of(req) {
			addIfRoom(bidder, *wanted)
		}
		if err = kube.Status().Update(ctx, bidder); !apierrors.IsConflict(err) {
			return err
		}
	}
	return err
}

func holds(reservations []api.Reservation, wanted api.Reservation) bool {
	return slices.ContainsFunc(reservations, func(r api.Reservation) bool { return r.UID == wanted.UID })
}

func addIfRoom(bidder *api.Bidder, wanted api.Reservation) {
	machine := market.Resources{CPUs: wanted.CPUs, MemoryBytes: wanted.MemoryBytes}
	if status := &bidder.Status; !holds(status.Reservations, wanted) && decide.Room(bidder, machine) == nil {
		status.Reservations = append(status.Reservations, wanted)
		status.InUse = decide.Usage(status.Reservations)
	}
}

// Unreleased returns a Bidder's reservations without those of finished Bids. A
// stale cache is safe here, because a Bid that has finished stays so.
func (d *Desk) Unreleased(bidder *api.Bidder) []api.Reservation {
	return slices.DeleteFunc(slices.Clone(bidder.Status.Reservations), func(r api.Reservation) bool {
		bid, found := d.Bids.Get(workspace.Request{Cluster: logicalcluster.From(bidder), Name: r.Bid})
		return found && bid.UID == r.UID && bid.Finished()
	})
}
