package bid

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

var (
	register = promauto.With(metrics.Registry)
	seconds  = []float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}

	bidsHeld = register.NewGaugeVec(prometheus.GaugeOpts{
		Name: "tender_bids",
		Help: "Bids in all workspaces, by phase. Every replica counts them all.",
	}, []string{"phase"})
	phasesEntered = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_bid_transitions_total",
		Help: "Times that this replica moved a Bid into a phase.",
	}, []string{"phase"})
	timeToSubmit = register.NewHistogram(prometheus.HistogramOpts{
		Name:    "tender_rfp_to_submit_seconds",
		Help:    "Time from an RFP's arrival until the requester took the bid at the first try, for Bids that needed no person.",
		Buckets: seconds,
	})
	deliveries = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_deliveries_total",
		Help: "Calls of submitBid and submitEvent, by try (first or retry) and result (ok, failed or abandoned).",
	}, []string{"try", "result"})
	lateness = register.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "tender_bid_lateness_seconds",
		Help:    "Time from a deadline (expiry or ttl) until kcp had stored its effect.",
		Buckets: seconds,
	}, []string{"deadline"})
	cleanupsAbandoned = register.NewCounter(prometheus.CounterOpts{
		Name: "tender_bid_cleanups_abandoned_total",
		Help: "Deleted Bids that were let go before the market was cleaned up.",
	})
)

func countPhases(bids *workspace.Cache[*api.Bid]) {
	bids.OnChange(func(before, after *api.Bid) {
		if before != nil && before.Status.Phase != "" {
			bidsHeld.WithLabelValues(string(before.Status.Phase)).Dec()
		}
		if after != nil && after.Status.Phase != "" {
			bidsHeld.WithLabelValues(string(after.Status.Phase)).Inc()
		}
	})
}

func measure(before, after *api.Bid) {
	if before.Status.Phase == after.Status.Phase {
		return
	}
	phasesEntered.WithLabelValues(string(after.Status.Phase)).Inc()
	// A deadline that had passed when the Bid was made says nothing of our speed.
	if deadline, _ := after.Spec.Deadline(); after.Status.Phase == api.PhaseExpired && deadline.After(after.CreationTimestamp.Time) {
		lateness.WithLabelValues("expiry").Observe(time.Since(deadline).Seconds())
	}
}

func countDelivery(earlierTries int32, try attempt) {
	which, result := "first", "ok"
	if earlierTries > 0 {
		which = "retry"
	}
	switch {
	case try.abandon != "":
		result = "abandoned"
	case try.err != nil:
		result = "failed"
	}
	deliveries.WithLabelValues(which, result).Inc()
}
