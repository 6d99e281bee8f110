package directory

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gobwas/glob"
	"github.com/google/go-jsonnet"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// skippedLimit is the most skipped documents that are named.
const skippedLimit = 10

// Render returns the objects in dir, in the order of their files' names, and
// the first few things that it passed over.
func Render(t *tree.Tree, dir string, options Options) (objects []manifest.Object, skipped []string, err error) {
	r := &reader{Options: options, tree: t, dir: dir, files: map[string]*manifest.File{}, origins: map[string]string{}}
	names, err := r.list()
	if err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		if !r.inOverlayDir(name) {
			r.add(name, name)
		}
	}
	for _, overlay := range r.Overlays {
		if err := r.overlay(overlay, names); err != nil {
			return nil, nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		found, err := r.objects(name)
		if err != nil {
			return nil, nil, err
		}
		objects = append(objects, found...)
	}
	return objects, r.skipped, nil
}

type reader struct {
	Options
	tree *tree.Tree
	dir  string

	// files are keyed by their paths relative to dir. One that is not yet read is nil, and
	// is to be read from its origin: an overlay may replace a file that cannot be parsed.
	files   map[string]*manifest.File
	origins map[string]string
	skipped []string
	vm      *jsonnet.VM
}

// list returns the files that the options choose, overlays' files included, relative to dir.
func (r *reader) list() ([]string, error) {
	include, err := compile("include", r.Include, true)
	if err != nil {
		return nil, err
	}
	exclude, err := compile("exclude", r.Exclude, false)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, name := range r.Files {
		names = append(names, tree.Join(name))
	}
	if r.Files == nil {
		names, err = r.tree.Files(r.dir, func(name string, info fs.FileInfo) bool {
			return r.isHidden(name) || (info.IsDir() && !r.Recurse && !r.inOverlayDir(name+"/"))
		})
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		if r.isHidden(name) || !include(name) || exclude(name) {
			return true
		}
		if !r.isManifest(name) && r.isManifest(strings.ToLower(name)) {
			r.skip(tree.Join(r.dir, name) + " (its ending is not in lower case)")
		}
		return !r.isManifest(name)
	}), err
}

func compile(option, pattern string, ifEmpty bool) (func(string) bool, error) {
	if pattern == "" {
		return func(string) bool { return ifEmpty }, nil
	}
	compiled, err := glob.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s: %q is not a valid glob: %w", option, pattern, err)
	}
	return compiled.Match, nil
}

func (r *reader) isManifest(name string) bool {
	switch path.Ext(name) {
	case ".yaml", ".yml", ".json":
		return true
	case ".jsonnet":
		return !r.SkipJsonnet
	}
	return false
}

func (r *reader) isHidden(name string) bool {
	return r.SkipHidden && strings.Contains("/"+name, "/.")
}

func (r *reader) inOverlayDir(name string) bool {
	return r.OverlayDir != "" && strings.HasPrefix(name, tree.Join(r.OverlayDir)+"/")
}

// add makes origin the file at name.
func (r *reader) add(name, origin string) {
	r.files[name], r.origins[name] = nil, origin
}

// file returns the file at name, parsed.
func (r *reader) file(name string) (_ *manifest.File, err error) {
	if r.files[name] == nil {
		r.files[name], err = r.parse(r.origins[name])
	}
	return r.files[name], err
}

func (r *reader) parse(name string) (*manifest.File, error) {
	name = tree.Join(r.dir, name)
	data, err := r.tree.Read(name)
	switch {
	case err != nil:
		return nil, err
	case r.SkipMarker != "" && bytes.Contains(manifest.Text(data), []byte(r.SkipMarker)):
		return &manifest.File{Name: name}, nil
	case path.Ext(name) == ".jsonnet":
		return r.evaluate(name)
	}
	return manifest.Parse(name, data)
}

func (r *reader) objects(name string) ([]manifest.Object, error) {
	file, err := r.file(name)
	if err != nil {
		return nil, err
	}
	if path.Ext(name) == ".jsonnet" {
		return file.Objects(nil)
	}
	return file.Objects(func(document int) { r.skip(file.Place(document)) })
}

func (r *reader) skip(place string) {
	if len(r.skipped) < skippedLimit {
		r.skipped = append(r.skipped, place)
	}
}
