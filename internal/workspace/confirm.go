package workspace

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Unseen asks kcp for the objects of a kind that seen lacks, or has with another spec or other labels. Call it before
// a step that cannot be undone, if that rests on another kind's cache. It reads only metadata, so that an unreadable object spoils nothing.
func Unseen[T client.Object](ctx context.Context, c client.Reader, kind schema.GroupVersionKind, namespace string, seen []T) (names []string, _ error) {
	live := &metav1.PartialObjectMetadataList{}
	live.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := c.List(ctx, live, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	byUID := make(map[types.UID]T, len(seen))
	for _, obj := range seen {
		byUID[obj.GetUID()] = obj
	}
	for _, item := range live.Items {
		if obj, found := byUID[item.UID]; !found || obj.GetGeneration() != item.Generation || !maps.Equal(obj.GetLabels(), item.Labels) {
			names = append(names, item.Name)
		}
	}
	return names, nil
}
