package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Operation is a request to sync.
type Operation struct {
	// Sync says what to sync, and how.
	Sync *SyncOperation `json:"sync,omitempty"`
	// InitiatedBy says who asked, in the asker's own words.
	InitiatedBy OperationInitiator `json:"initiatedBy,omitzero,omitempty"`
	// Info holds notes for people.
	Info []*Info `json:"info,omitempty"`
	// Retry says how the sync is repeated if it fails.
	Retry RetryStrategy `json:"retry,omitzero,omitempty"`
}

// OperationInitiator says who asked for a sync.
type OperationInitiator struct {
	// Username is the asker's name.
	Username string `json:"username,omitempty"`
	// Automated marks a sync that no person asked for, which sync windows treat more strictly.
	Automated bool `json:"automated,omitempty"`
}

// SyncOperation says what to sync, and how.
type SyncOperation struct {
	// Revision takes the place of the source's targetRevision.
	Revision string `json:"revision,omitempty"`
	// Revisions does the same for each of several sources.
	Revisions []string `json:"revisions,omitempty"`
	// Source takes the place of spec.source, as in a rollback.
	Source *ApplicationSource `json:"source,omitempty"`
	// Sources takes the place of spec.sources.
	Sources ApplicationSources `json:"sources,omitempty"`
	// Manifests are applied in place of what the sources render.
	Manifests []string `json:"manifests,omitempty"`
	// Resources narrows the sync to these. No hooks run then.
	Resources []SyncOperationResource `json:"resources,omitempty"`
	// Prune deletes the resources that have left the sources.
	Prune bool `json:"prune,omitempty"`
	// DryRun changes nothing, and reports what would happen.
	DryRun bool `json:"dryRun,omitempty"`
	// SyncStrategy says whether hooks run.
	SyncStrategy *SyncStrategy `json:"syncStrategy,omitempty"`
	// SyncOptions are settings such as CreateNamespace=true.
	SyncOptions SyncOptions `json:"syncOptions,omitempty"`
}

// SyncOperationResource names a resource to sync.
type SyncOperationResource struct {
	// Group is its API group.
	Group string `json:"group,omitempty"`
	// Kind is its kind.
	Kind string `json:"kind"`
	// Name is its name.
	Name string `json:"name"`
	// Namespace is its namespace.
	Namespace string `json:"namespace,omitempty"`
}

// SyncStrategy says whether hooks run.
type SyncStrategy struct {
	// Apply syncs without hooks.
	Apply *SyncStrategyApply `json:"apply,omitempty"`
	// Hook syncs with hooks, which is the default.
	Hook *SyncStrategyHook `json:"hook,omitempty"`
}

// SyncStrategyApply is a sync without hooks.
type SyncStrategyApply struct {
	// Force deletes and re-creates a resource that cannot be changed in place.
	Force bool `json:"force,omitempty"`
}

// SyncStrategyHook is a sync with hooks.
type SyncStrategyHook struct {
	SyncStrategyApply `json:",inline"`
}

// OperationPhase is how far a sync or a hook has come.
type OperationPhase string

// The phases of a sync or a hook.
const (
	OperationRunning     OperationPhase = "Running"
	OperationTerminating OperationPhase = "Terminating"
	OperationSucceeded   OperationPhase = "Succeeded"
	OperationFailed      OperationPhase = "Failed"
	OperationError       OperationPhase = "Error"
)

// Completed reports whether the phase is final.
func (p OperationPhase) Completed() bool {
	return p == OperationSucceeded || p == OperationFailed || p == OperationError
}

// OperationState is the progress of a sync.
type OperationState struct {
	// Operation is the request.
	Operation Operation `json:"operation"`
	// Phase is Running, Terminating, Succeeded, Failed or Error. Set it to Terminating to stop the sync.
	Phase OperationPhase `json:"phase"`
	// Message says what the sync waits for, or how it ended.
	Message string `json:"message,omitempty"`
	// SyncResult tells what was done so far.
	SyncResult *SyncOperationResult `json:"syncResult,omitempty"`
	// StartedAt is when the sync began.
	// +nullable
	StartedAt metav1.Time `json:"startedAt"`
	// FinishedAt is when its latest attempt ended.
	// +nullable
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// RetryCount is the number of retries so far.
	RetryCount int64 `json:"retryCount,omitempty"`
}

// ResourceResults are the outcomes for the resources and hooks of a sync.
type ResourceResults []*ResourceResult

// SyncOperationResult tells what a sync did.
type SyncOperationResult struct {
	// Resources has the outcome for each resource and hook.
	Resources ResourceResults `json:"resources,omitempty"`
	// Revision is the commit or chart version that was synced.
	Revision string `json:"revision"`
	// Revisions has one for each of several sources.
	Revisions []string `json:"revisions,omitempty"`
	// Source is the source that was synced.
	Source ApplicationSource `json:"source,omitzero,omitempty"`
	// Sources are the sources that were synced, if there are several.
	Sources ApplicationSources `json:"sources,omitempty"`
	// ManagedNamespaceMetadata is what the namespace was given.
	ManagedNamespaceMetadata *ManagedNamespaceMetadata `json:"managedNamespaceMetadata,omitempty"`
}

// ResultCode is what a sync did to one resource.
type ResultCode string

// The outcomes for a resource.
const (
	ResultCodeSynced       ResultCode = "Synced"
	ResultCodeSyncFailed   ResultCode = "SyncFailed"
	ResultCodePruned       ResultCode = "Pruned"
	ResultCodePruneSkipped ResultCode = "PruneSkipped"
)

// HookType says when a hook runs.
type HookType string

// The types of hook.
const (
	HookTypePreSync  HookType = "PreSync"
	HookTypeSync     HookType = "Sync"
	HookTypePostSync HookType = "PostSync"
	HookTypeSyncFail HookType = "SyncFail"
	HookTypeSkip     HookType = "Skip"
)

// SyncPhase is a stage of a sync.
type SyncPhase string

// The stages of a sync.
const (
	SyncPhasePreSync  SyncPhase = "PreSync"
	SyncPhaseSync     SyncPhase = "Sync"
	SyncPhasePostSync SyncPhase = "PostSync"
	SyncPhaseSyncFail SyncPhase = "SyncFail"
)

// ResourceResult is the outcome for one resource or hook.
type ResourceResult struct {
	// Group is its API group.
	Group string `json:"group"`
	// Version is its API version.
	Version string `json:"version"`
	// Kind is its kind.
	Kind string `json:"kind"`
	// Namespace is its namespace.
	Namespace string `json:"namespace"`
	// Name is its name.
	Name string `json:"name"`
	// Status is Synced, SyncFailed, Pruned or PruneSkipped.
	Status ResultCode `json:"status,omitempty"`
	// Message has the details.
	Message string `json:"message,omitempty"`
	// HookType is set for a hook.
	HookType HookType `json:"hookType,omitempty"`
	// HookPhase is how far the resource or hook has come.
	HookPhase OperationPhase `json:"hookPhase,omitempty"`
	// SyncPhase is the stage of the sync that it belongs to.
	SyncPhase SyncPhase `json:"syncPhase,omitempty"`
}
