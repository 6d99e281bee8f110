package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/kcp-tender/tender/internal/delivery/render/gotemplate"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// job is what a child is asked: a source or some templates.
type job struct {
	Source    *sourceJob    `json:",omitempty"`
	Templates *templatesJob `json:",omitempty"`
}

type sourceJob struct {
	Request Request
	Fetched []tree.Fetched
}

// sourceAnswer holds either what must be fetched first, or the objects.
type sourceAnswer[Objects any] struct {
	Missing []tree.Remote
	Objects Objects
	Digest  string
	Skipped []string
}

// templatesJob is answered with a list of gotemplate.Outcome.
type templatesJob struct {
	Syntax Syntax
	// Items are each a gotemplate.Encoded.
	Items []json.RawMessage
}

func (t *templatesJob) decode() ([]gotemplate.Encoded, error) {
	items := make([]gotemplate.Encoded, len(t.Items))
	for i, item := range t.Items {
		if err := json.Unmarshal(item, &items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// settle returns the request with its type decided, and without what that type
// ignores, so that more requests share an answer.
func settle(request Request) (Request, Type, error) {
	if request.Directory != nil && (request.Helm != nil || request.Kustomize != nil) {
		return request, "", errors.New("a source cannot be a plain directory and use Helm or Kustomize too; keep one of them")
	}
	if request.Directory == nil && request.Helm == nil && request.Kustomize == nil {
		switch detected, err := detect(request.Source, request.Ignore); {
		case err != nil:
			return request, "", err
		case detected == TypeHelm:
			request.Helm = &Helm{}
		case detected == TypeKustomize:
			request.Kustomize = &Kustomize{}
		default:
			request.Directory = &Directory{}
		}
	}
	if request.Helm != nil {
		request.Release.APIVersions = slices.Sorted(slices.Values(request.Release.APIVersions))
		return request, TypeHelm, nil
	}
	request.Release = Release{}
	if request.Kustomize != nil {
		return request, TypeKustomize, nil
	}
	return request, TypeDirectory, nil
}

// task returns the job as work for a child. Its key holds the checkouts' IDs, and not where they are.
func (s sourceJob) task() (t task, err error) {
	// The locations are about to change, and the caller may share them.
	var own sourceJob
	if t.input, err = json.Marshal(s); err == nil {
		err = json.Unmarshal(t.input, &own)
	}
	if err != nil {
		return t, err
	}
	checkouts := own.checkouts()
	for _, checkout := range checkouts {
		if checkout.Dir == "" {
			return t, errors.New("a file to render is in no checkout")
		}
		if checkout.Dir, err = filepath.Abs(checkout.Dir); err != nil {
			return t, fmt.Errorf("finding a checkout: %w", err)
		}
		if !slices.Contains(t.dirs, checkout.Dir) {
			t.dirs = append(t.dirs, checkout.Dir)
		}
	}
	if t.input, err = json.Marshal(job{Source: &own}); err != nil {
		return t, err
	}
	for _, checkout := range checkouts {
		if checkout.ID == "" {
			t.uncached = true
		}
		checkout.Dir = ""
	}
	identity, err := json.Marshal(own)
	t.kind, t.key = kindSource, keyOf(identity)
	return t, err
}

func (s *sourceJob) checkouts() []*Checkout {
	locations := []*Location{&s.Request.Source}
	if helm := s.Request.Helm; helm != nil {
		locations = append(locations, helm.Chart)
		for _, values := range helm.Values {
			locations = append(locations, values.File)
		}
		for _, parameter := range helm.Parameters {
			locations = append(locations, parameter.File)
		}
	}
	for i := range s.Fetched {
		locations = append(locations, &s.Fetched[i].Location)
	}
	var checkouts []*Checkout
	for _, location := range locations {
		if location != nil {
			checkouts = append(checkouts, &location.Checkout)
		}
	}
	return checkouts
}
