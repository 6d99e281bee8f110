package source

import "github.com/prometheus/client_golang/prometheus"

const kindGit, kindChart = "git", "chart"

var (
	listings = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_source_listings_total",
		Help: "Listings of refs or chart versions that were asked of a server, by kind (git or chart) and result (ok or failed).",
	}, []string{"kind", "result"})
	fetches = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_source_fetches_total",
		Help: "Commits and charts that were downloaded, by kind (git or chart) and result (ok or failed).",
	}, []string{"kind", "result"})
	pushes = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_source_pushes_total",
		Help: "Commits that were pushed, by kind (git) and result (ok or failed).",
	}, []string{"kind", "result"})
	diskBytes = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "tender_source_disk_bytes",
		Help: "Bytes of checkouts and downloads on disk.",
	})
	evictions = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "tender_source_evictions_total",
		Help: "Checkouts that were removed to make room for others.",
	})
)

// Metrics returns the package's metrics, for the caller to register.
func Metrics() []prometheus.Collector {
	// A counter that is born at 1 shows no increase.
	for _, result := range []string{"ok", "failed"} {
		for _, kind := range []string{kindGit, kindChart} {
			listings.WithLabelValues(kind, result)
			fetches.WithLabelValues(kind, result)
		}
		pushes.WithLabelValues(kindGit, result)
	}
	return []prometheus.Collector{listings, fetches, pushes, diskBytes, evictions}
}
