package replica

import (
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// abandonedAfter is how long the Lease of a shard that no replica offers is kept. It outlasts a restart.
const abandonedAfter = time.Minute

// view holds the Leases as they all stood at one moment, by name.
type view map[string]*sighting

// sighting is a Lease, and when by our clock it last changed.
type sighting struct {
	lease   *coordinationv1.Lease
	offers  []shard
	changed time.Time
	// deleted is set for a Lease that is gone. It is remembered for its duration,
	// since its holder may take that long to notice.
	deleted time.Time
}

func (s *sighting) exists() bool { return s != nil && s.deleted.IsZero() }

func (s *sighting) is(kind string) bool { return s.lease.Labels[KindLabel] == kind }

func (s *sighting) isSilent() bool { return time.Since(s.changed) >= s.duration() }

// duration is the holder's own, so replicas need not agree on one.
func (s *sighting) duration() time.Duration {
	return min(max(time.Duration(ptr.Deref(s.lease.Spec.LeaseDurationSeconds, 0))*time.Second, ShortestLease), LongestLease)
}

// get returns nil for a Lease that does not exist.
func (v view) get(name string) *coordinationv1.Lease {
	if !v[name].exists() {
		return nil
	}
	return v[name].lease
}

func (v view) put(lease *coordinationv1.Lease) {
	if known := v.get(lease.Name); known == nil || known.ResourceVersion != lease.ResourceVersion {
		v[lease.Name] = &sighting{lease: lease, offers: offersOf(lease), changed: time.Now()}
	}
}

func (v view) remove(name string) {
	if v[name].exists() {
		v[name].deleted = time.Now()
	}
}

func (v view) replace(leases []coordinationv1.Lease) {
	listed := map[string]bool{}
	for i := range leases {
		listed[leases[i].Name] = true
		v.put(&leases[i])
	}
	for name, known := range v {
		if known.exists() && !listed[name] {
			// It may have been renewed while we were not watching.
			known.changed, known.deleted = time.Now(), time.Now()
		}
	}
}

func (v view) forgetDeleted() {
	maps.DeleteFunc(v, func(_ string, s *sighting) bool { return !s.exists() && time.Since(s.deleted) >= s.duration() })
}

// holder returns the replica that may be reconciling a shard, or "" if none can be.
func (v view) holder(s shard) string {
	claim := v[s.leaseName()]
	if claim == nil || holderOf(claim.lease) == "" {
		return ""
	}
	holder := holderOf(claim.lease)
	lastHeard := v[replicaLeaseName(holder)]
	if lastHeard == nil {
		lastHeard = claim
	} else if lastHeard.exists() {
		return holder
	}
	if lastHeard.isSilent() {
		return ""
	}
	return holder
}

// candidates returns, for each shard, the replicas that offer it.
func (v view) candidates() map[shard][]string {
	candidates := map[shard][]string{}
	for _, s := range v {
		if s.exists() && s.is(KindReplica) {
			for _, offer := range s.offers {
				candidates[offer] = append(candidates[offer], holderOf(s.lease))
			}
		}
	}
	return candidates
}

// stale returns a Lease to delete: a silent replica's, or that of a shard which is no more.
func (v view) stale(candidates map[shard][]string) *coordinationv1.Lease {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		switch s := v[name]; {
		case !s.exists():
		case s.is(KindReplica) && s.isSilent():
			return s.lease
		case s.is(KindShard) && time.Since(s.changed) >= abandonedAfter:
			if of := shardOf(s.lease); len(candidates[of]) == 0 && v.holder(of) == "" {
				return s.lease
			}
		}
	}
	return nil
}

// heldBy returns a Lease that names the replica as holder, of a shard for which chosen holds.
func (v view) heldBy(replica string, chosen func(shard) bool) *coordinationv1.Lease {
	for _, s := range v {
		if s.exists() && s.is(KindShard) && holderOf(s.lease) == replica && chosen(shardOf(s.lease)) {
			return s.lease
		}
	}
	return nil
}
