package vmhost

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/agent/qemu"
	"github.com/kcp-tender/tender/internal/text"
)

// maxSteps is more than a whole life has. It stops a host whose writes something keeps undoing.
const maxSteps = 10

// settle acts on one ComputeVM until nothing is left to do. It keeps vm and local up to date.
func (j *job) settle(ctx context.Context, vm *api.ComputeVM, local machines) error {
	ctx = logr.NewContext(ctx, logr.FromContextOrDiscard(ctx).WithValues("name", vm.Name, "machine", vm.UID))
	for range maxSteps {
		d := j.next(vm, local)
		if d.action == leave {
			return nil
		}
		if err := j.act(ctx, d, vm, local); err != nil || d.action == release {
			return err
		}
	}
	return errors.New("its status does not keep what is written: the provider may serve an older schema")
}

func (j *job) act(ctx context.Context, d decision, vm *api.ComputeVM, local machines) error {
	id, before := string(vm.UID), vm.DeepCopy()
	guarded := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	switch d.action {
	case hold:
		controllerutil.AddFinalizer(vm, api.VMFinalizer)
		return j.kube.Patch(ctx, vm, guarded)
	case release:
		controllerutil.RemoveFinalizer(vm, api.VMFinalizer)
		return j.kube.Patch(ctx, vm, guarded)
	case erase:
		logr.FromContextOrDiscard(ctx).Info("Erasing the machine")
		return j.erase(ctx, id, local)
	case boot:
		return j.boot(ctx, d.size, vm, local)
	case refuse:
		vm.Status.Refusals = append(withoutRefusalOf(j.name, vm.Status.Refusals), d.refusal)
		vm.Status.Message = fmt.Sprintf("%s does not take it: %s", j.name, d.refusal.Message)
	case claim:
		vm.Status.Host, vm.Status.HostID, vm.Status.Refusals = j.name, j.id, nil
		vm.Status.Message = "claimed by " + j.name
	case reportRunning:
		vm.Status.Phase, vm.Status.Address = api.VMRunning, local[id].Address
		vm.Status.Message = fmt.Sprintf("running on %s with %s", j.name, j.host.Accelerator)
	case reportFailed:
		vm.Status.Phase, vm.Status.Message = api.VMFailed, d.why
	}
	vm.Status.Message = text.Message(vm.Status.Message)
	if err := j.kube.Status().Patch(ctx, vm, guarded); err != nil {
		return err
	}
	logr.FromContextOrDiscard(ctx).Info("Reported", "phase", vm.Status.Phase, "message", vm.Status.Message)
	return nil
}

func (j *job) boot(ctx context.Context, size qemu.Size, vm *api.ComputeVM, local machines) error {
	id := string(vm.UID)
	machine, err := j.host.Boot(ctx, qemu.Request{ID: id, Size: size, UserData: vm.Spec.UserData})
	switch {
	case ctx.Err() != nil:
		// The agent is stopping. The next one adopts the machine, or boots it afresh.
		return ctx.Err()
	case err != nil:
		return errors.Join(j.act(ctx, decision{action: reportFailed, why: err.Error()}, vm, local), j.erase(ctx, id, local))
	}
	local[id] = &machine
	return nil
}

func (j *job) erase(ctx context.Context, id string, local machines) error {
	if err := j.host.Erase(ctx, id); err != nil {
		return err
	}
	delete(local, id)
	return nil
}
