// Package v1alpha1 holds Fleet's API: a GitRepo is read into Bundles, and each
// Bundle is rolled out to Clusters as BundleDeployments. It also holds the types of fleet.yaml.
//
// +kubebuilder:object:generate=true
// +groupName=fleet.cattle.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of the API group and of the APIExport that publishes it.
const GroupName = "fleet.cattle.io"

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&GitRepo{}, &GitRepoList{},
		&Bundle{}, &BundleList{},
		&BundleDeployment{}, &BundleDeploymentList{},
		&Cluster{}, &ClusterList{},
		&ClusterGroup{}, &ClusterGroupList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
