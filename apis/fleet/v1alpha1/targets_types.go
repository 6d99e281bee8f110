package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterDisplayNameLabel gives a Cluster a second name that clusterName matches.
const ClusterDisplayNameLabel = "management.cattle.io/cluster-display-name"

// TargetCustomizationMode says how many of the matching customizations a cluster gets.
type TargetCustomizationMode string

// The modes.
const (
	TargetCustomizationModeFirstMatch TargetCustomizationMode = "FirstMatch"
	TargetCustomizationModeAllMatches TargetCustomizationMode = "AllMatches"
)

// ClusterCriteria pick clusters. All that are set must hold, and with none set no cluster is picked.
type ClusterCriteria struct {
	// ClusterName picks the Cluster with this name, or with this value in its label
	// management.cattle.io/cluster-display-name.
	// +optional
	ClusterName string `json:"clusterName,omitempty"`

	// ClusterSelector picks Clusters by their labels. An empty selector picks all.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// ClusterGroup picks the members of the ClusterGroup with this name.
	// +optional
	ClusterGroup string `json:"clusterGroup,omitempty"`

	// ClusterGroupSelector picks the members of the ClusterGroups whose labels it matches.
	// +optional
	ClusterGroupSelector *metav1.LabelSelector `json:"clusterGroupSelector,omitempty"`
}

// GitTarget chooses clusters to deploy to.
type GitTarget struct {
	// Name is a label for the reader.
	// +optional
	Name string `json:"name,omitempty"`

	ClusterCriteria `json:",inline"`
}

// BundleTarget is a customization: options for the clusters that it matches, laid over the bundle's own.
type BundleTarget struct {
	// Name is how status and plans call this customization. The default is "target" and its position, as in target002.
	// +optional
	Name string `json:"name,omitempty"`

	ClusterCriteria `json:",inline"`

	// DoNotDeploy keeps the bundle off the clusters that get this customization.
	// +optional
	DoNotDeploy bool `json:"doNotDeploy,omitempty"`

	BundleDeploymentOptions `json:",inline"`
}
