package render

import (
	"context"
	"fmt"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kcp-tender/tender/internal/delivery/render/confine"
	"github.com/kcp-tender/tender/internal/delivery/render/helm"
	"github.com/kcp-tender/tender/internal/delivery/render/kustomize"
	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// remoteLimit is the most chart dependencies and remote bases that one source may have fetched.
	remoteLimit = 50
	// roundLimit is the longest chain of them, each found in the one before.
	roundLimit = 8
)

// Render returns the objects of a source. Its checkouts must stay on disk until it returns.
//
// A child that lacks a dependency answers with what to fetch, and the next one is given
// that too. Each of those answers is cached, so when nothing has changed no child runs.
func (r *Renderer) Render(ctx context.Context, tenant logicalcluster.Name, request Request) (*Result, error) {
	request, sourceType, err := settle(request)
	if err != nil {
		return nil, confine.Refusal(err.Error())
	}
	source := sourceJob{Request: request}
	for round := 0; ; round++ {
		answer, err := r.ask(ctx, tenant, source)
		switch {
		case err != nil:
			return nil, err
		case len(answer.Missing) == 0:
			return newResult(sourceType, answer), nil
		case len(source.Fetched)+len(answer.Missing) > remoteLimit:
			return nil, confine.Refusal(fmt.Sprintf("the source needs more than the limit of %d charts and remote bases; commit copies of some", remoteLimit))
		case round == roundLimit:
			return nil, confine.Refusal(fmt.Sprintf("remote bases nest deeper than the limit of %d; commit copies of some", roundLimit))
		}
		for _, remote := range answer.Missing {
			location, release, err := fetch(ctx, request.Fetcher, remote)
			if err != nil {
				return nil, err
			}
			defer release()
			source.Fetched = append(source.Fetched, tree.Fetched{Remote: remote, Location: location})
		}
	}
}

func (r *Renderer) ask(ctx context.Context, tenant logicalcluster.Name, source sourceJob) (answer sourceAnswer[[]manifest.Object], err error) {
	t, err := source.task()
	if err != nil {
		return answer, err
	}
	if source.Request.Fresh {
		r.cache.remove(tenant, t.key)
	}
	var output []byte
	if t.uncached {
		output, err = r.spawn(ctx, tenant, t)
	} else {
		output, err = r.cache.do(ctx, tenant, t.key, func() ([]byte, error) { return r.spawn(ctx, tenant, t) })
	}
	if err != nil {
		return answer, err
	}
	if err := utiljson.Unmarshal(output, &answer); err != nil {
		return answer, fmt.Errorf("reading the rendered objects: %w", err)
	}
	return answer, nil
}

func newResult(sourceType Type, answer sourceAnswer[[]manifest.Object]) *Result {
	result := &Result{Type: sourceType, Digest: answer.Digest}
	for _, object := range answer.Objects {
		result.Objects = append(result.Objects, &unstructured.Unstructured{Object: object})
	}
	for _, place := range answer.Skipped {
		result.Skipped = append(result.Skipped, text.Message(place))
	}
	return result
}

func fetch(ctx context.Context, fetcher Fetcher, remote tree.Remote) (location Location, release func(), err error) {
	what := "the remote base " + remote.URL
	if remote.Chart != "" {
		what = strings.TrimSpace("the dependency "+remote.Chart+" "+remote.Version) + " from " + remote.URL
	}
	switch {
	case fetcher == nil:
		return location, nil, confine.Refusal(what + " cannot be fetched here; commit a copy")
	case remote.Chart != "":
		location, release, err = fetcher.Chart(ctx, remote.URL, remote.Chart, remote.Version)
	default:
		location.Checkout, release, err = fetcher.Git(ctx, remote.URL, remote.Version)
	}
	if err != nil {
		return location, nil, fmt.Errorf("fetching %s: %w", confine.Shorten(what), err)
	}
	return location, release, nil
}

// Detect returns TypeKustomize if the directory has a kustomization, else TypeHelm if it
// has a Chart.yaml, else TypeDirectory. It reads no file, and starts no process.
func Detect(source Location) (Type, error) {
	detected, err := detect(source, nil)
	if err != nil {
		return "", confine.Refusal(err.Error())
	}
	return detected, nil
}

func detect(source Location, ignore []string) (Type, error) {
	t, err := tree.Open(source.Checkout)
	if err != nil {
		return "", err
	}
	defer t.Close()
	t = t.Without(source.Path, ignore)
	switch _, err := t.Dir(source.Path); {
	case err != nil:
		return "", fmt.Errorf("the path %w", err)
	case kustomize.IsKustomization(t, source.Path):
		return TypeKustomize, nil
	case helm.IsChart(t, source.Path):
		return TypeHelm, nil
	}
	return TypeDirectory, nil
}
