package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
)

// Description is one Bid's story. All its text is safe to print.
type Description struct {
	Name  string       `json:"name"`
	Phase api.BidPhase `json:"phase"`
	// Why says why the Bid is in its phase, and what it waits for.
	Why        string      `json:"why"`
	Bidder     string      `json:"bidder"`
	Requester  string      `json:"requester"`
	RFP        string      `json:"rfp"`
	Offer      string      `json:"offer"`
	Verdict    string      `json:"verdict"`
	ComputeVM  string      `json:"computeVM,omitempty"`
	Timeline   []Moment    `json:"timeline"`
	Conditions []Condition `json:"conditions,omitempty"`
}

// Moment is one step in a Bid's life.
type Moment struct {
	At     time.Time `json:"at"`
	Step   string    `json:"step"`
	Detail string    `json:"detail,omitempty"`
	// Planned steps have yet to happen.
	Planned bool `json:"planned,omitempty"`
}

// Condition is one of a Bid's conditions.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Describe tells the story of the named Bid.
func Describe(ctx context.Context, kube client.Reader, name string) (*Description, error) {
	bid, err := getBid(ctx, kube, name)
	if err != nil {
		return nil, err
	}
	return describe(bid), nil
}

// describe cleans every field: a Bid holds strangers' text, and anyone in the workspace may have written to it.
func describe(bid *api.Bid) *Description {
	spec, status, clean := bid.Spec, bid.Status, text.Message
	offer := spec.Offer.Kind
	if spec.Offer.Cost != 0 {
		offer = fmt.Sprintf("%s, cost %d", offer, spec.Offer.Cost)
	}
	d := &Description{
		Name: bid.Name, Phase: cmp.Or(status.Phase, api.PhaseDeciding), Why: text.Clean(why(bid), 2*text.MessageLimit),
		Bidder: clean(cmp.Or(status.ClaimedBy, spec.Provider)), Requester: clean(spec.Requester), RFP: clean(spec.RFP.URI),
		Offer: clean(offer), Verdict: clean(sentence(verdictOf(bid), spec.Policy.Rule, spec.Policy.Message)),
		ComputeVM: clean(status.ComputeVM), Timeline: timelineOf(bid),
	}
	for _, c := range status.Conditions {
		d.Conditions = append(d.Conditions, Condition{clean(c.Type), clean(string(c.Status)), clean(c.Reason), clean(c.Message)})
	}
	return d
}

// sentence joins the parts that are not empty.
func sentence(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

func why(bid *api.Bid) string {
	status := bid.Status
	switch {
	case bid.DeletionTimestamp != nil:
		return sentence("it is being deleted, and Tender is cleaning up on the market", status.LastError)
	case status.Phase == api.PhasePublished:
		return whyPublished(status.Submit)
	case status.Phase == api.PhaseWon:
		return whyWon(bid)
	case status.Phase.Final():
		return cmp.Or(status.Message, "its status gives no cause")
	}
	return cmp.Or(status.Message, "Tender has not looked at it yet; if that lasts, ask the provider whether it is running")
}

func whyPublished(submit *api.Delivery) string {
	switch {
	case submit == nil || submit.Endpoint == "":
		return "waiting for an accept; the RFP names no endpoint, so the requester must find the bid by itself"
	case submit.SubmittedAt != "":
		return "the requester has the bid, and has accepted none yet"
	case submit.Abandoned != "":
		return sentence("waiting for an accept, although the bid could not be delivered", submit.Abandoned, submit.LastError)
	}
	return sentence("the bid is still being delivered to the requester", submit.LastError)
}

func whyWon(bid *api.Bid) string {
	status := bid.Status
	confirmed := meta.FindStatusCondition(status.Conditions, api.ConditionConfirmed)
	switch {
	case bid.Finished():
		return sentence("the contract is over", status.Message)
	case status.Terminated != nil:
		return sentence("the contract is over, and its ComputeVM is not gone yet", status.Message)
	case status.LastError != "":
		return sentence("the requester accepted it, and Tender is retrying", status.LastError)
	case confirmed != nil && confirmed.Status == metav1.ConditionFalse:
		return confirmed.Message
	}
	return "the requester accepted it, and the contract is running"
}

// Write prints the description for people, in tab-separated cells.
func (d *Description) Write(w io.Writer) {
	for _, row := range [][2]string{
		{"Bid", d.Name}, {"Phase", string(d.Phase)}, {"Why", d.Why}, {"Bidder", d.Bidder}, {"Requester", d.Requester},
		{"RFP", d.RFP}, {"Offer", d.Offer}, {"Verdict", d.Verdict}, {"ComputeVM", d.ComputeVM},
	} {
		if row[1] != "" {
			fmt.Fprintf(w, "%s:\t%s\n", row[0], row[1])
		}
	}
	fmt.Fprintln(w, "\nTIME\tAFTER\tSTEP\tDETAIL")
	for _, m := range d.Timeline {
		after := m.At.Sub(d.Timeline[0].At).Round(time.Millisecond)
		if after >= time.Minute {
			after = after.Round(time.Second)
		}
		fmt.Fprintf(w, "%s\t+%s\t%s\t%s\n", m.At.UTC().Format(time.RFC3339), after, m.Step, m.Detail)
	}
	if len(d.Conditions) > 0 {
		fmt.Fprintln(w, "\nCONDITION\tSTATUS\tREASON\tMESSAGE")
	}
	for _, c := range d.Conditions {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", c.Type, c.Status, c.Reason, c.Message)
	}
}
