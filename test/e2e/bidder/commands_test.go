package bidder

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/internal/trade/inspect"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestAPersonHasTheLastWord(t *testing.T) {
	p := meet(t, func(spec *api.BidderSpec) { spec.Approval = api.ApprovalManual })
	approved, denied, patched := p.offer(t), p.offer(t), p.offer(t)
	yes, no := p.BidName(approved), p.BidName(denied)
	for _, rfp := range []market.Ref{approved, denied, patched} {
		bid := p.WaitReason(t, p.BidName(rfp), api.ConditionPublished, api.ReasonAwaitingVerdict)
		require.Equal(t, api.VerdictPending, bid.Spec.Policy.Verdict)
	}
	require.Empty(t, p.Account.Records(market.NSIDBid))
	require.Regexp(t, "Why: +waiting for a verdict", p.Tender(t, "bid", "describe", yes).Succeeds(t))

	result := p.Tender(t, "bid", "approve", "absent", yes)
	result.Fails(t, `no Bid "absent"`)
	require.Equal(t, yes+" approved\n", result.Stdout, "one bad name does not stop the rest")
	p.buyer.FirstBid(t, approved)
	p.WaitPhase(t, yes, api.PhasePublished)
	p.Tender(t, "bid", "deny", yes).Fails(t, "already published", "kubectl delete")

	require.JSONEq(t, `[{"name":"`+no+`","verdict":"deny","changed":true}]`, p.Tender(t, "bid", "deny", no, "-m", "closed", "-o", "json").Succeeds(t))
	require.Equal(t, "declined by approval: closed", p.WaitPhase(t, no, api.PhaseFailed).Status.Message)
	p.Tender(t, "bid", "approve", no).Fails(t, "already Failed")

	p.completes(t, p.BidName(patched), "bid", "approve")
	p.Patch(t, trading.Bid(p.BidName(patched), patched), `{"spec":{"policy":{"verdict":"allow"}}}`)
	p.buyer.FirstBid(t, patched)

	_, err := p.buyer.End(t.Context(), p.buyer.Award(t, approved))
	require.NoError(t, err)
	p.WaitBid(t, yes, "finished", (*api.Bid).Finished)
	described := p.Tender(t, "bid", "describe", yes).Succeeds(t)
	t.Log(described)
	require.Regexp(t, `(?s)Phase: +Won.*the requester ended the contract.*RFP seen.*Published.*Won.*Contract ended.*Finished.*Will be deleted`, described)
}

func TestCheckExplainsEachRuleAndWritesNothing(t *testing.T) {
	p := meet(t, func(spec *api.BidderSpec) {
		spec.Rules = []api.Rule{{Name: "size", Expression: "cpus <= 8", Message: "too large"}, {Name: "any", Expression: "true"}}
		spec.Capacity.CPUs = new(int64(12))
	})
	check := func(args ...string) (finding inspect.Finding, failed []string) {
		t.Helper()
		require.NoError(t, json.Unmarshal([]byte(p.Tender(t, append([]string{"bid", "check", "-o", "json"}, args...)...).Succeeds(t)), &finding))
		for _, step := range finding.Steps {
			if !step.Passed {
				failed = append(failed, step.Check)
			}
		}
		return finding, failed
	}
	writes := p.Account.Calls(localmarket.Writes...)

	good := p.buyer.Post(t)
	finding, failed := check(good.URI)
	require.Equal(t, api.RecordRef(good), finding.RFP)
	require.Equal(t, api.VerdictAllow, finding.Verdict)
	require.Empty(t, failed)

	large := p.buyer.Post(t, sized(16, "4G"))
	explained := p.Tender(t, "bid", "check", large.URI+"#"+large.CID).Succeeds(t)
	t.Log(explained)
	require.Regexp(t, `(?s)scope +pass.*rule size +FAIL +too large.*rule any +pass.*capacity +FAIL.*would not bid: it stops at rule size`, explained)
	require.Equal(t, 1, p.Account.Calls(localmarket.CreateSession), "only the provider has logged in")

	engine := &market.Policy{NSID: market.NSIDPolicyRemote, PolicyEngine: startEngine(t, p.buyer, "")}
	explained = p.Tender(t, "bid", "check", p.buyer.Post(t, requester.RFPOptions{Policy: engine}).URI).Succeeds(t)
	require.Contains(t, explained, "forbids it: not [2Jyou")
	require.Equal(t, 2, p.Account.Calls(localmarket.CreateSession))
	require.Equal(t, writes, p.Account.Calls(localmarket.Writes...))
	require.Empty(t, p.bids(t))

	p.edit(t, `{"suspend":true}`)
	finding, failed = check(p.buyer.Post(t, requester.RFPOptions{CreatedAt: time.Now().Add(-time.Hour)}).URI, "--bidder", trading.BidderName)
	require.Equal(t, api.VerdictDeny, finding.Verdict)
	require.Equal(t, []string{"bidder", "freshness"}, failed)

	p.Tender(t, "bid", "check", "nonsense").Fails(t, "name the RFP as at://")
	p.Tender(t, "bid", "check", good.URI, "--bidder", "absent").Fails(t, `no Bidder "absent"`)
	p.completes(t, trading.BidderName, "bid", "check", "--bidder")

	// The same check, as it runs when kcp is not on this machine.
	_, err := inspect.Check(t.Context(), p.Client, inspect.Question{RFP: good.URI})
	require.ErrorContains(t, err, "--egress-allow")
	_, err = inspect.Check(t.Context(), p.Client, inspect.Question{RFP: good.URI, Reach: inspect.Reach{EgressAllow: []string{"loopback"}}})
	require.NoError(t, err)
}

// completes waits until the shell is offered just one word, for completion offers none when kcp is slow.
func (p pair) completes(t *testing.T, word string, line ...string) {
	t.Helper()
	framework.Eventually(t, "completion offers "+word, func(context.Context) error {
		if offered := p.Tender(t, slices.Concat([]string{"__complete"}, line, []string{""})...).Succeeds(t); offered != word+"\n:4\n" {
			return fmt.Errorf("it offers %q", offered)
		}
		return nil
	})
}
