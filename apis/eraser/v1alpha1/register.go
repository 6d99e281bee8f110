// Package v1alpha1 holds the deprecated version of Eraser's API. It has the
// shape of v1, so kcp serves it without any conversion.
//
// +kubebuilder:object:generate=true
// +groupName=eraser.sh
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/kcp-tender/tender/apis/eraser/v1"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: v1.GroupName, Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ImageList{}, &ImageListList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
