package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// ListName is the name of the one ImageList that is acted on.
	ListName = "imagelist"
	// Everything is the entry of spec.images that stands for every image that may be removed.
	Everything = "*"
	// FilterLabel is always among the selectors of a HostFilter.
	FilterLabel = "eraser.sh/cleanup.filter"
	// ExclusionNamespace holds the ConfigMaps that list images never to remove.
	ExclusionNamespace = "eraser-system"
	// ExclusionLabel marks those ConfigMaps, with the value "true".
	ExclusionLabel = "eraser.sh/exclude.list"
)

// ImageList names container images to remove from the workspace's hosts. Only
// the one named imagelist is acted on.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:storageversion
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
	Spec ImageListSpec `json:"spec,omitzero"`

	// Status is the result of the last run that ended.
	// +optional
	Status ImageListStatus `json:"status,omitzero"`
}

// ImageListSpec says which images to remove, and from which hosts.
type ImageListSpec struct {
	// Images are names with a tag or a digest, bare digests, image IDs, or "*" for all unused images.
	Images []string `json:"images"`

	// DryRun has each host report what it would remove, and remove nothing.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// HostFilter picks the hosts by their labels. Without it, hosts labelled kubernetes.io/os=windows are skipped.
	// +optional
	HostFilter *HostFilter `json:"hostFilter,omitempty"`

	// TimeoutSeconds is how long a host has before it counts as failed. It is 300 if absent.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=3600
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
}

// FilterType says what becomes of the hosts that a filter matches.
// +kubebuilder:validation:Enum=exclude;include
type FilterType string

// The types of filter.
const (
	FilterExclude FilterType = "exclude"
	FilterInclude FilterType = "include"
)

// HostFilter picks the hosts of a run.
type HostFilter struct {
	// Type is exclude (the default), which skips the hosts that match, or include, which skips all others.
	// +optional
	Type FilterType `json:"type,omitempty"`

	// Selectors are label selectors as kubectl takes them. A host matches if any
	// does. The selector eraser.sh/cleanup.filter is always added.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Selectors []string `json:"selectors,omitempty"`
}

// ImageListStatus is the result of one run. It counts hosts, not images.
type ImageListStatus struct {
	// Success is how many hosts did all that they were asked and allowed to do.
	Success int64 `json:"success"`

	// Failed is how many hosts met an error or did not answer in time.
	Failed int64 `json:"failed"`

	// Skipped is how many hosts the filter left out.
	Skipped int64 `json:"skipped"`

	// Timestamp is when this result was recorded.
	Timestamp metav1.Time `json:"timestamp"`

	// ObservedGeneration is the generation of the spec that this is the result of.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Message sums up the run, or says why there was none.
	// +optional
	Message string `json:"message,omitempty"`
}

// ImageListList is a list of ImageLists.
//
// +kubebuilder:object:root=true
type ImageListList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ImageList `json:"items"`
}
