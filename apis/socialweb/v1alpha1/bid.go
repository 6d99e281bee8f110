package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Bid is a tenant's answer to one request for proposal (RFP) on the compute
// market. It goes from Deciding to Published and ends as Won, Lost, Expired or
// Failed; some time after it has finished, it is deleted.
//
// +tender:firstRevision=10
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.spec) || has(self.spec)",message="spec cannot be removed"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester`
// +kubebuilder:printcolumn:name="Verdict",type=string,JSONPath=`.spec.policy.verdict`
// +kubebuilder:printcolumn:name="Published",type=string,JSONPath=`.status.timings.publishedAt`
// +kubebuilder:printcolumn:name="ComputeVM",type=string,JSONPath=`.status.computeVM`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type Bid struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which RFP is answered, and on what terms.
	// +optional
	Spec BidSpec `json:"spec,omitzero"`

	// Status says how far the bid has come, and why.
	// +optional
	// +kubebuilder:default={phase: Deciding}
	Status BidStatus `json:"status,omitzero"`
}

// BidSpec says which RFP is answered, and on what terms. Once the Bid is
// published, only expiresAt and ttlSecondsAfterFinished still take effect.
type BidSpec struct {
	// RFP is the request for proposal that this Bid answers. It cannot change.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="rfp cannot change: make a new Bid"
	RFP RecordRef `json:"rfp"`

	// Requester is the DID of the RFP's author, who alone may accept. It cannot change.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="requester cannot change: make a new Bid"
	Requester string `json:"requester"`

	// PayloadNSID is the collection of the RFP's payload. Tender fills it in from the RFP.
	// +optional
	PayloadNSID string `json:"payloadNsid,omitempty"`

	// Offer is the price that is asked.
	Offer Offer `json:"offer"`

	// Provider names the Bidder that makes this bid. If no Bidder has that name
	// and the workspace has only one, that one makes it.
	Provider string `json:"provider"`

	// Policy holds the decision whether to bid.
	Policy Policy `json:"policy"`

	// ExpiresAt is the last moment for an accept: an RFC 3339 time with a zone,
	// such as 2030-01-31T12:00:00Z.
	ExpiresAt string `json:"expiresAt"`

	// TTLSecondsAfterFinished is how long the Bid is kept after
	// status.timings.finishedAt. With 0 it is deleted at once.
	// +optional
	// +kubebuilder:default=86400
	// +kubebuilder:validation:Minimum=0
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
}

// RecordRef names one version of an AT Protocol record.
type RecordRef struct {
	// URI is the record's address: at://DID/collection/key.
	URI string `json:"uri"`

	// CID is the hash of the record's content.
	CID string `json:"cid"`
}

// The kinds of offer.
const (
	OfferFree = "free"
	OfferX402 = "x402"
)

// Offer is the price that a Bid asks.
type Offer struct {
	// Kind is "free", or "x402" for a price on the terms of the Bidder's spec.pricing.x402.
	Kind string `json:"kind"`

	// Cost is the price of an x402 offer, as a whole number in the Bidder's currency.
	// +optional
	Cost int64 `json:"cost,omitempty"`
}

// The verdicts. They are read in any letter case.
const (
	VerdictAllow   = "allow"
	VerdictDeny    = "deny"
	VerdictPending = "pending"
)

// Policy holds the decision whether to bid.
type Policy struct {
	// Scope is the mode of the Bidder's scope when Tender made the decision.
	// +optional
	Scope string `json:"scope,omitempty"`

	// Attached lists the policies that the RFP itself sets for its bidders.
	// +optional
	Attached []RecordRef `json:"attached,omitempty"`

	// Verdict is "allow" to publish the bid, "deny" to fail it, and "pending" or
	// empty to wait for a decision.
	Verdict string `json:"verdict"`

	// Rule names the check that denied the bid.
	// +optional
	Rule string `json:"rule,omitempty"`

	// Message explains the verdict.
	// +optional
	Message string `json:"message,omitempty"`
}

// BidList is a list of Bids.
//
// +kubebuilder:object:root=true
type BidList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Bid `json:"items"`
}
