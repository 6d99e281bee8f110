package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// indexShelf is a Helm repository.
type indexShelf struct{ chartQuery }

func (q indexShelf) find(ctx context.Context) (release, error) {
	listed, err := q.list(ctx, "index", q.readIndex)
	if err != nil {
		return release{}, err
	}
	return q.choose(listed)
}

func (q indexShelf) readIndex(ctx context.Context) (listed releases, _ error) {
	s := q.store
	response, err := s.request(ctx, q.endpoint.credentials, q.endpoint.url.JoinPath("index.yaml"), http.Header{}, nil)
	if err != nil {
		return nil, fmt.Errorf("index.yaml: %w", err)
	}
	defer response.Body.Close()
	index, err := s.save(q.Tenant, bounded(response.Body, "index.yaml", s.limits.DownloadBytes))
	if err != nil {
		return nil, err
	}
	defer index.discard()
	err = s.unpack(ctx, func() (err error) {
		listed, err = parseIndex(ctx, index.reader(), q.Chart)
		return err
	})
	switch {
	case errors.Is(err, ErrLimit):
		return nil, fmt.Errorf("index.yaml: %w", err)
	case err != nil:
		return nil, fmt.Errorf("index.yaml is not the index of a Helm repository; the server may be down for maintenance: %w", err)
	case len(listed) == 0:
		return nil, fail(ErrNotFound, "its index has no chart %q", q.Chart)
	}
	return listed, nil
}

func (q indexShelf) open(ctx context.Context, r release) (io.ReadCloser, error) {
	base := q.endpoint.url.JoinPath("index.yaml")
	address, err := base.Parse(r.address)
	if err != nil || r.address == "" {
		return nil, fmt.Errorf("the index has no usable URL for the version %s", r.version)
	}
	if address.RawQuery == "" && origin(address) == origin(base) {
		address.RawQuery = base.RawQuery // It can be the repository's access token.
	}
	credentials := q.endpoint.credentialsFor(address)
	if q.PassCredentials {
		credentials = q.endpoint.credentials
	}
	if address.Scheme == "oci" {
		return q.openInRegistry(ctx, address.Host+address.Path, credentials, r)
	}
	body, err := q.getArchive(ctx, credentials, address)
	if errors.Is(err, ErrDenied) && !q.PassCredentials && origin(address) != origin(base) {
		return nil, fmt.Errorf("it is on %s, which gets the repository's credentials only if passing them is turned on: %w", address.Host, err)
	}
	return body, err
}

// openInRegistry downloads a release that the index lists as oci://host/path:tag.
func (q indexShelf) openInRegistry(ctx context.Context, reference string, credentials Credentials, r release) (io.ReadCloser, error) {
	tag := r.version
	if colon := strings.LastIndex(reference, ":"); colon > strings.LastIndex(reference, "/") {
		reference, tag = reference[:colon], reference[colon+1:]
	}
	at, err := newRegistry(q.store, reference, credentials)
	if err != nil {
		return nil, err
	}
	if r, err = at.release(ctx, tag); err != nil {
		return nil, err
	}
	return at.archive(ctx, r)
}
