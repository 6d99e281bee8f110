package workspace

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// Patch applies edit to a copy of obj and stores the difference, if there is
// one, guarded by obj's resourceVersion. It returns the object as it now is.
func Patch[T client.Object](ctx context.Context, c client.Client, obj T, edit func(T) (changed bool)) (T, error) {
	edited, _ := obj.DeepCopyObject().(T)
	if !edit(edited) {
		return obj, nil
	}
	if err := c.Patch(ctx, edited, client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{})); err != nil {
		return obj, err
	}
	return edited, nil
}

// AddFinalizer stores a finalizer on obj, unless it is there.
func AddFinalizer[T client.Object](ctx context.Context, c client.Client, obj T, finalizer string) (T, error) {
	return Patch(ctx, c, obj, func(obj T) bool { return controllerutil.AddFinalizer(obj, finalizer) })
}

// RemoveFinalizer lets obj go. It also works on an object that is unreadable.
func RemoveFinalizer(ctx context.Context, c client.Client, obj client.Object, finalizer string) error {
	edited := blank(obj)
	if !controllerutil.RemoveFinalizer(edited, finalizer) {
		return nil
	}
	patch, err := client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{}).Data(edited)
	if err != nil {
		return err
	}
	target, err := Untyped(c, obj)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(c.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)))
}

// Untyped returns a stand-in for obj into which any answer of kcp can be decoded.
func Untyped(c client.Client, obj client.Object) (client.Object, error) {
	gvk, err := c.GroupVersionKindFor(obj)
	untyped := &unstructured.Unstructured{}
	untyped.SetGroupVersionKind(gvk)
	untyped.SetNamespace(obj.GetNamespace())
	untyped.SetName(obj.GetName())
	return untyped, err
}
