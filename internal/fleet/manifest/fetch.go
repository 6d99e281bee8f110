package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/render/stored"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/fleet/chart"
)

// listingAge is how long one listing of a chart's versions or a repository's refs serves every cluster.
const listingAge = 15 * time.Minute

// missingAge is how long a listing that lacks something serves them.
const missingAge = 5 * time.Second

// Pin makes the bundle's remote charts exact: a range becomes a version and a branch a commit.
// A new chart then reaches clusters through a rollout, and never because one of them is rendered again.
// A customization that says anything of the chart takes the rest of its address from the bundle.
func (b Builder) Pin(ctx context.Context, settings *v1alpha1.BundleSettings) error {
	base := ptr.Deref(settings.Helm, v1alpha1.HelmOptions{})
	resolved := map[chart.Address]string{}
	for _, target := range settings.Targets {
		helm := target.Helm
		if helm == nil || helm.Chart+helm.Repo+helm.Version == "" {
			continue
		}
		helm.Chart, helm.Repo, helm.Version = cmp.Or(helm.Chart, base.Chart), cmp.Or(helm.Repo, base.Repo), cmp.Or(helm.Version, base.Version)
		if err := fetcher(b).pin(ctx, helm, resolved); err != nil {
			return fmt.Errorf("helm.chart of customization %s: %w", target.Name, err)
		}
	}
	if err := fetcher(b).pin(ctx, settings.Helm, resolved); err != nil {
		return fmt.Errorf("helm.chart: %w", err)
	}
	return nil
}

// fetcher brings charts, their dependencies and remote bases with the tenant's credentials.
type fetcher Builder

func (f fetcher) pin(ctx context.Context, helm *v1alpha1.HelmOptions, resolved map[chart.Address]string) error {
	address, err := chart.Locate(helm)
	if err != nil {
		return err
	}
	version, known := resolved[address]
	switch {
	case known:
	case address.Origin == chart.Git:
		version, err = f.Sources.Resolve(ctx, source.GitRequest{Repository: f.repository(address.URL), Revision: address.Version})
	case address.Origin == chart.Repository && address.NamesChart():
		version, err = f.Sources.ResolveChart(ctx, source.ChartRequest{Repository: f.repository(address.URL), Chart: address.Path, Version: address.Version})
	default:
		return nil
	}
	if err == nil {
		resolved[address] = version
		address.Pin(helm, version)
	}
	return err
}

func (f fetcher) locate(ctx context.Context, address chart.Address) (render.Location, func(), error) {
	if address.Origin != chart.Git {
		return f.Chart(ctx, address.URL, address.Path, address.Version)
	}
	checkout, release, err := f.Git(ctx, address.URL, address.Version)
	return render.Location{Checkout: checkout, Path: address.Path}, release, err
}

func (f fetcher) Git(ctx context.Context, url, revision string) (render.Checkout, func(), error) {
	return recently(f, func(from stored.Fetcher) (render.Checkout, func(), error) { return from.Git(ctx, url, revision) })
}

func (f fetcher) Chart(ctx context.Context, url, name, version string) (render.Location, func(), error) {
	return recently(f, func(from stored.Fetcher) (render.Location, func(), error) { return from.Chart(ctx, url, name, version) })
}

// recently takes a remembered listing, unless what is wanted is newer than it.
func recently[T any](f fetcher, fetch func(stored.Fetcher) (T, func(), error)) (T, func(), error) {
	from := stored.Fetcher{
		Store: f.Sources, Tenant: f.Tenant, MaxAge: listingAge,
		Authorize: func(_ context.Context, url string) (source.Credentials, error) {
			return f.repository(url).Credentials, nil
		},
	}
	found, release, err := fetch(from)
	if errors.Is(err, source.ErrNotFound) {
		from.MaxAge = missingAge
		return fetch(from)
	}
	return found, release, err
}

func (f fetcher) repository(url string) source.Repository {
	repository := source.Repository{Tenant: f.Tenant, URL: url}
	if f.Credentials != nil {
		repository.Credentials = f.Credentials(url)
	}
	return repository
}
