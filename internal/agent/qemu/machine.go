package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The files in a machine's folder.
const (
	recordFile  = "machine.json"
	lockFile    = "qemu.lock"
	pidFile     = "qemu.pid"
	monitorFile = "qmp.sock"
	diskFile    = "disk.qcow2"
	seedFile    = "seed.img"
	qemuLog     = "qemu.log"
	consoleLog  = "console.log"
	// endFile says why the guest no longer runs, while its QEMU does.
	endFile = "ended.json"
)

const (
	pollInterval = 50 * time.Millisecond
	killTimeout  = time.Minute
)

var idPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// record is what is stored about a machine before its QEMU starts.
type record struct {
	Size
	Port int `json:"port,omitempty"`
	// Address is where the guest's SSH port is reached, if it has a network.
	Address string `json:"address,omitempty"`
}

// A Machine is one that has a folder on this host.
type Machine struct {
	ID string
	record
	Running bool
	// Ended says why it does not run.
	Ended string
}

type folder string

func (h *Host) folder(id string) folder { return folder(filepath.Join(h.machinesDir(), id)) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (h *Host) ids() (ids []string, err error) {
	entries, err := os.ReadDir(h.machinesDir())
	for _, entry := range entries {
		if entry.IsDir() && idPattern.MatchString(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// Machines returns all that this host or an earlier one in its folder has booted, and not erased.
func (h *Host) Machines() ([]Machine, error) {
	ids, err := h.ids()
	if err != nil {
		return nil, err
	}
	machines := make([]Machine, len(ids))
	for i, id := range ids {
		m, dir := &machines[i], h.folder(id)
		m.ID = id
		alive, err := dir.hasQEMU()
		if err != nil {
			return nil, err
		}
		// A boot or an erasure that was cut short leaves no record, and no QEMU.
		if err := readJSON(dir.path(recordFile), &m.record); err != nil && alive {
			return nil, err
		}
		if err := readJSON(dir.path(endFile), &m.Ended); err != nil && !alive {
			m.Ended = "QEMU has ended: " + cmp.Or(dir.lastComplaint(), "it was killed, or the host restarted")
		}
		m.Running = m.Ended == ""
	}
	return machines, nil
}

// hasQEMU reports whether the process that was started in the folder still lives.
func (f folder) hasQEMU() (bool, error) {
	lock, err := os.Open(f.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	return isLocked(lock)
}

func (f folder) lastComplaint() string {
	log, _ := os.ReadFile(f.path(qemuLog)) // Without a log there is no complaint.
	lines := strings.TrimSpace(string(log))
	return lines[strings.LastIndexByte(lines, '\n')+1:]
}

// Erase stops a machine at once, and deletes its disk and all else of it. One that does not exist is no error.
func (h *Host) Erase(ctx context.Context, id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("%.80q is not a machine's ID", id)
	}
	ctx, cancel := context.WithTimeout(ctx, killTimeout)
	defer cancel()
	dir := h.folder(id)
	for {
		if alive, err := dir.kill(); err != nil {
			return fmt.Errorf("stopping the QEMU in %s: %w", dir, err)
		} else if !alive {
			return os.RemoveAll(string(dir))
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the QEMU in %s has not ended: %w", dir, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
}

// kill signals the folder's QEMU, and reports whether there was one. It takes hold of the process
// before it looks at the lock: if that is still held, the process ID had not been given to another.
func (f folder) kill() (alive bool, err error) {
	written, _ := os.ReadFile(f.path(pidFile)) // A QEMU that has only just started has written none.
	digits, complete := strings.CutSuffix(string(written), "\n")
	pid, _ := strconv.Atoi(digits)
	if !complete || pid <= 1 {
		return f.hasQEMU()
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false, err
	}
	defer func() { _ = process.Release() }()
	if alive, err = f.hasQEMU(); !alive {
		return false, err
	}
	if err := process.Kill(); !errors.Is(err, os.ErrProcessDone) {
		return true, err
	}
	return true, nil
}
