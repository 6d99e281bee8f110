package workspace

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// No label names a workspace: their number has no bound. Logs carry it instead.
var (
	register = promauto.With(metrics.Registry)

	kcpRequests = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_kcp_requests_total",
		Help: "Requests to kcp, by verb (read, watch, write, or event for a written Event) and status code.",
	}, []string{"export", "verb", "code"})
	kcpWriteTime = register.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "tender_kcp_write_seconds",
		Help:    "Time that kcp takes to answer a write, without the wait for a turn.",
		Buckets: prometheus.ExponentialBuckets(0.008, 2, 11),
	}, []string{"export"})
	queueWait = register.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "tender_queue_wait_seconds",
		Help:    "Time from a request being ready until a worker takes it.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, []string{"controller"})
	queueDepth = register.NewGaugeVec(prometheus.GaugeOpts{
		Name: "tender_queue_depth",
		Help: "Requests that are ready and wait for a worker.",
	}, []string{"controller"})
	watchUp = register.NewGaugeVec(prometheus.GaugeOpts{
		Name: "tender_watch_up",
		Help: "Whether a shard answered the latest list or watch of a resource.",
	}, []string{"export", "shard", "resource"})
	shardLed = register.NewGaugeVec(prometheus.GaugeOpts{
		Name: "tender_shard_led",
		Help: "Whether this replica reconciles a shard.",
	}, []string{"export", "shard"})
	workspacesBound = register.NewGaugeVec(prometheus.GaugeOpts{
		Name: "tender_workspaces",
		Help: "Workspaces that are bound to an export.",
	}, []string{"export"})
	eventsDropped = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tender_events_dropped_total",
		Help: "Events that kcp refused, or that found their workspace's backlog full.",
	}, []string{"export"})
)

func forgetShardMetrics(s *shard) {
	labels := prometheus.Labels{"export": s.manager.options.Export, "shard": s.name}
	watchUp.DeletePartialMatch(labels)
	shardLed.DeletePartialMatch(labels)
}

type requestCounter struct {
	export string
	next   http.RoundTripper
}

func countRequests(export string) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper { return &requestCounter{export, next} }
}

func (c *requestCounter) RoundTrip(req *http.Request) (*http.Response, error) {
	verb := "write"
	switch {
	case req.Method == http.MethodGet && strings.Contains(req.URL.RawQuery, "watch=true"):
		verb = "watch"
	case req.Method == http.MethodGet:
		verb = "read"
	case req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/events"):
		verb = "event"
	}
	if req.Method != http.MethodGet {
		defer prometheus.NewTimer(kcpWriteTime.WithLabelValues(c.export)).ObserveDuration()
	}
	response, err := c.next.RoundTrip(req)
	code := "none"
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	kcpRequests.WithLabelValues(c.export, verb, code).Inc()
	return response, err
}
