package source

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// blockBytes is what a file system takes for the smallest file or folder.
const blockBytes = 4096

// folder is a checkout in the making. It takes a stranger's paths, and keeps to the limits.
type folder struct {
	limits Limits
	root   *os.Root
	room   *holding

	entries int
	bytes   int64
	made    map[string]bool
	// links are made last, so that nothing is written through one.
	links []link
}

type link struct{ name, target string }

// fill makes a checkout of the files that write puts into a folder.
func (s *Store) fill(ctx context.Context, tenant string, write func(*folder) (Checkout, error)) (kept *stored, _ error) {
	dir, err := os.MkdirTemp(s.home.dir, "checkout")
	if err != nil {
		return nil, err
	}
	room := s.disk.hold(tenant, func() {
		evictions.Inc()
		os.RemoveAll(dir)
	})
	defer func() {
		if kept == nil {
			os.RemoveAll(dir)
			room.drop()
		}
		room.unpin()
	}()
	if err := room.grow(blockBytes); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f := &folder{limits: s.limits, root: root, room: room, made: map[string]bool{".": true}}
	checkout, err := write(f)
	if err != nil {
		return nil, err
	}
	if err := f.makeLinks(ctx); err != nil {
		return nil, err
	}
	checkout.Dir = dir
	return &stored{checkout, room}, nil
}

func isGitFolder(part string) bool { return strings.EqualFold(part, ".git") }

func checkPath(name string) error {
	parts := strings.Split(name, "/")
	switch {
	case len(name) > maxPathBytes || len(parts) > maxPathDepth:
		return fail(ErrLimit, "the path %.80q is past the limit of %d bytes or %d folders", name, maxPathBytes, maxPathDepth)
	case name == "." || path.Clean(name) != name || !filepath.IsLocal(name):
		return fail(ErrLimit, "the path %q does not name a place within its folder", name)
	case slices.ContainsFunc(parts, isGitFolder):
		return fail(ErrLimit, "the path %q has a part named .git", name)
	}
	return nil
}

// admit counts a new entry, and makes the folders above it.
func (f *folder) admit(name string, bytes int64) error {
	if err := checkPath(name); err != nil {
		return err
	}
	if err := f.mkdir(path.Dir(name)); err != nil {
		return err
	}
	if bytes > f.limits.FileBytes {
		return tooLarge("the file "+name, f.limits.FileBytes)
	}
	if f.bytes += bytes; f.bytes > f.limits.UnpackedBytes {
		return tooLarge("the sum of its files", f.limits.UnpackedBytes)
	}
	if f.entries++; f.entries > f.limits.Files {
		return f.tooMany()
	}
	return f.room.grow((bytes/blockBytes + 1) * blockBytes)
}

func (f *folder) tooMany() error {
	return fail(ErrLimit, "it has more than the limit of %d files and folders", f.limits.Files)
}

func (f *folder) mkdir(name string) error {
	if f.made[name] {
		return nil
	}
	if err := f.admit(name, 0); err != nil {
		return err
	}
	f.made[name] = true
	return onlyOnce(name, f.root.Mkdir(name, 0o755))
}

func (f *folder) write(name string, executable bool, bytes int64, content io.Reader) error {
	if err := f.admit(name, bytes); err != nil {
		return err
	}
	mode := fs.FileMode(0o444)
	if executable {
		mode = 0o555
	}
	file, err := f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return onlyOnce(name, err)
	}
	_, err = io.CopyN(file, content, bytes)
	return errors.Join(err, file.Close())
}

func (f *folder) link(name, target string) error {
	if err := f.admit(name, 0); err != nil {
		return err
	}
	if path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(name), target)) {
		return leadsOut(name)
	}
	f.links = append(f.links, link{name, target})
	return nil
}

func (f *folder) makeLinks(ctx context.Context) error {
	for _, l := range f.links {
		if err := f.root.Symlink(l.target, l.name); err != nil {
			return onlyOnce(l.name, err)
		}
	}
	// A target that reads as a place inside can still lead out, by way of another link.
	for _, l := range f.links {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := f.root.Stat(l.name); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return leadsOut(l.name)
		}
	}
	return nil
}

func leadsOut(name string) error {
	return fail(ErrLimit, "the symbolic link %s leads out of the repository, or in a circle; remove it", name)
}

func onlyOnce(name string, err error) error {
	if errors.Is(err, fs.ErrExist) {
		return twice(name)
	}
	return err
}

func twice(name string) error { return fail(ErrLimit, "it holds the path %s twice", name) }
