package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ApplicationSet makes an Application from a template for each set of parameters that its generators give.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=appset;appsets
// +kubebuilder:printcolumn:name="Up to date",type=string,JSONPath=`.status.conditions[?(@.type=="ResourcesUpToDate")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="ResourcesUpToDate")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="ResourcesUpToDate")].message`,priority=10
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ApplicationSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which Applications to make.
	Spec ApplicationSetSpec `json:"spec"`
	// Status tells whether they were made, and how far a rollout has come.
	Status ApplicationSetStatus `json:"status,omitzero,omitempty"`
}

// ApplicationSetSpec says which Applications to make.
type ApplicationSetSpec struct {
	// Generators give the sets of parameters, one generator after the other.
	Generators []ApplicationSetGenerator `json:"generators"`
	// Template is the Application to make. Each of its strings may use parameters.
	Template ApplicationSetTemplate `json:"template"`
	// GoTemplate makes those strings Go templates, in place of {{key}}.
	GoTemplate bool `json:"goTemplate,omitempty"`
	// GoTemplateOptions are options of Go's text/template, such as missingkey=error.
	GoTemplateOptions []string `json:"goTemplateOptions,omitempty"`
	// TemplatePatch is a Go template of a merge patch for each Application, for fields that are no strings.
	TemplatePatch *string `json:"templatePatch,omitempty"`
	// SyncPolicy bounds what the set does to its Applications.
	SyncPolicy *ApplicationSetSyncPolicy `json:"syncPolicy,omitempty"`
	// Strategy says in which order the Applications are synced.
	Strategy *ApplicationSetStrategy `json:"strategy,omitempty"`
	// PreservedFields may be edited on the Applications without being reverted.
	PreservedFields *ApplicationPreservedFields `json:"preservedFields,omitempty"`
}

// ApplicationSetTemplate is an Application whose strings may use parameters.
type ApplicationSetTemplate struct {
	// Metadata is that of each Application.
	ApplicationSetTemplateMeta `json:"metadata"`
	// Spec is that of each Application.
	Spec ApplicationSpec `json:"spec"`
}

// ApplicationSetTemplateMeta is the metadata of a generated Application.
type ApplicationSetTemplateMeta struct {
	// Name must come out differently for each set of parameters.
	Name string `json:"name,omitempty"`
	// Namespace has no effect: the Applications go into the set's own.
	Namespace string `json:"namespace,omitempty"`
	// Labels go on the Application.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations go on the Application.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Finalizers take the place of the resources finalizer.
	Finalizers []string `json:"finalizers,omitempty"`
}

// ApplicationsSyncPolicy says what a set may do to an Application once it has made it.
// +kubebuilder:validation:Enum=create-only;create-update;create-delete;sync
type ApplicationsSyncPolicy string

// What a set may do to its Applications.
const (
	ApplicationsSyncPolicyCreateOnly   ApplicationsSyncPolicy = "create-only"
	ApplicationsSyncPolicyCreateUpdate ApplicationsSyncPolicy = "create-update"
	ApplicationsSyncPolicyCreateDelete ApplicationsSyncPolicy = "create-delete"
	ApplicationsSyncPolicySync         ApplicationsSyncPolicy = "sync"
)

// ApplicationSetSyncPolicy bounds what a set does to its Applications.
type ApplicationSetSyncPolicy struct {
	// PreserveResourcesOnDeletion leaves the resources finalizer off, so that what an Application deployed outlasts it.
	PreserveResourcesOnDeletion bool `json:"preserveResourcesOnDeletion,omitempty"`
	// ApplicationsSync says whether Applications are updated and deleted. If absent it is sync, which does both.
	ApplicationsSync *ApplicationsSyncPolicy `json:"applicationsSync,omitempty"`
}

// ApplicationPreservedFields may be edited on generated Applications.
type ApplicationPreservedFields struct {
	// Annotations are keys of annotations.
	Annotations []string `json:"annotations,omitempty"`
	// Labels are keys of labels.
	Labels []string `json:"labels,omitempty"`
}

// The types of strategy.
const (
	StrategyAllAtOnce   = "AllAtOnce"
	StrategyRollingSync = "RollingSync"
)

// ApplicationSetStrategy says in which order the Applications are synced.
type ApplicationSetStrategy struct {
	// Type is AllAtOnce, the default, or RollingSync.
	Type string `json:"type,omitempty"`
	// RollingSync holds the steps of that type.
	RollingSync *ApplicationSetRolloutStrategy `json:"rollingSync,omitempty"`
}

// ApplicationSetRolloutStrategy syncs Applications step by step.
type ApplicationSetRolloutStrategy struct {
	// Steps go in order. One starts when those before it are Healthy.
	Steps []ApplicationSetRolloutStep `json:"steps,omitempty"`
}

// ApplicationSetRolloutStep is a group of Applications that are synced together.
type ApplicationSetRolloutStep struct {
	// MatchExpressions must all hold for an Application's labels.
	MatchExpressions []ApplicationMatchExpression `json:"matchExpressions,omitempty"`
	// MaxUpdate is how many of them, or what percentage, are synced at once: all if absent.
	MaxUpdate *intstr.IntOrString `json:"maxUpdate,omitempty"`
}

// ApplicationMatchExpression tests one label.
type ApplicationMatchExpression struct {
	// Key is the label's key.
	Key string `json:"key,omitempty"`
	// Operator is In or NotIn.
	Operator string `json:"operator,omitempty"`
	// Values are what the label is compared with.
	Values []string `json:"values,omitempty"`
}

// ApplicationSetStatus tells whether the Applications were made, and how far a rollout has come.
type ApplicationSetStatus struct {
	// Conditions are ErrorOccurred, ParametersGenerated, ResourcesUpToDate and, under RollingSync, RolloutProgressing.
	Conditions []ApplicationSetCondition `json:"conditions,omitempty"`
	// ApplicationStatus has each Application's place in the rollout.
	ApplicationStatus []ApplicationSetApplicationStatus `json:"applicationStatus,omitempty"`
	// ObservedGeneration is the generation that the conditions speak of.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// ApplicationSetConditionType names a condition of a set.
type ApplicationSetConditionType string

// The conditions of a set.
const (
	ApplicationSetConditionErrorOccurred       ApplicationSetConditionType = "ErrorOccurred"
	ApplicationSetConditionParametersGenerated ApplicationSetConditionType = "ParametersGenerated"
	ApplicationSetConditionResourcesUpToDate   ApplicationSetConditionType = "ResourcesUpToDate"
	ApplicationSetConditionRolloutProgressing  ApplicationSetConditionType = "RolloutProgressing"
)

// ApplicationSetConditionStatus says whether a condition holds.
type ApplicationSetConditionStatus string

// The states of a set's condition.
const (
	ApplicationSetConditionStatusTrue  ApplicationSetConditionStatus = "True"
	ApplicationSetConditionStatusFalse ApplicationSetConditionStatus = "False"
)

// The reasons of a set's conditions.
const (
	ApplicationSetReasonApplicationSetUpToDate               = "ApplicationSetUpToDate"
	ApplicationSetReasonParametersGenerated                  = "ParametersGenerated"
	ApplicationSetReasonApplicationGenerationFromParamsError = "ApplicationGenerationFromParamsError"
	ApplicationSetReasonRenderTemplateParamsError            = "RenderTemplateParamsError"
	ApplicationSetReasonApplicationValidationError           = "ApplicationValidationError"
	ApplicationSetReasonCreateApplicationError               = "CreateApplicationError"
	ApplicationSetReasonUpdateApplicationError               = "UpdateApplicationError"
	ApplicationSetReasonDeleteApplicationError               = "DeleteApplicationError"
	ApplicationSetReasonApplicationSetModified               = "ApplicationSetModified"
	ApplicationSetReasonApplicationSetRolloutComplete        = "ApplicationSetRolloutComplete"
)

// ApplicationSetCondition is one fact about a set.
type ApplicationSetCondition struct {
	// Type names the fact.
	Type ApplicationSetConditionType `json:"type"`
	// Status is True or False.
	Status ApplicationSetConditionStatus `json:"status"`
	// Reason is the cause, for programs.
	Reason string `json:"reason"`
	// Message is the cause, for people.
	Message string `json:"message"`
	// LastTransitionTime is when the status last changed.
	// +nullable
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty"`
}

// The places of an Application in a rollout.
const (
	ProgressiveSyncWaiting     = "Waiting"
	ProgressiveSyncPending     = "Pending"
	ProgressiveSyncProgressing = "Progressing"
	ProgressiveSyncHealthy     = "Healthy"
)

// ApplicationSetApplicationStatus is an Application's place in a rollout.
type ApplicationSetApplicationStatus struct {
	// Application is its name.
	Application string `json:"application"`
	// Step is the number of its step, from 1, or -1 if it is in none.
	Step string `json:"step"`
	// Status is Waiting, Pending, Progressing or Healthy.
	Status string `json:"status"`
	// Message says why.
	Message string `json:"message"`
	// LastTransitionTime is when the status last changed.
	// +nullable
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty"`
}

// ApplicationSetList is a list of ApplicationSets.
//
// +kubebuilder:object:root=true
type ApplicationSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ApplicationSet `json:"items"`
}
