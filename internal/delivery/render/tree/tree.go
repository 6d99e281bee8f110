package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

const (
	// FileLimit is the size in bytes of the largest file that is read.
	FileLimit = 16 << 20
	// WalkLimit is the most entries that one walk visits. Links can make a small tree look endless.
	WalkLimit = 100_000
	// linkLimit is the most symbolic links in one path.
	linkLimit = 32
)

// ErrOutside is a path or a symbolic link that leaves its checkout.
var ErrOutside = errors.New("leads outside the repository")

type notExist struct{}

func (notExist) Error() string        { return "does not exist" }
func (notExist) Is(target error) bool { return target == fs.ErrNotExist }

// Tree is an open checkout. Its paths have slashes, and are counted from its root.
// Its errors name those paths, and never the checkout's place on this machine.
type Tree struct {
	root   *os.Root
	absent map[string]bool
}

// Open opens a checkout.
func Open(checkout Checkout) (*Tree, error) {
	root, err := os.OpenRoot(checkout.Dir)
	if err != nil {
		return nil, fmt.Errorf("opening the checkout: %w", errors.Unwrap(err))
	}
	return &Tree{root: root}, nil
}

// Close closes the checkout.
func (t *Tree) Close() error { return t.root.Close() }

// Without returns a view in which the names, relative to dir, and all below them are absent.
func (t *Tree) Without(dir string, names []string) *Tree {
	view := &Tree{root: t.root, absent: map[string]bool{}}
	if resolved, err := t.Real(dir); err == nil {
		dir = resolved
	}
	for _, name := range names {
		view.absent[Join(dir, name)] = true
	}
	return view
}

// Join joins the parts into a clean path from the root. It starts with ".." if it leaves the tree.
func Join(parts ...string) string { return path.Clean("./" + strings.Join(parts, "/")) }

// Real returns the path that name stands for, with every symbolic link resolved.
func (t *Tree) Real(name string) (string, error) {
	name = Join(name)
	resolved, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if next == ".." {
			return "", fmt.Errorf("%s %w", name, ErrOutside)
		}
		info, err := t.root.Lstat(next)
		if t.absent[next] {
			err = fs.ErrNotExist
		}
		if err != nil {
			return "", describe(name, err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := t.root.Readlink(next)
		switch links++; {
		case err != nil:
			return "", describe(name, err)
		case path.IsAbs(target):
			return "", fmt.Errorf("%s %w", name, ErrOutside)
		case links > linkLimit:
			return "", fmt.Errorf("%s is a loop of symbolic links", name)
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

// Stat describes what name leads to.
func (t *Tree) Stat(name string) (fs.FileInfo, error) {
	_, info, err := t.find(name)
	return info, err
}

// IsFile reports whether name leads to a regular file.
func (t *Tree) IsFile(name string) bool {
	info, err := t.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// Dir returns the real path of a directory, or why name is none.
func (t *Tree) Dir(name string) (string, error) {
	resolved, info, err := t.find(name)
	if err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", Join(name))
	}
	return resolved, err
}

// Read returns a file's content.
func (t *Tree) Read(name string) ([]byte, error) {
	resolved, info, err := t.find(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file", Join(name))
	case info.Size() > FileLimit:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB for a file", Join(name), FileLimit>>20)
	}
	data, err := t.root.ReadFile(resolved)
	return data, describe(name, err)
}

func (t *Tree) find(name string) (resolved string, info fs.FileInfo, err error) {
	if resolved, err = t.Real(name); err != nil {
		return "", nil, err
	}
	info, err = t.root.Stat(resolved)
	return resolved, info, describe(name, err)
}

func describe(name string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s %w", Join(name), notExist{})
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("%s: %w", Join(name), err)
}
