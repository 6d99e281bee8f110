package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BidderStatus says whether a Bidder can trade, and how much it does.
type BidderStatus struct {
	// ObservedGeneration is the generation of the spec that the conditions describe.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready (logged in, with valid rules) and Offering (to be found on the market).
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// DID is the account's DID.
	// +optional
	DID string `json:"did,omitempty"`

	// PDS is the address of the server that holds the account's repository.
	// +optional
	PDS string `json:"pds,omitempty"`

	// Directory is the address of the directory in which the provider looks up did:plc identities.
	// +optional
	Directory string `json:"directory,omitempty"`

	// Endpoint is the address at which requesters call this Bidder.
	// +optional
	Endpoint string `json:"endpoint,omitempty"`

	// OpenBids counts the Bids that are Deciding or Published. It may lag by a few seconds.
	// +optional
	OpenBids int32 `json:"openBids"`

	// Wins counts the Won Bids that still exist. It may lag by a few seconds.
	// +optional
	Wins int32 `json:"wins"`

	// InUse is the sum of the reservations.
	// +optional
	InUse Usage `json:"inUse"`

	// Reservations hold the capacity of each running contract. One is made before its Bid is won.
	// +optional
	// +listType=map
	// +listMapKey=uid
	Reservations []Reservation `json:"reservations,omitempty"`
}

// Usage is an amount of capacity.
type Usage struct {
	// Contracts is the number of contracts.
	// +optional
	Contracts int32 `json:"contracts"`

	// CPUs is the sum of their CPUs.
	// +optional
	CPUs int64 `json:"cpus"`

	// Memory is the sum of their memory.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[kMGTPE])?$`
	Memory resource.Quantity `json:"memory"`
}

// Reservation is the capacity that one contract holds.
type Reservation struct {
	// UID is the Bid's UID.
	UID types.UID `json:"uid"`

	// Bid is the Bid's name.
	Bid string `json:"bid"`

	// CPUs is the machine's number of CPUs.
	// +kubebuilder:validation:Minimum=0
	CPUs int64 `json:"cpus"`

	// MemoryBytes is the machine's memory.
	// +kubebuilder:validation:Minimum=0
	MemoryBytes int64 `json:"memoryBytes"`
}
