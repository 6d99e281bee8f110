package syncer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/delivery/apply"
)

// task is one object to apply or prune, in one phase.
type task struct {
	compare.Resource
	phase argov1.SyncPhase
	wave  int64
}

var phaseOrder = []argov1.SyncPhase{argov1.SyncPhasePreSync, argov1.SyncPhaseSync, argov1.SyncPhasePostSync, argov1.SyncPhaseSyncFail}

// plan returns the sync's tasks in order. It is made afresh for each step; the results say which are done.
func (s *Sync) plan(resources []compare.Resource) (tasks []task) {
	for i, r := range resources {
		switch {
		case r.Hook && r.Desired != nil && s.runsHooks():
			for _, phase := range directive.Phases(r.Desired) {
				if phase == s.Only || s.Only == "" && slices.Contains(phaseOrder, phase) {
					tasks = append(tasks, s.hookTask(r, phase, i))
				}
			}
		case r.Hook, s.Only != "", !s.selects(r):
		case r.Desired != nil && !r.IsOutOfSync() && r.Rival == "" && s.Options.On(directive.ApplyOutOfSyncOnly):
		default:
			tasks = append(tasks, task{r, argov1.SyncPhaseSync, directive.Wave(r.Manifest())})
		}
	}
	s.placePrunes(tasks)
	slices.SortStableFunc(tasks, func(a, b task) int {
		return cmp.Or(
			cmp.Compare(slices.Index(phaseOrder, a.phase), slices.Index(phaseOrder, b.phase)), cmp.Compare(a.wave, b.wave),
			apply.CompareKinds(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), compare.OrderKeys(a.Key, b.Key),
		)
	})
	return tasks
}

func (s *Sync) runsHooks() bool {
	strategy := s.Request.SyncStrategy
	return len(s.Request.Resources) == 0 && (strategy == nil || strategy.Apply == nil)
}

func (s *Sync) forces() bool {
	strategy := s.Request.SyncStrategy
	return strategy != nil && (strategy.Apply != nil && strategy.Apply.Force || strategy.Hook != nil && strategy.Hook.Force)
}

func (s *Sync) selects(r compare.Resource) bool {
	return len(s.Request.Resources) == 0 || slices.ContainsFunc(s.Request.Resources, func(chosen argov1.SyncOperationResource) bool { return names(chosen, r) })
}

func names(chosen argov1.SyncOperationResource, r compare.Resource) bool {
	return chosen.Name == r.Name && chosen.Kind == r.Kind && chosen.Group == r.Group && (chosen.Namespace == "" || chosen.Namespace == r.Namespace)
}

// hookTask names a hook that has only a generateName, and in the same way after a restart.
func (s *Sync) hookTask(r compare.Resource, phase argov1.SyncPhase, position int) task {
	if r.Name == "" {
		// A Job's name has to fit into a label.
		const longestPrefix = 53
		digest := sha256.Sum256(fmt.Append(nil, s.Attempt, " ", phase, " ", position))
		r.Name = fmt.Sprintf("%.*s%x", longestPrefix, r.Desired.GetGenerateName(), digest[:5])
		r.Desired = r.Desired.DeepCopy()
		r.Desired.SetName(r.Name)
		s.Rules.Owner.Mark(r.Desired)
		r.Live = s.live[r.Key]
	}
	return task{r, phase, directive.Wave(r.Desired)}
}

// placePrunes reverses the order of the waves that are pruned, and puts those that ask for it after all
// others. An object that will not be pruned joins the last wave: it is no reason to wait for anything.
func (s *Sync) placePrunes(tasks []task) {
	isSkipped := func(t task) bool { return t.Extraneous() && (!s.Request.Prune || !t.Prunable(s.Options)) }
	var waves, pruned []int64
	for _, t := range tasks {
		if t.phase != argov1.SyncPhaseSync || isSkipped(t) {
			continue
		}
		if waves = append(waves, t.wave); t.Extraneous() {
			pruned = append(pruned, t.wave)
		}
	}
	var last int64
	if len(waves) > 0 {
		last = slices.Max(waves)
	}
	slices.Sort(pruned)
	pruned = slices.Compact(pruned)
	for i, t := range tasks {
		position, _ := slices.BinarySearch(pruned, t.wave)
		switch turn := len(pruned) - 1 - position; {
		case !t.Extraneous():
		case isSkipped(t):
			tasks[i].wave = last
		case s.Options.For(t.Live).On(directive.PruneLast):
			tasks[i].wave = last + 1 + int64(turn)
		default:
			tasks[i].wave = pruned[turn]
		}
	}
}

// firstWave splits sorted tasks after those that run together.
func firstWave(tasks []task) (wave, rest []task) {
	end := slices.IndexFunc(tasks, func(t task) bool { return t.phase != tasks[0].phase || t.wave != tasks[0].wave })
	if end < 0 {
		return tasks, nil
	}
	return tasks[:end], tasks[end:]
}
