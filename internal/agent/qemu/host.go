// Package qemu runs virtual machines that outlive the process that started them.
//
// Each machine is a folder. Its QEMU inherits a lock on a file there and holds
// it for as long as it lives, so a later process can tell that it runs without
// trusting a process ID, which the system may have given to another since.
package qemu

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const (
	// maxSocketPath is the shortest limit among the systems on the path of a unix socket.
	maxSocketPath = 103
	idLength      = 36
)

// Options say how a host runs its guests. All of them are the operator's.
type Options struct {
	// StateDir holds the machines. It belongs to one Host at a time.
	StateDir string
	// Workspace is whose machines they are. While StateDir holds any, it cannot change.
	Workspace string
	// BaseImage is what each disk starts as. It must not change while machines run.
	BaseImage string
	// Kernel, if set, is booted directly, with Initrd and KernelArgs.
	Kernel, Initrd, KernelArgs string
	// Accelerator is auto, kvm or tcg.
	Accelerator string
	Network     Network
	// Program is qemu-system-x86_64, and ImageProgram qemu-img.
	Program, ImageProgram string
}

// A Host runs machines. Tend may be called beside its other methods, which are for one goroutine.
type Host struct {
	Options
	// ID stays the same for as long as StateDir lasts.
	ID   string
	base baseImage
	lock *flock.Flock
}

type baseImage struct {
	Format string `json:"format"`
	Bytes  int64  `json:"virtual-size"`
}

// Open checks that guests can run, so that a host that is set up wrongly takes none.
func Open(ctx context.Context, options Options) (*Host, error) {
	h := &Host{Options: options}
	if err := cmp.Or(h.Network.check(), h.findFiles()); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(h.machinesDir(), 0o700); err != nil {
		return nil, fmt.Errorf("--state-dir: %w", err)
	}
	h.lock = flock.New(filepath.Join(h.StateDir, "agent.lock"))
	if locked, err := h.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("--state-dir: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another agent is using %s: stop it, or choose another --state-dir", h.StateDir)
	}
	for _, step := range []func(context.Context) error{h.identify, h.inspectBase, h.chooseAccelerator} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, h.Close())
		}
	}
	return h, nil
}

// Close lets go of the folder. The machines run on.
func (h *Host) Close() error { return h.lock.Close() }

// BaseBytes is the size of the base image, and so of the smallest disk.
func (h *Host) BaseBytes() int64 { return h.base.Bytes }

func (h *Host) machinesDir() string { return filepath.Join(h.StateDir, "vms") }

// findFiles makes every path absolute, since QEMU runs in its machine's folder.
func (h *Host) findFiles() (err error) {
	if h.StateDir == "" {
		return errors.New("--vm-image needs --state-dir, the folder in which to keep the machines")
	}
	if h.Kernel == "" && h.Initrd+h.KernelArgs != "" {
		return errors.New("--vm-initrd and --vm-kernel-args need --vm-kernel")
	}
	if h.StateDir, err = filepath.Abs(h.StateDir); err != nil {
		return err
	}
	if excess := len(filepath.Join(h.machinesDir(), strings.Repeat("0", idLength), monitorFile)) - maxSocketPath; excess > 0 {
		return fmt.Errorf("--state-dir %s is too long for the sockets in it: choose one of at most %d bytes", h.StateDir, len(h.StateDir)-excess)
	}
	for _, file := range []struct {
		flag string
		path *string
	}{{"--vm-image", &h.BaseImage}, {"--vm-kernel", &h.Kernel}, {"--vm-initrd", &h.Initrd}} {
		if *file.path == "" {
			continue
		}
		if *file.path, err = resolve(*file.path); err != nil {
			return fmt.Errorf("%s: %w", file.flag, err)
		}
	}
	for _, program := range []*string{&h.Program, &h.ImageProgram} {
		if *program, err = exec.LookPath(*program); err != nil {
			return fmt.Errorf("%w; install QEMU (on Debian, qemu-system-x86 and qemu-utils), or name it with --qemu and --qemu-img", err)
		}
		if *program, err = filepath.Abs(*program); err != nil {
			return err
		}
	}
	return nil
}

// resolve returns the real path of a file that can be read. A link may then move on to a newer image without harming a disk.
func resolve(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// identify reads or makes up the host's ID. In another workspace than theirs, all machines would look like orphans.
func (h *Host) identify(context.Context) error {
	var stored struct {
		ID        string `json:"id"`
		Workspace string `json:"workspace"`
	}
	path := filepath.Join(h.StateDir, "host.json")
	if err := readJSON(path, &stored); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if h.ID = stored.ID; h.ID != "" && stored.Workspace == h.Workspace {
		return nil
	}
	ids, err := h.ids()
	if err != nil {
		return err
	}
	if len(ids) > 0 {
		return fmt.Errorf("%s holds machines of the workspace %q, not of %q: use that workspace's kubeconfig, or another --state-dir", h.StateDir, stored.Workspace, h.Workspace)
	}
	h.ID = cmp.Or(h.ID, rand.Text())
	stored.ID, stored.Workspace = h.ID, h.Workspace
	return writeJSON(path, stored)
}

func (h *Host) inspectBase(ctx context.Context) error {
	about, err := h.imageTool(ctx, h.StateDir, "info", "--output=json", h.BaseImage)
	if err == nil {
		err = json.Unmarshal(about, &h.base)
	}
	if err == nil && h.base.Bytes == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return fmt.Errorf("--vm-image %s is not a disk image: %w", h.BaseImage, err)
	}
	return nil
}

func (h *Host) imageTool(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, h.ImageProgram, args...)
	cmd.Dir = dir
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("qemu-img %s: %w: %s", args[0], err, strings.TrimSpace(string(exit.Stderr)))
	}
	return output, err
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// writeJSON replaces a file in one step.
func writeJSON(path string, value any) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
