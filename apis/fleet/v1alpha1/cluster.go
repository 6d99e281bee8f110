package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KubeconfigKey is the key of a Cluster's Secret that holds the kubeconfig.
const KubeconfigKey = "value"

// Cluster is a workspace or a Kubernetes cluster that the GitRepos of its namespace can target, by its name or its labels.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Bundles-Ready",type=string,JSONPath=`.status.display.readyBundles`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says how to reach the cluster.
	// +optional
	Spec ClusterSpec `json:"spec,omitzero"`

	// Status tells whether it answers, and how its bundles stand.
	// +optional
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterSpec says how to reach a cluster.
type ClusterSpec struct {
	// KubeConfigSecret names a Secret whose key "value" is a kubeconfig. All deployments use its rights.
	// +optional
	KubeConfigSecret string `json:"kubeConfigSecret,omitempty"`

	// KubeConfigSecretNamespace is that Secret's namespace, if it is not the Cluster's.
	// +optional
	KubeConfigSecretNamespace string `json:"kubeConfigSecretNamespace,omitempty"`

	// Paused holds every change to this cluster back.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// TemplateValues are what the templates in Helm values see as .ClusterValues.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	TemplateValues *runtime.RawExtension `json:"templateValues,omitempty"`

	// AgentNamespace is the namespace, on the cluster, of the accounts that serviceAccount names. The default is cattle-fleet-system.
	// +optional
	AgentNamespace string `json:"agentNamespace,omitempty"`

	AgentSettings `json:",inline"`
}

// AgentSettings describe the agent that Fleet runs on each cluster. Tender runs none.
type AgentSettings struct {
	// ClientID has no effect.
	// +optional
	ClientID string `json:"clientID,omitempty"`

	// PrivateRepoURL has no effect.
	// +optional
	PrivateRepoURL string `json:"privateRepoURL,omitempty"`

	// RedeployAgentGeneration has no effect.
	// +optional
	RedeployAgentGeneration int64 `json:"redeployAgentGeneration,omitempty"`

	// HostNetwork has no effect.
	// +optional
	HostNetwork *bool `json:"hostNetwork,omitempty"`

	// AgentEnvVars has no effect.
	// +optional
	AgentEnvVars []runtime.RawExtension `json:"agentEnvVars,omitempty"`

	// AgentTolerations has no effect.
	// +optional
	AgentTolerations []runtime.RawExtension `json:"agentTolerations,omitempty"`

	// AgentPullSecrets has no effect.
	// +optional
	AgentPullSecrets []LocalObjectReference `json:"agentPullSecrets,omitempty"`

	// AgentAffinity has no effect.
	// +optional
	AgentAffinity *runtime.RawExtension `json:"agentAffinity,omitempty"`

	// AgentResources has no effect.
	// +optional
	AgentResources *runtime.RawExtension `json:"agentResources,omitempty"`

	// AgentSchedulingCustomization has no effect.
	// +optional
	AgentSchedulingCustomization *runtime.RawExtension `json:"agentSchedulingCustomization,omitempty"`
}

// ClusterStatus tells whether a cluster answers, and how its bundles stand.
type ClusterStatus struct {
	// Conditions are Processed and Ready, and at times FieldsIgnored.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// APIServerURL is the server that the kubeconfig names.
	// +optional
	APIServerURL string `json:"apiServerURL,omitempty"`

	// Summary counts the cluster's deployments.
	// +optional
	Summary BundleSummary `json:"summary,omitzero"`

	// Display holds short texts for tables.
	// +optional
	Display ClusterDisplay `json:"display,omitzero"`
}

// ClusterDisplay holds short texts for tables.
type ClusterDisplay struct {
	// ReadyBundles is written as ready/all.
	// +optional
	ReadyBundles string `json:"readyBundles,omitempty"`

	// State is the worst state of any deployment.
	// +optional
	State BundleState `json:"state,omitempty"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Cluster `json:"items"`
}
