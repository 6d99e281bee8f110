package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ImagePolicy chooses the newest of an ImageRepository's tags.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="LatestImage",type=string,JSONPath=`.status.latestImage`
type ImagePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says whose tags to choose from, and how.
	// +optional
	Spec ImagePolicySpec `json:"spec,omitzero"`

	// Status holds the choice.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ImagePolicyStatus `json:"status,omitzero"`
}

// ImagePolicySpec says whose tags to choose from, and how.
type ImagePolicySpec struct {
	// ImageRepositoryRef names the ImageRepository, which is always in this workspace.
	ImageRepositoryRef RepositoryReference `json:"imageRepositoryRef"`

	// Policy ranks the tags. If it has several rankings, the first of semver, alphabetical and numerical counts.
	Policy Ranking `json:"policy"`

	// FilterTags narrows the tags down before they are ranked.
	// +optional
	FilterTags *TagFilter `json:"filterTags,omitempty"`
}

// RepositoryReference names an ImageRepository.
type RepositoryReference struct {
	// Name is the ImageRepository's name.
	Name string `json:"name"`

	// Namespace is the policy's own if absent. For any other, the ImageRepository needs accessFrom.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// Ranking says which of two tags is the newer.
type Ranking struct {
	// SemVer chooses the highest semantic version within a range.
	// +optional
	SemVer *SemVerRanking `json:"semver,omitempty"`

	// Alphabetical compares tags byte by byte.
	// +optional
	Alphabetical *OrderedRanking `json:"alphabetical,omitempty"`

	// Numerical compares tags as numbers. Each must be one.
	// +optional
	Numerical *OrderedRanking `json:"numerical,omitempty"`
}

// SemVerRanking chooses the highest semantic version within a range.
type SemVerRanking struct {
	// Range is the versions that qualify, such as 1.x or ">=1.2.0 <2.0.0". Pre-releases need a range that has one: ">=1.2.0-0".
	Range string `json:"range"`
}

// Order is a direction in which to sort.
// +kubebuilder:validation:Enum=asc;desc
type Order string

// The directions.
const (
	Ascending  Order = "asc"
	Descending Order = "desc"
)

// OrderedRanking sorts the tags and chooses the last.
type OrderedRanking struct {
	// Order is asc to choose the greatest value, or desc to choose the smallest.
	// +optional
	// +kubebuilder:default=asc
	Order Order `json:"order,omitempty"`
}

// TagFilter narrows tags down, and says which part of each is ranked.
type TagFilter struct {
	// Pattern is a Go regular expression that a tag must match somewhere.
	// +optional
	Pattern string `json:"pattern,omitempty"`

	// Extract builds the value to rank from the pattern's groups, such as $1 or ${build}. The result is still the whole tag.
	// +optional
	Extract string `json:"extract,omitempty"`
}

// ImagePolicyStatus holds a policy's choice.
type ImagePolicyStatus struct {
	// LatestImage is the ImageRepository's spec.image, a colon and the chosen tag.
	// +optional
	LatestImage string `json:"latestImage,omitempty"`

	// ObservedPreviousImage is what latestImage was before it last changed. A failure empties it.
	// +optional
	ObservedPreviousImage string `json:"observedPreviousImage,omitempty"`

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
