// Package v1 holds the stored version of Eraser's API: which container images
// to remove (ImageList), and the machines to remove them from (ImageHost).
//
// +kubebuilder:object:generate=true
// +groupName=eraser.sh
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of the API group and of the APIExport that publishes it.
const GroupName = "eraser.sh"

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ImageList{}, &ImageListList{}, &ImageHost{}, &ImageHostList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
