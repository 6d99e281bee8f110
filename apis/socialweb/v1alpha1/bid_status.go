package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BidPhase is a stage in a Bid's life.
// +kubebuilder:validation:Enum=Deciding;Published;Won;Lost;Expired;Failed
type BidPhase string

// The phases of a Bid.
const (
	PhaseDeciding  BidPhase = "Deciding"
	PhasePublished BidPhase = "Published"
	PhaseWon       BidPhase = "Won"
	PhaseLost      BidPhase = "Lost"
	PhaseExpired   BidPhase = "Expired"
	PhaseFailed    BidPhase = "Failed"
)

// Final reports whether a Bid can never leave the phase.
func (p BidPhase) Final() bool {
	return p == PhaseWon || p == PhaseLost || p == PhaseExpired || p == PhaseFailed
}

// BidStatus says how far a bid has come, and why.
type BidStatus struct {
	// Phase is the stage that the Bid has reached. Won, Lost, Expired and Failed are final.
	// +optional
	Phase BidPhase `json:"phase,omitempty"`

	// Message says why the Bid waits, or why it ended as it did.
	// +optional
	Message string `json:"message,omitempty"`

	// Bid is the signed bid record in the Bidder's repository.
	// +optional
	Bid *RecordRef `json:"bid,omitempty"`

	// Accept is the requester's accept of this bid.
	// +optional
	Accept *RecordRef `json:"accept,omitempty"`

	// Receipt is the Bidder's signed answer to the accept: the contract.
	// +optional
	Receipt *RecordRef `json:"receipt,omitempty"`

	// ClaimedBy names the Bidder that the Bid belongs to. It is fixed once the Bid is published.
	// +optional
	ClaimedBy string `json:"claimedBy,omitempty"`

	// ComputeVM names the ComputeVM that was made for the win. The Bid owns it.
	// +optional
	ComputeVM string `json:"computeVM,omitempty"`

	// Timings records when each step happened.
	// +optional
	Timings Timings `json:"timings,omitzero"`

	// Terminated says how the contract ended. The phase stays Won.
	// +optional
	Terminated *Termination `json:"terminated,omitempty"`

	// Submit tracks the delivery of the bid to the requester.
	// +optional
	Submit *Delivery `json:"submit,omitempty"`

	// Reports tracks the market events that tell the requester about its machine.
	// +optional
	Reports []Report `json:"reports,omitempty"`

	// Conditions explain the phase. Their types are Published, Submitted, Stalled,
	// Won, Confirmed, Releasing, Expired, Failed, Complete and SpecIgnored.
	// +optional
	// +tender:looseItems
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// PublishAttempts counts the failed tries to write the bid to the Bidder's repository.
	// +optional
	PublishAttempts int `json:"publishAttempts,omitempty"`

	// LastError is the latest failure to write to the Bidder's repository. Success clears it.
	// +optional
	LastError string `json:"lastError,omitempty"`

	// PublishedSpec is a digest of the spec as it was published, by which later edits are noticed.
	// +optional
	PublishedSpec string `json:"publishedSpec,omitempty"`
}

// Timings records when each step of a Bid happened.
type Timings struct {
	// RFPSeenAt is when the Bid entered Deciding.
	// +optional
	RFPSeenAt Timestamp `json:"rfpSeenAt,omitempty"`

	// DecidedAt is when the verdict and the RFP had passed their checks.
	// +optional
	DecidedAt Timestamp `json:"decidedAt,omitempty"`

	// PublishedAt is when the bid was first in the Bidder's repository.
	// +optional
	PublishedAt Timestamp `json:"publishedAt,omitempty"`

	// AcceptedAt is when the Bid was won.
	// +optional
	AcceptedAt Timestamp `json:"acceptedAt,omitempty"`

	// FinishedAt is when the Bid lost, expired or failed, or when its ComputeVM was gone. It starts the TTL.
	// +optional
	FinishedAt Timestamp `json:"finishedAt,omitempty"`
}

// The reasons for which a contract ends.
const (
	EndedOnRequest      = "deleted_on_request"
	EndedVMFailed       = "vm_failed"
	EndedVMDeleted      = "vm_deleted"
	EndedBidDeleted     = "bid_deleted"
	EndedTimeLimit      = "time_limit_reached"
	EndedNeverConfirmed = "never_confirmed"
)

// Termination says how a contract ended.
type Termination struct {
	// ReceiptURI is the address of the contract's receipt.
	ReceiptURI string `json:"receiptUri"`

	// ReceiptCID is the hash of the contract's receipt.
	// +optional
	ReceiptCID string `json:"receiptCid,omitempty"`

	// AcceptAuthor is the DID of the requester.
	AcceptAuthor string `json:"acceptAuthor"`

	// Reason is deleted_on_request, vm_failed, vm_deleted, bid_deleted, time_limit_reached or never_confirmed.
	Reason string `json:"reason"`

	// At is when Tender saw the contract end.
	At Timestamp `json:"at"`

	// PayloadURI is the address of the delete record: the requester's, until the Bidder has written its own.
	// +optional
	PayloadURI string `json:"payloadUri,omitempty"`

	// PayloadCID is the hash of the delete record.
	// +optional
	PayloadCID string `json:"payloadCid,omitempty"`

	// EventURI is the address of the event that carries the delete record.
	// +optional
	EventURI string `json:"eventUri,omitempty"`

	// EventCID is the hash of that event.
	// +optional
	EventCID string `json:"eventCid,omitempty"`
}

// Delivery tracks the calls that bring one record to the requester.
type Delivery struct {
	// Endpoint is where the requester asked for the record, as it wrote it.
	// +optional
	Endpoint string `json:"endpoint,omitempty"`

	// Attempts counts the tries.
	// +optional
	Attempts int32 `json:"attempts,omitempty"`

	// LastAttemptAt is when the latest try ended.
	// +optional
	LastAttemptAt Timestamp `json:"lastAttemptAt,omitempty"`

	// NextAttemptAt is the earliest time of the next try.
	// +optional
	NextAttemptAt Timestamp `json:"nextAttemptAt,omitempty"`

	// SubmittedAt is when the requester took the record.
	// +optional
	SubmittedAt Timestamp `json:"submittedAt,omitempty"`

	// LastError is why the latest try failed. Success clears it.
	// +optional
	LastError string `json:"lastError,omitempty"`

	// Abandoned is why there are no more tries: Refused, Unresolvable or WindowOver.
	// +optional
	Abandoned string `json:"abandoned,omitempty"`
}

// ReportKind is a kind of market event.
type ReportKind string

// The events that a Bidder sends.
const (
	ReportStarted   ReportKind = "started"
	ReportOnNetwork ReportKind = "onNetwork"
	ReportDelete    ReportKind = "delete"
)

// Report is one signed market event about a won machine.
type Report struct {
	// Kind is started, onNetwork or delete.
	Kind ReportKind `json:"kind"`

	// Address is the address that an onNetwork event reports.
	// +optional
	Address string `json:"address,omitempty"`

	// At is when the event was written.
	At Timestamp `json:"at"`

	// Event is the event record in the Bidder's repository.
	Event RecordRef `json:"event"`

	// Delivery tracks the calls to the requester. It is absent if there is nothing to send.
	// +optional
	Delivery *Delivery `json:"delivery,omitempty"`
}
