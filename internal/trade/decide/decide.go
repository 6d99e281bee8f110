// Package decide judges an RFP by a Bidder's rules. It reads the market and writes nothing.
package decide

import (
	"cmp"
	"context"
	"fmt"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
)

// The names of the checks. A policy's and a rule's are followed by a space and its own name.
const (
	CheckScope    = "scope"
	CheckPolicy   = "policy"
	CheckRule     = "rule"
	CheckCapacity = "capacity"
	CheckPrice    = "price"
	CheckApproval = "approval"
)

// Engine asks a remote policy engine, in the Bidder's name.
type Engine func(ctx context.Context, engine string, input market.EvaluatePolicyInput) (market.EvaluatePolicyOutput, error)

// Case is one RFP before one Bidder.
type Case struct {
	Bidder *api.Bidder
	// DID is the Bidder's account, and Program its compiled expressions.
	DID     string
	Program *Program
	RFP     *RFP
	Reader  Reader
	Engine  Engine
	// Thorough goes on after the first check that fails, to explain them all.
	Thorough bool
}

// Step is the result of one check.
type Step struct {
	Check  string `json:"check"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail"`
}

// Decision is what a Bid's spec gets, and the steps that led to it.
type Decision struct {
	Policy api.Policy `json:"policy"`
	Offer  api.Offer  `json:"offer"`
	Steps  []Step     `json:"steps"`
}

// check gives an error only for an outage, which says nothing of the RFP.
type check struct {
	name string
	run  func(context.Context) (passed bool, detail string, err error)
}

// Decide runs the checks in order. An error is an outage: no decision was made.
func (c Case) Decide(ctx context.Context) (Decision, error) {
	spec := c.Bidder.Spec
	d := Decision{
		Policy: api.Policy{Scope: string(spec.Scope.Mode), Verdict: api.VerdictAllow},
		Offer:  api.Offer{Kind: api.OfferFree},
	}
	checks := []check{{CheckScope, c.scope}}
	for _, ref := range c.RFP.AllPolicies() {
		d.Policy.Attached = append(d.Policy.Attached, api.RecordRef(ref))
		checks = append(checks, check{CheckPolicy + " " + policyName(ref), func(ctx context.Context) (bool, string, error) { return c.policy(ctx, ref) }})
	}
	for i, rule := range spec.Rules {
		checks = append(checks, check{CheckRule + " " + rule.Name, func(ctx context.Context) (bool, string, error) { return c.rule(ctx, i) }})
	}
	checks = append(checks,
		check{CheckCapacity, c.capacity},
		check{CheckPrice, func(ctx context.Context) (bool, string, error) { return c.price(ctx, &d.Offer) }})

	for _, check := range checks {
		passed, detail, err := check.run(ctx)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return Decision{}, fmt.Errorf("%s: %w", check.name, err)
		}
		step := Step{text.Message(check.name), passed, text.Message(detail)}
		d.Steps = append(d.Steps, step)
		if !passed && d.Policy.Verdict == api.VerdictAllow {
			d.Policy.Verdict, d.Policy.Rule, d.Policy.Message = api.VerdictDeny, step.Check, step.Detail
			if !c.Thorough {
				break
			}
		}
	}
	if spec.Approval == api.ApprovalManual && d.Policy.Verdict == api.VerdictAllow {
		d.Policy.Verdict = api.VerdictPending
		d.Steps = append(d.Steps, Step{CheckApproval, true, "a person has the last word"})
	}
	return d, nil
}

func (c Case) rule(ctx context.Context, i int) (bool, string, error) {
	rule := c.Bidder.Spec.Rules[i]
	holds, err := evaluate[bool](ctx, c.Program.rules[i], c.RFP)
	switch {
	case err != nil:
		return false, "it could not be evaluated: " + err.Error(), nil
	case holds:
		return true, rule.Expression, nil
	}
	// The requester reads this, so it does not give the expression away.
	return false, cmp.Or(rule.Message, "the rule does not hold"), nil
}

func (c Case) capacity(context.Context) (bool, string, error) {
	if err := Room(c.Bidder, c.RFP.Resources); err != nil {
		return false, err.Error(), nil
	}
	return true, fmt.Sprintf("there is room for %d CPUs and %s", c.RFP.Resources.CPUs, new(Bytes(c.RFP.Resources.MemoryBytes))), nil
}

func (c Case) price(ctx context.Context, offer *api.Offer) (bool, string, error) {
	x402 := c.Bidder.Spec.Pricing.X402
	if x402 == nil {
		return true, "free", nil
	}
	var cost int64
	var err error
	if x402.Cost != nil {
		cost = *x402.Cost
	} else if cost, err = evaluate[int64](ctx, c.Program.price, c.RFP); err != nil {
		return false, "it could not be worked out: " + err.Error(), nil
	}
	if cost < 0 {
		return false, fmt.Sprintf("it came out as %d", cost), nil
	}
	*offer = api.Offer{Kind: api.OfferX402, Cost: cost}
	return true, fmt.Sprintf("%d %s, %s", cost, x402.Currency, x402.Frequency), nil
}
