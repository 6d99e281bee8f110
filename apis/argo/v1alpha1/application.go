package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Application keeps a workspace or cluster in step with manifests from Git or a Helm chart.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=app;apps
// +kubebuilder:printcolumn:name="Sync Status",type=string,JSONPath=`.status.sync.status`
// +kubebuilder:printcolumn:name="Health Status",type=string,JSONPath=`.status.health.status`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.sync.revision`,priority=10
// +kubebuilder:printcolumn:name="Project",type=string,JSONPath=`.spec.project`,priority=10
type Application struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what to deploy, where, and when.
	Spec ApplicationSpec `json:"spec"`
	// Status tells how the destination compares with the sources.
	Status ApplicationStatus `json:"status,omitzero,omitempty"`
	// Operation asks for a sync. It is removed when that has ended.
	Operation *Operation `json:"operation,omitempty"`
}

// ApplicationSpec says what to deploy, where, and when.
type ApplicationSpec struct {
	// Source is where the manifests come from, unless sources is set.
	Source *ApplicationSource `json:"source,omitempty"`
	// Sources are rendered in order. Of two equal resources the later counts.
	Sources ApplicationSources `json:"sources,omitempty"`
	// Destination is where the manifests go.
	Destination ApplicationDestination `json:"destination"`
	// Project names the AppProject whose rules apply. Empty means default.
	// +optional
	Project string `json:"project"`
	// SyncPolicy says when and how to sync.
	SyncPolicy *SyncPolicy `json:"syncPolicy,omitempty"`
	// IgnoreDifferences lists fields that do not make a resource OutOfSync.
	IgnoreDifferences []ResourceIgnoreDifferences `json:"ignoreDifferences,omitempty"`
	// Info holds notes for people.
	Info []Info `json:"info,omitempty"`
	// RevisionHistoryLimit is how many syncs status.history keeps: 10 if absent.
	RevisionHistoryLimit *int64 `json:"revisionHistoryLimit,omitempty"`
}

// GetProject returns the name of the project, which is never empty.
func (s *ApplicationSpec) GetProject() string { return cmp.Or(s.Project, DefaultAppProjectName) }

// HasMultipleSources reports whether sources, and not source, is what counts.
func (s *ApplicationSpec) HasMultipleSources() bool { return len(s.Sources) > 0 }

// GetSources returns the sources that count, from either field.
func (s *ApplicationSpec) GetSources() ApplicationSources {
	if s.HasMultipleSources() || s.Source == nil {
		return s.Sources
	}
	return ApplicationSources{*s.Source}
}

// ApplicationDestination is a namespace in a workspace or cluster. In an AppProject each field is a glob.
type ApplicationDestination struct {
	// Server is the URL in a cluster Secret, or https://kubernetes.default.svc for this workspace.
	Server string `json:"server,omitempty"`
	// Namespace is given to the namespaced resources that have none.
	Namespace string `json:"namespace,omitempty"`
	// Name is the name in a cluster Secret, or in-cluster. It takes the place of server.
	Name string `json:"name,omitempty"`
}

// SyncOptions are settings of the form Name=value.
type SyncOptions []string

// SyncPolicy says when and how to sync.
type SyncPolicy struct {
	// Automated syncs each new revision without being asked.
	Automated *SyncPolicyAutomated `json:"automated,omitempty"`
	// SyncOptions are settings such as CreateNamespace=true.
	SyncOptions SyncOptions `json:"syncOptions,omitempty"`
	// Retry says how a failed automatic sync is repeated.
	Retry *RetryStrategy `json:"retry,omitempty"`
	// ManagedNamespaceMetadata goes on the namespace that CreateNamespace=true makes.
	ManagedNamespaceMetadata *ManagedNamespaceMetadata `json:"managedNamespaceMetadata,omitempty"`
}

// IsAutomatedSyncEnabled reports whether syncs start by themselves. The policy may be nil.
func (p *SyncPolicy) IsAutomatedSyncEnabled() bool {
	return p != nil && p.Automated != nil && (p.Automated.Enabled == nil || *p.Automated.Enabled)
}

// SyncPolicyAutomated says what an automatic sync may do.
type SyncPolicyAutomated struct {
	// Enabled, if false, turns automatic syncs off and keeps the other settings.
	Enabled *bool `json:"enabled,omitempty"`
	// Prune deletes the resources that have left the sources.
	Prune bool `json:"prune,omitempty"`
	// SelfHeal undoes changes that were made at the destination.
	SelfHeal bool `json:"selfHeal,omitempty"`
	// AllowEmpty lets a sync prune every resource.
	AllowEmpty bool `json:"allowEmpty,omitempty"`
}

// ManagedNamespaceMetadata is the metadata of the destination's namespace.
type ManagedNamespaceMetadata struct {
	// Labels are set on the namespace.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are set on the namespace.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// RetryStrategy says how a failed sync is repeated.
type RetryStrategy struct {
	// Limit is the number of retries. A negative one never stops.
	Limit int64 `json:"limit,omitempty"`
	// Backoff sets the waits between them.
	Backoff *Backoff `json:"backoff,omitempty"`
}

// Backoff sets the waits between retries.
type Backoff struct {
	// Duration is the first wait: 5s if absent. A bare number counts seconds.
	Duration string `json:"duration,omitempty"`
	// Factor multiplies the wait after each retry: 2 if absent.
	Factor *int64 `json:"factor,omitempty"`
	// MaxDuration is the longest wait: 3m if absent.
	MaxDuration string `json:"maxDuration,omitempty"`
}

// ResourceIgnoreDifferences hides fields of some resources from the comparison.
type ResourceIgnoreDifferences struct {
	// Group is the resources' API group.
	Group string `json:"group,omitempty"`
	// Kind is the resources' kind.
	Kind string `json:"kind"`
	// Name narrows the rule to resources of that name.
	Name string `json:"name,omitempty"`
	// Namespace narrows the rule to one namespace.
	Namespace string `json:"namespace,omitempty"`
	// JSONPointers name the fields, such as /spec/replicas.
	JSONPointers []string `json:"jsonPointers,omitempty"`
	// JQPathExpressions name the fields in the language of jq.
	JQPathExpressions []string `json:"jqPathExpressions,omitempty"`
	// ManagedFieldsManagers hides each field that one of these managers owns.
	ManagedFieldsManagers []string `json:"managedFieldsManagers,omitempty"`
}

// Info is a note for people.
type Info struct {
	// Name is the note's heading.
	Name string `json:"name"`
	// Value is the note's text.
	Value string `json:"value"`
}

// ApplicationList is a list of Applications.
//
// +kubebuilder:object:root=true
type ApplicationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Application `json:"items"`
}
