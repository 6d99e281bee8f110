package manifest

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// Namespace is the bundle's namespace on a cluster.
func Namespace(options *v1alpha1.BundleDeploymentOptions) string {
	return cmp.Or(options.TargetNamespace, options.DefaultNamespace, metav1.NamespaceDefault)
}

// Place gives each object its namespace. It asks about every kind that no CRD among the objects defines.
func Place(objects []*unstructured.Unstructured, options *v1alpha1.BundleDeploymentOptions, namespaced func(schema.GroupVersionKind) (bool, error)) error {
	scopes := definedScopes(objects)
	for _, object := range objects {
		kind := object.GroupVersionKind()
		inNamespace, known := scopes[kind.GroupKind()]
		if !known {
			var err error
			if inNamespace, err = namespaced(kind); err != nil {
				return err
			}
			scopes[kind.GroupKind()] = inNamespace
		}
		switch {
		case !inNamespace && options.TargetNamespace != "":
			return fmt.Errorf("%s %s is cluster-scoped, but the bundle is confined to the namespace %s; use defaultNamespace in place of namespace",
				kind.Kind, object.GetName(), options.TargetNamespace)
		case !inNamespace:
			object.SetNamespace("")
		default:
			object.SetNamespace(cmp.Or(options.TargetNamespace, object.GetNamespace(), Namespace(options)))
		}
	}
	return nil
}

func definedScopes(objects []*unstructured.Unstructured) map[schema.GroupKind]bool {
	scopes := map[schema.GroupKind]bool{}
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}) {
			group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
			scope, _, _ := unstructured.NestedString(object.Object, "spec", "scope")
			scopes[schema.GroupKind{Group: group, Kind: kind}] = scope != "Cluster"
		}
	}
	return scopes
}

// MayDeleteNamespace is false for the namespaces that deleteNamespace spares: those of Kubernetes, kcp, Fleet and Tender.
func MayDeleteNamespace(name string) bool {
	switch name {
	case "", metav1.NamespaceDefault, "kcp-system", "fleet-local", "fleet-default", "fleet-system", "tender-deployer":
		return false
	}
	return !strings.HasPrefix(name, "kube-") && !strings.HasPrefix(name, "cattle-fleet-")
}

// Reference is a key of a ConfigMap or Secret on the target cluster that holds values.
type Reference struct{ Kind, Namespace, Name, Key string }

// References lists helm.valuesFrom in rising precedence, with the defaults filled in.
func References(options *v1alpha1.BundleDeploymentOptions) []Reference {
	if options.Helm == nil {
		return nil
	}
	var references []Reference
	add := func(kind, namespace, name, key string) {
		references = append(references, Reference{kind, cmp.Or(namespace, Namespace(options)), name, cmp.Or(key, "values.yaml")})
	}
	for _, from := range options.Helm.ValuesFrom {
		if ref := from.ConfigMapKeyRef; ref != nil {
			add("ConfigMap", ref.Namespace, ref.Name, ref.Key)
		}
		if ref := from.SecretKeyRef; ref != nil {
			add("Secret", ref.Namespace, ref.Name, ref.Key)
		}
	}
	return references
}
