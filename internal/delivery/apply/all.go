package apply

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/poll"
)

const (
	// Parallelism is how many objects of one kind All writes at once.
	Parallelism = 8
	// longestWait bounds the wait for a CRD to be served, or for an object to go.
	longestWait = 30 * time.Second
)

// All writes objects kind by kind, in the order of CompareKinds, and goes on past those that fail.
// It waits until the CRDs among them are served. The outcomes are in the order of changes.
func All(ctx context.Context, t *target.Target, changes []Change) []Outcome {
	byRank := make([][]int, len(kindOrder)+1)
	for i, change := range changes {
		rank := rankOf(change.Desired.GetKind())
		byRank[rank] = append(byRank[rank], i)
	}
	outcomes := make([]Outcome, len(changes))
	each := func(indexes []int, do func(Change, *Outcome)) {
		var group errgroup.Group
		group.SetLimit(Parallelism)
		for _, i := range indexes {
			group.Go(func() error { do(changes[i], &outcomes[i]); return nil })
		}
		_ = group.Wait()
	}
	for rank, indexes := range byRank {
		each(indexes, func(change Change, outcome *Outcome) { *outcome = One(ctx, t, change) })
		if rank != rankOf(crdKind) {
			continue
		}
		// One deadline for all, however many there are.
		waiting, cancel := context.WithTimeout(ctx, longestWait)
		each(indexes, func(change Change, outcome *Outcome) {
			if outcome.Err == nil && !change.DryRun && IsCRD(change.Desired) {
				outcome.Err = WaitServed(waiting, t, outcome.Object)
			}
		})
		cancel()
	}
	return outcomes
}

// WaitServed waits, for at most 30 s, until the target serves every version that a CRD says it does.
func WaitServed(ctx context.Context, t *target.Target, crd *unstructured.Unstructured) error {
	kind := kindDefinedBy(crd)
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	return await(ctx, func(ctx context.Context) (string, error) {
		for _, item := range versions {
			version, _ := item.(map[string]any)
			name, _ := version["name"].(string)
			if version["served"] != true {
				continue
			}
			if _, err := t.Resource(ctx, kind.WithVersion(name)); target.IsNotServed(err) {
				return fmt.Sprintf("CRD %s is applied, but the destination does not serve it: look at its conditions", crd.GetName()), nil
			} else if err != nil {
				return "", err
			}
		}
		return "", nil
	})
}

func await(ctx context.Context, check poll.Check) error {
	bounded, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	return poll.Until(bounded, check)
}
