package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// Finalizer is on every ImageRepository and ImagePolicy.
	Finalizer = "finalizers.fluxcd.io"
	// RequestedAtAnnotation asks for a scan whenever its value changes.
	RequestedAtAnnotation = "reconcile.fluxcd.io/requestedAt"
)

// The condition types of both kinds.
const (
	// ConditionReady is true when the status is a result for the present spec.
	ConditionReady = "Ready"
	// ConditionReconciling is present while work goes on or will be tried again.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present when only an edit of the spec can help.
	ConditionStalled = "Stalled"
)

// The reasons of both kinds.
const (
	ReasonSucceeded            = "Succeeded"
	ReasonProgressing          = "Progressing"
	ReasonProgressingWithRetry = "ProgressingWithRetry"
)

// The reasons for which an ImageRepository is not ready.
const (
	ReasonImageURLInvalid        = "ImageURLInvalid"
	ReasonInvalidSpec            = "InvalidSpec"
	ReasonAuthenticationFailed   = "AuthenticationFailed"
	ReasonReadOperationFailed    = "ReadOperationFailed"
	ReasonStorageOperationFailed = "StorageOperationFailed"
)

// The reasons for which an ImagePolicy is not ready.
const (
	ReasonInvalidPolicy      = "InvalidPolicy"
	ReasonDependencyNotReady = "DependencyNotReady"
	ReasonAccessDenied       = "AccessDenied"
	ReasonFailure            = "Failure"
)

// GetConditions returns the conditions in the status.
func (r *ImageRepository) GetConditions() []metav1.Condition { return r.Status.Conditions }

// GetConditions returns the conditions in the status.
func (p *ImagePolicy) GetConditions() []metav1.Condition { return p.Status.Conditions }
