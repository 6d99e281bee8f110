package images

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// The limits on one listing.
const (
	MaxTags       = 250_000
	MaxReplyBytes = 32 << 20
	maxListBytes  = 16 << 20
	maxPages      = 5000
	pageSize      = 1000
	maxTagBytes   = 128
)

var (
	// tagPattern is the OCI grammar, and the plus sign that lax registries admit.
	tagPattern = regexp.MustCompile(`^\w[\w.+-]*$`)
	nextLink   = regexp.MustCompile(`<([^>]*)>[^,]*;\s*rel="?next"?`)
)

// list asks a registry for all of an image's tags.
//
// go-containerregistry logs in, but the pages are read here. Its own lister
// decodes a page of any length, takes any JSON object for an empty list, and
// cannot page through an HTTPS registry that has a private address.
func list(ctx context.Context, base http.RoundTripper, image Image, login *authn.AuthConfig) (Tags, error) {
	repository := image.repository
	authenticator := authn.Anonymous
	if login != nil {
		authenticator = authn.FromConfig(*login)
	}
	loggedIn, err := transport.NewWithContext(ctx, repository.Registry, authenticator,
		transport.NewUserAgent(retryAfter{base}, "tender"), []string{repository.Scope(transport.PullScope)})
	if err != nil {
		return Tags{}, err
	}
	pages := pager{client: &http.Client{Transport: loggedIn}}
	next := &url.URL{
		Scheme:   "https", // The transport knows whether the registry speaks plain HTTP instead.
		Host:     repository.RegistryStr(),
		Path:     "/v2/" + repository.RepositoryStr() + "/tags/list",
		RawQuery: "n=" + strconv.Itoa(pageSize),
	}
	for range maxPages {
		if next, err = pages.read(ctx, next); err != nil {
			return Tags{}, err
		}
		if next == nil {
			return NewTags(pages.tags), nil
		}
	}
	return Tags{}, fmt.Errorf("the list of tags has more than the limit of %d pages", maxPages)
}

type pager struct {
	client *http.Client
	tags   []string
	bytes  int
}

func (p *pager) add(tag string) error {
	switch p.bytes += len(tag); {
	case len(tag) > maxTagBytes || !tagPattern.MatchString(tag):
		return fmt.Errorf("%w: it holds %.40q", errNotAList, tag)
	case len(p.tags) == MaxTags:
		return fmt.Errorf("the image has more than the limit of %d tags", MaxTags)
	case p.bytes > maxListBytes:
		return fmt.Errorf("the image's tags take more than the limit of %d MiB", maxListBytes>>20)
	}
	p.tags = append(p.tags, tag)
	return nil
}

// read adds one page's tags, and returns the address of the next page, if there is one.
func (p *pager) read(ctx context.Context, page *url.URL) (*url.URL, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err := transport.CheckError(response, http.StatusOK); err != nil {
		return nil, err
	}
	if err := decodePage(response.Body, p.add); err != nil {
		return nil, err
	}
	return nextPage(page, response)
}

func nextPage(page *url.URL, response *http.Response) (*url.URL, error) {
	link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ","))
	if link == nil || link[1] == "" {
		return nil, nil
	}
	// A registry that redirects to a mirror leaves the paging to it.
	answered := response.Request.URL
	next, err := answered.Parse(link[1])
	switch {
	case err != nil:
		return nil, fmt.Errorf("the link to the next page of tags is malformed: %w", err)
	case normalHost(next.Host) != normalHost(page.Host) && normalHost(next.Host) != normalHost(answered.Host):
		return nil, fmt.Errorf("the next page of tags is on another host, %s", next.Host)
	case next.Host == answered.Host && next.RequestURI() == answered.RequestURI():
		return nil, errors.New("a page of tags links to itself")
	case normalHost(next.Host) != normalHost(page.Host):
		// Asking the registry again keeps each request to the mirror a redirect, which carries no credentials.
		again := *page
		again.RawQuery = next.RawQuery
		return &again, nil
	}
	return next, nil
}
