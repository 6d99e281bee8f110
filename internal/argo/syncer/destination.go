package syncer

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Destination is all that a sync does to the world.
type Destination interface {
	Serves(context.Context, schema.GroupVersionKind) (bool, error)
	// Get returns nil for an object that does not exist.
	Get(context.Context, target.Ref) (*unstructured.Unstructured, error)
	Apply(context.Context, []apply.Change) []apply.Outcome
	Delete(context.Context, *unstructured.Unstructured, apply.DeleteOptions) error
}

// At returns a target as a Destination.
func At(t *target.Target) Destination { return remote{t} }

type remote struct{ *target.Target }

func (r remote) Serves(ctx context.Context, kind schema.GroupVersionKind) (bool, error) {
	_, err := r.Resource(ctx, kind)
	if target.IsNotServed(err) {
		return false, nil
	}
	return err == nil, err
}

func (r remote) Apply(ctx context.Context, changes []apply.Change) []apply.Outcome {
	return apply.All(ctx, r.Target, changes)
}

func (r remote) Delete(ctx context.Context, live *unstructured.Unstructured, options apply.DeleteOptions) error {
	options.Marks = []string{tracking.Annotation, tracking.InstallationAnnotation}
	return apply.Delete(ctx, r.Target, live, options)
}
