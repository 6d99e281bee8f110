package helm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// depthLimit is the longest chain of dependencies that are not in charts/.
const depthLimit = 8

// IsChart reports whether dir holds a chart.
func IsChart(t *tree.Tree, dir string) bool { return t.IsFile(tree.Join(dir, "Chart.yaml")) }

type loading struct {
	forest    *tree.Forest
	skipFetch bool
}

// chart loads a directory or an archive, with those of its dependencies that are on disk.
func (l *loading) chart(t *tree.Tree, name string, depth int) (*chart.Chart, error) {
	if depth > depthLimit {
		return nil, fmt.Errorf("dependencies nest deeper than the limit of %d; look for a cycle", depthLimit)
	}
	c, err := load(t, name)
	if err != nil {
		return nil, err
	}
	vendored := slices.Clone(c.Dependencies())
	for _, dependency := range c.Metadata.Dependencies {
		if slices.ContainsFunc(vendored, func(sub *chart.Chart) bool { return sub.Name() == dependency.Name }) {
			continue
		}
		sub, err := l.dependency(t, name, dependency, locked(c.Lock, dependency), depth)
		if err == nil && sub != nil {
			err = adopt(c, dependency, sub)
		}
		if err != nil && depth == 0 {
			err = fmt.Errorf("dependency %s of chart %s: %w", dependency.Name, c.Name(), err)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// dependency returns nil for a chart that is yet to be fetched.
func (l *loading) dependency(t *tree.Tree, dir string, dependency *chart.Dependency, version string, depth int) (*chart.Chart, error) {
	scheme, place, hasScheme := strings.Cut(dependency.Repository, "://")
	switch {
	case dependency.Repository == "":
		return nil, errors.New("it names no repository, and is not in charts/")
	case !hasScheme:
		return nil, fmt.Errorf("the repository %q is a name from someone's Helm settings; give its URL", dependency.Repository)
	case scheme == "file" && path.IsAbs(place):
		return nil, fmt.Errorf("%s %w", dependency.Repository, tree.ErrOutside)
	case scheme == "file":
		return l.chart(t, tree.Join(dir, place), depth+1)
	case l.skipFetch:
		return nil, errors.New("it is not in charts/, and fetching dependencies is turned off")
	}
	location, ok := l.forest.Find(tree.Remote{URL: dependency.Repository, Chart: dependency.Name, Version: version})
	if !ok {
		return nil, nil
	}
	t, err := l.forest.Open(location.Checkout)
	if err != nil {
		return nil, err
	}
	return l.chart(t, location.Path, depth+1)
}

// locked returns the version that the lock file pins, or the dependency's range if it pins none within that.
func locked(lock *chart.Lock, dependency *chart.Dependency) string {
	if lock != nil {
		for _, pin := range lock.Dependencies {
			if pin != nil && pin.Name == dependency.Name && pin.Repository == dependency.Repository &&
				(dependency.Version == "" || chartutil.IsCompatibleRange(dependency.Version, pin.Version)) {
				return pin.Version
			}
		}
	}
	return dependency.Version
}

// adopt makes sub a subchart of c. Helm pairs the two by name and version, and
// would ignore the alias and the condition of a dependency that does not match.
func adopt(c *chart.Chart, dependency *chart.Dependency, sub *chart.Chart) error {
	if sub.Name() != dependency.Name || (dependency.Version != "" && !chartutil.IsCompatibleRange(dependency.Version, sub.Metadata.Version)) {
		return fmt.Errorf("it asks for %s %s, and %s holds %s %s", dependency.Name, dependency.Version, dependency.Repository, sub.Name(), sub.Metadata.Version)
	}
	dependency.Version = sub.Metadata.Version
	c.AddDependency(sub)
	return nil
}

func load(t *tree.Tree, name string) (c *chart.Chart, err error) {
	var files []*archive.BufferedFile
	if t.IsFile(name) {
		files, err = unpack(t, name)
	} else {
		files, err = readDir(t, name)
	}
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if isText(file.Name) {
			file.Data = manifest.Text(file.Data)
		}
	}
	if c, err = loader.LoadFiles(files); err != nil {
		return nil, fmt.Errorf("the chart in %s: %w", tree.Join(name), err)
	}
	return c, nil
}

// isText tells the files that Helm parses from those that a chart may read byte for byte.
func isText(name string) bool {
	return strings.Contains("/"+name, "/templates/") ||
		slices.Contains([]string{"Chart.yaml", "Chart.lock", "values.yaml", "values.schema.json", "requirements.yaml"}, path.Base(name))
}

func unpack(t *tree.Tree, name string) ([]*archive.BufferedFile, error) {
	data, err := t.Read(name)
	if err != nil {
		return nil, err
	}
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s is not a chart's archive: %w", tree.Join(name), err)
	}
	return files, nil
}

// readDir stands in for Helm's loader of directories, which follows links anywhere.
func readDir(t *tree.Tree, dir string) ([]*archive.BufferedFile, error) {
	if _, err := t.Stat(tree.Join(dir, "Chart.yaml")); err != nil {
		return nil, err
	}
	patterns, err := t.Read(tree.Join(dir, ignore.HelmIgnore))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(manifest.Text(patterns)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tree.Join(dir, ignore.HelmIgnore), err)
	}
	rules.AddDefaults()
	names, err := t.Files(dir, rules.Ignore)
	if err != nil {
		return nil, err
	}
	files := make([]*archive.BufferedFile, len(names))
	for i, name := range names {
		data, err := t.Read(tree.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files[i] = &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\uFEFF"))}
	}
	return files, nil
}
