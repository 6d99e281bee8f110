// Package delivery holds the engine that fetches, renders and applies for every export which deploys from Git.
package delivery

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/service"
)

func init() { metrics.Registry.MustRegister(append(source.Metrics(), render.Metrics()...)...) }

// Engine is one for each process, so that a tenant's limits and caches span the exports.
type Engine struct {
	Sources  *source.Store
	Renderer *render.Renderer
	Targets  *target.Targets
}

// For returns the process's engine. The first call makes it, and it closes when the process stops.
func For(env *service.Env) (*Engine, error) {
	return service.Shared(env, func() (*Engine, error) {
		sources, err := source.New(source.Options{
			Dir:    env.Delivery.Dir,
			Guard:  env.Egress,
			Limits: source.Limits{DiskBytes: env.Delivery.Disk.Value(), TenantDiskBytes: env.Delivery.WorkspaceDisk.Value()},
		})
		if err != nil {
			return nil, fmt.Errorf("--delivery-dir: %w", err)
		}
		return &Engine{sources, render.New(render.Limits{}), target.New(target.Options{Egress: env.Egress, Home: env.Config})}, nil
	})
}

// Close ends the engine's connections and removes its checkouts.
func (e *Engine) Close() error {
	e.Targets.Close()
	return e.Sources.Close()
}
