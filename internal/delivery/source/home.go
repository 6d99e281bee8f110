package source

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gofrs/flock"
)

const homePrefix, lockName = "tender-sources-", "lock"

// home is the private folder of one Store. Its lock tells it from one that a killed process left.
type home struct {
	dir  string
	lock *flock.Flock
	// paths matches the paths of its files in a message, as far as they are the provider's business.
	paths *regexp.Regexp
}

// openHome makes a home within parent, and removes those that nobody holds.
func openHome(parent string) (*home, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	sweep(parent)
	dir, err := os.MkdirTemp(parent, homePrefix)
	if err != nil {
		return nil, err
	}
	// The lock gets its name once it is held, so that a neighbour's sweep cannot take it.
	h := &home{dir, flock.New(filepath.Join(dir, "starting")), regexp.MustCompile(regexp.QuoteMeta(dir) + `[/\\]?\w*`)}
	if err = h.lock.Lock(); err == nil {
		err = os.Rename(h.lock.Path(), filepath.Join(dir, lockName))
	}
	if err != nil {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

// sweep does its best: a shared temporary folder also holds homes of other users.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), homePrefix) {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		lock := flock.New(filepath.Join(dir, lockName), flock.SetFlag(os.O_RDWR))
		if free, _ := lock.TryLock(); free {
			_ = (&home{dir: dir, lock: lock}).close()
		}
	}
}

func (h *home) close() error { return errors.Join(os.RemoveAll(h.dir), h.lock.Close()) }

func (h *home) hide(message string) string { return h.paths.ReplaceAllLiteralString(message, "…") }

// scratch is a temporary file that counts against a tenant's disk.
type scratch struct {
	file *os.File
	room *holding
	size int64
}

func (s *Store) newScratch(tenant string) (*scratch, error) {
	file, err := os.CreateTemp(s.home.dir, "scratch")
	if err != nil {
		return nil, err
	}
	return &scratch{file: file, room: s.disk.hold(tenant, nil)}, nil
}

// save downloads r into a scratch file.
func (s *Store) save(tenant string, r io.Reader) (*scratch, error) {
	saved, err := s.newScratch(tenant)
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(saved, r); err != nil {
		saved.discard()
		return nil, err
	}
	return saved, nil
}

func (s *scratch) Write(p []byte) (int, error) {
	if err := s.room.grow(int64(len(p))); err != nil {
		return 0, err
	}
	n, err := s.file.Write(p)
	s.size += int64(n)
	return n, err
}

func (s *scratch) reader() *io.SectionReader { return io.NewSectionReader(s.file, 0, s.size) }

func (s *scratch) discard() {
	s.file.Close()
	os.Remove(s.file.Name())
	s.room.drop()
}
