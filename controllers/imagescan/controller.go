// Package imagescan runs the imageScans of each GitRepo's bundles, and commits the tags that they choose.
// The commit then reaches the clusters as any other does.
package imagescan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/imagescan"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

type reconciler struct {
	*fleethub.Hub
	scanner *imagescan.Scanner
}

type memory struct {
	// results are by tagName.
	results map[string]result
	// synced stands for the commit and the tags that were last found to agree, or made to.
	synced string
}

// Setup declares the controller.
func Setup(hub *fleethub.Hub, guard *egress.Guard) {
	controller := errand.NewController(hub.Manager, errand.Options[*fleetv1.GitRepo, memory]{
		Name: "imagescan", For: hub.GitRepos.Cache, Pass: reconciler{hub, imagescan.NewScanner(guard)}.pass, Interrupt: errand.NewSpec[*fleetv1.GitRepo],
		Priority: func(*fleetv1.GitRepo) fair.Priority { return fair.Background },
	})
	wake := func(b *fleetv1.Bundle) {
		if b != nil && len(b.Spec.ImageScans) > 0 {
			controller.Enqueue(fleethub.Beside(b, b.Spec.Source.GitRepo))
		}
	}
	hub.Bundles.OnChange(func(before, after *fleetv1.Bundle) {
		if before == nil || after == nil || before.Generation != after.Generation {
			wake(before)
			wake(after)
		}
	})
	bySecret := hub.Bundles.Refer(func(b *fleetv1.Bundle) (names []string) {
		for _, scan := range b.Spec.ImageScans {
			if scan.SecretRef != nil {
				names = append(names, scan.SecretRef.Name)
			}
		}
		return names
	})
	hub.Secrets.OnChange(func(secret workspace.Request) {
		for _, b := range bySecret.Find(secret) {
			wake(b)
		}
	})
}

func (r reconciler) pass(ctx context.Context, repo *fleetv1.GitRepo, m *memory) (time.Duration, error) {
	if repo.DeletionTimestamp != nil {
		return 0, nil
	}
	before := repo.Status.DeepCopy()
	conditions := fleethub.Conditions{List: &repo.Status.Conditions, Generation: repo.Generation}
	scans, mistake := collect(r.BundlesOfRepo.Find(workspace.RequestFor(repo)))
	again := r.scanDue(ctx, repo, scans, m)
	chosen, failure := report(&repo.Status, m.results)

	switch unsynced := r.sync(ctx, repo, chosen, m); {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case mistake != nil:
		conditions.False(fleetv1.ConditionImageSynced, fleetv1.ReasonInvalidBundle, mistake.Error())
	case len(scans) == 0:
		meta.RemoveStatusCondition(conditions.List, fleetv1.ConditionImageSynced)
	case unsynced != nil:
		conditions.False(fleetv1.ConditionImageSynced, fleetv1.ReasonPushFailed, unsynced.Error())
		again = errand.Backoff
	case failure != nil:
		conditions.False(fleetv1.ConditionImageSynced, fleetv1.ReasonScanFailed, failure.Error())
	default:
		conditions.True(fleetv1.ConditionImageSynced)
	}
	if equality.Semantic.DeepEqual(before, &repo.Status) {
		return again, nil
	}
	if err := r.WriteStatus(ctx, repo); err != nil {
		return 0, err
	}
	r.Warn(repo, before.Conditions, repo.Status.Conditions, fleetv1.ConditionImageSynced)
	return again, nil
}

// report lists the results in a status. It returns the images that were chosen, and the first failure.
func report(status *fleetv1.GitRepoStatus, results map[string]result) (chosen map[string]imagescan.Latest, first error) {
	chosen, status.ImageScans = map[string]imagescan.Latest{}, nil
	for _, name := range slices.Sorted(maps.Keys(results)) {
		entry := fleetv1.ImageScanStatus{TagName: name}
		if found := results[name]; found.err != nil {
			entry.Error = fleethub.Message(found.err.Error())
			first = cmp.Or(first, fmt.Errorf("image scan %s: %w", name, found.err))
		} else {
			entry.LatestImage, chosen[name] = found.latest.Image+":"+found.latest.Tag, found.latest
		}
		status.ImageScans = append(status.ImageScans, entry)
	}
	return chosen, first
}

// sync commits the chosen images, unless the repository is known to have them.
func (r reconciler) sync(ctx context.Context, repo *fleetv1.GitRepo, chosen map[string]imagescan.Latest, m *memory) error {
	// Until the spec has been read, the Bundles and their scans may be those of another branch.
	if repo.Status.ObservedGeneration != repo.Generation || !meta.IsStatusConditionTrue(repo.Status.Conditions, fleetv1.ConditionGitPolling) {
		return nil
	}
	paths := slices.Clone(repo.Spec.Paths)
	if len(paths)+len(repo.Spec.Bundles) == 0 {
		paths = []string{"."}
	}
	for _, b := range r.BundlesOfRepo.Find(workspace.RequestFor(repo)) {
		// Bundles that were read from another address have no say in this repository.
		if b.Spec.Source.Repo != repo.Spec.Repo {
			return nil
		}
		// Nor have the scans of one that was read from another commit.
		if b.Spec.Source.Commit != repo.Status.Commit {
			for _, scan := range b.Spec.ImageScans {
				delete(chosen, scan.TagName)
			}
		}
		// These stand for the paths that are globs.
		paths = append(paths, b.Spec.Source.Path)
	}
	state := fmt.Sprint(repo.Generation, repo.Status.Commit, paths, chosen)
	if len(chosen) == 0 || state == m.synced {
		return nil
	}
	if repo.Spec.Revision != "" {
		return errors.New("new tags cannot be committed to spec.revision; follow a branch")
	}
	repository, err := r.Repository(ctx, repo)
	if err != nil {
		return err
	}
	update := imagescan.Update{Repository: repository, Branch: repo.Spec.Branch, Paths: paths, Images: chosen}
	if commit := repo.Spec.ImageScanCommit; commit != nil {
		update.AuthorName, update.AuthorEmail, update.Message = commit.AuthorName, commit.AuthorEmail, commit.MessageTemplate
	}
	pushed, err := imagescan.Commit(ctx, r.Engine.Sources, update)
	if err != nil {
		return err
	}
	if m.synced = state; pushed.Commit != "" {
		r.Manager.Event(repo, corev1.EventTypeNormal, "ImagesCommitted", fmt.Sprintf("%s changes %s", pushed.Commit, strings.Join(pushed.Files, ", ")))
	}
	return nil
}
