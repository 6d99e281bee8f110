package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

// The checks that come before a Bidder's own. An RFP that fails one leaves no Bid.
const (
	checkBidder    = "bidder"
	checkFreshness = "freshness"
)

// Question asks what a Bidder would decide.
type Question struct {
	// RFP is an at:// URI. Its CID may follow after a #.
	RFP string
	// Bidder may be empty in a workspace that has only one.
	Bidder string
	Reach
}

// Finding is what a Bidder would decide, and why. All its text is safe to print.
type Finding struct {
	Bidder string        `json:"bidder"`
	RFP    api.RecordRef `json:"rfp"`
	// Verdict is allow, deny or pending, and Rule the first check that failed.
	Verdict string        `json:"verdict"`
	Rule    string        `json:"rule,omitempty"`
	Offer   api.Offer     `json:"offer"`
	Steps   []decide.Step `json:"steps"`
}

// Check judges an RFP as a Bidder would, but through all of its rules. It writes nothing.
func Check(ctx context.Context, kube client.Reader, q Question) (*Finding, error) {
	ref, err := parseRFP(q.RFP)
	if err != nil {
		return nil, err
	}
	bidder, err := chooseBidder(ctx, kube, q.Bidder)
	if err != nil {
		return nil, err
	}
	finding, err := judge(ctx, kube, bidder, ref, q.Reach)
	if err != nil {
		return nil, q.advise(err)
	}
	return finding, nil
}

func parseRFP(arg string) (market.Ref, error) {
	uri, cid, pinned := strings.Cut(strings.TrimSpace(arg), "#")
	ref := market.Ref{URI: uri, CID: cid}
	_, collection, _, err := market.ParseURI(uri)
	switch {
	case err == nil && collection != market.NSIDRFP:
		err = fmt.Errorf("that is a %s record", collection)
	case err == nil && pinned:
		err = ref.Validate()
	}
	if err != nil {
		return ref, fmt.Errorf("name the RFP as at://DID/%s/KEY, with #CID if you like: %w", market.NSIDRFP, cleaned(err))
	}
	return ref, nil
}

func chooseBidder(ctx context.Context, kube client.Reader, name string) (*api.Bidder, error) {
	if name == "" {
		switch names, err := Names(ctx, kube, "Bidder"); {
		case err != nil:
			return nil, err
		case len(names) == 0:
			return nil, errors.New("this workspace has no Bidder: create one")
		case len(names) > 1:
			return nil, fmt.Errorf("choose a Bidder with --bidder: %s", text.Message(strings.Join(names, ", ")))
		default:
			name = names[0]
		}
	}
	var bidder api.Bidder
	return &bidder, get(ctx, kube, "Bidder", name, &bidder)
}

func judge(ctx context.Context, kube client.Reader, bidder *api.Bidder, ref market.Ref, reach Reach) (*Finding, error) {
	program, err := decide.Compile(bidder.Spec)
	if err != nil {
		return nil, fmt.Errorf("mend Bidder %q first: %w", bidder.Name, err)
	}
	net, err := reach.network(bidder)
	if err != nil {
		return nil, err
	}
	did, err := didOf(ctx, net, bidder)
	if err != nil {
		return nil, fmt.Errorf("finding the Bidder's account: %w", err)
	}
	rfp, err := readRFP(ctx, net, ref)
	if err != nil {
		return nil, fmt.Errorf("reading the RFP: %w", err)
	}
	decision, err := decide.Case{
		Bidder: bidder, DID: did, Program: program, RFP: rfp, Reader: net, Engine: engineOf(ctx, kube, net, bidder, reach), Thorough: true,
	}.Decide(ctx)
	if err != nil {
		return nil, fmt.Errorf("no decision can be made just now: %w", err)
	}

	finding := &Finding{
		Bidder: bidder.Name, RFP: api.RecordRef(rfp.Record.Ref()), Verdict: decision.Policy.Verdict, Offer: decision.Offer,
		Steps: append([]decide.Step{standing(bidder), freshness(rfp, time.Now())}, decision.Steps...),
	}
	for _, step := range finding.Steps {
		if !step.Passed {
			finding.Verdict, finding.Rule = api.VerdictDeny, step.Check
			break
		}
	}
	return finding, nil
}

func didOf(ctx context.Context, net *network.Network, bidder *api.Bidder) (string, error) {
	identifier := trade.Identifier(bidder)
	if strings.HasPrefix(identifier, "did:") {
		return identifier, nil
	}
	identity, err := net.ResolveIdentifier(ctx, identifier)
	if err != nil {
		return "", err
	}
	return identity.DID, nil
}

func readRFP(ctx context.Context, net *network.Network, ref market.Ref) (*decide.RFP, error) {
	if ref.CID == "" {
		current, err := net.Get(ctx, ref.Repo(), ref.Collection(), ref.RKey())
		if err != nil {
			return nil, err
		}
		ref = current.Ref()
	}
	return decide.LoadRFP(ctx, net, ref)
}

// engineOf logs in only when an engine is first asked: logins are scarce, and nothing else needs the Secret.
func engineOf(ctx context.Context, kube client.Reader, net *network.Network, bidder *api.Bidder, reach Reach) decide.Engine {
	logIn := sync.OnceValues(func() (*network.Session, error) {
		if err := reach.mayLogIn(bidder); err != nil {
			return nil, err
		}
		var secret corev1.Secret
		if err := kube.Get(ctx, trade.SecretOf(bidder).Key(), &secret); err != nil {
			return nil, err
		}
		return net.Login(ctx, "", trade.Identifier(bidder), trade.Password(bidder, &secret))
	})
	return func(ctx context.Context, engine string, input market.EvaluatePolicyInput) (market.EvaluatePolicyOutput, error) {
		session, err := logIn()
		if err != nil {
			// Flattened, so that a login which fails here is not taken for the policy's own no.
			return market.EvaluatePolicyOutput{}, fmt.Errorf("asking its engine needs a login with the Bidder's Secret: %w", cleaned(err))
		}
		return session.EvaluatePolicy(ctx, engine, input)
	}
}

func standing(bidder *api.Bidder) decide.Step {
	if bidder.Spec.Suspend {
		return decide.Step{Check: checkBidder, Detail: "it is suspended: unset spec.suspend"}
	}
	if cause := trade.NotReady(bidder); cause != nil {
		return decide.Step{Check: checkBidder, Detail: cause.Message}
	}
	return decide.Step{Check: checkBidder, Passed: true, Detail: "it is ready"}
}

func freshness(rfp *decide.RFP, now time.Time) decide.Step {
	step := decide.Step{Check: checkFreshness, Passed: !rfp.IsStale(now)}
	switch age, known := rfp.Record.Age(now); {
	case !known:
		step.Detail = "the RFP has no date"
	case age < -time.Second:
		step.Detail = fmt.Sprintf("the RFP is dated %s ahead", age.Abs().Round(time.Second))
	default:
		step.Detail = fmt.Sprintf("the RFP is %s old", age.Abs().Round(time.Second))
	}
	if !step.Passed {
		step.Detail += fmt.Sprintf(", and stale past %s", decide.Freshness)
	}
	return step
}

// Write prints the finding for people, in tab-separated cells.
func (f *Finding) Write(w io.Writer) {
	fmt.Fprintln(w, "CHECK\tRESULT\tDETAIL")
	for _, step := range f.Steps {
		result := "FAIL"
		if step.Passed {
			result = "pass"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", step.Check, result, step.Detail)
	}
	switch f.Verdict {
	case api.VerdictAllow:
		fmt.Fprintf(w, "\nBidder %s would bid.\n", f.Bidder)
	case api.VerdictPending:
		fmt.Fprintf(w, "\nBidder %s would wait for `tender bid approve`.\n", f.Bidder)
	default:
		fmt.Fprintf(w, "\nBidder %s would not bid: it stops at %s.\n", f.Bidder, f.Rule)
	}
}
