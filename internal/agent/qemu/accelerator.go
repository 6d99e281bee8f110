package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-logr/logr"
)

// The ways to run a guest's instructions.
const (
	Auto = "auto"
	KVM  = "kvm"
	TCG  = "tcg"
)

// ProbeExitCode is how QEMU ends when the probe's firmware has run: twice the byte written to the exit port, plus one.
const ProbeExitCode = 0x2a<<1 | 1

var hardwareFlag = regexp.MustCompile(`(?m)^flags\s*:.*\b(vmx|svm)\b`)

// chooseAccelerator replaces Auto, and proves that the choice runs a guest.
func (h *Host) chooseAccelerator(ctx context.Context) error {
	switch h.Accelerator {
	case KVM, TCG:
	case Auto:
		// Some clouds have a /dev/kvm without the processor's help. It runs a few instructions, but no ordinary kernel.
		err := errors.New("the processor has neither VT-x nor AMD-V")
		if processor, _ := os.ReadFile("/proc/cpuinfo"); hardwareFlag.Match(processor) {
			h.Accelerator = KVM
			if err = h.probe(ctx); err == nil {
				return nil
			}
		}
		logr.FromContextOrDiscard(ctx).Info("KVM does not work here, so guests are emulated, which is slow", "cause", err.Error())
		h.Accelerator = TCG
	default:
		return fmt.Errorf("--vm-accel: choose auto, kvm or tcg, not %q", h.Accelerator)
	}
	return h.probe(ctx)
}

// probe runs a machine whose firmware does nothing but end it.
func (h *Host) probe(ctx context.Context) error {
	const name, size, resetVector = "probe.bin", 64 << 10, 0xfff0
	firmware := make([]byte, size)
	copy(firmware[resetVector:], []byte{0xb0, 0x2a, 0xe6, 0xf4, 0xf4}) // mov al, 0x2a; out 0xf4, al; hlt
	path := filepath.Join(h.StateDir, name)
	if err := os.WriteFile(path, firmware, 0o600); err != nil {
		return err
	}
	defer os.Remove(path)

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.Program, append(h.commonArgs(), "-m", "16", "-bios", name, "-device", "isa-debug-exit,iobase=0xf4")...)
	cmd.Dir, cmd.Env = h.StateDir, environment()
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() == ProbeExitCode {
		return nil
	}
	if err == nil {
		err = errors.New("it ended without running one")
	}
	return fmt.Errorf("%s cannot run a guest with %s in its sandbox, which needs Linux: %w: %s", h.Program, h.Accelerator, err, strings.TrimSpace(string(output)))
}
