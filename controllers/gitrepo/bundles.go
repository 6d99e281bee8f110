package gitrepo

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// keepBundles makes the Bundles those of a reading. It returns, by name, why some could not be stored.
func (r reconciler) keepBundles(ctx context.Context, repo *fleetv1.GitRepo, reading *reading) (map[string]string, error) {
	refused := map[string]string{}
	for i := range reading.bundles {
		b := &reading.bundles[i]
		if !b.isSound() {
			continue
		}
		wanted := newBundle(repo, reading.commit, &b.Bundle)
		var err error
		switch stored, exists := r.Bundles.Get(fleethub.Beside(repo, b.Name)); {
		case !exists:
			err = r.Create(ctx, repo, wanted)
		case stored.Spec.Source.GitRepo != repo.Name:
			refused[b.Name] = fmt.Sprintf("the name is taken by a Bundle of GitRepo %q; set another name in fleet.yaml", stored.Spec.Source.GitRepo)
		case stored.DeletionTimestamp == nil && (!maps.Equal(stored.Labels, wanted.Labels) || !sameJSON(stored.Spec, wanted.Spec)):
			stored = stored.DeepCopy()
			stored.Labels, stored.Spec = wanted.Labels, wanted.Spec
			err = r.Rewrite(ctx, stored)
		}
		if apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsForbidden(err) {
			refused[b.Name] = err.Error()
		} else if err != nil {
			return nil, err
		}
	}
	for _, stored := range gone(r.BundlesOfRepo.Find(workspace.RequestFor(repo)), reading, refused) {
		if err := r.Delete(ctx, stored); err != nil {
			return nil, err
		}
	}
	return refused, nil
}

// gone returns the Bundles that a commit is known to lack. That is none while a bundle with a mistake has
// no Bundle of its name and directory: it may be one of the others, renamed or moved.
func gone(stored []*fleetv1.Bundle, reading *reading, refused map[string]string) []*fleetv1.Bundle {
	isBrokenNewcomer := func(b found) bool {
		return (!b.isSound() || refused[b.Name] != "") &&
			!slices.ContainsFunc(stored, func(s *fleetv1.Bundle) bool { return s.Name == b.Name && s.Spec.Source.Path == b.Dir })
	}
	if reading.unreadable != nil || slices.ContainsFunc(reading.bundles, isBrokenNewcomer) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(stored), func(s *fleetv1.Bundle) bool {
		return slices.ContainsFunc(reading.bundles, func(b found) bool {
			return b.Name == s.Name || b.Dir == s.Spec.Source.Path && !b.isSound()
		})
	})
}

// passOnLastWishes writes into the Bundles of a deleted GitRepo what they may not have heard before it went.
func (r reconciler) passOnLastWishes(ctx context.Context, repo *fleetv1.GitRepo, bundles []*fleetv1.Bundle) error {
	// The deletion itself is one generation.
	unread := repo.Status.ObservedGeneration < repo.Generation-1 || !meta.IsStatusConditionTrue(repo.Status.Conditions, fleetv1.ConditionGitPolling)
	for _, b := range bundles {
		next := b.DeepCopy()
		next.Spec.KeepResources = b.Spec.KeepResources || repo.Spec.KeepResources
		// A Bundle does not say whether the flag came from the GitRepo, which may since have dropped it.
		next.Spec.DeleteNamespace = b.Spec.DeleteNamespace && (repo.Spec.DeleteNamespace || !unread)
		if b.DeletionTimestamp == nil && !sameJSON(b.Spec, next.Spec) {
			if err := r.Rewrite(ctx, next); err != nil {
				return err
			}
		}
	}
	return nil
}

func newBundle(repo *fleetv1.GitRepo, commit string, b *bundle.Bundle) *fleetv1.Bundle {
	own := labels.Set{fleetv1.RepoLabel: fleethub.LabelValue(repo.Name), fleetv1.BundleLabel: fleethub.LabelValue(b.Name)}
	spec := fleetv1.BundleSpec{
		Source:         fleetv1.BundleSource{GitRepo: repo.Name, Repo: repo.Spec.Repo, Commit: commit, Path: b.Dir, File: b.File, Digest: b.Digest},
		BundleSettings: b.Settings, TargetRestrictions: b.Chosen, ImageScans: b.ImageScans,
	}
	return &fleetv1.Bundle{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: repo.Namespace, Name: b.Name, Finalizers: []string{fleetv1.BundleFinalizer},
			Labels: labels.Merge(labels.Merge(repo.Labels, b.Labels), own),
		},
		Spec: *spec.DeepCopy(),
	}
}

// sameJSON compares specs as kcp stores them: it reorders the keys of Helm values, and drops empty lists.
func sameJSON(a, b fleetv1.BundleSpec) bool {
	stored := func(spec fleetv1.BundleSpec) (value any) {
		if encoded, err := json.Marshal(spec); err != nil || json.Unmarshal(encoded, &value) != nil {
			return spec
		}
		return value
	}
	return reflect.DeepEqual(stored(a), stored(b))
}

// dependenciesFirst orders bundles for writing, so that none is rolled out while one that it depends on still looks up to date.
func dependenciesFirst(bundles []bundle.Bundle) []bundle.Bundle {
	ordered := make([]bundle.Bundle, 0, len(bundles))
	visited := make([]bool, len(bundles))
	var visit func(int)
	visit = func(i int) {
		if visited[i] {
			return
		}
		visited[i] = true
		for _, ref := range bundles[i].Settings.DependsOn {
			ref.AcceptedStates = nil
			for j := range bundles {
				other := rollout.Dependency{Name: bundles[j].Name, Labels: bundles[j].Labels, State: fleetv1.Ready}
				if !visited[j] && rollout.Blocked([]fleetv1.BundleRef{ref}, []rollout.Dependency{other}) == nil {
					visit(j)
				}
			}
		}
		ordered = append(ordered, bundles[i])
	}
	for i := range bundles {
		visit(i)
	}
	return ordered
}
