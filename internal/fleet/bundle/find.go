package bundle

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// place is where a bundle is, and what its default name is made of.
type place struct{ dir, file, stem string }

// find returns the places of a GitRepo's bundles, in order, and warns of each path that has none.
func (c *checkout) find(spec *v1alpha1.GitRepoSpec) (places []place, warnings Mistakes, err error) {
	for i, entry := range spec.Bundles {
		p := place{dir: fromRoot(entry.Base)}
		p.file, p.stem = c.optionsFile(p.dir), p.dir
		if entry.Options != "" {
			p.file = path.Join(p.dir, entry.Options)
			p.stem = strings.TrimSuffix(p.file, path.Ext(p.file))
		}
		if !fs.ValidPath(p.dir) {
			return nil, nil, fmt.Errorf("spec.bundles[%d].base: %q leads outside the repository", i, entry.Base)
		}
		places = append(places, p)
	}
	patterns := spec.Paths
	if len(spec.Bundles) > 0 {
		patterns = nil
	} else if len(patterns) == 0 {
		patterns = []string{"."}
	}
	for i, pattern := range patterns {
		before := len(places)
		dirs, err := c.glob(fromRoot(pattern))
		for ; err == nil && len(dirs) > 0; dirs = dirs[1:] {
			places, err = c.findUnder(dirs[0], places)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("spec.paths[%d]: %w", i, err)
		}
		if len(places) == before {
			warnings.add(Mistake{Field: item("spec.paths", i), Message: fmt.Sprintf("%q matches no directory with a fleet.yaml or manifests", pattern)})
		}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(a.dir, b.dir), cmp.Compare(a.file, b.file)) })
	if places = slices.Compact(places); len(places) > MaxBundles {
		return nil, nil, fmt.Errorf("the repository has %d bundles, and the limit is %d; split its paths among several GitRepos", len(places), MaxBundles)
	}
	return places, warnings, nil
}

// glob returns the directories that match. A wildcard matches no link, and nothing hidden unless it starts with a dot.
func (c *checkout) glob(pattern string) ([]string, error) {
	if !fs.ValidPath(pattern) {
		return nil, fmt.Errorf("%q leads outside the repository", pattern)
	}
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, fmt.Errorf("%q is not a valid pattern; write a backslash before a [ that is part of a name", pattern)
	}
	dirs := []string{"."}
	for segment := range strings.SplitSeq(pattern, "/") {
		var next []string
		for _, dir := range dirs {
			if !strings.ContainsAny(segment, `*?[\`) {
				if c.visits++; c.isDir(path.Join(dir, segment)) {
					next = append(next, path.Join(dir, segment))
				}
				continue
			}
			entries, err := c.list(dir)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if matches, _ := path.Match(segment, entry.Name()); matches && entry.IsDir() && hidden(entry.Name()) == hidden(segment) {
					next = append(next, path.Join(dir, entry.Name()))
				}
			}
		}
		dirs = next
	}
	return dirs, nil
}

// findUnder adds each directory that has a fleet.yaml, and top itself if it has manifests that belong to none of them.
func (c *checkout) findUnder(top string, places []place) ([]place, error) {
	var search func(dir string) (loose bool, err error)
	search = func(dir string) (loose bool, err error) {
		entries, err := c.list(dir)
		if err != nil {
			return false, err
		}
		for _, entry := range entries {
			switch {
			case hidden(entry.Name()):
			case entry.IsDir():
				below, err := search(path.Join(dir, entry.Name()))
				if err != nil {
					return false, err
				}
				loose = loose || below
			case slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(entry.Name())) || entry.Name() == "Kustomization":
				loose = true
			}
		}
		file := c.optionsFile(dir)
		if file != "" || loose && dir == top {
			places = append(places, place{dir: dir, file: file, stem: dir})
		}
		return loose && file == "", nil
	}
	_, err := search(top)
	return places, err
}
