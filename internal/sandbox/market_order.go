package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/printer"
)

const (
	// MaxRFPs is the most RFPs in one Order.
	MaxRFPs   = 500
	maxWindow = 5 * time.Minute
	// openFor is how long the requester waits for an RFP's first bid.
	openFor = time.Hour

	rfpRoute = "/market/rfps"
)

// An Order asks the sandbox's requester to post RFPs.
type Order struct {
	Count int `json:"count"`
	// ByHand has the requester tell no Bidder, and accept the first bid as it arrives.
	ByHand bool `json:"byHand"`
	// Window is how long bids are collected once the Bidders have been told.
	Window time.Duration `json:"window"`
	CPUs   int64         `json:"cpus"`
	Memory string        `json:"memory"`
}

func (o Order) vm() market.VM { return market.VM{CPUs: o.CPUs, Mem: o.Memory} }

func (o Order) validate() error {
	switch {
	case o.Count < 1 || o.Count > MaxRFPs:
		return fmt.Errorf("--count must be between 1 and %d", MaxRFPs)
	case o.Window < 0 || o.Window > maxWindow:
		return fmt.Errorf("--window must be between 0s and %s", maxWindow)
	case o.CPUs < 1 || o.CPUs > market.MaxCPUs:
		return fmt.Errorf("--cpus must be between 1 and %d", market.MaxCPUs)
	}
	if _, err := market.ParseSize(o.Memory); err != nil {
		return fmt.Errorf("--memory: %w", err)
	}
	return nil
}

// An Outcome is how far one RFP has come.
type Outcome struct {
	RFP socialweb.RecordRef `json:"rfp"`
	// Bids counts the bids that arrived within the window.
	Bids int `json:"bids"`
	// Winner is the tenant who has the contract, if any has yet.
	Winner string `json:"winner,omitempty"`
	// Notes say who did not bid or win, and why.
	Notes []string `json:"notes,omitempty"`
}

// Outcomes answer an Order.
type Outcomes []Outcome

// PostRFPs has the sandbox that runs in dir carry out an order. Unless that is ByHand, it returns when every window has closed.
func PostRFPs(ctx context.Context, dir string, order Order) (Outcomes, error) {
	if err := order.validate(); err != nil {
		return nil, err
	}
	return call[Outcomes](ctx, dir, rfpRoute, order)
}

// PrintTable writes one row of tab-separated cells for each RFP.
func (outcomes Outcomes) PrintTable(w io.Writer) {
	fmt.Fprintln(w, "RFP\tBIDS\tWINNER\tNOTES")
	for _, o := range outcomes {
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\n", o.RFP.URI, o.Bids, cmp.Or(o.Winner, "<none>"), strings.Join(o.Notes, "; "))
	}
}

// PrintBids writes a Bid for each RFP, as a stream that kubectl reads. The default format is YAML.
func (outcomes Outcomes) PrintBids(w io.Writer, format printer.Format) error {
	format = cmp.Or(format, printer.YAML)
	for i, o := range outcomes {
		if i > 0 && format == printer.YAML {
			fmt.Fprintln(w, "---")
		}
		if err := format.Print(w, bidByHand(market.Ref(o.RFP), openFor), nil); err != nil {
			return err
		}
	}
	return nil
}

// bidByHand is the Bid that a tenant would write for an RFP.
func bidByHand(rfp market.Ref, lifetime time.Duration) *socialweb.Bid {
	return &socialweb.Bid{
		TypeMeta:   metav1.TypeMeta{APIVersion: socialweb.GroupVersion.String(), Kind: "Bid"},
		ObjectMeta: metav1.ObjectMeta{Name: "by-hand-" + rfp.RKey()},
		Spec: socialweb.BidSpec{
			RFP:       socialweb.RecordRef(rfp),
			Requester: rfp.Repo(),
			Provider:  bidderName,
			Offer:     socialweb.Offer{Kind: socialweb.OfferFree},
			Policy:    socialweb.Policy{Verdict: socialweb.VerdictAllow},
			ExpiresAt: time.Now().Add(lifetime).UTC().Format(time.RFC3339),
		},
	}
}
