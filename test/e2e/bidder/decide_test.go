package bidder

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// onlyMe leaves the scope to its default.
func onlyMe(spec *api.BidderSpec) { spec.Scope = api.Scope{} }

func TestScope(t *testing.T) {
	p := meet(t, onlyMe)
	admitted := func(mode api.ScopeMode) {
		t.Helper()
		bid := p.WaitPhase(t, p.BidName(p.offer(t)), api.PhasePublished)
		require.Equal(t, api.Policy{Scope: string(mode), Verdict: api.VerdictAllow}, bid.Spec.Policy)
	}
	shutOut := func(why string) {
		t.Helper()
		bid, told := p.declined(t, p.buyer.Post(t), "scope")
		require.Equal(t, "scope filter declined", told)
		require.Contains(t, bid.Status.Message, why)
		require.Equal(t, api.ReasonScopeDenied, trading.Reason(bid.Status.Conditions, api.ConditionFailed))
	}
	vouch := func(kind string) {
		_, err := p.Account.Put(market.NSIDVouch, p.buyer.DID(), map[string]string{"$type": market.NSIDVouch, "kind": kind})
		require.NoError(t, err)
	}

	shutOut("only the Bidder and its operator")
	p.edit(t, `{"operator":%q}`, p.buyer.DID())
	admitted(api.ScopeOnlyMe)

	p.edit(t, `{"operator":null,"scope":{"mode":"Listed"}}`)
	shutOut("not listed")
	p.edit(t, `{"scope":{"allow":[%q]}}`, p.buyer.DID())
	admitted(api.ScopeListed)

	p.edit(t, `{"scope":{"mode":"Vouched","allow":null}}`)
	shutOut("nor vouched for")
	vouch("vouch")
	admitted(api.ScopeVouched)
	vouch("denounce")
	shutOut("nor vouched for")

	p.edit(t, `{"scope":{"mode":"Everyone"}}`)
	admitted(api.ScopeEveryone)
	p.edit(t, `{"scope":{"deny":[%q]}}`, p.buyer.DID())
	shutOut("deny list")
}

// startEngine serves a policy engine that allows one subject, if that is also who calls.
func startEngine(t *testing.T, buyer *trading.Buyer, allowed string) string {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verifier := xrpc.Verifier{Directory: buyer.Network()}
		caller, err := verifier.Verify(r.Context(), r.Header.Get("Authorization"), market.NSIDEvaluatePolicy, []string{"did:web:127.0.0.1"})
		var input market.EvaluatePolicyInput
		if err != nil || json.NewDecoder(r.Body).Decode(&input) != nil || input.SubjectDID != caller || input.RootRequesterDID != buyer.DID() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		verdict := market.EvaluatePolicyOutput{Allow: caller == allowed}
		if !verdict.Allow {
			verdict.Violations = []market.Violation{{Message: "not \x1b[2Jyou"}}
		}
		_ = json.NewEncoder(w).Encode(verdict)
	}))
	t.Cleanup(engine.Close)
	return engine.URL
}

func TestTheRFPsOwnPolicies(t *testing.T) {
	p := meet(t)
	voucher := trading.Shared(t).NewBuyer(t)
	_, err := voucher.Vouch(t.Context(), p.DID, "vouch")
	require.NoError(t, err)

	for name, c := range map[string]struct {
		policy market.Policy
		// check is the one that declines, if any does.
		check, why string
	}{
		"only_me of the Bidder":    {policy: market.Policy{NSID: market.NSIDPolicyOnlyMe, RequesterDID: p.DID}},
		"only_me of another":       {market.Policy{NSID: market.NSIDPolicyOnlyMe}, "policy only_me", "own bidders"},
		"direct_network, vouched":  {policy: market.Policy{NSID: market.NSIDPolicyDirectNetwork, RequesterDID: voucher.DID()}},
		"direct_network, stranger": {market.Policy{NSID: market.NSIDPolicyDirectNetwork}, "policy direct_network", "no vouch"},
		"an engine that allows":    {policy: market.Policy{NSID: market.NSIDPolicyRemote, PolicyEngine: startEngine(t, p.buyer, p.DID)}},
		"an engine that forbids":   {market.Policy{NSID: market.NSIDPolicyRemote, PolicyEngine: startEngine(t, p.buyer, "")}, "policy remote", "not [2Jyou"},
		"an unknown kind":          {market.Policy{NSID: market.NSIDPolicyWorkflowGHA}, "policy workflow_gha", "cannot be evaluated"},
	} {
		for spelling, options := range map[string]requester.RFPOptions{"policy": {Policy: &c.policy}, "policies": {Policies: []market.Policy{c.policy}}} {
			t.Run(name+" in "+spelling, func(t *testing.T) {
				var bid *api.Bid
				if c.check == "" {
					bid = p.WaitPhase(t, p.BidName(p.offer(t, options)), api.PhasePublished)
				} else {
					bid, _ = p.declined(t, p.buyer.Post(t, options), c.check)
					require.Contains(t, bid.Status.Message, c.why)
				}
				require.Len(t, bid.Spec.Policy.Attached, 1)
			})
		}
	}
}

func TestRules(t *testing.T) {
	p := meet(t, func(spec *api.BidderSpec) {
		spec.Rules = []api.Rule{
			{Name: "size", Expression: "cpus <= 8 && memory <= 16 * GiB && disk <= 100 * GiB", Message: "too large"},
			{Name: "place", Expression: `region in ["", "eu"] && requester.startsWith("did:plc:")`, Message: "Europe only"},
		}
	})
	p.buyer.FirstBid(t, p.offer(t, requester.RFPOptions{VM: market.VM{CPUs: 8, Mem: "16G", Disk: "100G", Location: &market.Location{Region: "eu"}}}))
	for _, c := range []struct {
		vm          market.VM
		check, told string
	}{
		{market.VM{CPUs: 9}, "rule size", "too large"},
		{market.VM{Mem: "17G"}, "rule size", "too large"},
		{market.VM{Disk: "1T"}, "rule size", "too large"},
		{market.VM{Location: &market.Location{Region: "us"}}, "rule place", "Europe only"},
	} {
		_, told := p.declined(t, p.buyer.Post(t, requester.RFPOptions{VM: c.vm}), c.check)
		require.Equal(t, c.told, told)
	}

	for expression, fault := range map[string]string{
		"cpu <= 8": "undeclared reference to 'cpu'",
		"cpus + 1": "must give bool",
		strings.Repeat("[1,2,3,4,5,6,7,8,9].all(x, ", 6) + "cpus > x" + strings.Repeat(")", 6): "the limit is 20000",
	} {
		p.Patch(t, trading.Bidder(""), `{"spec":{"rules":[{"name":"new","expression":%q}]}}`, expression)
		ready := p.WaitBidder(t, api.ReasonInvalidRule).Status.Conditions[0]
		require.Contains(t, ready.Message, `rule "new"`)
		require.Contains(t, ready.Message, fault)
	}
	require.Empty(t, p.Account.Records(market.NSIDOffering))
	rfp := p.buyer.Post(t)
	refused(t, p.submit(t, rfp), http.StatusServiceUnavailable)
	p.edit(t, `{"rules":null}`)
	require.True(t, p.answer(t, rfp).OK)
}

func TestAnOutageIsNoDeclineAndLeavesNoBid(t *testing.T) {
	p := meet(t)
	rfp := p.buyer.Post(t)
	down := p.buyer.Account.Inject(fault.Fault{Methods: []string{localmarket.GetRecord}, Status: http.StatusBadGateway})
	require.NotEmpty(t, refused(t, p.submit(t, rfp), http.StatusServiceUnavailable).Header.Get("Retry-After"))
	p.hasNoBid(t, rfp)
	down.Clear()
	require.True(t, p.answer(t, rfp).OK)

	unasked := p.buyer.Post(t, requester.RFPOptions{Policy: &market.Policy{NSID: market.NSIDPolicyRemote, PolicyEngine: p.buyer.DeadEndpoint()}})
	refused(t, p.submit(t, unasked), http.StatusServiceUnavailable)

	for _, signing := range []requester.Signing{requester.Unsigned, requester.Forged} {
		refused(t, p.submit(t, p.buyer.Post(t, requester.RFPOptions{Signing: signing})), http.StatusBadRequest)
	}
	require.Equal(t, "RFP is stale", p.answer(t, p.buyer.Post(t, requester.RFPOptions{CreatedAt: time.Now().Add(-time.Hour)})).Error)
	require.Equal(t, "payload type not served", p.answer(t, p.buyer.Post(t, requester.RFPOptions{Payload: market.VMStarted{}})).Error)
	require.Len(t, p.bids(t), 1)
}
