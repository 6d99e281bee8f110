package bidder

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	listeners          = 32
	listenersPerTenant = 4
	// overheardBacklog is how many RFPs may wait for one workspace, and overheardPerRequester
	// how many of those may be one requester's. Further ones are dropped.
	overheardBacklog      = 1000
	overheardPerRequester = 300
	considerTimeout       = 30 * time.Second
	// Nobody sends an overheard RFP again, so one that meets an outage gets more tries, while its auction may still run.
	overheardTries = 4
	overheardPause = 2 * time.Second
)

var overheardDropped = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "tender_firehose_rfps_dropped_total",
	Help: "RFPs from the firehose that found a workspace's backlog full.",
})

// Listener puts the firehose's RFPs before every Bidder, tenant by tenant.
type Listener struct {
	controller *Controller
	pool       *fair.Pool[logicalcluster.Name, overheardRFP]

	mu sync.Mutex
	// backlog counts an RFP until its last try.
	backlog map[backlogKey]int
}

type overheardRFP struct {
	bidder workspace.Request
	rfp    market.Ref
	tries  int
}

// backlogKey has no requester for a workspace's whole backlog.
type backlogKey struct {
	cluster   logicalcluster.Name
	requester string
}

// NewListener returns a Listener that runs with the controller.
func (c *Controller) NewListener() *Listener {
	pool := fair.NewPool[logicalcluster.Name, overheardRFP](listeners, listenersPerTenant)
	l := &Listener{controller: c, pool: pool, backlog: map[backlogKey]int{}}
	c.Go(func(ctx context.Context) {
		pool.Run(ctx, func(_ logicalcluster.Name, item overheardRFP) { l.done(item, isOutage(l.consider(ctx, item))) })
	})
	return l
}

// Overhear takes an RFP from the firehose, and returns at once. Every replica hears
// every RFP; the Bid's name makes sure that a Bidder still makes only one.
func (l *Listener) Overhear(rfp market.Ref) {
	bidders := l.controller.Bidders.All()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, bidder := range bidders {
		// The status only spares work here: the account is asked for before anything is done.
		if !wantsOffering(bidder) || isKnownUnready(bidder) || (bidder.Status.DID != "" && decide.Excludes(bidder.Spec, bidder.Status.DID, rfp.Repo())) {
			continue
		}
		item := overheardRFP{bidder: workspace.RequestFor(bidder), rfp: rfp}
		cluster := item.bidder.Cluster
		if l.backlog[backlogKey{cluster, ""}] >= overheardBacklog || l.backlog[backlogKey{cluster, rfp.Repo()}] >= overheardPerRequester {
			overheardDropped.Inc()
			continue
		}
		l.count(item, 1)
		l.pool.Add(cluster, fair.Urgent, item)
	}
}

func (l *Listener) count(item overheardRFP, change int) {
	for _, key := range []backlogKey{{item.bidder.Cluster, ""}, {item.bidder.Cluster, item.rfp.Repo()}} {
		if l.backlog[key] += change; l.backlog[key] == 0 {
			delete(l.backlog, key)
		}
	}
}

// done follows each try. An RFP that is to be tried again keeps its place in the backlog.
func (l *Listener) done(item overheardRFP, again bool) {
	if item.tries++; again && item.tries < overheardTries {
		time.AfterFunc(overheardPause<<(item.tries-1), func() { l.pool.Add(item.bidder.Cluster, fair.Background, item) })
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(item, -1)
}

func (l *Listener) consider(ctx context.Context, item overheardRFP) error {
	bidder, found := l.controller.Bidders.Get(item.bidder)
	if !found {
		return nil
	}
	ctx, cancel := context.WithTimeout(trade.ForTenant(ctx, item.bidder.Cluster), considerTimeout)
	defer cancel()
	_, err := l.controller.consider(ctx, bidder, item.rfp, overheard)
	if err != nil {
		log.FromContext(ctx).V(1).Info("No bid on an overheard RFP", "workspace", item.bidder.Cluster, "bidder", item.bidder.Name, "cause", err.Error())
	}
	return err
}

// isOutage reports whether a caller would have been told to try again.
func isOutage(err error) bool {
	if err == nil {
		return false
	}
	refusal, _ := trade.Refusal(err)
	return refusal.Status == http.StatusServiceUnavailable
}
