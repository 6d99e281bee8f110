package replica

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// KindLabel marks the Leases of this package, as KindReplica or KindShard. Others are left alone.
	KindLabel = "tender.kcp.io/lease"
	// KindReplica is a process's own Lease.
	KindReplica = "replica"
	// KindShard is the Lease of one shard of one export.
	KindShard = "shard"

	// ExportAnnotation names the export of a shard's Lease.
	ExportAnnotation = "tender.kcp.io/export"
	// ShardAnnotation names the shard of a shard's Lease.
	ShardAnnotation = "tender.kcp.io/shard"
	// OffersAnnotation lists, on a replica's Lease, the shards that it has caught up with.
	OffersAnnotation = "tender.kcp.io/offers"

	instanceAnnotation = "tender.kcp.io/instance"
)

// shard is the unit that is divided: one export's tenants on one kcp shard.
type shard struct {
	Export string `json:"export"`
	Name   string `json:"shard"`
}

func compareShards(a, b shard) int {
	return cmp.Or(cmp.Compare(a.Export, b.Export), cmp.Compare(a.Name, b.Name))
}

func (s shard) leaseName() string { return leaseName(KindShard, s.Export+"/"+s.Name) }

func replicaLeaseName(replica string) string { return leaseName(KindReplica, replica) }

var unfitForName = regexp.MustCompile(`[^a-z0-9]+`)

// leaseName is readable, and its hash keeps apart subjects that read alike.
func leaseName(kind, subject string) string {
	readable := unfitForName.ReplaceAllString(strings.ToLower(kind+"-"+subject), "-")
	hash := sha256.Sum256([]byte(subject))
	return fmt.Sprintf("%s-%x", strings.TrimRight(readable[:min(len(readable), 100)], "-"), hash[:5])
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func shardOf(lease *coordinationv1.Lease) shard {
	return shard{lease.Annotations[ExportAnnotation], lease.Annotations[ShardAnnotation]}
}

func offersOf(lease *coordinationv1.Lease) []shard {
	var offers []shard
	if json.Unmarshal([]byte(lease.Annotations[OffersAnnotation]), &offers) != nil {
		return nil // Its replica writes them afresh with the next renewal.
	}
	return offers
}

// edit returns a copy of current to write, or a new Lease if there is none.
func edit(current *coordinationv1.Lease, kind, name string) *coordinationv1.Lease {
	lease := current.DeepCopy()
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	metav1.SetMetaDataLabel(&lease.ObjectMeta, KindLabel, kind)
	return lease
}

func renewed(current *coordinationv1.Lease, replica, instance string, duration time.Duration, offers []shard) *coordinationv1.Lease {
	lease := edit(current, KindReplica, replicaLeaseName(replica))
	encoded, _ := json.Marshal(offers) // Strings always encode.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, OffersAnnotation, string(encoded))
	lease.Spec.RenewTime = new(metav1.NowMicro())
	if lease.Annotations[instanceAnnotation] != instance || lease.Spec.AcquireTime == nil {
		lease.Annotations[instanceAnnotation] = instance
		lease.Spec.AcquireTime = lease.Spec.RenewTime
	}
	lease.Spec.HolderIdentity = &replica
	lease.Spec.LeaseDurationSeconds = new(int32(duration / time.Second))
	return lease
}

func claimed(current *coordinationv1.Lease, s shard, replica string) *coordinationv1.Lease {
	lease := edit(current, KindShard, s.leaseName())
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, ExportAnnotation, s.Export)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, ShardAnnotation, s.Name)
	if current != nil && holderOf(current) != replica {
		lease.Spec.LeaseTransitions = new(ptr.Deref(lease.Spec.LeaseTransitions, 0) + 1)
	}
	lease.Spec.HolderIdentity = &replica
	// This makes even a holder's own claim a change, which a rival's guarded write then fails on.
	lease.Spec.AcquireTime = new(metav1.NowMicro())
	return lease
}

func released(current *coordinationv1.Lease) *coordinationv1.Lease {
	lease := current.DeepCopy()
	lease.Spec.HolderIdentity = nil
	return lease
}
