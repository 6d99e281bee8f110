package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterGroup gives a name to some Clusters of its namespace, for targets and partitions to use.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Clusters-Ready",type=string,JSONPath=`.status.display.readyClusters`
// +kubebuilder:printcolumn:name="Bundles-Ready",type=string,JSONPath=`.status.display.readyBundles`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec chooses the members.
	// +optional
	Spec ClusterGroupSpec `json:"spec,omitzero"`

	// Status sums the members up.
	// +optional
	Status ClusterGroupStatus `json:"status,omitzero"`
}

// ClusterGroupSpec chooses a group's members.
type ClusterGroupSpec struct {
	// Selector picks Clusters by their labels. An empty selector picks all, and an absent one none.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// ClusterGroupStatus sums a group's members up.
type ClusterGroupStatus struct {
	// Conditions hold Ready.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ClusterCount is the number of members.
	// +optional
	ClusterCount int `json:"clusterCount"`

	// NonReadyClusterCount is the number of members that are not Ready.
	// +optional
	NonReadyClusterCount int `json:"nonReadyClusterCount"`

	// NonReadyClusters names up to ten of them.
	// +optional
	NonReadyClusters []string `json:"nonReadyClusters,omitempty"`

	// Summary counts the deployments of all members.
	// +optional
	Summary BundleSummary `json:"summary,omitzero"`

	// Display holds short texts for tables.
	// +optional
	Display ClusterGroupDisplay `json:"display,omitzero"`
}

// ClusterGroupDisplay holds short texts for tables.
type ClusterGroupDisplay struct {
	// ReadyClusters is written as ready/all.
	// +optional
	ReadyClusters string `json:"readyClusters,omitempty"`

	// ReadyBundles counts deployments, as ready/all.
	// +optional
	ReadyBundles string `json:"readyBundles,omitempty"`

	// State is the worst state of any deployment.
	// +optional
	State BundleState `json:"state,omitempty"`
}

// ClusterGroupList is a list of ClusterGroups.
//
// +kubebuilder:object:root=true
type ClusterGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterGroup `json:"items"`
}
