package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The generators' templates have no schema. Spelled out twenty times, it would
// pass the size that kcp can store, and it would require what an override leaves out.

// ApplicationSetGenerator gives sets of parameters.
type ApplicationSetGenerator struct {
	// List gives its own elements.
	List *ListGenerator `json:"list,omitempty"`
	// Clusters gives the clusters that have a Secret, and this workspace.
	Clusters *ClusterGenerator `json:"clusters,omitempty"`
	// Git gives directories or files of a repository.
	Git *GitGenerator `json:"git,omitempty"`
	// Matrix gives each pairing of what two generators give.
	Matrix *MatrixGenerator `json:"matrix,omitempty"`
	// Merge gives what its first generator does, with overrides from the others.
	Merge *MergeGenerator `json:"merge,omitempty"`
	// Selector keeps the sets of parameters that it matches, as if they were labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// SCMProvider is not supported, and is reported in a condition.
	SCMProvider *SCMProviderGenerator `json:"scmProvider,omitempty"`
	// PullRequest is not supported, and is reported in a condition.
	PullRequest *PullRequestGenerator `json:"pullRequest,omitempty"`
	// ClusterDecisionResource is not supported, and is reported in a condition.
	ClusterDecisionResource *DuckTypeGenerator `json:"clusterDecisionResource,omitempty"`
	// Plugin is not supported, and is reported in a condition.
	Plugin *apiextensionsv1.JSON `json:"plugin,omitempty"`
}

// ApplicationSetNestedGenerator is a generator inside a matrix or a merge. Its
// own matrix and merge are JSON, because a schema cannot refer to itself.
type ApplicationSetNestedGenerator struct {
	// List gives its own elements.
	List *ListGenerator `json:"list,omitempty"`
	// Clusters gives the clusters that have a Secret, and this workspace.
	Clusters *ClusterGenerator `json:"clusters,omitempty"`
	// Git gives directories or files of a repository.
	Git *GitGenerator `json:"git,omitempty"`
	// Matrix gives each pairing of what two generators give.
	Matrix *apiextensionsv1.JSON `json:"matrix,omitempty"`
	// Merge gives what its first generator does, with overrides from the others.
	Merge *apiextensionsv1.JSON `json:"merge,omitempty"`
	// Selector keeps the sets of parameters that it matches, as if they were labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// SCMProvider is not supported, and is reported in a condition.
	SCMProvider *SCMProviderGenerator `json:"scmProvider,omitempty"`
	// PullRequest is not supported, and is reported in a condition.
	PullRequest *PullRequestGenerator `json:"pullRequest,omitempty"`
	// ClusterDecisionResource is not supported, and is reported in a condition.
	ClusterDecisionResource *DuckTypeGenerator `json:"clusterDecisionResource,omitempty"`
	// Plugin is not supported, and is reported in a condition.
	Plugin *apiextensionsv1.JSON `json:"plugin,omitempty"`
}

// ListGenerator gives its own elements.
type ListGenerator struct {
	// Elements are objects, each one set of parameters.
	Elements []apiextensionsv1.JSON `json:"elements,omitempty"`
	// ElementsYaml is a list of further elements, as YAML text.
	ElementsYaml string `json:"elementsYaml,omitempty"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}

// ClusterGenerator gives the clusters that have a Secret, and the tenant's own workspace.
type ClusterGenerator struct {
	// Selector chooses cluster Secrets by their labels.
	Selector metav1.LabelSelector `json:"selector,omitzero,omitempty"`
	// Values become the parameters values.KEY, and may use the others.
	Values map[string]string `json:"values,omitempty"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}

// GitGenerator gives directories or files of a repository.
type GitGenerator struct {
	// RepoURL is the repository's address.
	RepoURL string `json:"repoURL"`
	// Revision is a branch, tag or commit: HEAD if empty.
	// +optional
	Revision string `json:"revision"`
	// Directories gives one set of parameters for each directory that matches.
	Directories []GitDirectoryGeneratorItem `json:"directories,omitempty"`
	// Files gives the content of each JSON or YAML file that matches.
	Files []GitFileGeneratorItem `json:"files,omitempty"`
	// PathParamPrefix, if it is p, turns the parameter path into p.path.
	PathParamPrefix string `json:"pathParamPrefix,omitempty"`
	// RequeueAfterSeconds is the time between two looks at the repository: 180 if absent.
	RequeueAfterSeconds *int64 `json:"requeueAfterSeconds,omitempty"`
	// Values become the parameters values.KEY, and may use the others.
	Values map[string]string `json:"values,omitempty"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}

// GitDirectoryGeneratorItem matches directories.
type GitDirectoryGeneratorItem struct {
	// Path is a glob, in which * stays within one segment.
	Path string `json:"path"`
	// Exclude drops the matches, whatever else includes them.
	Exclude bool `json:"exclude,omitempty"`
}

// GitFileGeneratorItem matches files.
type GitFileGeneratorItem struct {
	// Path is a glob, in which * stays within one segment and ** crosses them.
	Path string `json:"path"`
	// Exclude drops the matches, whatever else includes them.
	Exclude bool `json:"exclude,omitempty"`
}

// MatrixGenerator gives each pairing of what two generators give.
type MatrixGenerator struct {
	// Generators are exactly two. The second may use the parameters of the first.
	Generators []ApplicationSetNestedGenerator `json:"generators"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}

// MergeGenerator gives what its first generator does, with overrides from the others.
type MergeGenerator struct {
	// Generators are two or more. A later one overrides an earlier.
	Generators []ApplicationSetNestedGenerator `json:"generators"`
	// MergeKeys are the parameters that must be equal for one set to override another.
	MergeKeys []string `json:"mergeKeys"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}
