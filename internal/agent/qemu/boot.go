package qemu

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The limits on any one machine.
const (
	MaxCPUs     = 255
	MinMemory   = 64 << 20
	MaxUserData = 1 << 20
)

const (
	startTimeout = 2 * time.Minute
	// portTries is how many ports that other programs hold a boot steps over.
	portTries = 16
	// portBusy is in QEMU's complaint about such a port.
	portBusy = "host forwarding rule"
)

// Size is what a machine takes from its host. Sizes in bytes are whole MiB.
type Size struct {
	CPUs        int64 `json:"cpus"`
	MemoryBytes int64 `json:"memoryBytes"`
	DiskBytes   int64 `json:"diskBytes"`
}

// A Request is a machine to boot.
type Request struct {
	// ID is a UUID.
	ID string
	Size
	UserData []byte
}

// Boot starts a machine from a new disk, in place of any with its ID, and returns once QEMU runs it.
// After an error, Erase clears away what is left.
func (h *Host) Boot(ctx context.Context, request Request) (Machine, error) {
	if request.CPUs < 1 || request.CPUs > MaxCPUs || request.MemoryBytes < MinMemory || request.DiskBytes < h.base.Bytes || len(request.UserData) > MaxUserData {
		return Machine{}, errors.New("the request is outside the limits on a machine")
	}
	if err := h.Erase(ctx, request.ID); err != nil {
		return Machine{}, err
	}
	others, err := h.Machines()
	if err != nil {
		return Machine{}, err
	}
	dir := h.folder(request.ID)
	if err := os.Mkdir(string(dir), 0o700); err != nil {
		return Machine{}, err
	}
	if err := writeSeed(dir.path(seedFile), request); err != nil {
		return Machine{}, fmt.Errorf("writing the cloud-init disk: %w", err)
	}
	_, err = h.imageTool(ctx, string(dir), "create", "-f", "qcow2", "-b", h.BaseImage, "-F", h.base.Format, diskFile, strconv.FormatInt(request.DiskBytes, 10))
	if err != nil {
		return Machine{}, err
	}

	r := record{Size: request.Size}
	for try := 1; ; try++ {
		if h.Network.Mode != NoNetwork {
			if r.Port = freePort(max(int(h.Network.Forward.Port()), r.Port+1), others); r.Port > math.MaxUint16 {
				return Machine{}, errors.New("no port is left above --vm-forward")
			}
		}
		r.Address = h.Network.address(r.Port)
		if err = h.start(ctx, dir, r); err == nil {
			return Machine{ID: request.ID, record: r, Running: true}, nil
		}
		if try == portTries || !strings.Contains(err.Error(), portBusy) {
			return Machine{}, err
		}
	}
}

func freePort(port int, others []Machine) int {
	for slices.ContainsFunc(others, func(m Machine) bool { return m.Port == port }) {
		port++
	}
	return port
}

func (h *Host) start(ctx context.Context, dir folder, r record) error {
	if err := writeJSON(dir.path(recordFile), r); err != nil {
		return err
	}
	cmd, err := h.launch(dir, r)
	if err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	tooLate := time.After(startTimeout)
	for {
		if _, err := dir.guestState(ctx); err == nil {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("QEMU did not start (%s): %s", cmd.ProcessState, dir.lastComplaint())
		case <-tooLate:
			_ = cmd.Process.Kill() // It fails only if QEMU has just ended.
			<-exited
			return fmt.Errorf("QEMU did not answer within %s", startTimeout)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// launch starts QEMU in a session of its own, and leaves it the only holder of the machine's lock.
func (h *Host) launch(dir folder, r record) (*exec.Cmd, error) {
	lock, err := os.OpenFile(dir.path(lockFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := takeLock(lock); err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	log, err := os.OpenFile(dir.path(qemuLog), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(h.Program, h.args(r)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = string(dir), environment(), log, log
	cmd.ExtraFiles = []*os.File{lock}
	detach(cmd)
	return cmd, cmd.Start()
}
