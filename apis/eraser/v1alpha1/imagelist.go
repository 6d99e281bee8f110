package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/kcp-tender/tender/apis/eraser/v1"
)

// ImageList names container images to remove from the workspace's hosts.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:deprecatedversion:warning="eraser.sh/v1alpha1 is deprecated: write eraser.sh/v1, which has the same fields"
// +kubebuilder:printcolumn:name="Success",type=integer,JSONPath=`.status.success`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.failed`
// +kubebuilder:printcolumn:name="Skipped",type=integer,JSONPath=`.status.skipped`
// +kubebuilder:printcolumn:name="Finished",type=date,JSONPath=`.status.timestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type ImageList struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what to remove, and where. Each change of it starts a run.
	// +optional
	Spec v1.ImageListSpec `json:"spec,omitzero"`

	// Status is the result of the last run that ended.
	// +optional
	Status v1.ImageListStatus `json:"status,omitzero"`
}

// ImageListList is a list of ImageLists.
//
// +kubebuilder:object:root=true
type ImageListList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ImageList `json:"items"`
}
