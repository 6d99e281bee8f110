package bidder

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/kcp-dev/logicalcluster/v3"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// maxDeclined is how many declined Bids a workspace keeps. They have a limit of
	// their own, so that requesters who are turned away cannot crowd out the rest.
	maxDeclined = 200
	// rememberedDeletions bounds the memory of Bids that went while their RFP was still fresh.
	rememberedDeletions = 20_000
	// arrivalPatience is how long a created Bid is counted while the cache has not shown it.
	arrivalPatience = time.Minute
)

// intake bounds the Bids that the market can cause in each workspace.
type intake struct {
	made    workspace.Index[*api.Bid] // By class.
	maxBids int
	deleted *lru.Cache[workspace.Request, struct{}]

	mu sync.Mutex
	// coming holds the Bids that were admitted and are not in the cache yet.
	coming map[logicalcluster.Name]map[string]arrival
}

type arrival struct {
	declined bool
	at       time.Time
}

func class(declined bool) string {
	if declined {
		return "declined"
	}
	return "answered"
}

func newIntake(desk *trade.Desk) *intake {
	deleted, _ := lru.New[workspace.Request, struct{}](rememberedDeletions) // It fails only for a size below 1.
	in := &intake{maxBids: desk.Options.MaxBids, deleted: deleted, coming: map[logicalcluster.Name]map[string]arrival{}}
	in.made = desk.Bids.AddIndex(func(bid *api.Bid) []string {
		if bid.Labels[api.BidderLabel] == "" {
			return nil
		}
		return []string{class(isDeclined(bid.Spec))}
	})
	desk.Bids.OnChange(func(before, after *api.Bid) {
		switch {
		case before == nil:
			in.arrived(workspace.RequestFor(after))
		case after == nil && before.Labels[api.BidderLabel] != "" && time.Since(before.CreationTimestamp.Time) < 2*decide.Freshness:
			in.deleted.Add(workspace.RequestFor(before), struct{}{})
		}
	})
	return in
}

func (in *intake) wasDeleted(bid workspace.Request) bool { return in.deleted.Contains(bid) }

// hasRoom returns the refusal if a workspace cannot take one more Bid.
func (in *intake) hasRoom(cluster logicalcluster.Name, declined bool) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.check(cluster, declined)
}

func (in *intake) check(cluster logicalcluster.Name, declined bool) error {
	count, limit := in.made.Count(cluster, class(declined)), in.maxBids
	if declined {
		limit = min(limit, maxDeclined)
	}
	for name, coming := range in.coming[cluster] {
		if time.Since(coming.at) > arrivalPatience {
			delete(in.coming[cluster], name)
		} else if coming.declined == declined {
			count++
		}
	}
	if count >= limit {
		return xrpc.RateLimited(time.Minute, "the Bidder's workspace has reached its limit of %d %s RFPs", limit, class(declined))
	}
	return nil
}

// admit counts a Bid from before its write, so that calls that arrive together cannot pass the limit.
func (in *intake) admit(bid workspace.Request, declined bool) (settle func(created bool), err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if _, repeated := in.coming[bid.Cluster][bid.Name]; repeated {
		return func(bool) {}, nil
	}
	if err := in.check(bid.Cluster, declined); err != nil {
		return nil, err
	}
	if in.coming[bid.Cluster] == nil {
		in.coming[bid.Cluster] = map[string]arrival{}
	}
	in.coming[bid.Cluster][bid.Name] = arrival{declined, time.Now()}
	return func(created bool) {
		if !created {
			in.arrived(bid)
		}
	}, nil
}

func (in *intake) arrived(bid workspace.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.coming[bid.Cluster], bid.Name)
	if len(in.coming[bid.Cluster]) == 0 {
		delete(in.coming, bid.Cluster)
	}
}
