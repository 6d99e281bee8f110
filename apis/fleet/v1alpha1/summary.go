package v1alpha1

// BundleSummary counts deployments by their state, and names some that are not Ready.
type BundleSummary struct {
	StateCounts `json:",inline"`

	// NonReadyResources are up to ten of those that are not Ready: the worst first, and those that only wait last.
	// +optional
	NonReadyResources []NonReadyResource `json:"nonReadyResources,omitempty"`
}

// NonReadyResource says why one deployment is not Ready.
type NonReadyResource struct {
	// Name is the cluster, the bundle, or both as BUNDLE/CLUSTER: whatever the summary's owner does not imply.
	// +optional
	Name string `json:"name,omitempty"`

	// State is how the deployment stands.
	// +optional
	State BundleState `json:"bundleState,omitempty"`

	// Message is the cause.
	// +optional
	Message string `json:"message,omitempty"`
}
