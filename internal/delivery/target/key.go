package target

import (
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Key identifies an object in a target, whatever its version.
type Key struct{ Group, Kind, Namespace, Name string }

// KeyOf returns an object's key.
func KeyOf(obj *unstructured.Unstructured) Key { return RefOf(obj).Key }

// GroupKind returns the key's group and kind.
func (k Key) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

// String is for messages, as in "Deployment.apps shop/web".
func (k Key) String() string { return k.GroupKind().String() + " " + path.Join(k.Namespace, k.Name) }

// A Ref is a key and the version to read it in. Without a version, the server's preferred one is used.
type Ref struct {
	Key
	Version string
}

// RefOf returns a reference to an object.
func RefOf(obj *unstructured.Unstructured) Ref {
	gvk := obj.GroupVersionKind()
	return Ref{Key{gvk.Group, gvk.Kind, obj.GetNamespace(), obj.GetName()}, gvk.Version}
}

// RefsOf returns references to objects, in their order.
func RefsOf(objects []*unstructured.Unstructured) []Ref {
	refs := make([]Ref, len(objects))
	for i, obj := range objects {
		refs[i] = RefOf(obj)
	}
	return refs
}

// GroupVersionKind returns the reference's type.
func (r Ref) GroupVersionKind() schema.GroupVersionKind { return r.GroupKind().WithVersion(r.Version) }

// A Stub is an object's identity and metadata, without managed fields and long annotations.
// Its maps and slices are shared: do not change them.
type Stub struct {
	Ref
	Meta metav1.ObjectMeta
}
