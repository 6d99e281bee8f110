package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// release is one version of a chart.
type release struct {
	version string
	// address is the archive's URL, which may be relative to the repository's. A registry needs none.
	address string
	// digest is the archive's SHA-256 in hex. An index may leave it out.
	digest string
}

type releases []release

func (r releases) bytes() (sum int64) {
	const releaseBytes = 64
	for _, one := range r {
		sum += int64(releaseBytes + len(one.version) + len(one.address) + len(one.digest))
	}
	return sum
}

func (r releases) choose(wanted string) (release, error) {
	versions := make([]string, len(r))
	for i, one := range r {
		versions[i] = one.version
	}
	version, err := newest(versions, wanted)
	if err != nil {
		return release{}, err
	}
	return r[slices.Index(versions, version)], nil
}

// shelf is a place that charts come from.
type shelf interface {
	// find returns the release that the request names.
	find(ctx context.Context) (release, error)
	// open downloads a release's archive.
	open(ctx context.Context, r release) (io.ReadCloser, error)
}

// chartQuery is a ChartRequest that has been checked. It is the shelf of an archive's URL.
type chartQuery struct {
	ChartRequest
	store    *Store
	endpoint endpoint
}

// ResolveChart returns the version that a request names. It downloads no chart, unless the request is for an archive's URL.
func (s *Store) ResolveChart(ctx context.Context, request ChartRequest) (string, error) {
	_, from, err := s.shelfFor(request)
	if err != nil {
		return "", err
	}
	found, err := from.find(ctx)
	if err != nil || found.version != "" {
		return found.version, err
	}
	checkout, err := s.Chart(ctx, request)
	if err != nil {
		return "", err
	}
	defer checkout.Release()
	return checkout.Revision, nil
}

// Chart returns an unpacked chart. It does not fetch the dependencies that the archive lacks.
func (s *Store) Chart(ctx context.Context, request ChartRequest) (*Checkout, error) {
	e, from, err := s.shelfFor(request)
	if err != nil {
		return nil, err
	}
	found, err := from.find(ctx)
	if err != nil {
		return nil, err
	}
	k := e.key.with(kindChart, request.Chart, found.version, found.address, found.digest, strconv.FormatBool(request.PassCredentials))
	return s.checkout(ctx, k, request.MaxAge, visit(s, e, s.toFetch(kindChart), func(ctx context.Context) (*stored, error) {
		body, err := from.open(ctx, found)
		if err != nil {
			return nil, fmt.Errorf("downloading the archive: %w", err)
		}
		defer body.Close()
		return s.keepChart(ctx, e.key.tenant, found, body)
	}))
}

func (s *Store) shelfFor(request ChartRequest) (endpoint, shelf, error) {
	e, err := chartEndpoint(request.Repository)
	if err != nil {
		return e, nil, err
	}
	request.Chart, request.Version = strings.TrimSpace(request.Chart), strings.TrimSpace(request.Version)
	q := chartQuery{request, s, e}
	switch {
	case len(q.Chart) > maxRevisionBytes || len(q.Version) > maxRevisionBytes:
		return e, nil, fail(ErrInvalid, "the chart's name or version is longer than the limit of %d bytes", maxRevisionBytes)
	case e.url.Scheme == "oci":
		registry, err := newRegistryShelf(q)
		return e, registry, err
	case q.Chart != "":
		return e, indexShelf{q}, nil
	}
	return e, q, nil
}

// list returns what work last listed under name, if that was within MaxAge.
func (q chartQuery) list(ctx context.Context, name string, work func(context.Context) (releases, error)) (releases, error) {
	return q.store.releases.get(ctx, q.endpoint.key.with(q.Chart, name), q.MaxAge, visit(q.store, q.endpoint, q.store.toList(kindChart), work))
}

// choose picks the wanted version from a listing.
func (q chartQuery) choose(listed releases) (release, error) {
	found, err := listed.choose(q.Version)
	if err != nil {
		return found, q.store.explain(q.endpoint, fmt.Errorf("%s: %w", strings.TrimSpace("the chart "+q.Chart), err))
	}
	return found, nil
}

// find reads the archive for its digest, since nothing else says whether it has changed.
func (q chartQuery) find(ctx context.Context) (release, error) {
	listed, err := q.list(ctx, "archive", func(ctx context.Context) (releases, error) {
		body, err := q.open(ctx, release{})
		if err != nil {
			return nil, err
		}
		defer body.Close()
		sum := sha256.New()
		_, err = io.Copy(sum, bounded(body, "the archive", q.store.limits.DownloadBytes))
		return releases{{digest: hex.EncodeToString(sum.Sum(nil))}}, err
	})
	if err != nil {
		return release{}, err
	}
	return listed[0], nil
}

func (q chartQuery) open(ctx context.Context, _ release) (io.ReadCloser, error) {
	return q.getArchive(ctx, q.endpoint.credentials, &q.endpoint.url)
}

func (q chartQuery) getArchive(ctx context.Context, c Credentials, address *url.URL) (io.ReadCloser, error) {
	// Some servers label an archive's own compression as the transfer's, which Go would then undo.
	response, err := q.store.request(ctx, c, address, http.Header{"Accept-Encoding": {"identity"}}, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
