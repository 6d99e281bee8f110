package main

import (
	"errors"
	"log/slog"
	"net/netip"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"

	"github.com/kcp-tender/tender/internal/agent"
	"github.com/kcp-tender/tender/internal/agent/qemu"
	"github.com/kcp-tender/tender/internal/market"
)

func newAgentCommand(g *globals) *cobra.Command {
	var o agent.Options
	var verbosity int
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run won ComputeVMs on this host, and remove its container images",
		Long: `The agent connects this machine to a workspace, and listens on nothing. It has two
jobs, and does those that it is given:

  --cri-socket  registers an ImageHost, and removes the images of the ImageList
  --vm-image    claims ComputeVMs, and boots them with QEMU

Machines run on when the agent stops, and it adopts them when it starts again.
"tender agent account" makes the kubeconfig that it needs.`,
		Example: `  tender agent --kubeconfig rack1.kubeconfig --name rack1 --cri-socket /run/containerd/containerd.sock
  tender agent --kubeconfig rack1.kubeconfig --name rack1 --state-dir /var/lib/tender-agent \
    --vm-image /srv/debian-12-genericcloud-amd64.qcow2 --vm-cpus 16 --vm-memory 60Gi --vm-disk 500Gi`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.Complete(); err != nil {
				return err
			}
			config, err := g.Config()
			if err != nil {
				return err
			}
			logger := logr.FromSlogHandler(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.Level(-verbosity)}))
			klog.SetLogger(logger)
			return agent.Run(logr.NewContext(cmd.Context(), logger), config, o)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Name, "name", "", "this host's name in the workspace, as given to its account (default: the host name)")
	flags.StringVar(&o.Images.Socket, "cri-socket", "", "unix socket of the container runtime whose images to remove")
	flags.StringToStringVar(&o.Images.Labels, "label", nil, "labels of the ImageHost, as KEY=VALUE")
	flags.StringSliceVar(&o.Images.SandboxImages, "sandbox-image", nil, "image from which the runtime starts pods, if it does not say so itself")
	flags.StringVar(&o.QEMU.BaseImage, "vm-image", "", "disk image from which every machine starts")
	flags.StringVar(&o.QEMU.StateDir, "state-dir", "", "folder for the machines' disks and logs")
	flags.Int64Var(&o.VMs.Limits.CPUs, "vm-cpus", 2, "CPUs of all machines together")
	flags.Var(newByteSize(&o.VMs.Limits.MemoryBytes, 4<<30), "vm-memory", "memory of all machines together")
	flags.Var(newByteSize(&o.VMs.Limits.DiskBytes, 20<<30), "vm-disk", "disks of all machines together")
	flags.DurationVar(&o.VMs.FailRefusedAfter, "vm-fail-refused-after", 0, "age at which to fail a ComputeVM that is beyond every host's limits (default: never)")
	flags.StringVar(&o.QEMU.Network.Mode, "vm-network", qemu.NoNetwork, "guests' network: none, inbound (SSH to the guest only) or nat")
	flags.Func("vm-forward", "`IP:PORT` at which the first guest's SSH port is reached; the next gets the next port", func(text string) (err error) {
		if o.QEMU.Network.Forward, err = netip.ParseAddrPort(text); err != nil {
			return errors.New("write it like 192.0.2.7:2200")
		}
		return nil
	})
	flags.StringVar(&o.QEMU.Network.PublicHost, "vm-public-host", "", "host to tell requesters in place of the address of --vm-forward")
	flags.StringVar(&o.QEMU.Kernel, "vm-kernel", "", "kernel to boot, for an image without a boot loader")
	flags.StringVar(&o.QEMU.Initrd, "vm-initrd", "", "initramfs of --vm-kernel")
	flags.StringVar(&o.QEMU.KernelArgs, "vm-kernel-args", "", "command line of --vm-kernel")
	flags.StringVar(&o.QEMU.Accelerator, "vm-accel", qemu.Auto, "kvm, tcg (emulation), or auto for KVM where it works")
	flags.StringVar(&o.QEMU.Program, "qemu", "qemu-system-x86_64", "QEMU's program")
	flags.StringVar(&o.QEMU.ImageProgram, "qemu-img", "qemu-img", "QEMU's program for disks")
	flags.IntVarP(&verbosity, "verbosity", "v", 0, "log detail, from 0 to 5")
	for flag, values := range map[string][]string{"vm-network": {qemu.NoNetwork, qemu.Inbound, qemu.NAT}, "vm-accel": {qemu.Auto, qemu.KVM, qemu.TCG}} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
	}
	cobra.CheckErr(cmd.MarkFlagDirname("state-dir"))
	cmd.AddCommand(newAgentAccountCommand(g))
	return cmd
}

// byteSize is a flag for bytes. It reads them as the market does, so that a limit of 4G holds a machine of 4G.
type byteSize int64

func newByteSize(bytes *int64, fallback int64) *byteSize {
	*bytes = fallback
	return (*byteSize)(bytes)
}

func (s *byteSize) Set(text string) error {
	bytes, err := market.ParseSize(text)
	*s = byteSize(bytes)
	return err
}

func (s *byteSize) String() string {
	return resource.NewQuantity(int64(*s), resource.BinarySI).String()
}
func (*byteSize) Type() string { return "size" }
