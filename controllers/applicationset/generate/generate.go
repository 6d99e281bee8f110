// Package generate works out the Applications of an ApplicationSet. It writes
// nothing, and gives either all of them or an error.
package generate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery/render"
)

// The limits on one set.
const (
	// MaxApplications is how many Applications it may make.
	MaxApplications = 1000
	// maxRows is how many sets of parameters any one generator may give, before its selector.
	maxRows = 10_000
	// maxGenerators counts those inside a matrix or merge too.
	maxGenerators = 200
	// maxRepositories counts each revision of a repository.
	maxRepositories = 50
	// maxWork bounds the bytes that are read, matched and built, and so both time and memory.
	maxWork             = 64 << 20
	maxFileBytes        = 1 << 20
	maxApplicationBytes = 256 << 10
)

// World is what generators read, as one set may see it.
type World interface {
	Clusters(ctx context.Context) ([]secrets.Listed, error)
	// Repository returns the files of a revision, from a listing of refs that is no older than interval.
	Repository(ctx context.Context, url, revision string, interval time.Duration) (fs.FS, error)
	Evaluate(ctx context.Context, syntax render.Syntax, templates []render.Template) ([]render.Evaluated, error)
}

// Result is what a set asks for.
type Result struct {
	// Applications are as their templates say, in the set's namespace. They may be invalid, or share a name.
	Applications []*argov1.Application
	// Interval is when to generate again. It is zero if no repository needs to be polled.
	Interval time.Duration
	// Notes name the fields that did not take effect as written.
	Notes []string
}

// TemplateError is a template that failed, where any other error is a generator's.
type TemplateError struct{ error }

func (e TemplateError) Unwrap() error { return e.error }

// run is one generation of one set.
type run struct {
	set    *argov1.ApplicationSet
	world  World
	result Result

	work         budget
	generators   int
	repositories map[[2]string]*repository
}

// Applications generates a set's Applications.
func Applications(ctx context.Context, set *argov1.ApplicationSet, world World) (Result, error) {
	r := &run{set: set, world: world, work: maxWork, repositories: map[[2]string]*repository{}}
	for i, entry := range set.Spec.Generators {
		if err := r.generate(ctx, entry); err != nil {
			return Result{}, fmt.Errorf("spec.generators[%d]: %w", i, err)
		}
	}
	return r.result, nil
}

func (r *run) generate(ctx context.Context, entry argov1.ApplicationSetGenerator) error {
	generators, err := split(entry)
	if err != nil {
		return err
	}
	for _, g := range generators {
		rows, err := r.rows(ctx, g, []Params{nil}, 0)
		if err != nil {
			return err
		}
		if len(r.result.Applications)+len(rows[0]) > MaxApplications {
			return fmt.Errorf("the set would pass the limit of %d Applications: narrow it with a selector, or split it", MaxApplications)
		}
		apps, err := r.applications(ctx, *templateOf(g), rows[0])
		if err != nil {
			return TemplateError{err}
		}
		r.result.Applications = append(r.result.Applications, apps...)
	}
	return nil
}

func (r *run) note(note string) {
	if !slices.Contains(r.result.Notes, note) {
		r.result.Notes = append(r.result.Notes, note)
	}
}

// generator is an entry of which exactly one of list, clusters, git, matrix and merge is set.
type generator = argov1.ApplicationSetGenerator

// split returns a generator for each kind that an entry sets, each with the entry's selector.
func split(entry argov1.ApplicationSetGenerator) ([]generator, error) {
	for _, kind := range []struct {
		name string
		used bool
	}{
		{"scmProvider", entry.SCMProvider != nil}, {"pullRequest", entry.PullRequest != nil},
		{"clusterDecisionResource", entry.ClusterDecisionResource != nil}, {"plugin", entry.Plugin != nil},
	} {
		if kind.used {
			return nil, fmt.Errorf("the %s generator is not supported: use list, clusters, git, matrix or merge", kind.name)
		}
	}
	generators := slices.DeleteFunc([]generator{
		{List: entry.List}, {Clusters: entry.Clusters}, {Git: entry.Git}, {Matrix: entry.Matrix}, {Merge: entry.Merge},
	}, func(g generator) bool { return g == generator{} })
	if len(generators) == 0 {
		return nil, errors.New("it has none of list, clusters, git, matrix and merge")
	}
	for i := range generators {
		generators[i].Selector = entry.Selector
	}
	return generators, nil
}

func templateOf(g generator) *argov1.ApplicationSetTemplate {
	switch {
	case g.List != nil:
		return &g.List.Template
	case g.Clusters != nil:
		return &g.Clusters.Template
	case g.Git != nil:
		return &g.Git.Template
	case g.Matrix != nil:
		return &g.Matrix.Template
	}
	return &g.Merge.Template
}

// budget is the work that is left, in bytes.
type budget int

var errWork = fmt.Errorf("the parameters and Applications pass the limit of %d MiB for one set: make them fewer or smaller", maxWork>>20)

func (b *budget) spend(bytes int) error {
	if *b -= budget(bytes); *b < 0 {
		return errWork
	}
	return nil
}
