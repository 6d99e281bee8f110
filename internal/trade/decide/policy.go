package decide

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/kcp-tender/tender/internal/market"
)

// The limits on following a requester's vouches, each step of which costs requests.
const (
	maxVouchDepth    = 3
	maxVouchAccounts = 25
)

func policyName(ref market.Ref) string {
	collection := ref.Collection()
	return collection[strings.LastIndex(collection, ".")+1:]
}

// policy judges one of the RFP's own policies. One that cannot be understood fails.
func (c Case) policy(ctx context.Context, ref market.Ref) (bool, string, error) {
	var policy market.Policy
	err := ref.Validate()
	if err == nil {
		var record *market.Record
		if record, err = c.Reader.Fetch(ctx, ref); err == nil {
			err = record.Decode(&policy)
		}
	}
	if err != nil {
		return unevaluated(err)
	}

	root := cmp.Or(policy.RequesterDID, c.RFP.Record.Repo())
	switch {
	case policy.PolicyEngine != "":
		return c.askEngine(ctx, policy.PolicyEngine, root, ref)
	case policy.NSID != market.NSIDPolicyOnlyMe && policy.NSID != market.NSIDPolicyDirectNetwork:
		return false, "this kind of policy cannot be evaluated", nil
	case slices.Contains(c.selves(), root):
		return true, "the requester is the Bidder or its operator", nil
	case policy.NSID == market.NSIDPolicyOnlyMe:
		return false, "only the requester's own bidders may bid", nil
	}
	return c.inNetwork(ctx, root, policy)
}

func unevaluated(err error) (bool, string, error) {
	if market.IsPermanent(err) {
		return false, "it cannot be evaluated: " + err.Error(), nil
	}
	return false, "", err
}

func (c Case) askEngine(ctx context.Context, engine, root string, ref market.Ref) (bool, string, error) {
	verdict, err := c.Engine(ctx, engine, market.EvaluatePolicyInput{
		SubjectDID: c.DID, RootRequesterDID: root, CounterpartyDID: c.RFP.Record.Repo(), PolicyRef: ref,
	})
	if err != nil {
		return unevaluated(err)
	}
	if verdict.Allow {
		return true, engine + " allows it", nil
	}
	detail := engine + " forbids it"
	if len(verdict.Violations) > 0 {
		detail += ": " + verdict.Violations[0].Message
	}
	return false, detail, nil
}

// inNetwork follows vouches outward from root, breadth first, until one names the Bidder or its operator.
func (c Case) inNetwork(ctx context.Context, root string, policy market.Policy) (bool, string, error) {
	collection := cmp.Or(policy.VouchNSID, market.NSIDVouch)
	if _, err := syntax.ParseNSID(collection); err != nil {
		return false, "it cannot be evaluated: its vouchNsid is not an NSID", nil
	}
	depth := int64(1)
	if policy.MaxDepth != nil {
		depth = min(*policy.MaxDepth, maxVouchDepth)
	}
	seen, circle := []string{root}, []string{root}
	for step := int64(1); step <= depth; step++ {
		for _, voucher := range circle {
			for _, self := range c.selves() {
				if vouches, err := c.vouches(ctx, voucher, collection, self); err != nil || vouches {
					return vouches, fmt.Sprintf("%s vouches for %s", voucher, self), err
				}
			}
		}
		if step == depth {
			break
		}
		inner := len(seen)
		for _, voucher := range circle {
			page, err := c.Reader.List(ctx, voucher, collection, "")
			if err != nil && !market.IsPermanent(err) {
				return false, "", err
			}
			for _, record := range page.Records {
				if len(seen) < maxVouchAccounts && !slices.Contains(seen, record.RKey()) && isVouch(record) {
					seen = append(seen, record.RKey())
				}
			}
		}
		circle = seen[inner:]
	}
	return false, "no vouch leads from the requester to the Bidder or its operator", nil
}
