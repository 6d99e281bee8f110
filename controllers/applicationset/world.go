package applicationset

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
)

// world is what one generation of one set reads.
type world struct {
	store  *secrets.Store
	engine *delivery.Engine
	scope  secrets.Scope
	// project is nil unless the template names one outright.
	project *project.Project
	// brokenProject is why that one cannot be used. It may require signatures, so no repository is read.
	brokenProject error
	// fresh has each Git server asked, whatever is remembered of it.
	fresh bool

	// clusters is nil until a generator asks for them.
	clusters *secrets.Listing
	cleanUps []func()
}

func (w *world) Clusters(ctx context.Context) ([]secrets.Listed, error) {
	if w.clusters == nil {
		listing, err := w.store.Clusters(ctx, w.scope)
		if err != nil {
			return nil, err
		}
		w.clusters = &listing
	}
	return w.clusters.Clusters, nil
}

func (w *world) Repository(ctx context.Context, url, revision string, interval time.Duration) (fs.FS, error) {
	if w.brokenProject != nil {
		return nil, w.brokenProject
	}
	repository, err := w.store.Repository(ctx, w.scope, url)
	if err != nil {
		return nil, err
	}
	// Within a whole interval, our own last listing would answer the next poll too.
	request := source.GitRequest{Repository: repository.Repository, Revision: revision, MaxAge: interval / 2}
	if w.fresh {
		request.MaxAge = 0
	}
	checkout, err := w.engine.Sources.Git(ctx, request)
	if err != nil {
		if len(repository.Unsupported) > 0 {
			err = fmt.Errorf("%w (not supported: %s)", err, repository.Unsupported[0])
		}
		return nil, err
	}
	w.cleanUps = append(w.cleanUps, checkout.Release)
	if err := w.verify(ctx, checkout.Commit); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(checkout.Dir)
	if err != nil {
		return nil, err
	}
	w.cleanUps = append(w.cleanUps, func() { _ = root.Close() })
	return root.FS(), nil
}

func (w *world) verify(ctx context.Context, commit *source.Commit) error {
	if w.project == nil || !w.project.RequiresSignature() {
		return nil
	}
	keys, err := w.store.SigningKeys(ctx, secrets.ScopeOf(w.scope.Workspace, w.project))
	if err != nil {
		return err
	}
	signer, err := commit.Verify(keys...)
	if err != nil {
		return fmt.Errorf("project %s takes only signed commits: %w", w.project.Name, err)
	}
	return w.project.CheckSigner(signer)
}

func (w *world) Evaluate(ctx context.Context, syntax render.Syntax, templates []render.Template) ([]render.Evaluated, error) {
	return w.engine.Renderer.Evaluate(ctx, w.scope.Workspace, syntax, templates)
}

func (w *world) close() {
	for _, cleanUp := range w.cleanUps {
		cleanUp()
	}
}
