package images

import "github.com/prometheus/client_golang/prometheus"

var (
	listings = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_image_listings_total",
		Help: "Listings of tags that were asked of a registry, by result (ok, failed or rate_limited).",
	}, []string{"result"})
	sharedScans = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "tender_image_shared_scans_total",
		Help: "Scans of public images that another scan's listing answered.",
	})
	storedBytes = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "tender_image_tag_bytes",
		Help: "Bytes of tags that are charged to workspaces.",
	})
)

// Metrics returns the package's metrics, for the caller to register.
func Metrics() []prometheus.Collector {
	return []prometheus.Collector{listings, sharedScans, storedBytes}
}
