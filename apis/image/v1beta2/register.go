// Package v1beta2 holds the stored version of Flux's image API: which tags an
// image has (ImageRepository), and which of them is the newest (ImagePolicy).
//
// +kubebuilder:object:generate=true
// +groupName=image.toolkit.fluxcd.io
package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of the API group and of the APIExport that publishes it.
const GroupName = "image.toolkit.fluxcd.io"

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1beta2"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ImageRepository{}, &ImageRepositoryList{}, &ImagePolicy{}, &ImagePolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
