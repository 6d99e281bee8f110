// Package imagescan chooses the latest tags of images, and commits them to the
// YAML values that a repository has marked for that. It knows nothing of Kubernetes.
package imagescan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/images"
)

const (
	listTimeout, digestTimeout = 2 * time.Minute, 30 * time.Second
	manifestTypes              = types.OCIImageIndex + ", " + types.DockerManifestList + ", " + types.OCIManifestSchema1 + ", " + types.DockerManifestSchema2
)

var digestPattern = regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)

// Policy chooses a tag. The zero value is the semantic version range "*".
type Policy struct {
	// SemVerRange is matched leniently: the tags 1.2 and v1 are versions too.
	SemVerRange string
	// Alphabetical takes the greatest tag in byte order, or the smallest if Order is "desc".
	Alphabetical bool
	Order        string
}

// Scan asks for an image's latest tag.
type Scan struct {
	Tenant      string
	Image       string
	Policy      Policy
	Credentials images.Credentials
	// Since lets a listing that began after it answer an anonymous scan.
	Since time.Time
}

// Latest is the image that a scan chose. Digest is empty if the registry did not tell it.
type Latest struct{ Image, Tag, Digest string }

// Scanner scans for all tenants.
type Scanner struct {
	guard *egress.Guard
	tags  *images.Scanner
}

// NewScanner returns a scanner that reaches registries through guard.
func NewScanner(guard *egress.Guard) *Scanner { return &Scanner{guard, images.NewScanner(guard)} }

// Latest lists the tags, chooses one and asks for its digest. That can take
// minutes, so do not call it on a worker that tenants share.
func (s *Scanner) Latest(ctx context.Context, scan Scan) (Latest, error) {
	image, err := images.ParseImage(scan.Image)
	if err != nil {
		return Latest{}, fmt.Errorf("image: %w", err)
	}
	ranking, err := scan.Policy.ranking()
	if err != nil {
		return Latest{}, err
	}
	listing, err := s.tags.Scan(ctx, images.Scan{
		Tenant: scan.Tenant, Image: image, Credentials: scan.Credentials, Since: cmp.Or(scan.Since, time.Now()), Timeout: listTimeout,
	})
	if err != nil {
		return Latest{}, err
	}
	tag, err := scan.Policy.choose(ctx, listing.Tags, ranking)
	if err != nil {
		return Latest{}, fmt.Errorf("%s: %w", scan.Image, err)
	}
	return Latest{scan.Image, tag, s.digest(ctx, scan, image, tag)}, ctx.Err()
}

func (p Policy) ranking() (images.Ranking, error) {
	switch order := strings.ToLower(p.Order); {
	case p.Alphabetical && p.SemVerRange != "":
		return nil, errors.New("policy: choose semver or alphabetical, not both")
	case p.Alphabetical && order != "" && order != "asc" && order != "desc":
		return nil, fmt.Errorf("policy.alphabetical.order: choose asc or desc, not %.20q", p.Order)
	case p.Alphabetical:
		return images.Alphabetical(order == "desc"), nil
	}
	ranking, err := images.SemVer(cmp.Or(p.SemVerRange, "*"))
	if err != nil {
		return nil, fmt.Errorf("policy.semver.range: %w", err)
	}
	return ranking, nil
}

func (p Policy) choose(ctx context.Context, tags images.Tags, ranking images.Ranking) (string, error) {
	if p.Alphabetical {
		return images.Select(ctx, tags, images.Filter{}, ranking)
	}
	// The ranking is strict, so each tag goes to it as "<version in full> <tag>". Of 1.2 and 1.2.0
	// the latter comes last in byte order and so wins, as it should: it is the one that will not move.
	spelled := make([]string, 0, tags.Len())
	for tag := range tags.All() {
		full := ""
		if version, err := semver.NewVersion(tag); err == nil {
			full = version.String()
		}
		spelled = append(spelled, full+" "+tag)
	}
	chosen, err := images.Select(ctx, images.NewTags(spelled), images.Filter{Pattern: regexp.MustCompile(`^\S*`), Extract: "$0"}, ranking)
	_, tag, _ := strings.Cut(chosen, " ")
	return tag, err
}

// digest returns "" on any failure, which matters only to a marker that asks for the digest.
func (s *Scanner) digest(ctx context.Context, scan Scan, image images.Image, tag string) string {
	repository, err := name.NewRepository(image.String())
	if err != nil {
		return ""
	}
	authenticator := authn.Anonymous
	if scan.Credentials.Login != nil {
		authenticator = authn.FromConfig(*scan.Credentials.Login)
	}
	way := s.guard.Transport(egress.Limits{}, scan.Credentials.TLS)
	defer way.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(egress.WithTenant(ctx, scan.Tenant), digestTimeout)
	defer cancel()
	loggedIn, err := transport.NewWithContext(ctx, repository.Registry, authenticator, way, []string{repository.Scope(transport.PullScope)})
	if err != nil {
		return ""
	}
	// Registries do not count a HEAD as a pull.
	address := url.URL{Scheme: "https", Host: repository.RegistryStr(), Path: "/v2/" + repository.RepositoryStr() + "/manifests/" + tag}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, address.String(), nil)
	if err != nil {
		return ""
	}
	request.Header.Set("Accept", string(manifestTypes))
	response, err := (&http.Client{Transport: loggedIn}).Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return ""
	}
	return digestPattern.FindString(response.Header.Get("Docker-Content-Digest"))
}
