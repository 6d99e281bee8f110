// Package rollout decides which of a set's Applications RollingSync syncs next. It is pure.
//
// Progress is read from the Applications themselves, so a rollout goes on after a restart at any point.
package rollout

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/project"
)

// noStep is the step of an Application that none matches. The rollout neither syncs it nor waits for it.
const noStep = "-1"

// Member is one of a set's Applications.
type Member struct {
	// Generated is what the template gives, with its automated sync policy.
	Generated *argov1.Application
	// Live is nil until the Application exists as the set defines it.
	Live *argov1.Application
}

// Plan is what to do now.
type Plan struct {
	// Statuses has one entry for each member, by name. It is never nil.
	Statuses []argov1.ApplicationSetApplicationStatus
	Syncs    []Sync
	// Refresh are the Applications that must look at their sources before the rollout can go on.
	Refresh []*argov1.Application
	// Terminate are those whose failing sync must give way to a newer revision.
	Terminate []*argov1.Application
}

// Sync is an operation to give to an Application.
type Sync struct {
	Application *argov1.Application
	Operation   *argov1.Operation
}

// Advance returns the next moves of a rollout. previous is the Statuses of the plan before.
func Advance(steps []Step, members []Member, previous []argov1.ApplicationSetApplicationStatus, now metav1.Time) Plan {
	before := make(map[string]argov1.ApplicationSetApplicationStatus, len(previous))
	for _, status := range previous {
		before[status.Application] = status
	}
	all := make([]*standing, len(members))
	groups := make([][]*standing, len(steps))
	members = slices.SortedFunc(slices.Values(members), func(a, b Member) int { return strings.Compare(a.Generated.Name, b.Generated.Name) })
	for i, member := range members {
		all[i] = standingOf(member, before[member.Generated.Name].Status)
		all[i].step = noStep
		if n := slices.IndexFunc(steps, func(s Step) bool { return s.matches(cmp.Or(member.Live, member.Generated).Labels) }); n >= 0 {
			all[i].step, groups[n] = strconv.Itoa(n+1), append(groups[n], all[i])
		} else if all[i].due {
			all[i].message = "it matches no step, so it must be synced by hand"
		}
	}

	plan := Plan{Statuses: make([]argov1.ApplicationSetApplicationStatus, len(all))}
	var earlier []*standing
	for n, group := range groups {
		if slices.ContainsFunc(group, func(s *standing) bool { return s.status != argov1.ProgressiveSyncHealthy }) {
			plan.start(steps[n], group, earlier)
			break
		}
		earlier = append(earlier, group...)
	}
	for i, s := range all {
		if s.Live != nil && outdated(s.Live) {
			plan.Terminate = append(plan.Terminate, s.Live)
		}
		plan.Statuses[i] = argov1.ApplicationSetApplicationStatus{
			Application: s.Generated.Name, Step: s.step, Status: s.status, Message: s.message, LastTransitionTime: &now,
		}
		if old := before[s.Generated.Name]; old.Status == s.status && old.LastTransitionTime != nil {
			plan.Statuses[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	return plan
}

// start syncs as many of the current step's Applications as it has room for.
func (p *Plan) start(step Step, group, earlier []*standing) {
	room := step.limit(len(group))
	for _, s := range group {
		if s.status == argov1.ProgressiveSyncPending || s.status == argov1.ProgressiveSyncProgressing {
			room--
		}
	}
	seen := sightingsOf(earlier)
	refresh := map[*argov1.Application]bool{}
	for _, s := range group {
		if !s.due {
			continue
		}
		if room--; room < 0 {
			s.message = "it is OutOfSync, and waits for room under the step's maxUpdate"
			continue
		}
		// Applications poll at different times, so an earlier step may be Healthy only because it has not seen the commit yet.
		if others := seen.atOddsWith(s.Live); len(others) > 0 {
			s.message = "it is OutOfSync, and waits until the earlier steps have seen the same revision"
			refresh[s.Live] = true
			for _, app := range others {
				refresh[app] = true
			}
			continue
		}
		s.status, s.message = argov1.ProgressiveSyncPending, messageRequested
		p.Syncs = append(p.Syncs, Sync{s.Live, operationFor(s.Member)})
	}
	// Each round of refreshes ends before the next begins, or the quickest would be asked again and again.
	for app := range refresh {
		if _, asked := app.Annotations[argov1.AnnotationKeyRefresh]; asked {
			p.Refresh = nil
			return
		}
		p.Refresh = append(p.Refresh, app)
	}
}

// sightings holds, for each branch or range that Applications follow, those that are at each revision.
type sightings map[followed]map[string][]*argov1.Application

type followed struct{ url, chart, target string }

func revisionsOf(app *argov1.Application) map[followed]string {
	revisions := app.Status.Sync.Revisions
	if !app.Spec.HasMultipleSources() {
		revisions = []string{app.Status.Sync.Revision}
	}
	found := map[followed]string{}
	for i, source := range app.Spec.GetSources() {
		if i < len(revisions) {
			found[followed{project.NormalizeURL(source.RepoURL), source.Chart, cmp.Or(source.TargetRevision, "HEAD")}] = revisions[i]
		}
	}
	return found
}

func sightingsOf(standings []*standing) sightings {
	seen := sightings{}
	for _, s := range standings {
		for what, revision := range revisionsOf(s.Live) {
			if seen[what] == nil {
				seen[what] = map[string][]*argov1.Application{}
			}
			seen[what][revision] = append(seen[what][revision], s.Live)
		}
	}
	return seen
}

func (s sightings) atOddsWith(app *argov1.Application) (others []*argov1.Application) {
	for what, own := range revisionsOf(app) {
		for revision, apps := range s[what] {
			if revision != own {
				others = append(others, apps...)
			}
		}
	}
	return others
}

// Current returns the first step that is not Healthy, if there is one.
func Current(statuses []argov1.ApplicationSetApplicationStatus) (step string, unfinished bool) {
	first := maxSteps + 1
	for _, status := range statuses {
		if n, _ := strconv.Atoi(status.Step); n > 0 && status.Status != argov1.ProgressiveSyncHealthy {
			first = min(first, n)
		}
	}
	return strconv.Itoa(first), first <= maxSteps
}
