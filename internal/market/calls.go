package market

import "encoding/json"

// SubmitRFPInput is the body of submitRfp.
type SubmitRFPInput struct {
	RFPURI string `json:"rfpUri"`
	RFPCID string `json:"rfpCid"`
}

// Ref names the RFP.
func (in SubmitRFPInput) Ref() Ref { return Ref{in.RFPURI, in.RFPCID} }

// SubmitRFPOutput answers submitRfp. A decline is OK false, with an Error.
type SubmitRFPOutput struct {
	OK         bool        `json:"ok"`
	BidURI     string      `json:"bidUri,omitempty"`
	BidCID     string      `json:"bidCid,omitempty"`
	Error      string      `json:"error,omitempty"`
	Violations []Violation `json:"violations,omitempty"`
}

// SubmitAcceptInput is the body of submitAccept.
type SubmitAcceptInput struct {
	AcceptURI string `json:"acceptUri"`
	AcceptCID string `json:"acceptCid"`
}

// Ref names the accept.
func (in SubmitAcceptInput) Ref() Ref { return Ref{in.AcceptURI, in.AcceptCID} }

// SubmitAcceptOutput answers submitAccept with the receipt, whose record key is ID.
type SubmitAcceptOutput struct {
	ID          string `json:"id"`
	URI         string `json:"uri"`
	CID         string `json:"cid"`
	SubmitEvent string `json:"submitEvent,omitempty"`
}

// SubmitRecordInput is the body of submitBid and of submitEvent.
type SubmitRecordInput struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
	// Record is the caller's copy. That of an event may lack its signatures: fetch the event instead.
	Record json.RawMessage `json:"record,omitempty"`
}

// Ref names the bid or the event.
func (in SubmitRecordInput) Ref() Ref { return Ref{in.URI, in.CID} }

// SubmitRecordOutput answers submitBid and submitEvent.
type SubmitRecordOutput struct {
	OK bool `json:"ok"`
}

// EvaluatePolicyInput is the body of evaluatePolicy.
type EvaluatePolicyInput struct {
	SubjectDID       string `json:"subjectDid"`
	RootRequesterDID string `json:"rootRequesterDid"`
	CounterpartyDID  string `json:"counterpartyDid"`
	PolicyRef        Ref    `json:"policyRef"`
}

// EvaluatePolicyOutput is a policy engine's verdict.
type EvaluatePolicyOutput struct {
	Allow      bool        `json:"allow"`
	Violations []Violation `json:"violations,omitempty"`
}

// Violation is one reason why a policy or a rule said no.
type Violation struct {
	Message  string `json:"msg"`
	PolicyID string `json:"policyId,omitempty"`
}

// UnmarshalJSON reads a policyId that is a string or a reference.
func (v *Violation) UnmarshalJSON(raw []byte) error {
	var wire struct {
		Message  string          `json:"msg"`
		PolicyID json.RawMessage `json:"policyId"`
	}
	if err := json.Unmarshal(raw, &wire); err != nil {
		return err
	}
	var policy Ref
	if json.Unmarshal(wire.PolicyID, &policy) != nil {
		_ = json.Unmarshal(wire.PolicyID, &policy.URI) // Any other form names no policy.
	}
	*v = Violation{wire.Message, policy.URI}
	return nil
}
