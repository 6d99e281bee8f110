// Package gitrepo polls each GitRepo, and keeps a Bundle for each bundle of its latest commit.
//
// Bundles are written and deleted only by what a commit was read to hold. While
// the repository cannot be read they all stay as they are, and so does one with a mistake.
package gitrepo

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

type reconciler struct{ *fleethub.Hub }

// memory is what the last poll found.
type memory struct {
	asked    question
	nextPoll time.Time
	// failure is why the last poll read no commit.
	failure *problem
	// reading is nil until a commit has been read for the present spec.
	reading *reading
	pace    fleethub.Pace
}

// Setup declares the controller.
func Setup(hub *fleethub.Hub) {
	controller := errand.NewController(hub.Manager, errand.Options[*fleetv1.GitRepo, memory]{
		Name: "gitrepo", For: hub.GitRepos.Cache, Pass: reconciler{hub}.pass, Interrupt: errand.NewSpec[*fleetv1.GitRepo], Priority: priority,
		Unreadable: func(ctx context.Context, repo *fleetv1.GitRepo) error {
			return hub.Release(ctx, repo, fleetv1.GitRepoFinalizer)
		},
	})
	hub.OnCredentialsChange(func(repo *fleetv1.GitRepo) { fleethub.Wake(controller, 0, repo) })
	hub.Bundles.OnChange(func(before, after *fleetv1.Bundle) {
		if after == nil {
			// Another GitRepo may want the name.
			fleethub.Wake(controller, 0, hub.GitRepos.Around(before)...)
			return
		}
		controller.Enqueue(fleethub.Beside(after, after.Spec.Source.GitRepo))
	})
}

// priority puts what a tenant has just asked for before polls that merely came due.
func priority(repo *fleetv1.GitRepo) fair.Priority {
	if isAnswered(repo) {
		return fair.Background
	}
	return fair.Urgent
}

func isAnswered(repo *fleetv1.GitRepo) bool {
	return repo.Status.ObservedGeneration == repo.Generation && repo.Status.LastHandledRefresh == repo.Annotations[fleetv1.RefreshAnnotation]
}

func (r reconciler) pass(ctx context.Context, repo *fleetv1.GitRepo, m *memory) (time.Duration, error) {
	c, err := r.Client(repo)
	if err != nil {
		return 0, err
	}
	if repo.DeletionTimestamp != nil {
		bundles := r.BundlesOfRepo.Find(workspace.RequestFor(repo))
		if err := r.passOnLastWishes(ctx, repo, bundles); err != nil {
			return 0, err
		}
		return fleethub.Dismantle(ctx, r.Hub, repo, fleetv1.GitRepoFinalizer, bundles,
			func() ([]*fleetv1.Bundle, error) { return liveBundles(ctx, c, repo) })
	}
	held, err := workspace.AddFinalizer(ctx, c, repo, fleetv1.GitRepoFinalizer)
	if err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	*repo = *held

	if err := r.pollIfDue(ctx, repo, m); err != nil {
		return 0, err
	}
	seen := observation{failure: m.failure, reading: m.reading}
	if m.reading != nil {
		// What a commit brings is urgent, though the poll that found it was not.
		if seen.refused, err = r.keepBundles(fair.WithPriority(ctx, fair.Urgent), repo, m.reading); err != nil {
			return 0, err
		}
	}
	seen.bundles = r.BundlesOfRepo.Find(workspace.RequestFor(repo))

	before := repo.Status.DeepCopy()
	report(repo, seen)
	if !equality.Semantic.DeepEqual(before, &repo.Status) {
		if wait := m.pace.Wait(before.Conditions, repo.Status.Conditions); wait > 0 {
			return wait, nil
		}
		if err := r.WriteStatus(ctx, repo); err != nil {
			return 0, err
		}
		r.announce(repo, before)
	}
	if m.nextPoll.IsZero() {
		return 0, nil
	}
	return max(time.Until(m.nextPoll), time.Millisecond), nil
}

func liveBundles(ctx context.Context, c client.Client, repo *fleetv1.GitRepo) (bundles []*fleetv1.Bundle, _ error) {
	var list fleetv1.BundleList
	err := c.List(ctx, &list, client.InNamespace(repo.Namespace), client.MatchingLabels{fleetv1.RepoLabel: fleethub.LabelValue(repo.Name)})
	for i := range list.Items {
		if list.Items[i].Spec.Source.GitRepo == repo.Name {
			bundles = append(bundles, &list.Items[i])
		}
	}
	return bundles, err
}
