// Package manifests turns an Application's sources into objects: it fetches them
// within the project's rules, and tells the renderer what Argo CD's options mean.
package manifests

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Loader is the means of fetching and rendering.
type Loader struct {
	Sources  *source.Store
	Renderer *render.Renderer
	Secrets  *secrets.Store
}

// Request says what to load, and for whom.
type Request struct {
	App *argov1.Application
	// Instance is the Application's name in tracking marks.
	Instance string
	Project  *project.Project
	Scope    secrets.Scope
	Version  operation.Version
	// Describe tells a chart about the destination.
	Describe func(context.Context) (target.Info, error)
	Freshness
}

// Freshness says how much of what is known may be used again.
type Freshness struct {
	// Since is how early a server may have been asked which revisions it has.
	Since time.Time
	// Hard renders again what has been rendered before.
	Hard bool
}

// Manifests are rendered sources.
type Manifests struct {
	// Version has every revision resolved.
	Version operation.Version
	// Types has an entry for each source, which is empty if that renders nothing.
	Types []argov1.ApplicationSourceType
	// Objects are in the order of their sources, and the caller's to change.
	Objects []*unstructured.Unstructured
	// Unsupported names settings that have no effect, and Skipped documents that are no objects.
	Unsupported, Skipped []string
}

// loading is one call of Load at work.
type loading struct {
	Loader
	Request

	mu     sync.Mutex // The renderer may fetch from several goroutines.
	result Manifests
}

// Load returns all of the sources' objects, or an error.
func (l Loader) Load(ctx context.Context, request Request) (*Manifests, error) {
	v := request.Version
	if err := Validate(v); err != nil {
		return nil, err
	}
	work := &loading{Loader: l, Request: request, result: Manifests{
		Version: operation.Version{Sources: v.Sources, Revisions: make([]string, len(v.Sources)), Several: v.Several},
		Types:   make([]argov1.ApplicationSourceType, len(v.Sources)),
	}}
	checkouts, refs := make([]render.Checkout, len(v.Sources)), map[string]render.Checkout{}
	for i, src := range v.Sources {
		checkout, err := work.fetch(ctx, src, cmp.Or(v.Revisions[i], src.TargetRevision))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", fieldOf(v, i), err)
		}
		defer checkout.Release()
		checkouts[i], work.result.Version.Revisions[i] = treeOf(checkout), checkout.Revision
		if src.Ref != "" {
			refs[src.Ref] = checkouts[i]
		}
	}
	for i, src := range v.Sources {
		if src.Path == "" && !isChart(src) {
			continue
		}
		if err := work.render(ctx, i, checkouts[i], refs); err != nil {
			return nil, fmt.Errorf("%s at %.12s: %w", fieldOf(v, i), work.result.Version.Revisions[i], err)
		}
	}
	slices.Sort(work.result.Unsupported)
	work.result.Unsupported = slices.Compact(work.result.Unsupported)
	return &work.result, nil
}

func (l *loading) render(ctx context.Context, i int, checkout render.Checkout, refs map[string]render.Checkout) (err error) {
	t := translation{
		app: l.App, instance: l.Instance, source: l.Version.Sources[i], revision: l.result.Version.Revisions[i],
		at: render.Location{Checkout: checkout}, refs: refs,
	}
	if !isChart(t.source) {
		t.at.Path = path.Join(".", t.source.Path)
		var unknown []string
		if t.source, unknown, err = override(t.source, checkout.Dir, l.App.Name); err != nil {
			return err
		}
		l.note(unknown...)
	}
	for _, field := range unsupported(t.source) {
		l.note(fieldOf(l.Version, i) + "." + field)
	}
	kind, err := explicitType(t.source)
	if err != nil {
		return fmt.Errorf("after its .argocd-source files, source%w", err)
	}
	if kind == "" {
		if kind, err = render.Detect(t.at); err != nil {
			return err
		}
	}
	request, err := t.request(kind)
	if err != nil {
		return err
	}
	if release := &request.Release; kind == render.TypeHelm && (release.KubeVersion == "" || len(release.APIVersions) == 0) {
		info, err := l.Describe(ctx)
		if err != nil {
			return err
		}
		release.KubeVersion = cmp.Or(release.KubeVersion, info.Version)
		if len(release.APIVersions) == 0 {
			release.APIVersions = info.APIVersions
		}
	}
	request.Fetcher, request.Fresh = fetcher{l, passesCredentials(t.source)}, l.Hard
	rendered, err := l.Renderer.Render(ctx, l.Scope.Workspace, request)
	if err != nil {
		return err
	}
	l.result.Types[i] = argov1.ApplicationSourceType(kind)
	l.result.Objects = append(l.result.Objects, rendered.Objects...)
	l.result.Skipped = append(l.result.Skipped, rendered.Skipped...)
	return nil
}

func (l *loading) note(unsupported ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.result.Unsupported = append(l.result.Unsupported, unsupported...)
}
