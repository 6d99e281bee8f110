package decide

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
)

// Usage adds up reservations.
func Usage(reservations []api.Reservation) api.Usage {
	var cpus, memory int64
	for _, r := range reservations {
		cpus += min(r.CPUs, market.MaxCPUs)
		memory += min(r.MemoryBytes, market.MaxSize)
	}
	return api.Usage{Contracts: int32(len(reservations)), CPUs: cpus, Memory: Bytes(memory)}
}

// Bytes spells a size as Kubernetes does.
func Bytes(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

// Room returns an error that names the limit if a Bidder cannot take on one more machine.
func Room(bidder *api.Bidder, machine market.Resources) error {
	limits, used := bidder.Spec.Capacity, Usage(bidder.Status.Reservations)
	memory := Bytes(used.Memory.Value() + machine.MemoryBytes)
	switch {
	case limits.Contracts != nil && used.Contracts >= *limits.Contracts:
		return fmt.Errorf("%d of %d contracts are running", used.Contracts, *limits.Contracts)
	case limits.CPUs != nil && used.CPUs+machine.CPUs > *limits.CPUs:
		return fmt.Errorf("%d CPUs are asked for, and %d of %d are in use", machine.CPUs, used.CPUs, *limits.CPUs)
	case limits.Memory != nil && memory.Cmp(*limits.Memory) > 0:
		return fmt.Errorf("%s of memory is asked for, and %s of %s is in use", new(Bytes(machine.MemoryBytes)), &used.Memory, limits.Memory)
	}
	return nil
}
