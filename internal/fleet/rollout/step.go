package rollout

import (
	"k8s.io/utils/ptr"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// Result is one pass of a rollout. Its figures are as they will be once the updates are made.
type Result struct {
	// Update names the clusters that get their wanted version now, in order.
	Update []string
	// More is set if maxNew held a cluster back that the next pass will take.
	More bool

	Unavailable, MaxUnavailable                     int
	UnavailablePartitions, MaxUnavailablePartitions int

	Counts     v1alpha1.StateCounts
	Partitions []PartitionState
}

// PartitionState is how one partition stands.
type PartitionState struct {
	Name     string
	Clusters []string
	// Unavailable counts the clusters that are unready or out of date.
	MaxUnavailable, Unavailable int
	Counts                      v1alpha1.StateCounts
}

// Step decides which members are updated now. It needs no memory of earlier passes,
// so a rollout goes on after a restart from what the deployments say.
func Step(settings *v1alpha1.BundleSettings, members []Member) (Result, error) {
	strategy := ptr.Deref(settings.RolloutStrategy, v1alpha1.RolloutStrategy{})
	all, err := partitions(&strategy, members)
	if err != nil {
		return Result{}, err
	}
	p := pass{paused: settings.Paused, newLeft: max(0, ptr.Deref(strategy.MaxNew, defaultMaxNew))}
	if p.MaxUnavailable, err = limit("maxUnavailable", strategy.MaxUnavailable, defaultMaxUnavailable, len(members)); err != nil {
		return Result{}, err
	}
	p.MaxUnavailablePartitions, err = limit("maxUnavailablePartitions", strategy.MaxUnavailablePartitions, defaultMaxUnavailablePartitions, len(all))
	if err != nil {
		return Result{}, err
	}
	p.Unavailable = count(members, Member.unavailable)

	reached := 0
	for ; reached < len(all) && p.UnavailablePartitions <= p.MaxUnavailablePartitions; reached++ {
		p.advance(all[reached])
		if all[reached].behind() > all[reached].maxUnavailable {
			p.UnavailablePartitions++
		}
	}
	p.breakDeadlock(all[:reached], all[reached:])
	p.More = p.More && len(p.Update) > 0
	p.summarize(all)
	return p.Result, nil
}

type pass struct {
	Result
	paused  bool
	newLeft int
	// starved is set if only the bundle's limit held a ready cluster back.
	starved bool
}

func (p *pass) due(m Member) bool {
	return m.Wanted != "" && m.outdated() && !p.paused && !m.Cluster.Spec.Paused
}

func (p *pass) advance(part partition) {
	down := count(part.members, Member.unavailable)
	for i := range part.members {
		m := &part.members[i]
		switch {
		case !p.due(*m):
			continue
		case m.unavailable():
			p.update(m)
			continue
		case m.Deployment == nil && p.newLeft == 0:
			p.More = true
			continue
		case m.Deployment == nil:
			p.newLeft--
		case down >= part.maxUnavailable:
			continue
		case p.Unavailable >= p.MaxUnavailable:
			p.starved = true
			continue
		}
		p.update(m)
		down++
		p.Unavailable++
	}
}

func (p *pass) update(m *Member) {
	next := Deployment{Given: m.Wanted}
	if m.Deployment != nil && m.Deployment.Applied != m.Wanted {
		next.Applied = m.Deployment.Applied
	}
	m.Deployment = &next
	p.Update = append(p.Update, m.Cluster.Name)
}

// breakDeadlock lets a fix reach broken clusters in later partitions when they use up the
// bundle's limit. The earlier partitions wait for them, so they cannot wait for their turn.
func (p *pass) breakDeadlock(reached, later []partition) {
	if !p.starved {
		return
	}
	for _, part := range reached {
		if count(part.members, Member.unavailable) > 0 {
			return
		}
	}
	for _, part := range later {
		for i, m := range part.members {
			if p.due(m) && m.unavailable() && m.State(false) != v1alpha1.WaitApplied {
				p.update(&part.members[i])
			}
		}
	}
}

func (p *pass) summarize(all []partition) {
	for _, part := range all {
		state := PartitionState{Name: part.name, MaxUnavailable: part.maxUnavailable, Unavailable: part.behind()}
		for _, m := range part.members {
			state.Clusters = append(state.Clusters, m.Cluster.Name)
			Count(&state.Counts, m.State(p.paused))
		}
		Add(&p.Counts, state.Counts)
		p.Partitions = append(p.Partitions, state)
	}
}

func (p partition) behind() int {
	return count(p.members, func(m Member) bool { return m.unavailable() || m.outdated() })
}

func count(members []Member, is func(Member) bool) (n int) {
	for _, m := range members {
		if is(m) {
			n++
		}
	}
	return n
}
