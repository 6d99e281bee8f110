// Package vmhost is the agent's job for machines: it claims ComputeVMs, boots
// them, reports on them, and erases them when they end.
//
// A cache of ComputeVMs only says whether there is anything to do. What is done
// is decided from a list that kcp has just answered, so while kcp is out of
// reach nothing is booted and nothing is stopped.
package vmhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/agent/link"
	"github.com/kcp-tender/tender/internal/agent/qemu"
)

// lookInterval is how often the machines are looked at, which costs kcp nothing.
const lookInterval = time.Second

// Options are the operator's terms.
type Options struct {
	// Limits are what all machines together may take.
	Limits qemu.Size
	// FailRefusedAfter, if not 0, is the age at which a ComputeVM fails if it is beyond the limits of every host that has seen it.
	FailRefusedAfter time.Duration
}

// Check refuses limits within which no machine fits.
func (o Options) Check(baseBytes int64) error {
	switch {
	case o.Limits.CPUs < 1:
		return errors.New("--vm-cpus must be at least 1")
	case o.Limits.MemoryBytes < qemu.MinMemory:
		return fmt.Errorf("--vm-memory must be at least %s", bytes(qemu.MinMemory))
	case o.Limits.DiskBytes < roundUp(baseBytes):
		return fmt.Errorf("--vm-disk must be at least the base image's %s", bytes(roundUp(baseBytes)))
	case o.FailRefusedAfter < 0:
		return errors.New("--vm-fail-refused-after must not be negative")
	}
	return nil
}

type job struct {
	rules
	kube  client.Client
	host  *qemu.Host
	cache toolscache.SharedInformer
}

// Run does the job as the host of the given name, until ctx ends. The machines run on after that.
func Run(ctx context.Context, kube *link.Link, name string, host *qemu.Host, options Options) (err error) {
	loop := link.NewLoop(api.GroupName)
	j := &job{rules: rules{Options: options, name: name, id: host.ID, baseBytes: host.BaseBytes()}, kube: kube, host: host}
	// With less than a whole MiB to spare, a machine would wait for room that never comes.
	j.Limits.MemoryBytes, j.Limits.DiskBytes = j.Limits.MemoryBytes/mebibyte*mebibyte, j.Limits.DiskBytes/mebibyte*mebibyte
	if j.cache, err = kube.Follow(&api.ComputeVM{}, &api.ComputeVMList{}, fields.Everything(), loop.Wake); err != nil {
		return err
	}
	logr.FromContextOrDiscard(ctx).Info("Taking ComputeVMs", "accelerator", host.Accelerator, "network", host.Network.Mode,
		"cpus", j.Limits.CPUs, "memory", bytes(j.Limits.MemoryBytes).String(), "disk", bytes(j.Limits.DiskBytes).String())
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { j.cache.RunWithContext(ctx) })
	beside.Go(func() { wait.UntilWithContext(ctx, host.Tend, lookInterval) })
	loop.Run(ctx, func(ctx context.Context) (time.Duration, error) { return lookInterval, j.pass(ctx) })
	return nil
}

func (j *job) pass(ctx context.Context) error {
	local, err := j.machines()
	if err != nil || j.isSettled(local) {
		return err
	}
	var live api.ComputeVMList
	if err := j.kube.List(ctx, &live); err != nil {
		return fmt.Errorf("listing ComputeVMs: %w", err)
	}
	vms := make([]*api.ComputeVM, len(live.Items))
	for i := range live.Items {
		vms[i] = &live.Items[i]
	}
	var failures []error
	for _, id := range local.orphans(vms) {
		logr.FromContextOrDiscard(ctx).Info("Erasing a machine whose ComputeVM is gone", "machine", id)
		failures = append(failures, j.erase(ctx, id, local))
	}
	// Room goes to what this host has promised already, and then to the oldest.
	rank := func(vm *api.ComputeVM) int {
		if j.owns(vm) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(vms, func(a, b *api.ComputeVM) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	// A claim whose write failed may have been stored. Until the next list tells, its room is given to no other.
	roomUnknown := false
	for _, vm := range vms {
		takesRoom := local[string(vm.UID)] == nil && slices.Contains([]action{claim, hold, boot}, j.next(vm, local).action)
		if takesRoom && roomUnknown {
			continue
		}
		if err := client.IgnoreNotFound(j.settle(ctx, vm, local)); err != nil {
			failures = append(failures, fmt.Errorf("ComputeVM %s: %w", vm.Name, err))
			roomUnknown = roomUnknown || takesRoom
		}
	}
	return errors.Join(failures...)
}

// isSettled reports whether the cache shows nothing to do.
func (j *job) isSettled(local machines) bool {
	var vms []*api.ComputeVM
	for _, cached := range j.cache.GetStore().List() {
		if vm, ok := cached.(*api.ComputeVM); ok {
			vms = append(vms, vm)
		}
	}
	return j.cache.HasSynced() && len(local.orphans(vms)) == 0 &&
		!slices.ContainsFunc(vms, func(vm *api.ComputeVM) bool { return j.next(vm, local).action != leave })
}

func (j *job) next(vm *api.ComputeVM, local machines) decision {
	return j.decide(vm, local[string(vm.UID)], local.takenBeside(string(vm.UID)), time.Now())
}

// machines are those on this host, by the UID of their ComputeVM.
type machines map[string]*qemu.Machine

func (j *job) machines() (machines, error) {
	list, err := j.host.Machines()
	local := make(machines, len(list))
	for i := range list {
		local[list[i].ID] = &list[i]
	}
	return local, err
}

func (m machines) takenBeside(id string) (taken qemu.Size) {
	for _, machine := range m {
		if machine.ID != id {
			taken = add(taken, machine.Size)
		}
	}
	return taken
}

func (m machines) orphans(vms []*api.ComputeVM) (ids []string) {
	for id := range m {
		if !slices.ContainsFunc(vms, func(vm *api.ComputeVM) bool { return string(vm.UID) == id }) {
			ids = append(ids, id)
		}
	}
	return ids
}
