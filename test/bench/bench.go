package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/test/framework"
)

// parallel is how many requests set-up sends at once: enough to keep kcp busy.
const parallel = 16

// A bench is what the groups of one run share. Workspaces are costly, so each is made
// once, when a group first needs it. Groups run one at a time.
type bench struct {
	options
	rows []row

	server    *kcp.Server // Nil if the kcp is not ours.
	pool      []*framework.Workspace
	providers map[string]*framework.Provider
	bound     map[string]int // How many workspaces at the start of pool are bound to each export.
}

func newBench(ctx context.Context, o options) (*bench, error) {
	if o.workspaces < 1 {
		return nil, errors.New("-workspaces must be at least 1")
	}
	if o.profiles != "" {
		if err := os.MkdirAll(o.profiles, 0o750); err != nil {
			return nil, fmt.Errorf("-profile: %w", err)
		}
	}
	b := &bench{options: o, providers: map[string]*framework.Provider{}, bound: map[string]int{}}
	progress("building tender")
	if _, err := framework.Binary(); err != nil {
		return nil, err
	}
	kubeconfig := o.kubeconfig
	if kubeconfig == "" {
		progress("starting kcp")
		var err error
		if b.server, err = framework.CreateKCP(ctx, 1); err != nil {
			return nil, err
		}
		if kubeconfig, err = framework.WriteKubeconfig(b.server.Admin()); err != nil {
			return nil, err
		}
	}
	return b, os.Setenv(framework.KubeconfigVariable, kubeconfig)
}

// close ends our kcp, whose data is of no more use.
func (b *bench) close() {
	if b.server != nil {
		b.server.Kill()
	}
}

// provider returns the workspace in which one export is installed. Start its controllers with serve.
func (b *bench) provider(ctx context.Context, export string) (*framework.Provider, error) {
	if b.providers[export] == nil {
		p, err := framework.CreateProvider(ctx, framework.WithExports(export))
		if err != nil {
			return nil, err
		}
		b.providers[export] = p
	}
	return b.providers[export], nil
}

// tenants returns the first n workspaces, bound to the export with every claim accepted.
// Their clients know the market's kinds; for others, use connect.Client with their Config.
func (b *bench) tenants(ctx context.Context, export string, n int) ([]*framework.Workspace, error) {
	p, err := b.provider(ctx, export)
	if err != nil {
		return nil, err
	}
	if from := b.bound[export]; from < n {
		b.pool = append(b.pool, make([]*framework.Workspace, max(0, n-len(b.pool)))...)
		err := each(ctx, "workspaces bound to "+export, n-from, parallel, func(ctx context.Context, i int) (err error) {
			if i += from; b.pool[i] == nil {
				if b.pool[i], err = newWorkspace(ctx); err != nil {
					return err
				}
			}
			return persist(ctx, func() error { return p.Bind(ctx, b.pool[i]) })
		})
		if err != nil {
			return nil, err
		}
		b.bound[export] = n
	}
	return slices.Clone(b.pool[:n]), nil
}

// newWorkspace outwaits a slow kcp.
func newWorkspace(ctx context.Context) (ws *framework.Workspace, err error) {
	name := framework.Named("bench-" + strings.ToLower(rand.Text()[:10]))
	err = persist(ctx, func() error {
		ws, err = framework.CreateWorkspace(ctx, name)
		return err
	})
	return ws, err
}

// persist repeats a step of set-up, so that one hiccup of a busy kcp does not cost a whole run.
func persist(ctx context.Context, step func() error) error {
	const tries = 5
	for try := 1; ; try++ {
		err := step()
		if err == nil || try == tries || pause(ctx, time.Duration(try)*time.Second) != nil {
			return err
		}
		progress("trying again: %v", err)
	}
}

// each calls do for 0 to n-1, width at a time, until the first error. If what is set, it reports progress.
func each(ctx context.Context, what string, n, width int, do func(ctx context.Context, i int) error) error {
	running, groupCtx := errgroup.WithContext(ctx)
	running.SetLimit(width)
	start, reported := time.Now(), time.Now()
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		running.Go(func() error { return do(groupCtx, i) })
		if what != "" && time.Since(reported) > 30*time.Second {
			progress("%d of %d %s", i, n, what)
			reported = time.Now()
		}
	}
	if err := running.Wait(); err != nil {
		return err
	}
	if what != "" && ctx.Err() == nil {
		progress("%d %s in %s", n, what, time.Since(start).Round(100*time.Millisecond))
	}
	return ctx.Err()
}

// await calls check at each interval until it returns nil. If ctx ends first, it returns the last error.
func await(ctx context.Context, interval time.Duration, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		if pause(ctx, interval) != nil {
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// pause lets a measuring window pass.
func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
