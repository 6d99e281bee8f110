package replica

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
)

// divide says which replica should hold each shard. Replicas that see the same
// Leases reach the same answer. A shard that is to be let go has none.
//
// A shard stays where it is, and a free one goes to the candidate that has the
// fewest of that export. Once none is free, one shard at a time is let go by a
// replica that has two more than another, so every move brings the end nearer.
func divide(candidates map[shard][]string, holder func(shard) string) map[shard]string {
	type share struct{ export, replica string }
	shards := slices.SortedFunc(maps.Keys(candidates), compareShards)
	plan := map[shard]string{}
	load := map[share]int{}
	assign := func(s shard, replica string) {
		plan[s] = replica
		load[share{s.Export, replica}]++
	}
	leastLoaded := func(s shard) string {
		// The hash spreads exports over the replicas even if there is one shard.
		luck := func(replica string) byte { return sha256.Sum256([]byte(s.Export + s.Name + replica))[0] }
		return slices.MinFunc(candidates[s], func(a, b string) int {
			return cmp.Or(cmp.Compare(load[share{s.Export, a}], load[share{s.Export, b}]), cmp.Compare(luck(a), luck(b)), cmp.Compare(a, b))
		})
	}

	var free []shard
	moving := map[string]bool{}
	for _, s := range shards {
		switch replica := holder(s); {
		case replica == "":
			free = append(free, s)
			moving[s.Export] = true
		case slices.Contains(candidates[s], replica):
			assign(s, replica)
		}
	}
	for _, s := range free {
		assign(s, leastLoaded(s))
	}
	for _, s := range shards {
		if !moving[s.Export] && load[share{s.Export, plan[s]}] >= load[share{s.Export, leastLoaded(s)}]+2 {
			delete(plan, s)
			moving[s.Export] = true
		}
	}
	return plan
}
