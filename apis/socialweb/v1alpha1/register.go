// Package v1alpha1 holds the socialweb.computer API: a tenant's presence on the
// AT Protocol compute market (Bidder), its bids (Bid) and the machines that it
// has won (ComputeVM).
//
// +kubebuilder:object:generate=true
// +groupName=socialweb.computer
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of the API group and of the APIExport that publishes it.
const GroupName = "socialweb.computer"

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Bid{}, &BidList{}, &Bidder{}, &BidderList{}, &ComputeVM{}, &ComputeVMList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
