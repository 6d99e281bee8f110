package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The limits that keep an ImageHost small.
const (
	// MaxListed is how many items each list of a Report holds.
	MaxListed = 50
	// MaxEntries is how many entries of spec.images a run takes.
	MaxEntries = 1000
	// MaxEntryLength is the length in bytes of the longest entry.
	MaxEntryLength = 512
)

// ImageHost is a machine with a container runtime, registered by the agent that
// runs on it. Its labels decide whether a run includes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Outcome",type=string,JSONPath=`.status.lastRun.outcome`
// +kubebuilder:printcolumn:name="Removed",type=integer,JSONPath=`.status.lastRun.removedCount`
// +kubebuilder:printcolumn:name="Kept",type=integer,JSONPath=`.status.lastRun.keptCount`
// +kubebuilder:printcolumn:name="Freed",type=integer,JSONPath=`.status.lastRun.bytesFreed`
// +kubebuilder:printcolumn:name="Heartbeat",type=date,JSONPath=`.status.heartbeat`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.lastRun.message`
type ImageHost struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is what the host has been asked, and what it last did.
	// +optional
	Status ImageHostStatus `json:"status,omitzero"`
}

// ImageHostStatus is shared by the provider, which gives orders, and the agent, which reports on them.
type ImageHostStatus struct {
	// Heartbeat is when the agent last wrote, by the host's clock.
	// +optional
	Heartbeat *metav1.Time `json:"heartbeat,omitempty"`

	// Order is the host's part in the active run. The write that reports on it removes it.
	// +optional
	Order *Order `json:"order,omitempty"`

	// LastRun is what became of the host in the latest run.
	// +optional
	LastRun *Report `json:"lastRun,omitempty"`
}

// RunID names one run.
type RunID struct {
	// ListUID is the UID of the ImageList.
	ListUID types.UID `json:"listUID"`

	// Generation is that of the ImageList's spec.
	Generation int64 `json:"generation"`
}

// Order is what a host is asked to do.
type Order struct {
	RunID `json:",inline"`

	// Images is the ImageList's spec.images.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=512
	Images []string `json:"images,omitempty"`

	// DryRun says to remove nothing.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// GivenAt is when the provider gave the order, by its own clock.
	GivenAt metav1.Time `json:"givenAt"`

	// TimeoutSeconds is how long the host has.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=3600
	TimeoutSeconds int32 `json:"timeoutSeconds"`
}

// Timeout is how long the host has.
func (o *Order) Timeout() time.Duration { return time.Duration(o.TimeoutSeconds) * time.Second }

// Outcome is what a host counts as in the ImageList's status.
// +kubebuilder:validation:Enum=Succeeded;Failed;Skipped
type Outcome string

// The outcomes of a run on one host.
const (
	Succeeded Outcome = "Succeeded"
	Failed    Outcome = "Failed"
	Skipped   Outcome = "Skipped"
)

// Report is what became of one host in one run.
type Report struct {
	RunID `json:",inline"`

	// Outcome is Succeeded, Failed or Skipped.
	Outcome Outcome `json:"outcome"`

	// Message says why the host failed or was skipped.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`

	// FinishedAt is when the outcome was known.
	FinishedAt metav1.Time `json:"finishedAt"`

	// DryRun says that nothing was removed: the other fields show what would have been.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// RemovedCount is how many images were removed.
	RemovedCount int32 `json:"removedCount"`

	// KeptCount is how many images matched the list and stayed.
	KeptCount int32 `json:"keptCount"`

	// BytesFreed adds up the sizes that the runtime gave for the removed images. Shared layers make it an estimate.
	BytesFreed int64 `json:"bytesFreed"`

	// Removed lists the largest of the removed images.
	// +optional
	// +kubebuilder:validation:MaxItems=50
	Removed []Image `json:"removed,omitempty"`

	// Kept lists the images that matched and stayed: first those whose removal failed, then the largest.
	// +optional
	// +kubebuilder:validation:MaxItems=50
	Kept []KeptImage `json:"kept,omitempty"`

	// Unmatched lists the first entries of spec.images that name no image on this host.
	// +optional
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:items:MaxLength=256
	Unmatched []string `json:"unmatched,omitempty"`
}

// Image is one image of a host.
type Image struct {
	// ID is the runtime's ID of the image.
	// +kubebuilder:validation:MaxLength=256
	ID string `json:"id"`

	// Name is the image's first tag or, without one, its first digest. It may have neither.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name,omitempty"`

	// Bytes is the size that the runtime gives.
	Bytes int64 `json:"bytes"`
}

// KeepReason is why an image that matched was not removed.
// +kubebuilder:validation:Enum=InUse;Sandbox;Pinned;Excluded;RemovalFailed
type KeepReason string

// The reasons to keep an image.
const (
	KeptInUse         KeepReason = "InUse"
	KeptSandbox       KeepReason = "Sandbox"
	KeptPinned        KeepReason = "Pinned"
	KeptExcluded      KeepReason = "Excluded"
	KeptRemovalFailed KeepReason = "RemovalFailed"
)

// KeptImage is an image that matched the list and stayed.
type KeptImage struct {
	Image `json:",inline"`

	// Reason is InUse, Sandbox, Pinned, Excluded or RemovalFailed.
	Reason KeepReason `json:"reason"`

	// Detail names the container, the exclusion or the error.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Detail string `json:"detail,omitempty"`
}

// ImageHostList is a list of ImageHosts.
//
// +kubebuilder:object:root=true
type ImageHostList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ImageHost `json:"items"`
}
