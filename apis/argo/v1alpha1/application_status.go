package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ApplicationStatus tells how the destination compares with the sources.
type ApplicationStatus struct {
	// Resources has the state of each resource.
	Resources []ResourceStatus `json:"resources,omitempty"`
	// Sync sums up the comparison.
	Sync SyncStatus `json:"sync,omitzero,omitempty"`
	// Health is the worst among the resources.
	Health HealthStatus `json:"health,omitzero,omitempty"`
	// History lists the syncs that succeeded, the latest last.
	History RevisionHistories `json:"history,omitempty"`
	// Conditions are the errors and warnings that hold now.
	Conditions []ApplicationCondition `json:"conditions,omitempty"`
	// ReconciledAt is when the comparison that is shown was made.
	// +nullable
	ReconciledAt *metav1.Time `json:"reconciledAt,omitempty"`
	// OperationState is the progress of the latest sync.
	OperationState *OperationState `json:"operationState,omitempty"`
	// ObservedAt is kept for old clients, and never set.
	// +nullable
	ObservedAt *metav1.Time `json:"observedAt,omitempty"`
	// SourceType is Directory, Helm or Kustomize.
	SourceType ApplicationSourceType `json:"sourceType,omitempty"`
	// SourceTypes has the type of each of several sources.
	SourceTypes []ApplicationSourceType `json:"sourceTypes,omitempty"`
	// Summary lists what the resources refer to.
	Summary ApplicationSummary `json:"summary,omitzero,omitempty"`
	// ResourceHealthSource is empty, which says that each resource's health is in resources.
	ResourceHealthSource string `json:"resourceHealthSource,omitempty"`
}

// SyncStatusCode says whether the destination equals the sources.
type SyncStatusCode string

// The results of a comparison.
const (
	SyncStatusCodeUnknown   SyncStatusCode = "Unknown"
	SyncStatusCodeSynced    SyncStatusCode = "Synced"
	SyncStatusCodeOutOfSync SyncStatusCode = "OutOfSync"
)

// SyncStatus sums up a comparison.
type SyncStatus struct {
	// Status is Synced, OutOfSync or Unknown.
	Status SyncStatusCode `json:"status"`
	// ComparedTo is the part of the spec that was compared.
	ComparedTo ComparedTo `json:"comparedTo,omitzero,omitempty"`
	// Revision is the commit or chart version that was compared.
	Revision string `json:"revision,omitempty"`
	// Revisions has one for each of several sources.
	Revisions []string `json:"revisions,omitempty"`
}

// ComparedTo is the part of a spec that a comparison used.
type ComparedTo struct {
	// Source is spec.source as it was.
	Source ApplicationSource `json:"source,omitzero,omitempty"`
	// Sources is spec.sources as it was.
	Sources ApplicationSources `json:"sources,omitempty"`
	// Destination is spec.destination as it was.
	Destination ApplicationDestination `json:"destination"`
	// IgnoreDifferences is spec.ignoreDifferences as it was.
	IgnoreDifferences []ResourceIgnoreDifferences `json:"ignoreDifferences,omitempty"`
}

// HealthStatusCode says whether a resource does its job.
type HealthStatusCode string

// The states of health, from best to worst.
const (
	HealthStatusHealthy     HealthStatusCode = "Healthy"
	HealthStatusSuspended   HealthStatusCode = "Suspended"
	HealthStatusProgressing HealthStatusCode = "Progressing"
	HealthStatusMissing     HealthStatusCode = "Missing"
	HealthStatusDegraded    HealthStatusCode = "Degraded"
	HealthStatusUnknown     HealthStatusCode = "Unknown"
)

// HealthStatus is the health of a resource or of an Application.
type HealthStatus struct {
	// Status is Healthy, Suspended, Progressing, Missing, Degraded or Unknown.
	Status HealthStatusCode `json:"status,omitempty"`
	// Message says why.
	Message string `json:"message,omitempty"`
}

// ResourceStatus is the state of one resource.
type ResourceStatus struct {
	// Group is its API group.
	Group string `json:"group,omitempty"`
	// Version is its API version.
	Version string `json:"version,omitempty"`
	// Kind is its kind.
	Kind string `json:"kind,omitempty"`
	// Namespace is its namespace.
	Namespace string `json:"namespace,omitempty"`
	// Name is its name.
	Name string `json:"name,omitempty"`
	// Status is Synced, OutOfSync or Unknown.
	Status SyncStatusCode `json:"status,omitempty"`
	// Health is absent for a kind that has no health check.
	Health *HealthStatus `json:"health,omitempty"`
	// Hook marks a hook.
	Hook bool `json:"hook,omitempty"`
	// RequiresPruning marks a resource that has left the sources.
	RequiresPruning bool `json:"requiresPruning,omitempty"`
	// SyncWave is the wave in which it is applied.
	SyncWave int64 `json:"syncWave,omitempty"`
}

// RevisionHistories are past syncs, the latest last.
type RevisionHistories []RevisionHistory

// RevisionHistory records a sync that succeeded.
type RevisionHistory struct {
	// ID rises by one with each sync.
	// +kubebuilder:default=0
	ID int64 `json:"id"`
	// Revision is the commit or chart version that was synced.
	Revision string `json:"revision,omitempty"`
	// Revisions has one for each of several sources.
	Revisions []string `json:"revisions,omitempty"`
	// Source is the source that was synced.
	Source ApplicationSource `json:"source,omitzero,omitempty"`
	// Sources are the sources that were synced, if there are several.
	Sources ApplicationSources `json:"sources,omitempty"`
	// DeployStartedAt is when the sync began.
	// +nullable
	DeployStartedAt *metav1.Time `json:"deployStartedAt,omitempty"`
	// DeployedAt is when it ended.
	// +nullable
	DeployedAt metav1.Time `json:"deployedAt"`
	// InitiatedBy says who asked for it.
	InitiatedBy OperationInitiator `json:"initiatedBy,omitzero,omitempty"`
}

// ApplicationConditionType names an error or a warning.
type ApplicationConditionType = string

// The conditions of an Application.
const (
	ApplicationConditionInvalidSpecError        = "InvalidSpecError"
	ApplicationConditionComparisonError         = "ComparisonError"
	ApplicationConditionSyncError               = "SyncError"
	ApplicationConditionDeletionError           = "DeletionError"
	ApplicationConditionUnknownError            = "UnknownError"
	ApplicationConditionSharedResourceWarning   = "SharedResourceWarning"
	ApplicationConditionRepeatedResourceWarning = "RepeatedResourceWarning"
	ApplicationConditionExcludedResourceWarning = "ExcludedResourceWarning"
	ApplicationConditionOrphanedResourceWarning = "OrphanedResourceWarning"
	// ApplicationConditionUnsupportedFieldWarning names fields that are stored but not acted on. It is Tender's own.
	ApplicationConditionUnsupportedFieldWarning = "UnsupportedFieldWarning"
)

// ApplicationCondition is an error or a warning. It exists only while it holds.
type ApplicationCondition struct {
	// Type ends in Error or Warning.
	Type string `json:"type"`
	// Message names the cause.
	Message string `json:"message"`
	// LastTransitionTime is when it began.
	// +nullable
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty"`
}

// ApplicationSummary lists what an Application's resources refer to.
type ApplicationSummary struct {
	// ExternalURLs are the addresses at which they are reached.
	ExternalURLs []string `json:"externalURLs,omitempty"`
	// Images are the container images that they run.
	Images []string `json:"images,omitempty"`
}
