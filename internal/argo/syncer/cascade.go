package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/delivery/apply"
)

// Cascade deletes what a deleted Application has deployed.
type Cascade struct {
	Destination Destination
	App         *argov1.Application
	Options     directive.Options
	Propagation metav1.DeletionPropagation
	// AtOnce gives up the order of waves.
	AtOnce bool
}

// Step deletes the last wave that is left of the tracked objects, and returns those that have yet to go, the next first.
func (c Cascade) Step(ctx context.Context, tracked []compare.Resource) (remaining []compare.Resource, firstFailure error) {
	inhabited := map[string]bool{}
	for _, r := range tracked {
		inhabited[r.Namespace] = inhabited[r.Namespace] || c.Options.OutlivesApplication(r.Live)
	}
	remaining = slices.DeleteFunc(slices.Clone(tracked), func(r compare.Resource) bool {
		return c.spares(r) || compare.IsNamespace(r.Key) && inhabited[r.Name]
	})
	slices.SortStableFunc(remaining, func(a, b compare.Resource) int {
		return cmp.Or(cmp.Compare(directive.Wave(b.Live), directive.Wave(a.Live)), apply.CompareKinds(b.Kind, a.Kind))
	})
	for _, r := range remaining {
		if !c.AtOnce && directive.Wave(r.Live) != directive.Wave(remaining[0].Live) {
			break
		}
		if r.Live.GetDeletionTimestamp() != nil {
			continue
		}
		if err := c.Destination.Delete(ctx, r.Live, apply.DeleteOptions{Propagation: c.Propagation}); err != nil && firstFailure == nil {
			firstFailure = fmt.Errorf("deleting %s: %w", r.Key, err)
		}
	}
	return remaining, firstFailure
}

func (c Cascade) spares(r compare.Resource) bool {
	// The Application itself, and the namespace that holds it, cannot go before it does.
	waitsForApp := r.Live.GetUID() == c.App.UID || compare.IsNamespace(r.Key) && r.Name == c.App.Namespace && r.Live.GetDeletionTimestamp() != nil
	return waitsForApp || apply.IsCRD(r.Live) || c.Options.OutlivesApplication(r.Live)
}
