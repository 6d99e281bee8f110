package render

import "github.com/prometheus/client_golang/prometheus"

// The values of the label "kind".
const (
	kindSource    = "source"
	kindTemplates = "templates"
)

var (
	renders = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_renders_total",
		Help: "Rendering processes that ran, by kind (source or templates) and result (ok, failed, limit or interrupted).",
	}, []string{"kind", "result"})
	renderSeconds = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_render_seconds_total",
		Help: "Time for which rendering processes ran, by kind (source or templates).",
	}, []string{"kind"})
	cachedBytes = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "tender_render_cache_bytes",
		Help: "Bytes of rendered objects and evaluated templates that are kept.",
	})
)

// Metrics returns the package's metrics, for the caller to register.
func Metrics() []prometheus.Collector {
	return []prometheus.Collector{renders, renderSeconds, cachedBytes}
}
