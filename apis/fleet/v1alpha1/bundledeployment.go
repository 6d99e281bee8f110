package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BundleDeployment is one Bundle on one Cluster. Tender writes it, in the namespace of both.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Bundle",type=string,JSONPath=`.spec.bundle`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.display.state`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type BundleDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the version of the bundle that the rollout has given the cluster.
	// +optional
	Spec BundleDeploymentSpec `json:"spec,omitzero"`

	// Status tells what is on the cluster.
	// +optional
	Status BundleDeploymentStatus `json:"status,omitzero"`
}

// BundleDeploymentSpec is the version of a bundle that the rollout has given a cluster.
type BundleDeploymentSpec struct {
	// Bundle names the Bundle.
	// +optional
	Bundle string `json:"bundle,omitempty"`

	// Cluster names the Cluster.
	// +optional
	Cluster string `json:"cluster,omitempty"`

	// DeploymentID stands for the files and options together.
	// +optional
	DeploymentID string `json:"deploymentID,omitempty"`

	// Sequence counts the versions that the cluster has been given, so that a return to an earlier one is applied too.
	// +optional
	Sequence int64 `json:"sequence,omitempty"`

	// StagedDeploymentID differs from deploymentID while a newer version is held back.
	// +optional
	StagedDeploymentID string `json:"stagedDeploymentID,omitempty"`

	// Source says where the files are.
	// +optional
	Source BundleSource `json:"source,omitzero"`

	// Options are the bundle's, with this cluster's customizations and with its templates filled in.
	// +optional
	Options BundleDeploymentOptions `json:"options,omitzero"`

	// DependsOn names the bundles that must be ready on the cluster before this one is applied.
	// +optional
	DependsOn []BundleRef `json:"dependsOn,omitempty"`

	// Paused changes nothing on the cluster, drift included. The status stays current.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// BundleDeploymentStatus tells what is on a cluster.
type BundleDeploymentStatus struct {
	// Conditions are Deployed, Monitored and Ready.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// AppliedDeploymentID is the latest deploymentID that was applied in full.
	// +optional
	AppliedDeploymentID string `json:"appliedDeploymentID,omitempty"`

	// AppliedSequence is the sequence that it had.
	// +optional
	AppliedSequence int64 `json:"appliedSequence,omitempty"`

	// AppliedContext stands for the cluster's address, and for the values that helm.valuesFrom found there.
	// +optional
	AppliedContext string `json:"appliedContext,omitempty"`

	// Ready is true if the cluster answers and the applied objects on it are healthy.
	// +optional
	Ready bool `json:"ready"`

	// NonModified is true if the live objects are as they were applied.
	// +optional
	NonModified bool `json:"nonModified"`

	// NonReadyStatus lists up to ten objects that are not healthy.
	// +optional
	NonReadyStatus []NonReadyStatus `json:"nonReadyStatus,omitempty"`

	// ModifiedStatus lists up to ten objects that have drifted.
	// +optional
	ModifiedStatus []ModifiedStatus `json:"modifiedStatus,omitempty"`

	// IncompleteState is true if one of those two lists was cut.
	// +optional
	IncompleteState bool `json:"incompleteState,omitempty"`

	// Resources are the objects that were applied, or are about to be. No others are ever deleted.
	// +optional
	Resources []BundleDeploymentResource `json:"resources,omitempty"`

	// LabelledNamespace is the namespace that was given namespaceLabels or namespaceAnnotations.
	// +optional
	LabelledNamespace string `json:"labelledNamespace,omitempty"`

	// Hooks tells how far the Helm hooks of the latest change have got.
	// +optional
	Hooks HookProgress `json:"hooks,omitzero"`

	// Display holds short texts for tables.
	// +optional
	Display BundleDeploymentDisplay `json:"display,omitzero"`
}

// ResourceKey names an object on a cluster.
type ResourceKey struct {
	// APIVersion is the object's apiVersion.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// Kind is the object's kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// Namespace is empty for a cluster-scoped object.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Name is the object's name.
	// +optional
	Name string `json:"name,omitempty"`
}

// BundleDeploymentResource is an object that was applied, or is about to be.
type BundleDeploymentResource struct {
	ResourceKey `json:",inline"`

	// Hash stands for what was applied. An object that no longer renders the same is not checked for edits.
	// +optional
	Hash string `json:"hash,omitempty"`
}

// NonReadyStatus is an object that is not healthy.
type NonReadyStatus struct {
	ResourceKey `json:",inline"`

	// Summary says what is wrong.
	// +optional
	Summary HealthSummary `json:"summary,omitzero"`
}

// HealthSummary says what is wrong with an object.
type HealthSummary struct {
	// Error is true if the object has failed.
	// +optional
	Error bool `json:"error,omitempty"`

	// Transitioning is true if it may yet become healthy by itself.
	// +optional
	Transitioning bool `json:"transitioning,omitempty"`

	// Message is what its status says.
	// +optional
	Message []string `json:"message,omitempty"`
}

// ModifiedStatus is an object that has drifted.
type ModifiedStatus struct {
	ResourceKey `json:",inline"`

	// Missing is true if the object is gone, or is no longer this bundle's.
	// +optional
	Missing bool `json:"missing,omitempty"`

	// Exist is true if a missing object's name is taken by one that is not this bundle's.
	// +optional
	Exist bool `json:"exist,omitempty"`

	// Patch is the start of a merge patch that would undo the drift. It hides a Secret's values.
	// +optional
	Patch string `json:"patch,omitempty"`
}

// HookProgress tells how far the Helm hooks of a change have got.
type HookProgress struct {
	// Run stands for the change.
	// +optional
	Run string `json:"run,omitempty"`

	// Done is the number of its hooks that have succeeded. They run one at a time.
	// +optional
	Done int `json:"done,omitempty"`

	// Started is true once the next one has been created.
	// +optional
	Started bool `json:"started,omitempty"`

	// Failure is why that one failed. It is not run again for this change.
	// +optional
	Failure string `json:"failure,omitempty"`

	// OnDelete is true if the applied version has hooks to run when it is removed.
	// +optional
	OnDelete bool `json:"onDelete,omitempty"`
}

// BundleDeploymentDisplay holds short texts for tables.
type BundleDeploymentDisplay struct {
	// State is how the bundle stands on the cluster.
	// +optional
	State BundleState `json:"state,omitempty"`
}

// BundleDeploymentList is a list of BundleDeployments.
//
// +kubebuilder:object:root=true
type BundleDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BundleDeployment `json:"items"`
}
