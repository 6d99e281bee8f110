package generate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/glob"
)

// The time between two looks at a repository.
const (
	// DefaultInterval is that of a generator without requeueAfterSeconds.
	DefaultInterval = 3 * time.Minute
	minInterval     = 5 * time.Second
	maxInterval     = 24 * time.Hour
)

// repository is a revision's content, with its paths in order.
type repository struct {
	fs.FS
	directories, files []string
}

func (r *run) git(ctx context.Context, g *argov1.GitGenerator, keep func(Params) error) error {
	if len(g.Directories)+len(g.Files) == 0 {
		return errors.New("it needs directories or files")
	}
	repo, err := r.open(ctx, g)
	if err != nil {
		return err
	}
	candidates, items := repo.files, g.Files
	if len(g.Directories) > 0 {
		if len(g.Files) > 0 {
			r.note("a git generator's files have no effect beside its directories")
		}
		candidates, items = repo.directories, nil
		for _, item := range g.Directories {
			// For directories, Argo CD reads ** as *.
			for strings.Contains(item.Path, "**") {
				item.Path = strings.ReplaceAll(item.Path, "**", "*")
			}
			items = append(items, argov1.GitFileGeneratorItem(item))
		}
	}
	matches, err := r.matching(candidates, items)
	if err != nil {
		return err
	}
	for _, name := range matches {
		if len(g.Directories) > 0 {
			err = keep(r.withPath(Params{}, g.PathParamPrefix, name, ""))
		} else {
			err = wrap(name, r.file(repo, name, g.PathParamPrefix, keep))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// open reads each revision once, so that all generators see the same commit.
func (r *run) open(ctx context.Context, g *argov1.GitGenerator) (*repository, error) {
	interval := r.poll(g.RequeueAfterSeconds)
	key := [2]string{g.RepoURL, g.Revision}
	if repo := r.repositories[key]; repo != nil {
		return repo, nil
	}
	if len(r.repositories) == maxRepositories {
		return nil, fmt.Errorf("the set reads more than the limit of %d repositories and revisions", maxRepositories)
	}
	content, err := r.world.Repository(ctx, g.RepoURL, g.Revision, interval)
	if err != nil {
		return nil, err
	}
	repo := &repository{FS: content}
	err = fs.WalkDir(content, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			repo.files = append(repo.files, name)
		case !strings.Contains("/"+name, "/."):
			repo.directories = append(repo.directories, name)
		}
		return r.work.spend(len(name))
	})
	slices.Sort(repo.directories)
	slices.Sort(repo.files)
	r.repositories[key] = repo
	return repo, err
}

// poll returns a generator's interval, and shortens the set's to it. Zero seconds ask for no polling.
func (r *run) poll(seconds *int64) time.Duration {
	interval := DefaultInterval
	if seconds != nil {
		if *seconds <= 0 {
			return interval
		}
		interval = time.Duration(min(*seconds, int64(maxInterval/time.Second))) * time.Second
	}
	if interval < minInterval {
		interval = minInterval
		r.note(fmt.Sprintf("requeueAfterSeconds is raised to the least, %.0f", minInterval.Seconds()))
	}
	if r.result.Interval == 0 || interval < r.result.Interval {
		r.result.Interval = interval
	}
	return interval
}

// matching returns those of the sorted names that an item includes and none excludes.
func (r *run) matching(names []string, items []argov1.GitFileGeneratorItem) ([]string, error) {
	excluded := map[string]bool{}
	for _, item := range items {
		pattern := strings.TrimPrefix(path.Clean("/"+item.Path), "/")
		match, err := glob.Path(pattern)
		if err != nil {
			return nil, err
		}
		prefix := pattern[:strings.IndexAny(pattern+"*", `*?[{\`)]
		first, _ := slices.BinarySearch(names, prefix)
		for _, name := range names[first:] {
			if !strings.HasPrefix(name, prefix) {
				break
			}
			// Matching takes at most this many steps, each much cheaper than building a byte.
			if err := r.work.spend(1 + len(name)*len(pattern)/32); err != nil {
				return nil, err
			}
			if match(name) {
				excluded[name] = excluded[name] || item.Exclude
			}
		}
	}
	maps.DeleteFunc(excluded, func(_ string, out bool) bool { return out })
	return slices.Sorted(maps.Keys(excluded)), nil
}

// file gives a row for a file's object, or for each of its list of objects.
func (r *run) file(repo *repository, name, prefix string, keep func(Params) error) error {
	info, err := fs.Stat(repo, name)
	switch {
	case err != nil:
		return err
	case info.IsDir(): // A link.
		return nil
	case info.Size() > maxFileBytes:
		return fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	data, err := fs.ReadFile(repo, name)
	if err != nil {
		return err
	}
	content, err := r.decodeYAML(data)
	if err != nil {
		return err
	}
	objects, isList := content.([]any)
	if !isList {
		objects = []any{content}
	}
	for _, object := range objects {
		row, isObject := object.(Params)
		if !isObject && object != nil {
			return errors.New("it must hold an object, or a list of objects")
		}
		if row, err = r.styled(row); err != nil {
			return err
		}
		if err := keep(r.withPath(row, prefix, path.Dir(name), path.Base(name))); err != nil {
			return err
		}
	}
	return nil
}

// withPath adds the parameters of a directory, and of a file in it unless filename is empty.
func (r *run) withPath(row Params, prefix, directory, filename string) Params {
	fields := Params{"basename": path.Base(directory), "basenameNormalized": normalize(path.Base(directory))}
	if filename != "" {
		fields["filename"], fields["filenameNormalized"] = filename, normalize(filename)
	}
	segments := strings.Split(directory, "/")
	if r.set.Spec.GoTemplate {
		fields["path"], fields["segments"] = directory, segments
		if prefix == "" {
			row["path"] = fields
		} else {
			row[prefix] = Params{"path": fields}
		}
		return row
	}
	name := "path"
	if prefix != "" {
		name = prefix + ".path"
	}
	row[name] = directory
	for key, value := range fields {
		row[name+"."+key] = value
	}
	for i, segment := range segments {
		row[fmt.Sprintf("%s[%d]", name, i)] = segment
	}
	return row
}
