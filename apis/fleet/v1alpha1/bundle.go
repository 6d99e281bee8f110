package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Bundle is one directory of a GitRepo at one commit, and its rollout. Tender writes it, and undoes edits.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="BundleDeployments-Ready",type=string,JSONPath=`.status.display.readyClusters`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Bundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the directory's fleet.yaml, with what the GitRepo adds.
	// +optional
	Spec BundleSpec `json:"spec,omitzero"`

	// Status tells how far the rollout has got.
	// +optional
	Status BundleStatus `json:"status,omitzero"`
}

// BundleSpec is a directory's fleet.yaml, with what its GitRepo adds.
type BundleSpec struct {
	// Source says where the files are.
	// +optional
	Source BundleSource `json:"source,omitzero"`

	BundleSettings `json:",inline"`

	// TargetRestrictions choose the clusters: they are the GitRepo's targets, or fleet.yaml's overrideTargets.
	// +optional
	TargetRestrictions []GitTarget `json:"targetRestrictions,omitempty"`

	// ImageScans look for new image tags, and commit them to the repository.
	// +optional
	ImageScans []ImageScanYAML `json:"imageScans,omitempty"`
}

// BundleSource says where a bundle's files are.
type BundleSource struct {
	// GitRepo names the GitRepo, in this namespace, whose credentials fetch them.
	// +optional
	GitRepo string `json:"gitRepo,omitempty"`

	// Repo is the repository's address.
	// +optional
	Repo string `json:"repo,omitempty"`

	// Commit is the commit's full hash.
	// +optional
	Commit string `json:"commit,omitempty"`

	// Path is the bundle's directory.
	// +optional
	Path string `json:"path,omitempty"`

	// File is the bundle's fleet.yaml, counted from the repository's root, if it has one.
	// +optional
	File string `json:"file,omitempty"`

	// Digest is equal for equal files, so a commit that touches none of them deploys nothing.
	// +optional
	Digest string `json:"digest,omitempty"`
}

// BundleStatus tells how far a rollout has got.
type BundleStatus struct {
	// Conditions are Ready, and at times FieldsIgnored.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ObservedGeneration is the generation that this status speaks of.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Summary counts the bundle's deployments.
	// +optional
	Summary BundleSummary `json:"summary,omitzero"`

	// Unavailable is the number of clusters whose deployment is not applied or not healthy.
	// +optional
	Unavailable int `json:"unavailable"`

	// MaxUnavailable is the number of unavailable clusters at which updates wait.
	// +optional
	MaxUnavailable int `json:"maxUnavailable"`

	// UnavailablePartitions is the number of partitions that are over their limit.
	// +optional
	UnavailablePartitions int `json:"unavailablePartitions"`

	// MaxUnavailablePartitions is how many of those a rollout goes past.
	// +optional
	MaxUnavailablePartitions int `json:"maxUnavailablePartitions"`

	// Partitions are the rollout's steps, in order.
	// +optional
	Partitions []PartitionStatus `json:"partitions,omitempty"`

	// Display holds short texts for tables.
	// +optional
	Display BundleDisplay `json:"display,omitzero"`
}

// PartitionStatus tells how one step of a rollout stands.
type PartitionStatus struct {
	// Name is the partition's name.
	// +optional
	Name string `json:"name,omitempty"`

	// Count is the number of its clusters.
	// +optional
	Count int `json:"count"`

	// MaxUnavailable is its limit, as a number.
	// +optional
	MaxUnavailable int `json:"maxUnavailable"`

	// Unavailable is the number of its clusters that are unavailable or out of date.
	// +optional
	Unavailable int `json:"unavailable"`

	// Summary counts its deployments.
	// +optional
	Summary StateCounts `json:"summary,omitzero"`
}

// BundleDisplay holds short texts for tables.
type BundleDisplay struct {
	// ReadyClusters is written as ready/all.
	// +optional
	ReadyClusters string `json:"readyClusters,omitempty"`

	// State is the worst state of any deployment.
	// +optional
	State BundleState `json:"state,omitempty"`
}

// BundleList is a list of Bundles.
//
// +kubebuilder:object:root=true
type BundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Bundle `json:"items"`
}
