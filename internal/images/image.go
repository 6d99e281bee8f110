// Package images lists the tags of container images for many tenants at once,
// and chooses among them. It knows nothing of Kubernetes.
package images

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

const maxImageBytes = 512

var (
	schemePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	// pathPattern is stricter than go-containerregistry, which would let ".." into a URL.
	pathPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]*[a-z0-9])?(/[a-z0-9]([a-z0-9._-]*[a-z0-9])?)*$`)
)

// Image is a repository in a registry.
type Image struct{ repository name.Repository }

// ParseImage reads a name such as alpine or host:5000/team/app. Its errors never
// repeat the whole text, which may hold a password.
func ParseImage(text string) (Image, error) {
	_, tag, hasTag := strings.Cut(text[strings.LastIndex(text, "/")+1:], ":")
	switch scheme := schemePattern.FindString(text); {
	case text == "":
		return Image{}, errors.New("it is empty; name an image such as ghcr.io/team/app")
	case len(text) > maxImageBytes:
		return Image{}, fmt.Errorf("it is longer than the limit of %d bytes", maxImageBytes)
	case scheme != "":
		return Image{}, fmt.Errorf("it starts with the URL scheme %q; remove that", scheme)
	case strings.Contains(text, "@"):
		return Image{}, errors.New(`it has an "@"; remove the digest or the user name`)
	case hasTag:
		return Image{}, fmt.Errorf("it ends with the tag %q; remove that", ":"+tag)
	}
	repository, err := name.NewRepository(text)
	if err != nil {
		return Image{}, err
	}
	if path := repository.RepositoryStr(); !pathPattern.MatchString(path) {
		return Image{}, fmt.Errorf("each part of the path %q must start and end with a lower-case letter or a digit", path)
	}
	if strings.HasPrefix(repository.RegistryStr(), ":") {
		return Image{}, errors.New("it has a port but no host")
	}
	return Image{repository}, nil
}

// String returns the canonical name, in which Docker Hub's defaults are spelled out.
func (i Image) String() string { return i.repository.Name() }

// Host returns the registry's host[:port], in one spelling.
func (i Image) Host() string { return normalHost(i.repository.RegistryStr()) }

func normalHost(host string) string {
	host = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":443"), ".")
	if host == "docker.io" || host == "registry-1.docker.io" {
		return name.DefaultRegistry
	}
	return host
}
