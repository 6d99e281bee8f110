package compare

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Orphans names the surveyed objects that belong to none of a workspace's Applications, nor to another object.
func (s *Site) Orphans(surveyed []target.Stub, resources []Resource, apps []*argov1.Application) (orphans []string) {
	own, instances := map[target.Key]bool{}, map[string]bool{}
	for _, r := range resources {
		own[r.Key] = true
	}
	for _, app := range apps {
		instances[app.Name], instances[app.Namespace+"_"+app.Name] = true, true
	}
	for _, stub := range surveyed {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(stub.GroupVersionKind())
		obj.SetNamespace(stub.Namespace)
		obj.SetName(stub.Name)
		obj.SetLabels(stub.Meta.Labels)
		obj.SetAnnotations(stub.Meta.Annotations)
		// A Service's Endpoints and an account's token have an owner, but no reference to it.
		hasOwner := len(stub.Meta.OwnerReferences) > 0 || stub.Kind == "Endpoints" || stub.Meta.Annotations[corev1.ServiceAccountNameKey] != ""
		if !hasOwner && !own[stub.Key] && stub.Meta.UID != s.App.UID && !instances[tracking.Claimant(obj)] && !s.Project.IgnoresOrphan(stub.GroupKind(), stub.Name) {
			orphans = append(orphans, stub.String())
		}
	}
	return orphans
}
