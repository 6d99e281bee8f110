// Package trivial is all that the two programs of the runtime benchmark have in
// common: one reconciler, and the server through which they are watched.
package trivial

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

const (
	// Workers is how many reconciles run at once.
	Workers = 64
	// Reconciles counts the reconciles that found their Bid.
	Reconciles = "trivial_reconciles_total"
	// Writes counts those that wrote it.
	Writes = "trivial_writes_total"
)

// A registry of its own keeps a reading of /metrics cheap, and equally so in both programs.
var (
	registry   = prometheus.NewRegistry()
	reconciles = promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: Reconciles})
	writes     = promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: Writes})
)

// Reconcile gives a Bid a status message, unless it has one. It leaves bid as it is.
func Reconcile(ctx context.Context, c client.Client, bid *api.Bid) error {
	reconciles.Inc()
	if bid.Status.Message != "" {
		return nil
	}
	bid = bid.DeepCopy()
	bid.Status.Message = "seen"
	if err := c.Status().Update(ctx, bid); err != nil {
		return err
	}
	writes.Inc()
	return nil
}

// Main calls run with the provider workspace that the first argument, a kubeconfig,
// names. It serves /metrics and /debug/pprof at the second, until the process is killed.
func Main(run func(context.Context, *rest.Config) error) {
	flag.Parse()
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	config, err := clientcmd.BuildConfigFromFlags("", flag.Arg(0))
	if err == nil {
		config.QPS = -1
		ended := make(chan error)
		go func() { ended <- serve(flag.Arg(1)) }()
		go func() { ended <- run(context.Background(), config) }()
		err = <-ended
	}
	fmt.Fprintln(os.Stderr, "stopped:", err)
	os.Exit(1)
}

func serve(address string) error {
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	return (&http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: time.Minute}).ListenAndServe()
}
