package qemu_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/agent/qemu"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
)

const (
	first  = "11111111-1111-4111-8111-111111111111"
	second = "22222222-2222-4222-8222-222222222222"
)

var small = qemu.Size{CPUs: 2, MemoryBytes: 128 << 20, DiskBytes: 1 << 30}

func TestMain(m *testing.M) {
	qemutest.Main()
	os.Exit(m.Run())
}

func open(t *testing.T, i qemutest.Installation) *qemu.Host {
	t.Helper()
	host, err := qemu.Open(t.Context(), i.Options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = host.Close() })
	return host
}

func boot(t *testing.T, host *qemu.Host, id string, userData []byte) qemu.Machine {
	t.Helper()
	machine, err := host.Boot(t.Context(), qemu.Request{ID: id, Size: small, UserData: userData})
	require.NoError(t, err)
	return machine
}

func machines(t *testing.T, host *qemu.Host) []qemu.Machine {
	t.Helper()
	list, err := host.Machines()
	require.NoError(t, err)
	return list
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.After(2 * time.Minute); !holds(); {
		select {
		case <-giveUp:
			t.Fatal("gave up waiting until", what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func TestAMachineIsAdoptedByTheNextHostAndErased(t *testing.T) {
	i := qemutest.Install(t)
	host, guest := open(t, i), i.Guest(first)
	booted := boot(t, host, first, nil)
	for _, option := range []string{"-smp 2 -m 128M", "-nic none", "-nodefaults", "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny"} {
		require.Contains(t, guest.Args(t), option)
	}
	require.NotContains(t, guest.Args(t), "/", "no path is among the arguments")
	require.Contains(t, guest.Read(t, "disk.qcow2"), "base -F raw disk.qcow2 1073741824")
	require.Empty(t, booted.Address)

	_, err := qemu.Open(t.Context(), i.Options)
	require.ErrorContains(t, err, "another agent is using")
	require.NoError(t, host.Close())
	elsewhere := i.Options
	elsewhere.Workspace = "root:other"
	_, err = qemu.Open(t.Context(), elsewhere)
	require.ErrorContains(t, err, `holds machines of the workspace "root:test"`)

	next, pid := open(t, i), guest.PID(t)
	require.Equal(t, host.ID, next.ID)
	require.Equal(t, []qemu.Machine{booted}, machines(t, next))
	require.NoError(t, next.Erase(t.Context(), first))
	require.NoDirExists(t, string(guest))
	eventually(t, "QEMU ends", func() bool { return !qemutest.Alive(pid) })
	require.NoError(t, next.Erase(t.Context(), first), "erasing can be repeated")
}

func TestAProcessThatGotQEMUsIDIsNeitherAdoptedNorKilled(t *testing.T) {
	i := qemutest.Install(t)
	host, guest := open(t, i), i.Guest(first)
	boot(t, host, first, nil)
	process, err := os.FindProcess(guest.PID(t))
	require.NoError(t, err)
	require.NoError(t, process.Kill())
	eventually(t, "the machine has ended", func() bool { return !machines(t, host)[0].Running })

	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, bystander.Start())
	require.NoError(t, os.WriteFile(guest.File("qemu.pid"), fmt.Appendln(nil, bystander.Process.Pid), 0o600))
	require.Contains(t, machines(t, host)[0].Ended, "QEMU has ended")
	require.NoError(t, host.Erase(t.Context(), first))
	require.NoError(t, bystander.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, bystander.Wait(), "signal: terminated")
}

func TestUserDataReachesTheSeedDiskByteForByte(t *testing.T) {
	i := qemutest.Install(t)
	host := open(t, i)
	for _, userData := range [][]byte{{}, []byte("#cloud-config\r\n\x00\xff,file=x $(id)"), bytes.Repeat([]byte("0123456789abcde\n"), qemu.MaxUserData/16)} {
		boot(t, host, first, userData)
		seed, err := file.OpenFromPath(i.Guest(first).File("seed.img"), true)
		require.NoError(t, err)
		volume, err := fat12.Read(seed, 2*qemu.MaxUserData, 0, 0)
		require.NoError(t, err)
		require.Equal(t, "CIDATA", strings.TrimSpace(volume.Label()))
		for name, want := range map[string]string{"user-data": string(userData), "meta-data": "instance-id: " + first + "\nlocal-hostname: vm-11111111\n"} {
			got, err := volume.ReadFile(name)
			require.NoError(t, err)
			require.True(t, want == string(got), "%s has %d bytes for %d: %.80q", name, len(got), len(want), got)
		}
		require.NoError(t, seed.Close())
	}
}

func TestTheConsoleLogIsBoundedAndOutlastsTheGuest(t *testing.T) {
	i := qemutest.Install(t)
	host, guest := open(t, i), i.Guest(first)
	boot(t, host, first, nil)
	for _, letter := range []string{"a", "b", "c"} {
		guest.Print(t, strings.Repeat(letter, 700<<10))
		host.Tend(t.Context())
	}
	guest.Print(t, "goodbye")
	guest.PowerOff(t)
	host.Tend(t.Context())
	require.True(t, strings.Repeat("b", 700<<10) == guest.Read(t, "console.log.1"))
	require.True(t, strings.Repeat("c", 700<<10)+"goodbye" == guest.Read(t, "console.log"))
	require.Equal(t, "the guest powered off", machines(t, host)[0].Ended)
}

func TestGuestsGetPortsThatAreFree(t *testing.T) {
	i := qemutest.Install(t)
	i.Network = qemu.Network{Mode: qemu.Inbound, Forward: netip.MustParseAddrPort("127.0.0.1:2200"), PublicHost: "vms.example"}
	i.Fail(t, ":2201-", "Could not set up host forwarding rule")
	host := open(t, i)
	require.Equal(t, "vms.example:2200", boot(t, host, first, nil).Address)
	require.Equal(t, "vms.example:2202", boot(t, host, second, nil).Address)
	require.Contains(t, i.Guest(second).Args(t), "restrict=on,hostfwd=tcp:127.0.0.1:2202-:22")
}

func TestBadRequestsStartNothing(t *testing.T) {
	i := qemutest.Install(t)
	host := open(t, i)
	for _, request := range []qemu.Request{
		{ID: "../" + first, Size: small},
		{ID: "", Size: small},
		{ID: first, Size: qemu.Size{CPUs: -1, MemoryBytes: small.MemoryBytes, DiskBytes: small.DiskBytes}},
		{ID: first, Size: qemu.Size{CPUs: 1, MemoryBytes: small.MemoryBytes, DiskBytes: 1}},
		{ID: first, Size: small, UserData: make([]byte, qemu.MaxUserData+1)},
	} {
		_, err := host.Boot(t.Context(), request)
		require.Error(t, err)
		require.Empty(t, machines(t, host))
	}
}

func TestKVMThatDoesNotWorkIsNotUsed(t *testing.T) {
	i := qemutest.Install(t)
	i.Fail(t, "-accel kvm", "failed to initialize kvm")
	i.Accelerator = qemu.KVM
	_, err := qemu.Open(t.Context(), i.Options)
	require.ErrorContains(t, err, "failed to initialize kvm")
	i.Accelerator = qemu.Auto
	require.Equal(t, qemu.TCG, open(t, i).Accelerator)
}

func TestAWrongSetUpIsRefusedAtTheStart(t *testing.T) {
	for want, edit := range map[string]func(*qemu.Options){
		"needs --state-dir":      func(o *qemu.Options) { o.StateDir = "" },
		"too long":               func(o *qemu.Options) { o.StateDir = filepath.Join(o.StateDir, strings.Repeat("x", 60)) },
		"--vm-image: open":       func(o *qemu.Options) { o.BaseImage += ".missing" },
		"install QEMU":           func(o *qemu.Options) { o.Program += ".missing" },
		"need --vm-kernel":       func(o *qemu.Options) { o.KernelArgs = "quiet" },
		"choose auto, kvm":       func(o *qemu.Options) { o.Accelerator = "xen" },
		"choose none, inbound":   func(o *qemu.Options) { o.Network.Mode = "bridge" },
		"needs --vm-forward":     func(o *qemu.Options) { o.Network.Mode = qemu.NAT },
		"need --vm-network inbo": func(o *qemu.Options) { o.Network.PublicHost = "vms.example" },
	} {
		options := qemutest.Install(t).Options
		edit(&options)
		_, err := qemu.Open(t.Context(), options)
		require.ErrorContains(t, err, want)
	}
}
