package manifests

import (
	"context"
	"fmt"
	"strings"
	"time"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
)

func (l *loading) fetch(ctx context.Context, src argov1.ApplicationSource, revision string) (*source.Checkout, error) {
	if isChart(src) {
		return l.chart(ctx, src.RepoURL, src.Chart, revision, passesCredentials(src))
	}
	return l.git(ctx, src.RepoURL, revision)
}

func passesCredentials(src argov1.ApplicationSource) bool {
	return src.Helm != nil && src.Helm.PassCredentials
}

// repository is the one way to an address, so the project's sourceRepos hold for dependencies and remote bases too.
func (l *loading) repository(ctx context.Context, url string) (source.Repository, error) {
	found, err := l.Secrets.Repository(ctx, l.Scope, url)
	if err != nil {
		return source.Repository{}, err
	}
	l.note(found.Unsupported...)
	return found.Repository, l.Project.CheckSource(url, found.Scoped)
}

func (l *loading) maxAge() time.Duration { return max(time.Since(l.Since), 0) }

func (l *loading) git(ctx context.Context, url, revision string) (*source.Checkout, error) {
	repository, err := l.repository(ctx, url)
	if err != nil {
		return nil, err
	}
	checkout, err := l.Sources.Git(ctx, source.GitRequest{Repository: repository, Revision: revision, MaxAge: l.maxAge()})
	if err != nil || !l.Project.RequiresSignature() {
		return checkout, err
	}
	if err := l.verify(ctx, checkout.Commit); err != nil {
		checkout.Release()
		return nil, fmt.Errorf("project %s requires signed commits, and %.12s does not pass: %w", l.Project.Name, checkout.Revision, err)
	}
	return checkout, nil
}

func (l *loading) verify(ctx context.Context, commit *source.Commit) error {
	keys, err := l.Secrets.SigningKeys(ctx, l.Scope)
	if err != nil {
		return err
	}
	signer, err := commit.Verify(keys...)
	if err != nil {
		return err
	}
	return l.Project.CheckSigner(signer)
}

func (l *loading) chart(ctx context.Context, url, name, version string, passCredentials bool) (*source.Checkout, error) {
	repository, err := l.repository(ctx, url)
	if err != nil {
		return nil, err
	}
	// Argo CD writes a registry without a scheme.
	if !strings.Contains(repository.URL, "://") {
		repository.URL = "oci://" + repository.URL
	}
	return l.Sources.Chart(ctx, source.ChartRequest{
		Repository: repository, Chart: name, Version: version, PassCredentials: passCredentials, MaxAge: l.maxAge(),
	})
}

func treeOf(checkout *source.Checkout) render.Checkout {
	return render.Checkout{ID: checkout.ID, Dir: checkout.Dir}
}

// fetcher brings the renderer what a source refers to.
type fetcher struct {
	*loading
	passCredentials bool
}

func (f fetcher) Git(ctx context.Context, url, revision string) (render.Checkout, func(), error) {
	checkout, err := f.git(ctx, url, revision)
	if err != nil {
		return render.Checkout{}, nil, err
	}
	return treeOf(checkout), checkout.Release, nil
}

func (f fetcher) Chart(ctx context.Context, repository, name, version string) (render.Location, func(), error) {
	checkout, err := f.chart(ctx, repository, name, version, f.passCredentials)
	if err != nil {
		return render.Location{}, nil, err
	}
	return render.Location{Checkout: treeOf(checkout)}, checkout.Release, nil
}
