package vmhost

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/agent/qemu"
)

var (
	now  = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	here = rules{name: "here", id: "HERE", baseBytes: 2 << 30, Options: Options{Limits: qemu.Size{CPUs: 4, MemoryBytes: 8 << 30, DiskBytes: 20 << 30}}}
)

type edit = func(*api.ComputeVM)

func vmWith(edits ...edit) *api.ComputeVM {
	vm := &api.ComputeVM{Spec: api.ComputeVMSpec{CPUs: 2, Memory: resource.MustParse("4Gi")}, Status: api.ComputeVMStatus{Phase: api.VMPending}}
	vm.CreationTimestamp = metav1.NewTime(now.Add(-time.Hour))
	for _, edit := range edits {
		edit(vm)
	}
	return vm
}

func mine(vm *api.ComputeVM)     { vm.Status.Host, vm.Status.HostID = "here", "HERE" }
func namesake(vm *api.ComputeVM) { vm.Status.Host, vm.Status.HostID = "here", "THERE" }
func held(vm *api.ComputeVM)     { vm.Finalizers = []string{api.VMFinalizer} }
func running(vm *api.ComputeVM)  { vm.Status.Phase = api.VMRunning }
func failed(vm *api.ComputeVM)   { vm.Status.Phase = api.VMFailed }
func deleted(vm *api.ComputeVM)  { vm.DeletionTimestamp = new(metav1.NewTime(now)) }
func huge(vm *api.ComputeVM)     { vm.Spec.CPUs = 64 }

func TestTheLifeOfAMachine(t *testing.T) {
	up, down := &qemu.Machine{Running: true}, &qemu.Machine{Ended: "off"}
	for name, c := range map[string]struct {
		vm      *api.ComputeVM
		machine *qemu.Machine
		want    action
	}{
		"new":                           {vmWith(), nil, claim},
		"claimed":                       {vmWith(mine), nil, hold},
		"held":                          {vmWith(mine, held), nil, boot},
		"a boot that was cut short":     {vmWith(mine, held), down, boot},
		"booted":                        {vmWith(mine, held), up, reportRunning},
		"settled":                       {vmWith(mine, held, running), up, leave},
		"stopped":                       {vmWith(mine, held, running), down, reportFailed},
		"its folder is gone":            {vmWith(mine, held, running), nil, reportFailed},
		"grown since the claim":         {vmWith(mine, held, huge), nil, reportFailed},
		"grown while it runs":           {vmWith(mine, held, running, huge), up, leave},
		"failed":                        {vmWith(mine, held, failed), down, erase},
		"deleted":                       {vmWith(mine, held, running, deleted), up, erase},
		"erased":                        {vmWith(mine, held, running, deleted), nil, release},
		"released":                      {vmWith(mine, failed), nil, leave},
		"deleted before a claim":        {vmWith(deleted), nil, leave},
		"run by something else":         {vmWith(running), nil, leave},
		"another's of the same name":    {vmWith(namesake, held, running), nil, leave},
		"another's, deleted":            {vmWith(namesake, held, deleted), nil, leave},
		"given to another":              {vmWith(namesake, held, running), up, erase},
		"its claim was wiped by a user": {vmWith(held, running), up, claim},
	} {
		require.Equal(t, c.want, here.decide(c.vm, c.machine, qemu.Size{}, now).action, name)
	}
}

func TestLimitsAndRoom(t *testing.T) {
	memory := func(size string) edit { return func(vm *api.ComputeVM) { vm.Spec.Memory = resource.MustParse(size) } }
	disk := func(size string) edit {
		return func(vm *api.ComputeVM) { vm.Spec.Disk = new(resource.MustParse(size)) }
	}
	for want, edit := range map[string]edit{
		"64 CPUs, and the limit is 4":          huge,
		"9Gi of memory, and the limit is 8Gi":  memory("9Gi"),
		"of memory, and the limit is 8Gi":      memory("9999999999999999999E"),
		"1Mi of memory, and the least is 64Mi": memory("1Mi"),
		"1Pi of disk, and the limit is 20Gi":   disk("1Pi"),
		"user data, and the limit is 1Mi":      func(vm *api.ComputeVM) { vm.Spec.UserData = make([]byte, qemu.MaxUserData+1) },
	} {
		_, refusal := here.measure(vmWith(edit), qemu.Size{})
		require.Equal(t, api.VMBeyondLimits, refusal.Reason, want)
		require.Contains(t, refusal.Message, want)
	}
	for _, taken := range []qemu.Size{{CPUs: 3}, {MemoryBytes: 5 << 30}, {DiskBytes: 19 << 30}} {
		require.Equal(t, api.VMNoRoom, here.decide(vmWith(), nil, taken, now).refusal.Reason)
	}
	require.Equal(t, claim, here.decide(vmWith(), nil, qemu.Size{CPUs: 2, MemoryBytes: 4 << 30, DiskBytes: 18 << 30}, now).action)

	size, _ := here.measure(vmWith(memory("100M"), disk("1Gi")), qemu.Size{})
	require.Equal(t, qemu.Size{CPUs: 2, MemoryBytes: 96 << 20, DiskBytes: 2 << 30}, size, "whole MiB, and no less than the base image")
}

func TestARefusalFailsNothingThatAnotherHostCouldRun(t *testing.T) {
	vm := vmWith(huge)
	vm.Status.Refusals = []api.VMRefusal{here.decide(vm, nil, qemu.Size{}, now).refusal}
	require.Equal(t, leave, here.decide(vm, nil, qemu.Size{CPUs: 1}, now).action, "it is written once, and by default never fails")

	strict := here
	strict.FailRefusedAfter = time.Minute
	require.Equal(t, leave, strict.decide(vm, nil, qemu.Size{}, vm.CreationTimestamp.Time).action)
	require.Equal(t, reportFailed, strict.decide(vm, nil, qemu.Size{}, now).action)
	vm.Status.Refusals = append(vm.Status.Refusals, api.VMRefusal{Host: "large", Reason: api.VMNoRoom})
	require.Equal(t, leave, strict.decide(vm, nil, qemu.Size{}, now).action)

	vm.Status.Refusals = nil
	for n := range api.MaxVMRefusals {
		vm.Status.Refusals = append(vm.Status.Refusals, api.VMRefusal{Host: fmt.Sprint(n), Reason: api.VMBeyondLimits})
	}
	require.Equal(t, leave, strict.decide(vm, nil, qemu.Size{}, now).action, "a full list takes no more")
}
