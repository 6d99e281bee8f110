package fleethub

import (
	"context"
	"slices"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// WritesAtOnce is as many as one workspace may make.
	WritesAtOnce = 4
	// RemovalPatience is how long a deleted BundleDeployment tries to remove its objects.
	RemovalPatience = 5 * time.Minute
)

// Client returns the client for an object's workspace.
func (h *Hub) Client(obj client.Object) (client.Client, error) {
	return h.Manager.Client(logicalcluster.From(obj))
}

// write waits for its turn before the request's clock starts. Passes are not bounded by
// the workers, and on a slow kcp so many would wait inside the client that they timed out there.
func (h *Hub) write(ctx context.Context, in client.Object, send func(client.Client) error) error {
	leave, err := h.writes.Enter(ctx, logicalcluster.From(in))
	if err != nil {
		return err
	}
	defer leave()
	c, err := h.Client(in)
	if err != nil {
		return err
	}
	return send(c)
}

// Create creates an object in its owner's workspace, unless it exists.
func (h *Hub) Create(ctx context.Context, owner, obj client.Object) error {
	return h.write(ctx, owner, func(c client.Client) error { return client.IgnoreAlreadyExists(c.Create(ctx, obj)) })
}

// Rewrite stores the whole of a Bundle or BundleDeployment. A merge patch would drop the nulls
// in Helm values, and since Tender alone writes these kinds there is no last-applied annotation to spare.
func (h *Hub) Rewrite(ctx context.Context, obj client.Object) error {
	obj.SetManagedFields([]metav1.ManagedFieldsEntry{})
	return h.write(ctx, obj, func(c client.Client) error { return client.IgnoreNotFound(c.Update(ctx, obj)) })
}

// WriteStatus stores an object's status, guarded by its resourceVersion.
func (h *Hub) WriteStatus(ctx context.Context, obj client.Object) error {
	return h.write(ctx, obj, func(c client.Client) error { return client.IgnoreNotFound(c.Status().Update(ctx, obj)) })
}

// Delete deletes an object that is not being deleted yet, and no later one of its name.
func (h *Hub) Delete(ctx context.Context, obj client.Object) error {
	if obj.GetDeletionTimestamp() != nil {
		return nil
	}
	return h.write(ctx, obj, func(c client.Client) error {
		return client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}))
	})
}

// Release removes a finalizer from an object that is being deleted.
func (h *Hub) Release(ctx context.Context, obj client.Object, finalizer string) error {
	if obj.GetDeletionTimestamp() == nil {
		return nil
	}
	return h.write(ctx, obj, func(c client.Client) error { return workspace.RemoveFinalizer(ctx, c, obj, finalizer) })
}

// Dismantle deletes what a deleted object brought about, and releases it once that is gone or has had its time.
// The cache lags behind creations, so it believes that nothing is left only if live says so too.
func Dismantle[T client.Object](ctx context.Context, h *Hub, owner client.Object, finalizer string, parts []T, live func() ([]T, error)) (time.Duration, error) {
	if !slices.Contains(owner.GetFinalizers(), finalizer) {
		return 0, nil
	}
	if len(parts) == 0 {
		var err error
		if parts, err = live(); err != nil {
			return 0, err
		}
	}
	for _, part := range parts {
		if err := h.Delete(ctx, part); err != nil {
			return 0, err
		}
	}
	if left := time.Until(owner.GetDeletionTimestamp().Add(RemovalPatience + time.Minute)); len(parts) > 0 && left > 0 {
		return left, nil
	}
	return 0, h.Release(ctx, owner, finalizer)
}
