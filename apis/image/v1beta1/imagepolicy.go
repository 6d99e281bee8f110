package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kcp-tender/tender/apis/image/v1beta2"
)

// ImagePolicy chooses the newest of an ImageRepository's tags.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="LatestImage",type=string,JSONPath=`.status.latestImage`
type ImagePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says whose tags to choose from, and how.
	// +optional
	Spec v1beta2.ImagePolicySpec `json:"spec,omitzero"`

	// Status holds the choice.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ImagePolicyStatus `json:"status,omitzero"`
}

// ImagePolicyStatus holds a policy's choice.
type ImagePolicyStatus struct {
	// LatestImage is the ImageRepository's spec.image, a colon and the chosen tag.
	// +optional
	LatestImage string `json:"latestImage,omitempty"`

	// ObservedGeneration is the latest generation that ended Ready or Stalled.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, and at times Reconciling or Stalled.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ImagePolicyList is a list of ImagePolicies.
//
// +kubebuilder:object:root=true
type ImagePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ImagePolicy `json:"items"`
}
