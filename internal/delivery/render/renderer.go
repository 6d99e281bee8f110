// Package render turns checkouts into Kubernetes objects, and evaluates tenants'
// Go templates. Both run a stranger's code, so both happen in a confined child
// process, and their answers are cached for each tenant.
package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"

	"github.com/kcp-tender/tender/internal/delivery/render/confine"
)

// Limits bounds rendering. A zero field takes its default.
type Limits struct {
	// Time is the life of one process: a minute.
	Time time.Duration
	// Memory is the bytes that it may hold, 512 MiB, and Output those of its objects as JSON, 16 MiB.
	Memory, Output int64
	// Processes is how many run at once, 4, and ProcessesPerTenant how many of those for one tenant, 2.
	Processes, ProcessesPerTenant int
	// Cache is the bytes of answers that are kept, 128 MiB, and CachePerTenant those of one tenant, 32 MiB.
	Cache, CachePerTenant int64
}

// inputLimit is the most bytes of options, or of templates and their data, in one call.
const inputLimit = 32 << 20

// Error is a fault in what was to be rendered, or a limit that it passed: the same
// request would fail again. Its text is clean and short enough for a status. Any other
// error is the Fetcher's (wrapped), the context's or the machine's.
type Error = confine.Error

// Renderer renders for all tenants. It is safe for concurrent use, and needs no start or stop.
type Renderer struct {
	limits confine.Limits
	turns  turns
	cache  *cache
	// run is confine.Run, but for tests of what surrounds it.
	run func(ctx context.Context, name string, job confine.Job) ([]byte, error)
}

// New returns a Renderer.
func New(limits Limits) *Renderer {
	return &Renderer{
		limits: confine.Limits{
			Time:   cmp.Or(limits.Time, time.Minute),
			Memory: cmp.Or(limits.Memory, 512<<20),
			Output: cmp.Or(limits.Output, 16<<20),
		},
		turns: newTurns(cmp.Or(limits.Processes, 4), cmp.Or(limits.ProcessesPerTenant, 2)),
		cache: newCache(cmp.Or(limits.Cache, 128<<20), cmp.Or(limits.CachePerTenant, 32<<20)),
		run:   confine.Run,
	}
}

// Forget drops what is cached for a tenant.
func (r *Renderer) Forget(tenant logicalcluster.Name) { r.cache.forget(tenant) }

// task is the work of one child.
type task struct {
	kind  string
	input []byte
	dirs  []string

	key      key
	uncached bool
}

// spawn has a child do the task, when it is the tenant's turn.
func (r *Renderer) spawn(ctx context.Context, tenant logicalcluster.Name, t task) ([]byte, error) {
	if len(t.input) > inputLimit {
		return nil, confine.Refusal(fmt.Sprintf("the options, templates and values take more than the limit of %d MiB", inputLimit>>20))
	}
	return r.turns.take(ctx, tenant, func(ctx context.Context) ([]byte, error) {
		started := time.Now()
		output, err := r.run(ctx, childName, confine.Job{Limits: r.limits, Dirs: t.dirs, Input: t.input})
		renderSeconds.WithLabelValues(t.kind).Add(time.Since(started).Seconds())
		renders.WithLabelValues(t.kind, resultOf(err)).Inc()
		return output, err
	})
}

func resultOf(err error) string {
	fault, ok := errors.AsType[*Error](err)
	switch {
	case err == nil:
		return "ok"
	case !ok:
		return "interrupted"
	case fault.Limit != "":
		return "limit"
	}
	return "failed"
}
