package bid

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

const labelLimit = 256

// machineNames are the names that the Bid's ComputeVM can have: the Bid's own or, if that is taken, one with its UID.
func (p *pass) machineNames() []string {
	if name := p.bid.Status.ComputeVM; name != "" {
		return []string{name}
	}
	prefix := strings.TrimRight(p.bid.Name[:min(len(p.bid.Name), 240)], ".-")
	return []string{p.bid.Name, fmt.Sprintf("%s-%.8s", prefix, p.bid.UID)}
}

// findMachine looks for the Bid's ComputeVM. With confirm, a miss in the cache is checked in kcp, and only then counts as gone.
func (p *pass) findMachine(ctx context.Context, confirm bool) (contractFacts, error) {
	for _, name := range p.machineNames() {
		machine, _ := p.machines.Unreadable(workspace.Request{Cluster: p.req.Cluster, Name: name})
		if machine != nil && p.isMine(machine) {
			return contractFacts{machine: machine}, nil
		}
	}
	if !confirm {
		return contractFacts{}, nil
	}
	for _, name := range p.machineNames() {
		machine := &api.ComputeVM{}
		if err := p.kube.Get(ctx, client.ObjectKey{Name: name}, machine); client.IgnoreNotFound(err) != nil {
			return contractFacts{}, err
		} else if err == nil && p.isMine(machine) {
			return contractFacts{machine: machine}, nil
		}
	}
	return contractFacts{machineGone: true}, nil
}

func (p *pass) isMine(machine *api.ComputeVM) bool { return metav1.IsControlledBy(machine, p.bid) }

func (p *pass) createMachine(ctx context.Context, rfp *decide.RFP) (*api.ComputeVM, error) {
	var err error
	for _, name := range p.machineNames() {
		machine := &api.ComputeVM{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{
				APIVersion: api.GroupVersion.String(), Kind: "Bid", Name: p.bid.Name, UID: p.bid.UID, Controller: new(true),
			}}},
			Spec: machineSpec(rfp),
		}
		if err = p.kube.Create(ctx, machine); !apierrors.IsAlreadyExists(err) {
			return machine, err
		}
		if err := p.kube.Get(ctx, client.ObjectKey{Name: name}, machine); err != nil || p.isMine(machine) {
			return machine, err
		}
	}
	return nil, err
}

func machineSpec(rfp *decide.RFP) api.ComputeVMSpec {
	spec := api.ComputeVMSpec{
		Requester: rfp.Record.Repo(),
		Payload:   api.RecordRef(rfp.Payload),
		CPUs:      rfp.Resources.CPUs,
		Memory:    decide.Bytes(rfp.Resources.MemoryBytes),
		Network:   text.Clean(rfp.VM.Network, labelLimit),
		Role:      text.Clean(rfp.VM.Role, labelLimit),
		UserData:  []byte(rfp.VM.UserData),
	}
	if disk := rfp.Resources.DiskBytes; disk > 0 {
		spec.Disk = new(decide.Bytes(disk))
	}
	if location := rfp.VM.Location; location != nil {
		spec.Country, spec.Region = text.Clean(location.Country, labelLimit), text.Clean(location.Region, labelLimit)
	}
	return spec
}

// removeMachine deletes the Bid's ComputeVM. Its going wakes the Bid again.
func (p *pass) removeMachine(ctx context.Context) (contractFacts, error) {
	f, err := p.findMachine(ctx, true)
	if err != nil || f.machine == nil || f.machine.DeletionTimestamp != nil {
		return f, err
	}
	err = p.kube.Delete(ctx, f.machine.DeepCopy(), client.Preconditions{UID: &f.machine.UID})
	return f, client.IgnoreNotFound(err)
}
