package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ComputeVM is a machine that a Bid has won: the hand-off to whatever the tenant
// runs machines with. Tender writes its spec and deletes it when the contract
// ends; the tenant's side writes its status. Deleting it ends the contract.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="CPUs",type=integer,JSONPath=`.spec.cpus`
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.spec.memory`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.address`
// +kubebuilder:printcolumn:name="Host",type=string,JSONPath=`.status.host`
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ComputeVM struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the machine that the requester asked for. Its text is a stranger's.
	Spec ComputeVMSpec `json:"spec"`

	// Status is written by whatever runs the machine.
	// +optional
	// +kubebuilder:default={phase: Pending}
	Status ComputeVMStatus `json:"status,omitzero"`
}

// ComputeVMSpec is the machine that a requester asked for.
type ComputeVMSpec struct {
	// Requester is the DID of whoever the machine is for.
	Requester string `json:"requester"`

	// Payload is the record that describes the machine.
	Payload RecordRef `json:"payload"`

	// CPUs is the number of virtual CPUs.
	// +kubebuilder:validation:Minimum=1
	CPUs int64 `json:"cpus"`

	// Memory is the amount of memory.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[kMGTPE])?$`
	Memory resource.Quantity `json:"memory"`

	// Disk is the size of the disk. It is absent if the requester left it open.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[kMGTPE])?$`
	Disk *resource.Quantity `json:"disk,omitempty"`

	// Network is the network that was asked for, in the requester's words.
	// +optional
	Network string `json:"network,omitempty"`

	// Role is the requester's name for the machine's purpose.
	// +optional
	Role string `json:"role,omitempty"`

	// Country is the country in which the machine should run.
	// +optional
	Country string `json:"country,omitempty"`

	// Region is the region in which the machine should run.
	// +optional
	Region string `json:"region,omitempty"`

	// UserData is the cloud-init user data for the guest, byte for byte, in base64.
	// +optional
	UserData []byte `json:"userData,omitempty"`
}

// ComputeVMPhase is the state of a machine.
// +kubebuilder:validation:Enum=Pending;Running;Failed
type ComputeVMPhase string

// The states of a machine.
const (
	VMPending ComputeVMPhase = "Pending"
	VMRunning ComputeVMPhase = "Running"
	VMFailed  ComputeVMPhase = "Failed"
)

// ComputeVMStatus is what the tenant's side reports about a machine.
type ComputeVMStatus struct {
	// Phase is Pending, Running (the requester is told that the machine has started) or Failed (the contract ends).
	// +optional
	Phase ComputeVMPhase `json:"phase,omitempty"`

	// Address is where the machine can be reached. The requester is told when it appears or changes.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Address string `json:"address,omitempty"`

	// Message explains the phase. It stays in the workspace.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`

	// Host is the name of the agent that has claimed the machine. No agent takes a machine that names one.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Host string `json:"host,omitempty"`

	// HostID tells apart two agents that were given the same name.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	HostID string `json:"hostID,omitempty"`

	// Refusals say why agents have not claimed the machine. A claim clears them.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	Refusals []VMRefusal `json:"refusals,omitempty"`
}

// MaxVMRefusals is how many refusals a ComputeVM holds.
const MaxVMRefusals = 32

// VMFinalizer holds a ComputeVM until the agent that claimed it has stopped the machine and erased its disk.
const VMFinalizer = GroupName + "/agent"

// VMRefusalReason says whether a refusal will last.
// +kubebuilder:validation:Enum=BeyondLimits;NoRoom
type VMRefusalReason string

// The reasons for which a host does not take a machine.
const (
	VMBeyondLimits VMRefusalReason = "BeyondLimits"
	VMNoRoom       VMRefusalReason = "NoRoom"
)

// VMRefusal is one host's reason not to take a machine.
type VMRefusal struct {
	// Host is the name of the agent.
	// +kubebuilder:validation:MaxLength=253
	Host string `json:"host"`

	// Reason is BeyondLimits if the host could never run the machine, or NoRoom if it can once others have ended.
	Reason VMRefusalReason `json:"reason"`

	// Message names the limit.
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message"`
}

// ComputeVMList is a list of ComputeVMs.
//
// +kubebuilder:object:root=true
type ComputeVMList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ComputeVM `json:"items"`
}
