package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kcp-tender/tender/internal/images"
)

// The media types of a chart's archive, now and in Helm's first releases with registries.
const chartLayer, earlyChartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"

var (
	layerDigestPattern = regexp.MustCompile(`^sha256:([0-9a-f]{64})$`)
	tagPattern         = regexp.MustCompile(`^\w[\w.-]*$`)
)

// registry is one chart's repository in an OCI registry.
type registry struct {
	store       *Store
	image       images.Image
	credentials Credentials
}

func newRegistry(s *Store, reference string, credentials Credentials) (registry, error) {
	image, err := images.ParseImage(reference)
	if err != nil {
		return registry{}, fail(ErrInvalid, "the chart's name in the registry cannot be used: %v", err)
	}
	return registry{s, image, credentials}, nil
}

// registryShelf finds a chart by its tags, which are its versions with _ for +.
type registryShelf struct {
	chartQuery
	registry registry
}

func newRegistryShelf(q chartQuery) (registryShelf, error) {
	reference := strings.TrimSuffix(q.endpoint.url.Host+q.endpoint.url.Path+"/"+q.Chart, "/")
	if colon := strings.LastIndex(reference, ":"); q.Version == "" && colon > strings.LastIndex(reference, "/") && !strings.Contains(reference, "@") {
		reference, q.Version = reference[:colon], reference[colon+1:]
	}
	at, err := newRegistry(q.store, reference, q.endpoint.credentials)
	return registryShelf{q, at}, err
}

func (q registryShelf) find(ctx context.Context) (release, error) {
	version := q.Version
	// One exact version needs no list of tags, which not every login may read.
	if _, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err != nil {
		listed, err := q.list(ctx, "tags", func(ctx context.Context) (releases, error) { return q.registry.versions(ctx, q.Tenant) })
		if err != nil {
			return release{}, err
		}
		found, err := q.choose(listed)
		if err != nil {
			return release{}, err
		}
		version = found.version
	}
	listed, err := q.list(ctx, "manifest "+version, func(ctx context.Context) (releases, error) {
		found, err := q.registry.release(ctx, version)
		return releases{found}, err
	})
	if err != nil {
		return release{}, err
	}
	return listed[0], nil
}

func (q registryShelf) open(ctx context.Context, r release) (io.ReadCloser, error) {
	return q.registry.archive(ctx, r)
}

func (r registry) login() *authn.AuthConfig {
	if r.credentials.Password == "" && r.credentials.BearerToken == "" {
		return nil
	}
	username, password := r.credentials.login()
	return &authn.AuthConfig{Username: username, Password: password, RegistryToken: r.credentials.BearerToken}
}

func (r registry) versions(ctx context.Context, tenant string) (listed releases, _ error) {
	credentials, err := r.credentials.imageCredentials()
	if err != nil {
		return nil, err
	}
	credentials.Login = r.login()
	listing, err := r.store.tags.Scan(ctx, images.Scan{
		Tenant: tenant, Image: r.image, Credentials: credentials, Since: time.Now(), Timeout: r.store.limits.ListTimeout,
	})
	if err != nil {
		return nil, err
	}
	for tag := range listing.Tags.All() {
		// Signatures and attestations are tags too.
		if strings.HasPrefix(tag, "sha256-") {
			continue
		}
		if len(listed) == maxVersions {
			return nil, fail(ErrLimit, "the chart has more than the limit of %d tags; name an exact version", maxVersions)
		}
		listed = append(listed, release{version: strings.Clone(strings.ReplaceAll(tag, "_", "+"))})
	}
	return listed, nil
}

// release reads a version's manifest.
func (r registry) release(ctx context.Context, version string) (release, error) {
	tag := strings.ReplaceAll(version, "+", "_")
	if !tagPattern.MatchString(tag) {
		return release{}, fail(ErrInvalid, "the version %q cannot be a tag", version)
	}
	body, err := r.get(ctx, "manifests/"+tag)
	if err != nil {
		return release{}, fmt.Errorf("the version %s: %w", version, err)
	}
	defer body.Close()
	var manifest struct {
		Layers []struct {
			MediaType string `json:"mediaType"`
			Digest    string `json:"digest"`
		} `json:"layers"`
	}
	if err := json.NewDecoder(bounded(body, "it", maxDocumentBytes)).Decode(&manifest); err != nil {
		return release{}, fmt.Errorf("the manifest of %s cannot be read: %w", version, err)
	}
	for _, layer := range manifest.Layers {
		if digest := layerDigestPattern.FindStringSubmatch(layer.Digest); digest != nil && (layer.MediaType == chartLayer || layer.MediaType == earlyChartLayer) {
			return release{version: version, digest: digest[1]}, nil
		}
	}
	return release{}, fmt.Errorf("the tag %s is not a Helm chart", tag)
}

func (r registry) archive(ctx context.Context, of release) (io.ReadCloser, error) {
	return r.get(ctx, "blobs/sha256:"+of.digest)
}

func (r registry) get(ctx context.Context, resource string) (io.ReadCloser, error) {
	repository, err := name.NewRepository(r.image.String())
	if err != nil {
		return nil, err
	}
	way, err := r.store.transport(ctx, r.credentials)
	if err != nil {
		return nil, err
	}
	authenticator := authn.Anonymous
	if login := r.login(); login != nil {
		authenticator = authn.FromConfig(*login)
	}
	way, err = transport.NewWithContext(ctx, repository.Registry, authenticator,
		transport.NewUserAgent(way, "tender"), []string{repository.Scope(transport.PullScope)})
	if err != nil {
		return nil, r.plain(err)
	}
	// The transport knows whether the registry speaks plain HTTP instead.
	address := url.URL{Scheme: "https", Host: repository.RegistryStr(), Path: "/v2/" + repository.RepositoryStr() + "/" + resource}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", string(types.OCIManifestSchema1+", "+types.DockerManifestSchema2+", */*"))
	request.Header.Set("Accept-Encoding", "identity")
	response, err := (&http.Client{Transport: way}).Do(request)
	if err != nil {
		return nil, r.plain(err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, refusal(response.StatusCode, r.login() != nil)
	}
	return response.Body, nil
}

// plain drops the replies that go-containerregistry quotes, since they can hold tokens.
func (r registry) plain(err error) error {
	if refused, ok := errors.AsType[*transport.Error](err); ok {
		return refusal(refused.StatusCode, r.login() != nil)
	}
	if strings.Contains(err.Error(), "no token in bearer response") {
		return errors.New("the registry's token service sent no token")
	}
	return withoutURL(err)
}
