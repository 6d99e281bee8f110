package gitrepo

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	for _, stored := range r.BundlesOfRepo.Find(workspace.RequestFor(repo)) {
		if isGone(stored, reading, refused) {
			if err := r.Delete(ctx, stored); err != nil {
				return nil, err
			}
		}
	}
	return refused, nil
}

// isGone reports whether a commit is known to lack a Bundle. A directory with a mistake keeps
// its Bundles under any name, since the name may be what could not be read.
func isGone(stored *fleetv1.Bundle, reading *reading, refused map[string]string) bool {
	return reading.unreadable == nil && !slices.ContainsFunc(reading.bundles, func(b found) bool {
		return b.Name == stored.Name || b.Dir == stored.Spec.Source.Path && (!b.isSound() || refused[b.Name] != "")
	})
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
