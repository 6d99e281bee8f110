package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Namespaces says where namespaced objects go.
type Namespaces struct {
	// Default is for objects that name no namespace.
	Default string
	// Override puts every object in Default, and makes a cluster-scoped one an error.
	Override bool
}

// SetNamespaces gives namespaced objects their namespace, and takes it from cluster-scoped ones.
// A kind that the target does not serve has the scope of its CRD among objects, and is otherwise taken to be namespaced.
func SetNamespaces(ctx context.Context, t *target.Target, objects []*unstructured.Unstructured, namespaces Namespaces) error {
	clusterScopedCRDs := map[schema.GroupKind]bool{}
	for _, obj := range objects {
		if IsCRD(obj) {
			clusterScopedCRDs[kindDefinedBy(obj)] = stringAt(obj, "spec", "scope") == "Cluster"
		}
	}
	namespaced := map[schema.GroupKind]bool{}
	for _, obj := range objects {
		gvk := obj.GroupVersionKind()
		kind := gvk.GroupKind()
		if _, isKnown := namespaced[kind]; !isKnown {
			resource, err := t.Resource(ctx, gvk)
			if target.IsNotServed(err) {
				resource, err = t.Resource(ctx, kind.WithVersion(""))
			}
			switch {
			case target.IsNotServed(err):
				resource.Namespaced = !clusterScopedCRDs[kind]
			case err != nil:
				return err
			}
			namespaced[kind] = resource.Namespaced
		}
		switch {
		case !namespaced[kind] && namespaces.Override:
			return fmt.Errorf("%s %s is cluster-scoped, so it cannot be confined to namespace %s: remove it, or set only a default namespace",
				kind, obj.GetName(), namespaces.Default)
		case !namespaced[kind]:
			obj.SetNamespace("")
		case namespaces.Override || obj.GetNamespace() == "":
			obj.SetNamespace(namespaces.Default)
		}
	}
	return nil
}

func kindDefinedBy(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: stringAt(crd, "spec", "group"), Kind: stringAt(crd, "spec", "names", "kind")}
}

func stringAt(obj *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(obj.Object, fields...)
	return value
}
