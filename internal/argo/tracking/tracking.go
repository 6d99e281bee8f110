// Package tracking marks objects as an Application's, and tells whose a live object is. It is pure.
//
// The marks on the live object are the only proof. An Application's status, which its tenant can write, proves nothing.
package tracking

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// Annotation holds APP:GROUP/KIND:NAMESPACE/NAME, as Argo CD v3 writes it.
	Annotation = "argocd.argoproj.io/tracking-id"
	// InstallationAnnotation tells apart Applications of one name in different workspaces or namespaces.
	InstallationAnnotation = "argocd.argoproj.io/installation-id"
	// Label holds the Application's name, as Argo CD v2 writes it. Tender only reads it.
	Label = "app.kubernetes.io/instance"
	// FieldManager is Argo CD's, so that a field which it applied is removed once it leaves the sources.
	FieldManager = "argocd-controller"

	helmReleaseAnnotation = "meta.helm.sh/release-name"
	fleetAnnotation       = "objectset.rio.cattle.io/id"
)

// Owner is an Application, as marks name it.
type Owner struct {
	Workspace       logicalcluster.Name
	Namespace, Name string
	// Guest says that the Application's project is in another namespace. Argo CD calls such a one NAMESPACE_NAME.
	Guest bool
}

// Instance is the Application's name in marks.
func (o Owner) Instance() string {
	if o.Guest {
		return o.qualified()
	}
	return o.Name
}

func (o Owner) qualified() string    { return o.Namespace + "_" + o.Name }
func (o Owner) installation() string { return o.Workspace.String() + "/" + o.Namespace }

// Mark makes obj the Application's.
func (o Owner) Mark(obj *unstructured.Unstructured) {
	annotate(obj, Annotation, o.Instance()+":"+describe(obj, obj.GetNamespace()))
	annotate(obj, InstallationAnnotation, o.installation())
}

// MarkLike gives desired the marks of live, which is the Application's. So an object that Argo CD deployed
// is not out of sync merely for how it was marked.
func (o Owner) MarkLike(desired, live *unstructured.Unstructured) {
	for _, key := range []string{Annotation, InstallationAnnotation} {
		if value, set := live.GetAnnotations()[key]; set {
			annotate(desired, key, value)
		} else {
			unstructured.RemoveNestedField(desired.Object, "metadata", "annotations", key)
		}
	}
	if len(desired.GetAnnotations()) == 0 {
		desired.SetAnnotations(nil)
	}
	if instance := live.GetLabels()[Label]; live.GetAnnotations()[InstallationAnnotation] == "" && o.isCalled(instance) {
		_ = unstructured.SetNestedField(desired.Object, instance, "metadata", "labels", Label) // Fails only for labels that no server would take.
	}
}

// MayOwn is true of all that Owns is true of, and needs only metadata.
func (o Owner) MayOwn(live metav1.Object) bool {
	id, annotated := live.GetAnnotations()[Annotation]
	if !annotated {
		return o.isCalled(labelled(live))
	}
	instance, _, _ := strings.Cut(id, ":")
	if installation := live.GetAnnotations()[InstallationAnnotation]; installation != "" {
		return installation == o.installation() && (instance == o.Name || instance == o.qualified())
	}
	return o.isCalled(instance)
}

// Owns reports whether the Application tracks a live object.
func (o Owner) Owns(live *unstructured.Unstructured) bool {
	return o.MayOwn(live) && Claimant(live) != ""
}

func (o Owner) isCalled(instance string) bool {
	return instance == o.Instance() || instance == o.qualified()
}

// Rival names another Application that tracks live, or is empty.
func (o Owner) Rival(desired, live *unstructured.Unstructured) string {
	claimant := Claimant(live)
	if claimant == "" || o.MayOwn(live) {
		return ""
	}
	if _, annotated := live.GetAnnotations()[Annotation]; !annotated && claimant == desired.GetLabels()[Label] {
		return "" // The label is the manifest's own.
	}
	if installation := live.GetAnnotations()[InstallationAnnotation]; installation != "" && installation != o.installation() {
		return fmt.Sprintf("%s (of %s)", claimant, installation)
	}
	return claimant
}

// Claimant returns the name of the Application that a live object's marks give it to, or is empty.
func Claimant(live *unstructured.Unstructured) string {
	id, annotated := live.GetAnnotations()[Annotation]
	if !annotated {
		if inheritsLabels(live) {
			return ""
		}
		return labelled(live)
	}
	instance, described, _ := strings.Cut(id, ":")
	_, place, _ := strings.Cut(described, ":")
	// For a cluster-scoped object Argo CD writes the destination's namespace.
	namespace, _, _ := strings.Cut(place, "/")
	if described != describe(live, cmp.Or(live.GetNamespace(), namespace)) {
		return "" // A controller or a person copied the annotation from another object.
	}
	return instance
}

// labelled returns the label's value, unless something else than Argo CD has evidently made the object.
func labelled(live metav1.Object) string {
	annotations := live.GetAnnotations()
	if len(live.GetOwnerReferences()) > 0 || annotations[helmReleaseAnnotation] != "" || annotations[fleetAnnotation] != "" {
		return ""
	}
	return live.GetLabels()[Label]
}

// inheritsLabels is true of what Kubernetes makes with another object's labels and no owner:
// a Service's Endpoints, and the claims of a StatefulSet.
func inheritsLabels(live *unstructured.Unstructured) bool {
	if kind := live.GetKind(); live.GetAPIVersion() != "v1" || kind != "Endpoints" && kind != "PersistentVolumeClaim" {
		return false
	}
	return live.GetAnnotations()[corev1.LastAppliedConfigAnnotation] == "" &&
		!slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager })
}

func describe(obj *unstructured.Unstructured, namespace string) string {
	kind := obj.GroupVersionKind()
	return kind.Group + "/" + kind.Kind + ":" + namespace + "/" + obj.GetName()
}

// annotate leaves the other annotations as they are, even those that are no strings: the server is to refuse them.
func annotate(obj *unstructured.Unstructured, key, value string) {
	if err := unstructured.SetNestedField(obj.Object, value, "metadata", "annotations", key); err != nil {
		obj.SetAnnotations(map[string]string{key: value})
	}
}
