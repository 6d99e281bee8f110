// Package stored lets a source.Store supply what rendering needs.
package stored

import (
	"context"
	"time"

	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
)

// At returns a path in a checkout of the store's.
func At(checkout *source.Checkout, path string) render.Location {
	return render.Location{Checkout: render.Checkout{ID: checkout.ID, Dir: checkout.Dir}, Path: path}
}

// Fetcher is a render.Fetcher for one tenant's source.
type Fetcher struct {
	Store *source.Store
	// Tenant is the logical cluster's name.
	Tenant string
	// Authorize returns the credentials for an address, which may be none, or why it may not be used.
	// The address comes from a stranger's files: return only credentials that were meant for it.
	Authorize func(ctx context.Context, url string) (source.Credentials, error)
	// MaxAge and PassCredentials are as in source.ChartRequest.
	MaxAge          time.Duration
	PassCredentials bool
}

var _ render.Fetcher = Fetcher{}

// Git returns a remote base's repository.
func (f Fetcher) Git(ctx context.Context, url, revision string) (render.Checkout, func(), error) {
	repository, err := f.repository(ctx, url)
	if err != nil {
		return render.Checkout{}, nil, err
	}
	checkout, err := f.Store.Git(ctx, source.GitRequest{Repository: repository, Revision: revision, MaxAge: f.MaxAge})
	if err != nil {
		return render.Checkout{}, nil, err
	}
	return At(checkout, "").Checkout, checkout.Release, nil
}

// Chart returns a chart's dependency.
func (f Fetcher) Chart(ctx context.Context, url, name, version string) (render.Location, func(), error) {
	repository, err := f.repository(ctx, url)
	if err != nil {
		return render.Location{}, nil, err
	}
	checkout, err := f.Store.Chart(ctx, source.ChartRequest{
		Repository: repository, Chart: name, Version: version, MaxAge: f.MaxAge, PassCredentials: f.PassCredentials,
	})
	if err != nil {
		return render.Location{}, nil, err
	}
	return At(checkout, ""), checkout.Release, nil
}

func (f Fetcher) repository(ctx context.Context, url string) (source.Repository, error) {
	credentials, err := f.Authorize(ctx, url)
	return source.Repository{Tenant: f.Tenant, URL: url, Credentials: credentials}, err
}
