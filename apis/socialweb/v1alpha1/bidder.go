package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Bidder is a tenant's presence on the compute market: an AT Protocol account,
// and the rules by which it answers requests for proposal (RFPs).
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="DID",type=string,JSONPath=`.status.did`
// +kubebuilder:printcolumn:name="Open",type=integer,JSONPath=`.status.openBids`
// +kubebuilder:printcolumn:name="Wins",type=integer,JSONPath=`.status.wins`
// +kubebuilder:printcolumn:name="Contracts",type=integer,JSONPath=`.status.inUse.contracts`
// +kubebuilder:printcolumn:name="CPUs",type=integer,JSONPath=`.status.inUse.cpus`
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.status.inUse.memory`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Bidder struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds the account and the rules.
	Spec BidderSpec `json:"spec"`

	// Status says whether the Bidder can trade, and how much it does.
	// +optional
	Status BidderStatus `json:"status,omitzero"`
}

// BidderSpec holds a Bidder's account and rules. An RFP is judged by scope, then
// by its own policies, then by rules, capacity and approval.
type BidderSpec struct {
	// Account is the AT Protocol account in whose repository the bids are written.
	Account Account `json:"account"`

	// Suspend takes the Bidder's offering off the market, and declines every RFP.
	// Bids that exist or are made by hand go on.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Operator is the DID of whoever runs this Bidder. An RFP's own policies are
	// judged against it. By default it is the account itself.
	// +optional
	Operator DID `json:"operator,omitempty"`

	// Scope says whose RFPs are answered.
	// +optional
	// +kubebuilder:default={}
	Scope Scope `json:"scope,omitzero"`

	// Rules must all hold for an RFP to be answered.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Rules []Rule `json:"rules,omitempty"`

	// Capacity limits what the running contracts may take together.
	// +optional
	// +kubebuilder:default={}
	Capacity Capacity `json:"capacity,omitzero"`

	// Approval is Automatic, or Manual to hold each Bid until a person sets its verdict.
	// +optional
	// +kubebuilder:default=Automatic
	Approval Approval `json:"approval,omitempty"`

	// Pricing says what is asked for a machine. Without it, bids are free.
	// +optional
	Pricing Pricing `json:"pricing,omitzero"`

	// BidLifetime is how long a Bid that Tender makes waits for an accept.
	// +optional
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	BidLifetime *metav1.Duration `json:"bidLifetime,omitempty"`

	// BidTTLSeconds is the ttlSecondsAfterFinished of the Bids that Tender makes.
	// Those that it declines are kept for ten minutes at most.
	// +optional
	// +kubebuilder:default=86400
	// +kubebuilder:validation:Minimum=0
	BidTTLSeconds *int32 `json:"bidTTLSeconds,omitempty"`

	// MaxContractDuration ends each contract this long after its accept. Without it there is no limit.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	MaxContractDuration *metav1.Duration `json:"maxContractDuration,omitempty"`

	// UnconfirmedWinTimeout ends a contract whose receipt the requester never
	// collected this long after its accept, since that requester will not end it.
	// +optional
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	UnconfirmedWinTimeout *metav1.Duration `json:"unconfirmedWinTimeout,omitempty"`
}

// DID is a decentralized identifier, such as did:plc:ewvi7nxzyoun6zhxrhs64oiz.
// +kubebuilder:validation:MaxLength=256
// +kubebuilder:validation:Pattern=`^did:[a-z]+:[a-zA-Z0-9._:%-]*[a-zA-Z0-9._-]$`
type DID string

// Account is an AT Protocol account.
type Account struct {
	// Identifier is the account's handle or DID.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Identifier string `json:"identifier"`

	// PasswordSecretRef names the Secret that holds an app password of the account.
	PasswordSecretRef SecretKeyRef `json:"passwordSecretRef"`
}

// SecretKeyRef names one entry of a Secret in the same workspace.
type SecretKeyRef struct {
	// Namespace is the Secret's namespace.
	// +optional
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`

	// Name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Key is the entry that holds the password.
	// +optional
	// +kubebuilder:default=password
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`
}

// ScopeMode is a circle of requesters.
// +kubebuilder:validation:Enum=OnlyMe;Listed;Vouched;Everyone
type ScopeMode string

// The circles, each of which takes in the ones before it.
const (
	ScopeOnlyMe   ScopeMode = "OnlyMe"
	ScopeListed   ScopeMode = "Listed"
	ScopeVouched  ScopeMode = "Vouched"
	ScopeEveryone ScopeMode = "Everyone"
)

// Scope says whose RFPs a Bidder answers.
// +kubebuilder:validation:XValidation:rule="!has(self.allow) || size(self.allow) == 0 || self.mode != 'OnlyMe'",message="allow has no effect in mode OnlyMe: set mode to Listed"
type Scope struct {
	// Mode is OnlyMe (the account and its operator), Listed (also the DIDs in allow),
	// Vouched (also those that the account or its operator vouches for) or Everyone.
	// +optional
	// +kubebuilder:default=OnlyMe
	Mode ScopeMode `json:"mode,omitempty"`

	// Allow lists requesters to answer.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	Allow []DID `json:"allow,omitempty"`

	// Deny lists requesters never to answer, whatever the mode.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	Deny []DID `json:"deny,omitempty"`
}

// Rule is one condition for bidding.
type Rule struct {
	// Name identifies the rule in a declined Bid.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Expression is CEL that must give true. It sees requester (a DID), cpus (an
	// integer), memory and disk (bytes), role, network, country and region, and the
	// constants KiB, MiB, GiB and TiB. For example: cpus <= 8 && memory <= 16 * GiB.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Expression string `json:"expression"`

	// Message is what the requester is told when the rule declines its RFP.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Message string `json:"message,omitempty"`
}

// Capacity limits what a Bidder's running contracts may take together.
type Capacity struct {
	// Contracts is how many may run at once.
	// +optional
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000
	Contracts *int32 `json:"contracts,omitempty"`

	// CPUs limits the sum of their CPUs. Without it there is no limit.
	// +optional
	// +kubebuilder:validation:Minimum=0
	CPUs *int64 `json:"cpus,omitempty"`

	// Memory limits the sum of their memory, such as 64Gi. Without it there is no limit.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[kMGTPE])?$`
	Memory *resource.Quantity `json:"memory,omitempty"`
}

// Approval says who gives the last word on a bid.
// +kubebuilder:validation:Enum=Automatic;Manual
type Approval string

// The kinds of approval.
const (
	ApprovalAutomatic Approval = "Automatic"
	ApprovalManual    Approval = "Manual"
)

// Pricing says what a Bidder asks for a machine.
type Pricing struct {
	// X402 asks for payment through the tenant's own x402 payment service.
	// +optional
	X402 *X402Pricing `json:"x402,omitempty"`
}

// X402Pricing holds the terms of paid bids.
// +kubebuilder:validation:XValidation:rule="has(self.cost) != has(self.costExpression)",message="set either cost or costExpression"
type X402Pricing struct {
	// Cost is a fixed price, as a whole number in the currency.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Cost *int64 `json:"cost,omitempty"`

	// CostExpression is CEL that gives the price as an integer. It sees what a rule sees.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	CostExpression string `json:"costExpression,omitempty"`

	// Currency is the unit of the price, such as USDC.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Currency string `json:"currency"`

	// Frequency is how often the price is due, such as hourly.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Frequency string `json:"frequency"`

	// Prepay says that each period is paid before it starts.
	// +optional
	Prepay bool `json:"prepay,omitempty"`

	// URL is the address of the payment service, which writes the proofs of payment. Tender never calls it.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://\S+$`
	URL string `json:"url"`
}

// BidderList is a list of Bidders.
//
// +kubebuilder:object:root=true
type BidderList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Bidder `json:"items"`
}
