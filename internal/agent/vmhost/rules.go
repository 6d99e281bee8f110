package vmhost

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/agent/qemu"
)

const mebibyte = 1 << 20

// An action is the next thing to do about one ComputeVM.
type action int

const (
	leave action = iota
	// refuse tells why this host does not take it.
	refuse
	claim
	// hold stores the finalizer, which comes before any machine.
	hold
	boot
	reportRunning
	reportFailed
	// erase removes the machine, which comes before letting the object go.
	erase
	release
)

type decision struct {
	action  action
	size    qemu.Size
	refusal api.VMRefusal
	// why is the message of reportFailed.
	why string
}

// rules are what a host decides by.
type rules struct {
	Options
	name, id  string
	baseBytes int64
}

// decide takes a ComputeVM, its machine if this host has one, and what the host's other machines and claims take.
func (r rules) decide(vm *api.ComputeVM, machine *qemu.Machine, taken qemu.Size, now time.Time) decision {
	mine := r.owns(vm)
	free := vm.Status.Host == ""
	over := vm.DeletionTimestamp != nil || vm.Status.Phase == api.VMFailed
	held := controllerutil.ContainsFinalizer(vm, api.VMFinalizer)
	switch {
	case machine != nil && (over || !mine && !free):
		return decision{action: erase}
	case over && held && (mine || free):
		return decision{action: release}
	case over, !mine && !free:
		return decision{}
	case free && machine != nil:
		// Someone has overwritten the status of a machine that runs here.
		return decision{action: claim}
	case free && vm.Status.Phase == api.VMRunning:
		return decision{}
	case free:
		return r.consider(vm, taken, now)
	case !held:
		return decision{action: hold}
	}
	return r.follow(vm, machine, taken)
}

func (r rules) owns(vm *api.ComputeVM) bool { return vm.Status.Host != "" && vm.Status.HostID == r.id }

// follow brings a claimed ComputeVM and its machine into agreement.
func (r rules) follow(vm *api.ComputeVM, machine *qemu.Machine, taken qemu.Size) decision {
	switch reported := vm.Status.Phase == api.VMRunning; {
	case machine != nil && machine.Running && reported:
		return decision{}
	case machine != nil && machine.Running:
		return decision{action: reportRunning}
	case reported && machine == nil:
		return decision{action: reportFailed, why: "its folder is gone from the host"}
	case reported:
		return decision{action: reportFailed, why: machine.Ended}
	}
	// The limits or the spec may have changed since the claim.
	size, refusal := r.measure(vm, taken)
	if refusal.Reason != "" {
		return decision{action: reportFailed, why: "it no longer fits the host that claimed it: " + refusal.Message}
	}
	return decision{action: boot, size: size}
}

// consider decides on a ComputeVM that nobody has claimed.
func (r rules) consider(vm *api.ComputeVM, taken qemu.Size, now time.Time) decision {
	_, refusal := r.measure(vm, taken)
	if refusal.Reason == "" {
		return decision{action: claim}
	}
	others, room := withoutRefusalOf(r.name, vm.Status.Refusals), api.MaxVMRefusals
	if !slices.Contains(vm.Status.Refusals, refusal) {
		if len(others) < room {
			return decision{action: refuse, refusal: refusal}
		}
		return decision{}
	}
	// A full list may lack a host that is only waiting for room.
	hopeless := len(vm.Status.Refusals) < room &&
		!slices.ContainsFunc(vm.Status.Refusals, func(other api.VMRefusal) bool { return other.Reason != api.VMBeyondLimits })
	if hopeless && r.FailRefusedAfter > 0 && now.Sub(vm.CreationTimestamp.Time) > r.FailRefusedAfter {
		return decision{action: reportFailed, why: "no host can run it: " + refusal.Message}
	}
	return decision{}
}

func withoutRefusalOf(host string, refusals []api.VMRefusal) []api.VMRefusal {
	return slices.DeleteFunc(slices.Clone(refusals), func(refusal api.VMRefusal) bool { return refusal.Host == host })
}

// measure returns what a ComputeVM would take, or why it cannot run here.
// A refusal says nothing that changes as machines come and go, so it is written once.
func (r rules) measure(vm *api.ComputeVM, taken qemu.Size) (qemu.Size, api.VMRefusal) {
	refuse := func(reason api.VMRefusalReason, format string, args ...any) (qemu.Size, api.VMRefusal) {
		return qemu.Size{}, api.VMRefusal{Host: r.name, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	memory, disk := vm.Spec.Memory, bytes(r.baseBytes)
	if asked := vm.Spec.Disk; asked != nil && asked.Cmp(*disk) > 0 {
		disk = new(*asked)
	}
	// Quantities are compared before they are converted, which could overflow.
	switch mostCPUs := min(r.Limits.CPUs, qemu.MaxCPUs); {
	case vm.Spec.CPUs < 1 || vm.Spec.CPUs > mostCPUs:
		return refuse(api.VMBeyondLimits, "it asks for %d CPUs, and the limit is %d", vm.Spec.CPUs, mostCPUs)
	case memory.CmpInt64(r.Limits.MemoryBytes) > 0:
		return refuse(api.VMBeyondLimits, "it asks for %s of memory, and the limit is %s", &memory, bytes(r.Limits.MemoryBytes))
	case memory.CmpInt64(qemu.MinMemory) < 0:
		return refuse(api.VMBeyondLimits, "it asks for %s of memory, and the least is %s", &memory, bytes(qemu.MinMemory))
	case disk.CmpInt64(r.Limits.DiskBytes) > 0:
		return refuse(api.VMBeyondLimits, "it asks for %s of disk, and the limit is %s", disk, bytes(r.Limits.DiskBytes))
	case len(vm.Spec.UserData) > qemu.MaxUserData:
		return refuse(api.VMBeyondLimits, "it has %d bytes of user data, and the limit is %s", len(vm.Spec.UserData), bytes(qemu.MaxUserData))
	}
	size := qemu.Size{CPUs: vm.Spec.CPUs, MemoryBytes: roundUp(memory.Value()), DiskBytes: roundUp(disk.Value())}
	if sum := add(taken, size); sum.CPUs > r.Limits.CPUs || sum.MemoryBytes > r.Limits.MemoryBytes || sum.DiskBytes > r.Limits.DiskBytes {
		return refuse(api.VMNoRoom, "other machines leave too little of its %d CPUs, %s of memory and %s of disk",
			r.Limits.CPUs, bytes(r.Limits.MemoryBytes), bytes(r.Limits.DiskBytes))
	}
	return size, api.VMRefusal{}
}

func bytes(n int64) *resource.Quantity { return resource.NewQuantity(n, resource.BinarySI) }

func roundUp(n int64) int64 { return (n + mebibyte - 1) / mebibyte * mebibyte }

func add(a, b qemu.Size) qemu.Size {
	return qemu.Size{CPUs: a.CPUs + b.CPUs, MemoryBytes: a.MemoryBytes + b.MemoryBytes, DiskBytes: a.DiskBytes + b.DiskBytes}
}
