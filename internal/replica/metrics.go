package replica

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	leaseHeld = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "tender_lease_held",
		Help: "Whether this replica's own Lease is fresh. Without it, the replica reconciles nothing.",
	})
	shardsGained = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "tender_shard_acquisitions_total",
		Help: "Times that this replica began to reconcile a shard.",
	}, []string{"export"})
)
