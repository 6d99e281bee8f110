//go:build interop

package agent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/agent/qemu"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/interop/debian"
)

// baseContent is how the base image begins.
const baseContent = "base-image"

// modules are in an order that meets their dependencies. A kernel may have some built in.
var modules = []string{
	"virtio/virtio", "virtio/virtio_ring", "virtio/virtio_pci_legacy_dev", "virtio/virtio_pci_modern_dev", "virtio/virtio_pci", "block/virtio_blk",
	"core/failover", "net/net_failover", "net/virtio_net", "fat/fat", "fat/vfat", "nls/nls_cp437", "nls/nls_ascii",
}

// guestInit finds the seed by its label, as cloud-init does, and says what it was given.
// With a network, it answers one connection and powers off.
const guestInit = `#!/busybox sh
/busybox mkdir -p /bin /proc /sys /seed
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
for module in /module-*; do insmod $module; done
mount -t vfat -o ro $(findfs LABEL=CIDATA) /seed
echo "cpus=$(nproc) sectors=$(cat /sys/block/vda/size) disk=$(head -c 10 /dev/vda) cards=$(cat /sys/bus/pci/devices/*/class | grep -c ^0x02)"
grep MemTotal /proc/meminfo
echo overwritten > /dev/vda; sync
cat /seed/meta-data /seed/user-data
echo guest is up
if ip addr add 10.0.2.15/24 dev eth0; then
  ip link set eth0 up
  echo 'echo hello from the guest; read line; [ "$line" = bye ] && poweroff -f' > /answer
  nc -ll -p 22 -e sh /answer
fi
sleep 3600
`

// A vmHost is the files of a host whose guests are Debian's kernel and busybox.
type vmHost struct{ qemutest.Installation }

func newVMHost(t *testing.T) vmHost {
	if runtime.GOARCH != "amd64" {
		t.Skip("the guest is made of this machine's packages, and must be x86-64")
	}
	dir := qemutest.ShortDir(t)
	// apt leaves out the kernel if this machine has it installed.
	roots := []string{debian.Unpack(t, "linux-image-cloud-amd64"), "/"}
	h := vmHost{qemutest.Installation{Options: qemu.Options{
		StateDir: filepath.Join(dir, "state"), BaseImage: filepath.Join(dir, "base.raw"), Accelerator: qemu.Auto,
		Program: debian.Program(t, "qemu-system-x86_64", "qemu-system-x86"), ImageProgram: debian.Program(t, "qemu-img", "qemu-utils"),
		Kernel: find(t, "boot/vmlinuz-*-cloud-amd64", roots...), Initrd: filepath.Join(dir, "initrd"),
		// A busy host starves the guest's timers, which the kernel would take for broken hardware.
		KernelArgs: "console=ttyS0 quiet no_timer_check nosoftlockup mitigations=off cryptomgr.notests",
	}}}
	require.NoError(t, os.WriteFile(h.BaseImage, []byte(baseContent), 0o600))
	require.NoError(t, os.Truncate(h.BaseImage, qemutest.BaseBytes))
	writeInitrd(t, h.Initrd, find(t, "lib/modules/"+strings.TrimPrefix(filepath.Base(h.Kernel), "vmlinuz-"), roots...))
	t.Cleanup(func() { h.killLeftovers(t) })
	return h
}

func writeInitrd(t *testing.T, path, moduleDir string) {
	staging := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(staging, "init"), []byte(guestInit), 0o755))
	require.NoError(t, os.Symlink(busybox(t), filepath.Join(staging, "busybox")))
	for n, module := range modules {
		found, err := filepath.Glob(filepath.Join(moduleDir, "kernel", "*", module+".ko*"))
		require.NoError(t, err)
		for _, file := range found {
			require.NoError(t, os.Symlink(file, filepath.Join(staging, fmt.Sprintf("module-%02d-%s", n, filepath.Base(file)))))
		}
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `cp -rL "$1" .; cd "${1##*/}"; ls | ./busybox cpio -o -H newc > "$0"`, path, staging)
	cmd.Dir = t.TempDir()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func (h vmHost) flags(more ...string) []string {
	return append(append(h.Flags(), "--vm-kernel", h.Kernel, "--vm-initrd", h.Initrd, "--vm-kernel-args", h.KernelArgs), more...)
}

// killLeftovers ends the machines of a test that failed, which are made to outlive their agent.
func (h vmHost) killLeftovers(t *testing.T) {
	folders, _ := filepath.Glob(string(h.Guest("*")))
	for _, folder := range folders {
		t.Errorf("%s is left", folder)
		require.NoError(t, (&qemu.Host{Options: h.Options}).Erase(context.Background(), filepath.Base(folder)))
	}
}

// console waits until a guest has printed a text, and returns all that it printed. Emulation on a busy machine takes minutes.
func console(t *testing.T, guest qemutest.Guest, text string) (printed string) {
	require.NoError(t, kcp.Retry(t.Context(), 5*framework.Patience, func(context.Context) error {
		log, err := os.ReadFile(guest.File("console.log"))
		if printed = strings.ReplaceAll(string(log), "\r", ""); err == nil && !strings.Contains(printed, text) {
			err = fmt.Errorf("the guest has not printed %q, only:\n%s", text, printed)
		}
		return err
	}))
	return printed
}
