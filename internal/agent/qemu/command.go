package qemu

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
)

// The networks that a guest can have.
const (
	// NoNetwork gives the guest no network card.
	NoNetwork = "none"
	// Inbound lets connections reach the guest's SSH port, and the guest open none.
	Inbound = "inbound"
	// NAT also lets the guest reach whatever the agent's user can.
	NAT = "nat"
)

const guestPort = 22

// Network is how guests are connected.
type Network struct {
	// Mode is NoNetwork, Inbound or NAT.
	Mode string
	// Forward is the address on which guests are reached, with the first of their ports.
	Forward netip.AddrPort
	// PublicHost stands for that address in what the requester is told.
	PublicHost string
}

func (n Network) check() error {
	switch {
	case n.Mode == NoNetwork && (n.Forward.IsValid() || n.PublicHost != ""):
		return errors.New("--vm-forward and --vm-public-host need --vm-network inbound or nat")
	case n.Mode == NoNetwork:
		return nil
	case n.Mode != Inbound && n.Mode != NAT:
		return fmt.Errorf("--vm-network: choose none, inbound or nat, not %q", n.Mode)
	case !n.Forward.Addr().Is4() || n.Forward.Port() == 0:
		return errors.New("--vm-network needs --vm-forward, an IPv4 address of this host and the first port for guests, such as 192.0.2.7:2200")
	case n.Forward.Addr().IsUnspecified() && n.PublicHost == "":
		return errors.New("--vm-forward names every address, so --vm-public-host must say which to tell requesters")
	case len(n.PublicHost) > 240:
		return errors.New("--vm-public-host is longer than the limit of 240 bytes")
	}
	return nil
}

func (n Network) address(port int) string {
	switch {
	case n.Mode == NoNetwork:
		return ""
	case n.PublicHost != "":
		return net.JoinHostPort(n.PublicHost, strconv.Itoa(port))
	}
	return net.JoinHostPort(n.Forward.Addr().String(), strconv.Itoa(port))
}

func (h *Host) commonArgs() []string {
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", "q35", "-accel", h.Accelerator, "-cpu", "max",
	}
}

// args are those of one machine. Only numbers come from its request, and its files have fixed names in the working directory.
func (h *Host) args(r record) []string {
	args := append(h.commonArgs(),
		"-smp", strconv.FormatInt(r.CPUs, 10), "-m", fmt.Sprintf("%dM", r.MemoryBytes>>20),
		"-drive", "if=virtio,format=qcow2,discard=unmap,file="+diskFile,
		"-drive", "if=virtio,format=raw,readonly=on,file="+seedFile,
		"-device", "virtio-rng-pci",
		// A ring in QEMU's memory bounds the console while no agent reads it.
		"-chardev", fmt.Sprintf("ringbuf,id=%s,size=%d", consoleDevice, logLimit), "-serial", "chardev:"+consoleDevice,
		"-qmp", "unix:"+monitorFile+",server=on,wait=off",
		"-pidfile", pidFile,
		// QEMU stays after the guest powers off, so that its last output can be read.
		"-no-shutdown")
	for _, option := range [][2]string{{"-kernel", h.Kernel}, {"-initrd", h.Initrd}, {"-append", h.KernelArgs}} {
		if option[1] != "" {
			args = append(args, option[:]...)
		}
	}
	if h.Network.Mode == NoNetwork {
		return append(args, "-nic", "none")
	}
	restrict := "on"
	if h.Network.Mode == NAT {
		restrict = "off"
	}
	return append(args,
		"-netdev", fmt.Sprintf("user,id=net,restrict=%s,hostfwd=tcp:%s:%d-:%d", restrict, h.Network.Forward.Addr(), r.Port, guestPort),
		"-device", "virtio-net-pci,netdev=net,romfile=")
}

// environment keeps the agent's own variables from the process that is nearest to a stranger.
func environment() []string { return []string{"PATH=" + os.Getenv("PATH")} }
