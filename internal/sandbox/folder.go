package sandbox

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/process"
)

const (
	// folderFormat rises when a release can no longer use the folders of an earlier one.
	folderFormat = 1
	maxShards    = 4

	stateFile = "sandbox.json"
	lockFile  = "sandbox.lock"

	startOver = "delete the folder to start afresh, or choose another with --dir"
)

// ErrShards is a number of shards that a sandbox cannot have.
var ErrShards = fmt.Errorf("--shards must be between 1 and %d", maxShards)

// state is what a sandbox decides once. kcp and the market store URLs, so no port may change.
type state struct {
	Format int       `json:"format"`
	KCP    kcp.Ports `json:"kcp"`
	// Ports are those of everything but kcp, by name.
	Ports map[string]int `json:"ports"`
	// Token lets commands that can read the folder drive the running sandbox.
	Token string `json:"token"`
	// Seeded names the sample objects that were made. From then on they are the user's.
	Seeded []string `json:"seeded,omitempty"`
}

// A folder is a sandbox's files, held by one process at a time.
type folder struct {
	state
	dir  string
	lock *flock.Flock
}

// openFolder locks dir, and makes it a sandbox if it is new. With shards 0, any number will do.
func openFolder(dir string, shards int) (*folder, error) {
	if shards < 0 || shards > maxShards {
		return nil, ErrShards
	}
	if dir == "" {
		return nil, errors.New("--dir must name a folder")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == stateFile || e.Name() == lockFile }) {
		return nil, fmt.Errorf("%s holds other files and is not a sandbox: choose a new or empty folder with --dir", dir)
	}

	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	switch locked, err := f.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	case !locked:
		return nil, fmt.Errorf("a sandbox is already running in %s: stop it, or choose another folder with --dir", dir)
	}
	if err := f.load(shards); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) load(shards int) (err error) {
	f.state, err = readState(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		f.state = state{Format: folderFormat, Ports: map[string]int{}, Token: rand.Text()}
		if f.KCP, err = kcp.FreePorts(max(shards, 1)); err != nil {
			return err
		}
		return f.save()
	}
	if err != nil {
		return err
	}
	if has := len(f.KCP.Shards); shards != 0 && shards != has {
		return fmt.Errorf("the sandbox in %s was made with --shards %d, which cannot change: %s", f.dir, has, startOver)
	}
	for _, port := range slices.AppendSeq(f.KCP.All(), maps.Values(f.Ports)) {
		if err := process.CheckPort(port); err != nil {
			return fmt.Errorf("the sandbox in %s needs port %d (%w): stop the program that uses it, or %s", f.dir, port, err, startOver)
		}
		process.Reserve(port)
	}
	return nil
}

func readState(dir string) (state, error) {
	path := filepath.Join(dir, stateFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return state{}, err
	}
	var s state
	err = json.Unmarshal(data, &s)
	// Another format may well not decode, and that is the better thing to say.
	if s.Format != 0 && s.Format != folderFormat {
		return state{}, fmt.Errorf("the sandbox in %s has format %d, and this tender reads format %d: use the tender that made it, or %s",
			dir, s.Format, folderFormat, startOver)
	}
	if err == nil && (s.Format == 0 || len(s.KCP.Shards) == 0 || s.Ports == nil || s.Token == "") {
		err = errors.New("a field is missing")
	}
	if err != nil {
		return state{}, fmt.Errorf("%s is damaged (%w): %s", path, err, startOver)
	}
	return s, nil
}

func (f *folder) save() error {
	data, err := json.MarshalIndent(f.state, "", "  ")
	if err != nil {
		return err
	}
	draft := f.path(stateFile + ".new")
	if err := os.WriteFile(draft, append(data, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, f.path(stateFile))
}

// address returns the loopback address of the named server, which it chooses the first time.
func (f *folder) address(name string) (string, error) {
	if _, chosen := f.Ports[name]; !chosen {
		port, err := process.FreePort()
		if err != nil {
			return "", err
		}
		f.Ports[name] = port
		if err := f.save(); err != nil {
			return "", err
		}
	}
	return process.Address(f.Ports[name]), nil
}

func (f *folder) listen(name string) (net.Listener, error) {
	address, err := f.address(name)
	if err != nil {
		return nil, err
	}
	return net.Listen("tcp", address)
}

// once runs seed unless it has ever succeeded under that name.
func (f *folder) once(name string, seed func() error) error {
	if slices.Contains(f.Seeded, name) {
		return nil
	}
	if err := seed(); err != nil {
		return err
	}
	f.Seeded = append(f.Seeded, name)
	return f.save()
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) close() { _ = f.lock.Close() } // The lock ends with the process in any case.
