package ordeal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// A Script is what the requester and the tenant do in one kind of life.
type Script struct {
	Name  string
	steps []func(*life, context.Context) error
}

func script(name string, steps ...func(*life, context.Context) error) *Script {
	return &Script{name, append(steps, (*life).awaitDeletion)}
}

// The kinds of life. Each ends when its TTL has deleted the Bid.
var (
	// Winning is made by Tender, wins, reports its machine, and is ended by the requester.
	Winning = script("winning", (*life).submitRFP, (*life).awaitOffer, (*life).accept, (*life).startMachine, (*life).endContract)
	// Quitting is made by hand, wins, and is ended by the tenant, who deletes the ComputeVM.
	Quitting = script("quitting", (*life).applyBid, (*life).awaitOffer, (*life).accept, (*life).deleteMachine)
	// Losing is made by Tender, and a rival is accepted.
	Losing = script("losing", (*life).submitRFP, (*life).awaitOffer, (*life).acceptRival)
	// Expiring is made by hand, and nobody is accepted.
	Expiring = script("expiring", (*life).applyBid, (*life).awaitOffer, (*life).bringDeadlineNear)

	Scripts = []*Script{Winning, Quitting, Losing, Expiring}
)

// anHour is a lifetime that no fault outlasts.
var anHour = metav1.Duration{Duration: time.Hour}

func (l *life) meta() metav1.ObjectMeta { return metav1.ObjectMeta{Name: l.name} }

// submitRFP calls again only while there is no Bid, as there is no life to judge without one.
func (l *life) submitRFP(ctx context.Context) error {
	return l.persist(ctx, "the Bid was made", func(ctx context.Context) error {
		if l.call(ctx, "submitRfp", func(ctx context.Context) (*requester.Reply, error) {
			return l.buyer.SubmitRFP(ctx, l.trader.Endpoint, l.rfp)
		}) {
			return nil
		}
		pause(ctx, time.Second) // Calls without a pause would use up the Bidder's allowance while kcp is down.
		return l.trader.Client.Get(ctx, client.ObjectKey{Name: l.name}, &api.Bid{})
	})
}

func (l *life) applyBid(ctx context.Context) error {
	return l.persist(ctx, "the Bid was applied", func(ctx context.Context) error {
		bid := trading.Bid(l.name, l.rfp, func(spec *api.BidSpec) { spec.TTLSecondsAfterFinished = new(int32(ttlSeconds)) })
		return client.IgnoreAlreadyExists(l.trader.Client.Create(ctx, bid))
	})
}

func (l *life) awaitOffer(ctx context.Context) error {
	err := l.until(ctx, "the requester had the bid", func() bool { return len(l.buyer.Bids(l.rfp)) > 0 })
	if err == nil {
		l.offer = l.buyer.Bids(l.rfp)[0]
	}
	return err
}

// accept calls once, as the reference requester does. If that fails, the Bidder has to find the accept by itself.
func (l *life) accept(ctx context.Context) error {
	accept, err := l.buyer.WriteAccept(ctx, l.rfp, l.offer.Ref(), requester.AcceptOptions{})
	if err != nil {
		return err
	}
	var output market.SubmitAcceptOutput
	if l.call(ctx, "submitAccept", func(ctx context.Context) (*requester.Reply, error) {
		reply, err := l.buyer.SubmitAccept(ctx, l.offer.Fields.SubmitAccept, accept.Ref())
		if err == nil {
			_ = reply.Decode(&output) // A refusal is judged by its status, and a bad body by the receipt's check.
		}
		return reply, err
	}) {
		l.receipt = market.Ref{URI: output.URI, CID: output.CID}
	} else {
		l.stage.polledWins.Add(1)
		err = l.until(ctx, "there was a receipt", func() bool {
			record, found := l.trader.Account.Record(market.NSIDReceipt, l.name)
			l.receipt = market.Ref{URI: record.URI, CID: record.CID}
			return found
		})
	}
	if err != nil {
		return err
	}
	if err := l.persist(ctx, "the receipt held", func(ctx context.Context) error {
		_, err := l.buyer.VerifyReceipt(ctx, l.receipt, accept)
		return err
	}); err != nil {
		return err
	}
	return l.until(ctx, "the Bid named its ComputeVM", func() bool { return l.bid != nil && l.bid.Status.ComputeVM != "" })
}

func (l *life) startMachine(ctx context.Context) error {
	running := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Running","address":"machine.test"}}`))
	if err := l.persist(ctx, "the machine ran", func(ctx context.Context) error {
		return l.trader.Client.Status().Patch(ctx, &api.ComputeVM{ObjectMeta: l.meta()}, running)
	}); err != nil {
		return err
	}
	return l.until(ctx, "the requester heard of the machine", func() bool { return len(l.buyer.Events(l.receipt)) >= 2 })
}

// endContract calls once, like accept.
func (l *life) endContract(ctx context.Context) error {
	event, err := l.buyer.WriteEnd(ctx, l.receipt, requester.Signed)
	if err == nil {
		l.call(ctx, "submitEvent", func(ctx context.Context) (*requester.Reply, error) {
			return l.buyer.SubmitEvent(ctx, l.trader.Endpoint, event)
		})
	}
	return err
}

func (l *life) deleteMachine(ctx context.Context) error {
	return l.persist(ctx, "the machine was deleted", func(ctx context.Context) error {
		return l.unlessOver(l.trader.Client.Delete(ctx, &api.ComputeVM{ObjectMeta: l.meta()}))
	})
}

// unlessOver excuses a 404 only if the Bid's history does: a kcp that is starting answers that for what exists.
func (l *life) unlessOver(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bid != nil && (l.isGone || l.bid.Finished()) {
		return client.IgnoreNotFound(err)
	}
	return err
}

func (l *life) acceptRival(ctx context.Context) error {
	const rival = "did:plc:rivalrivalrivalrivalriva"
	bid := market.Ref{URI: market.URI(rival, market.NSIDBid, market.BidKey(rival, l.rfp)), CID: l.rfp.CID}
	_, err := l.buyer.WriteAccept(ctx, l.rfp, bid, requester.AcceptOptions{})
	return err
}

// bringDeadlineNear comes after the offer, so that no fault decides whether the bid goes out in time.
func (l *life) bringDeadlineNear(ctx context.Context) error {
	return l.persist(ctx, "the deadline was moved", func(ctx context.Context) error {
		patch := fmt.Appendf(nil, `{"spec":{"expiresAt":%q}}`, api.NewTimestamp(time.Now().Add(time.Second)))
		return l.unlessOver(l.trader.Client.Patch(ctx, &api.Bid{ObjectMeta: l.meta()}, client.RawPatch(types.MergePatchType, patch)))
	})
}

func (l *life) awaitDeletion(ctx context.Context) error {
	if err := l.until(ctx, "the Bid and its ComputeVM were gone", func() bool {
		for _, exists := range l.machines {
			if exists {
				return false
			}
		}
		return l.isGone
	}); err != nil {
		return err
	}
	return l.persist(ctx, "its capacity was free", func(ctx context.Context) error {
		var bidder api.Bidder
		if err := l.trader.Client.Get(ctx, client.ObjectKey{Name: trading.BidderName}, &bidder); err != nil {
			return err
		}
		if slices.ContainsFunc(bidder.Status.Reservations, func(r api.Reservation) bool { return r.Bid == l.name }) {
			return errors.New("it is still reserved")
		}
		return nil
	})
}
