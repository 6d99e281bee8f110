// Package v1beta1 holds the older version of Flux's image API. It is v1beta2
// with fewer fields, so kcp serves it without any conversion.
//
// +kubebuilder:object:generate=true
// +groupName=image.toolkit.fluxcd.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of the API group and of the APIExport that publishes it.
const GroupName = "image.toolkit.fluxcd.io"

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1beta1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ImageRepository{}, &ImageRepositoryList{}, &ImagePolicy{}, &ImagePolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
