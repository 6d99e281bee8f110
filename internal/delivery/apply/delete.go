package apply

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/kcp-tender/tender/internal/delivery/target"
)

// deleteTries bounds the rounds that a deletion may lose to other writes.
const deleteTries = 10

// DeleteOptions say how an object is deleted.
type DeleteOptions struct {
	// Propagation is the server's default for the kind if empty.
	Propagation metav1.DeletionPropagation
	DryRun      bool
	// Marks are the annotations that say whose the object is. If one has changed since it was read, it is left to its new owner.
	Marks []string
}

// Delete deletes the very object that live shows, and does not wait for its finalizers.
// It is no error if that object is gone, even if another now has its name.
func Delete(ctx context.Context, t *target.Target, live *unstructured.Unstructured, options DeleteOptions) error {
	ref := target.RefOf(live)
	if live.GetUID() == "" {
		return fmt.Errorf("%s was not read from the destination, so it is not deleted", ref.Key)
	}
	client, err := t.Client(ctx, ref)
	if err != nil {
		return err
	}
	spared, err := deleteGuarded(ctx, client, live, options)
	if err != nil && !apierrors.IsNotFound(err) {
		return discreet(err, live)
	}
	if !spared && !options.DryRun {
		t.Deleted(ref.Key)
	}
	return nil
}

func deleteGuarded(ctx context.Context, client dynamic.ResourceInterface, live *unstructured.Unstructured, options DeleteOptions) (spared bool, _ error) {
	request := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), DryRun: dryRunOf(options.DryRun)}
	if options.Propagation != "" {
		request.PropagationPolicy = &options.Propagation
	}
	for try := 1; ; try++ {
		if len(options.Marks) > 0 {
			request.Preconditions.ResourceVersion = new(live.GetResourceVersion())
		}
		refusal := client.Delete(ctx, live.GetName(), request)
		if !apierrors.IsConflict(refusal) {
			return false, refusal
		}
		current, err := client.Get(ctx, live.GetName(), metav1.GetOptions{})
		switch {
		case err != nil || current.GetUID() != live.GetUID():
			return false, err
		case slices.ContainsFunc(options.Marks, func(key string) bool { return current.GetAnnotations()[key] != live.GetAnnotations()[key] }):
			return true, nil
		case current.GetResourceVersion() == live.GetResourceVersion() || try == deleteTries:
			return false, refusal
		}
		live = current
	}
}
