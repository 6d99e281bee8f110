// Package qemutest stands in for QEMU's programs where they are not installed.
// A stand-in is a process with a monitor socket, as QEMU is, but has no guest.
package qemutest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/agent/qemu"
)

// BaseBytes is the size of an Installation's base image.
const BaseBytes = 8 << 20

const (
	program      = "qemu-system-x86_64"
	imageProgram = "qemu-img"
	// A test steers stand-ins through these files.
	faultFile      = "fault"
	argsFile       = "stand-in.args"
	outputFile     = "stand-in.output"
	poweredOffFile = "stand-in.off"
)

// An Installation is the options of a host that runs stand-ins.
type Installation struct{ qemu.Options }

// Install makes a host's files. Its stand-ins end with the test.
func Install(t testing.TB) Installation {
	t.Helper()
	dir := ShortDir(t)
	self, err := os.Executable()
	require.NoError(t, err)
	i := Installation{qemu.Options{
		StateDir: filepath.Join(dir, "s"), BaseImage: filepath.Join(dir, "base"), Workspace: "root:test",
		Accelerator: qemu.TCG, Network: qemu.Network{Mode: qemu.NoNetwork},
		Program: filepath.Join(dir, program), ImageProgram: filepath.Join(dir, imageProgram),
	}}
	require.NoError(t, os.Symlink(self, i.Program))
	require.NoError(t, os.Symlink(self, i.ImageProgram))
	require.NoError(t, os.WriteFile(i.BaseImage, nil, 0o600))
	require.NoError(t, os.Truncate(i.BaseImage, BaseBytes))
	return i
}

// ShortDir is a temporary folder whose path leaves room for a unix socket's, as that of TempDir may not.
func ShortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "tender-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Flags are those of an agent that uses the installation.
func (i Installation) Flags() []string {
	return []string{"--state-dir", i.StateDir, "--vm-image", i.BaseImage, "--qemu", i.Program, "--qemu-img", i.ImageProgram, "--vm-accel", i.Accelerator}
}

// Fail has QEMU end with a complaint whenever its arguments hold trigger.
func (i Installation) Fail(t testing.TB, trigger, complaint string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(i.Program), faultFile), []byte(trigger+"\n"+complaint), 0o600))
}

// Guest returns the machine with an ID, which need not exist.
func (i Installation) Guest(id string) Guest { return Guest(filepath.Join(i.StateDir, "vms", id)) }

// A Guest is a machine's folder.
type Guest string

// File returns the path of one of its files.
func (g Guest) File(name string) string { return filepath.Join(string(g), name) }

// Read returns the content of one of its files.
func (g Guest) Read(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(g.File(name))
	require.NoError(t, err)
	return string(data)
}

// PID returns its QEMU's process ID.
func (g Guest) PID(t testing.TB) int {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(g.Read(t, "qemu.pid")))
	require.NoError(t, err)
	return pid
}

// Args returns the stand-in's arguments, with spaces between.
func (g Guest) Args(t testing.TB) string { return g.Read(t, argsFile) }

// Print sets what the next read of the console gets.
func (g Guest) Print(t testing.TB, output string) {
	t.Helper()
	require.NoError(t, os.WriteFile(g.File(outputFile), []byte(output), 0o600))
}

// PowerOff has the stand-in say that its guest has shut down.
func (g Guest) PowerOff(t testing.TB) {
	t.Helper()
	require.NoError(t, os.WriteFile(g.File(poweredOffFile), nil, 0o600))
}

// Alive reports whether a process runs. One that has ended and that nobody has waited for does not.
func Alive(pid int) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return !bytes.Contains(stat, []byte(") Z ")) && !bytes.Contains(stat, []byte(") X "))
	}
	process, err := os.FindProcess(pid)
	return err == nil && process.Signal(syscall.Signal(0)) == nil
}
