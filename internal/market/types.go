package market

import (
	"encoding/json"
	"fmt"
	"slices"
)

// RFP is a request for proposal.
type RFP struct {
	Payload   Ref    `json:"payload"`
	SubmitBid string `json:"submitBid,omitempty"`
	Policy    *Ref   `json:"policy,omitempty"`
	Policies  []Ref  `json:"policies,omitempty"`
	Domain    string `json:"domain,omitempty"`
	CreatedAt string `json:"createdAt,omitempty"`
}

// MaxPolicies bounds the policies of an RFP, each of which costs a fetch.
const MaxPolicies = 8

// AllPolicies returns the RFP's policies in either spelling, each once.
func (r RFP) AllPolicies() []Ref {
	var all []Ref
	if r.Policy != nil {
		all = append(all, *r.Policy)
	}
	for _, policy := range r.Policies {
		if !slices.Contains(all, policy) {
			all = append(all, policy)
		}
	}
	return all
}

// Bid answers an RFP. Its payload is its terms.
type Bid struct {
	RFP          Ref    `json:"rfp"`
	Payload      Ref    `json:"payload"`
	Config       *Ref   `json:"config,omitempty"`
	SubmitAccept string `json:"submitAccept,omitempty"`
	CreatedAt    string `json:"createdAt,omitempty"`
	// BidUID, here and in other records, is the UID of the Bid object that Tender wrote it for.
	BidUID string `json:"bidUid,omitempty"`
}

// FreeTerms are the terms of a bid that costs nothing.
type FreeTerms struct {
	Reason    string `json:"reason"`
	Cost      int64  `json:"cost"`
	CreatedAt string `json:"createdAt,omitempty"`
	BidUID    string `json:"bidUid,omitempty"`
}

// X402Terms are the terms of a paid bid.
type X402Terms struct {
	Cost      Cost   `json:"cost"`
	Currency  string `json:"currency"`
	Frequency string `json:"frequency"`
	Prepay    bool   `json:"prepay"`
	URL       string `json:"url"`
	CreatedAt string `json:"createdAt,omitempty"`
	BidUID    string `json:"bidUid,omitempty"`
}

// Cost is a decimal amount. Records cannot hold fractions as numbers, so a
// whole amount is written as a number and any other as a string.
type Cost string

// MarshalJSON writes a number where it can.
func (c Cost) MarshalJSON() ([]byte, error) {
	const safeDigits = 15
	var whole uint64
	if len(c) <= safeDigits && c != "null" && json.Unmarshal([]byte(c), &whole) == nil {
		return json.Marshal(whole)
	}
	return json.Marshal(string(c))
}

// UnmarshalJSON reads a string, or keeps the text of any other value.
func (c *Cost) UnmarshalJSON(raw []byte) error {
	if json.Unmarshal(raw, (*string)(c)) != nil {
		*c = Cost(raw)
	}
	return nil
}

// Accept names the bid that won an RFP. Its payload is the proof of payment.
type Accept struct {
	RFP         Ref    `json:"rfp"`
	Bid         Ref    `json:"bid"`
	Payload     *Ref   `json:"payload,omitempty"`
	SubmitEvent string `json:"submitEvent,omitempty"`
	CreatedAt   string `json:"createdAt,omitempty"`
}

// X402Accept is a requester's promise to pay for a bid. Its payload is the bid's terms.
type X402Accept struct {
	Bid       Ref    `json:"bid"`
	Payload   *Ref   `json:"payload,omitempty"`
	CreatedAt string `json:"createdAt,omitempty"`
}

// X402Receipt is the proof that an X402Accept was paid.
type X402Receipt struct {
	Accept Ref `json:"accept"`
	// Proof is the RemoteProof over the X402Accept.
	Proof     string `json:"cid,omitempty"`
	CreatedAt string `json:"createdAt,omitempty"`
}

// Receipt is the winner's confirmation of an accept: the contract.
type Receipt struct {
	RFP    Ref `json:"rfp"`
	Bid    Ref `json:"bid"`
	Accept Ref `json:"accept"`
	// Proof is the RemoteProof over the accept.
	Proof       string `json:"cid,omitempty"`
	Payload     *Ref   `json:"payload,omitempty"`
	SubmitEvent string `json:"submitEvent,omitempty"`
	CreatedAt   string `json:"createdAt,omitempty"`
	BidUID      string `json:"bidUid,omitempty"`
}

// Event is something that happened under a contract. Its kind is its payload's collection.
type Event struct {
	Receipt   Ref    `json:"receipt"`
	Payload   Ref    `json:"payload"`
	CreatedAt string `json:"createdAt,omitempty"`
	BidUID    string `json:"bidUid,omitempty"`
}

// Offering tells requesters where a bidder takes RFPs, and for which payloads.
type Offering struct {
	EndpointURL string   `json:"endpointUrl"`
	AppliesTo   []string `json:"appliesTo"`
	CreatedAt   string   `json:"createdAt"`
	RefreshedAt string   `json:"refreshedAt,omitempty"`
}

// The services of a BadgeBlueKeys record that ties a participant (Challenge) to its operator (KeyID).
const (
	BidderAssociate    = "bidder_associate"
	RequesterAssociate = "requester_associate"
)

// BadgeBlueKeys delegates from an account (Challenge) to a key or to another account (KeyID).
type BadgeBlueKeys struct {
	KeyID     string `json:"keyId"`
	Challenge string `json:"challenge"`
	Name      string `json:"name,omitempty"`
	Service   string `json:"service,omitempty"`
	CreatedAt string `json:"createdAt"`
}

// Policy limits who may bid on an RFP. All kinds of policy decode into it.
type Policy struct {
	// NSID is the kind of policy: one of the NSIDPolicy constants, or a collection unknown to us.
	NSID         string `json:"-"`
	RequesterDID string `json:"requesterDid,omitempty"`
	VouchNSID    string `json:"vouchNsid,omitempty"`
	MaxDepth     *int64 `json:"maxDepth,omitempty"`
	// PolicyEngine is the service that decides, whatever the kind.
	PolicyEngine string `json:"policyEngine,omitempty"`
	CreatedAt    string `json:"createdAt,omitempty"`
}

// Collection implements Typed. It is empty, and so matches any record, until NSID is set.
func (p Policy) Collection() string { return p.NSID }

// Vouch is its author's opinion of the DID that is its record key.
type Vouch struct {
	Kind      string `json:"kind,omitempty"`
	CreatedAt string `json:"createdAt,omitempty"`
}

// Vouches reports whether the opinion is a good one.
func (v Vouch) Vouches() bool { return v.Kind != "denounce" }

// Collection implements Typed.
func (RFP) Collection() string { return NSIDRFP }

// Collection implements Typed.
func (Bid) Collection() string { return NSIDBid }

// Collection implements Typed.
func (FreeTerms) Collection() string { return NSIDFreeTerms }

// Collection implements Typed.
func (X402Terms) Collection() string { return NSIDX402Terms }

// Collection implements Typed.
func (Accept) Collection() string { return NSIDAccept }

// Collection implements Typed.
func (X402Accept) Collection() string { return NSIDX402Accept }

// Collection implements Typed.
func (X402Receipt) Collection() string { return NSIDX402Receipt }

// Collection implements Typed.
func (Receipt) Collection() string { return NSIDReceipt }

// Collection implements Typed.
func (Event) Collection() string { return NSIDEvent }

// Collection implements Typed.
func (Offering) Collection() string { return NSIDOffering }

// Collection implements Typed.
func (BadgeBlueKeys) Collection() string { return NSIDBadgeBlueKeys }

// Collection implements Typed.
func (Vouch) Collection() string { return NSIDVouch }

func (r RFP) validate() error {
	if len(r.Policies) > MaxPolicies {
		return fmt.Errorf("it has %d policies; the limit is %d", len(r.Policies), MaxPolicies)
	}
	return needs(field{"payload", r.Payload})
}

func (b Bid) validate() error         { return needs(field{"rfp", b.RFP}, field{"payload", b.Payload}) }
func (a Accept) validate() error      { return needs(field{"rfp", a.RFP}, field{"bid", a.Bid}) }
func (a X402Accept) validate() error  { return needs(field{"bid", a.Bid}) }
func (r X402Receipt) validate() error { return needs(field{"accept", r.Accept}) }

func (r Receipt) validate() error {
	return needs(field{"rfp", r.RFP}, field{"bid", r.Bid}, field{"accept", r.Accept})
}

func (e Event) validate() error {
	return needs(field{"receipt", e.Receipt}, field{"payload", e.Payload})
}

type field struct {
	name string
	ref  Ref
}

func needs(fields ...field) error {
	for _, f := range fields {
		if f.ref == (Ref{}) {
			return fmt.Errorf("it has no %s", f.name)
		}
		if err := f.ref.Validate(); err != nil {
			return fmt.Errorf("its %s: %w", f.name, err)
		}
	}
	return nil
}
