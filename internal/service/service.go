// Package service is the process behind `tender run`: it serves a set of
// exports, and gives them what they share.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/workspace"
)

var egressRefusals = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "tender_egress_refusals_total",
	Help: "Outward requests that the egress guard stopped.",
}, []string{"reason"})

func init() {
	// A counter that is born at 1 shows no increase.
	for _, reason := range []string{egress.ReasonAddress, egress.ReasonScheme, egress.ReasonRedirect, egress.ReasonSize} {
		egressRefusals.WithLabelValues(reason)
	}
}

// Export is an APIExport and the controllers behind it.
type Export struct {
	// Name is the APIExport's name.
	Name string
	// AddToScheme registers the export's kinds.
	AddToScheme connect.AddToScheme
	// Setup declares the export's caches and controllers. It must not wait for kcp.
	Setup func(*workspace.Manager, *Env) error
}

// Env is what the exports of a process share.
type Env struct {
	Options
	// Egress is the way out to addresses that tenants and strangers choose.
	Egress *egress.Guard

	public *http.ServeMux
	checks []func() error
	shared []io.Closer
	// stopping is closed when the process has been told to stop.
	stopping <-chan struct{}
}

// Handle serves a route to the internet.
func (e *Env) Handle(pattern string, handler http.Handler) { e.public.Handle(pattern, handler) }

// ReadyWhen keeps the process unready for as long as check fails.
func (e *Env) ReadyWhen(check func() error) { e.checks = append(e.checks, check) }

func (e *Env) isStopping() bool {
	select {
	case <-e.stopping:
		return true
	default:
		return false
	}
}

func (e *Env) ready() error {
	if e.isStopping() {
		return errors.New("shutting down")
	}
	var faults []error
	for _, check := range e.checks {
		faults = append(faults, check())
	}
	return errors.Join(faults...)
}

// Run serves those of exports that options choose, until ctx ends.
func Run(ctx context.Context, options Options, exports []Export) error {
	exports, err := choose(exports, options.Exports)
	if err != nil {
		return err
	}
	if err := options.validate(); err != nil {
		return err
	}
	allow, err := egress.ParseAllow(options.EgressAllow)
	if err != nil {
		return fmt.Errorf("--egress-allow: %w", err)
	}
	env := &Env{Options: options, public: http.NewServeMux(), stopping: ctx.Done(), Egress: egress.New(egress.Options{
		Allow:     allow,
		Resolver:  options.EgressResolver,
		Dialer:    options.EgressDialer,
		OnRefusal: func(reason string) { egressRefusals.WithLabelValues(reason).Inc() },
	})}
	defer env.closeShared(ctx)

	// The caches outlive ctx, since calls in flight still need them.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stopServing()

	var listeners servers
	defer listeners.shutDown(serving)
	public, err := listeners.open(options.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if env.PublicURL, err = publicURL(options, public.Addr()); err != nil {
		return fmt.Errorf("--public-url: %w", err)
	}

	self, err := newReplica(options, public.Addr())
	if err != nil {
		return err
	}
	env.ReadyWhen(self.Ready)

	managers := make([]*workspace.Manager, len(exports))
	for i, export := range exports {
		managers[i], err = workspace.New(options.Config, workspace.Options{
			Export: export.Name,
			Scheme: connect.Scheme(export.AddToScheme),
			Leader: self.Leader(export.Name),
		})
		if err == nil {
			err = export.Setup(managers[i], env)
		}
		if err != nil {
			return fmt.Errorf("export %s: %w", export.Name, err)
		}
		env.ReadyWhen(managers[i].Ready)
	}

	failed := make(chan error, 2)
	if err := listeners.servePublic(serving, public, env, failed); err != nil {
		return err
	}
	if err := listeners.serveOps(serving, env, self.Healthy, failed); err != nil {
		return err
	}
	for _, manager := range managers {
		running.Go(func() { manager.Run(serving) })
	}

	// Reconcilers stop with ctx. The listener closes only after the Leases are
	// released, so that a successor of the same name cannot start before.
	leading, stopLeading := context.WithCancel(ctx)
	var leases sync.WaitGroup
	leases.Go(func() { self.Run(leading) })
	defer leases.Wait()
	defer stopLeading()

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.FromContext(ctx).Info("Shutting down")
	<-time.After(options.ShutdownDelay)
	return nil
}

// Names returns the names of exports.
func Names(exports []Export) []string {
	names := make([]string, len(exports))
	for i, export := range exports {
		names[i] = export.Name
	}
	return names
}

func choose(exports []Export, wanted []string) ([]Export, error) {
	if len(wanted) == 0 {
		return exports, nil
	}
	for _, name := range wanted {
		if !slices.Contains(Names(exports), name) {
			return nil, fmt.Errorf("--exports: there is no export %q; choose from %s", name, strings.Join(Names(exports), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(exports), func(e Export) bool { return !slices.Contains(wanted, e.Name) }), nil
}
