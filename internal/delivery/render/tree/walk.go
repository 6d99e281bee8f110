package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// Skip reports whether a walk leaves out a file or directory, named relative to the walk's start.
type Skip func(name string, info fs.FileInfo) bool

// Files returns the files below dir, relative to it and in order, with symbolic links followed.
// A link that leads nowhere counts as a file, and fails when it is read. One that leaves the checkout fails the walk.
func (t *Tree) Files(dir string, skip Skip) ([]string, error) {
	w := &walk{tree: t, start: dir, skip: skip}
	err := w.enter(".", nil)
	return w.files, err
}

type walk struct {
	tree    *Tree
	start   string
	skip    Skip
	visited int
	files   []string
}

func (w *walk) enter(dir string, ancestors []string) error {
	resolved, err := w.tree.Dir(Join(w.start, dir))
	if err != nil {
		return err
	}
	if slices.Contains(ancestors, resolved) {
		return nil // a link to a directory whose files are being listed already
	}
	entries, err := fs.ReadDir(w.tree.root.FS(), resolved)
	if err != nil {
		return describe(resolved, err)
	}
	if w.visited += len(entries); w.visited > WalkLimit {
		return fmt.Errorf("%s holds more than the limit of %d files and directories", Join(w.start), WalkLimit)
	}
	for _, entry := range entries {
		name, place := path.Join(dir, entry.Name()), path.Join(resolved, entry.Name())
		if entry.Name() == ".git" || w.tree.absent[place] {
			continue
		}
		info, err := w.tree.Stat(place)
		if errors.Is(err, fs.ErrNotExist) {
			info, err = w.tree.root.Lstat(place)
		}
		switch {
		case err != nil:
			return err
		case w.skip(name, info):
		case !info.IsDir():
			w.files = append(w.files, name)
		default:
			if err := w.enter(name, append(ancestors, resolved)); err != nil {
				return err
			}
		}
	}
	return nil
}
