package decide

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

const (
	self     = "did:web:bidder.example"
	operator = "did:web:operator.example"
	buyer    = "did:web:buyer.example"
	friend   = "did:web:friend.example"
)

var errOutage = errors.New("no answer")

// repos is a market in memory.
type repos struct {
	t       *testing.T
	records []*market.Record
	// down is a collection that cannot be read.
	down  string
	reads int
}

func (r *repos) put(did, rkey string, value market.Typed) market.Ref {
	record, err := market.NewRecord(value, did)
	require.NoError(r.t, err)
	if rkey != "" {
		record = record.WithKey(rkey)
	}
	r.records = append(r.records, record)
	return record.Ref()
}

func (r *repos) sign(value market.Typed) market.Ref {
	key, err := atcrypto.GeneratePrivateKeyP256()
	require.NoError(r.t, err)
	record, err := market.Signer{Key: key}.Sign(value, buyer)
	require.NoError(r.t, err)
	r.records = append(r.records, record)
	return record.Ref()
}

func (r *repos) Fetch(ctx context.Context, ref market.Ref) (*market.Record, error) {
	return r.Get(ctx, ref.Repo(), ref.Collection(), ref.RKey())
}

func (r *repos) Get(ctx context.Context, did, collection, rkey string) (*market.Record, error) {
	page, err := r.List(ctx, did, collection, "")
	for _, record := range page.Records {
		if record.RKey() == rkey {
			return record, nil
		}
	}
	if err == nil {
		err = market.ErrNotFound
	}
	return nil, err
}

func (r *repos) List(_ context.Context, did, collection, _ string) (page network.Page, err error) {
	if r.reads++; collection == r.down {
		return page, errOutage
	}
	for _, record := range r.records {
		if record.Repo() == did && record.Collection() == collection {
			page.Records = append(page.Records, record)
		}
	}
	return page, nil
}

// open returns the case of an RFP by buyer. The Bidder answers everyone, unless spec has a scope.
func (r *repos) open(spec api.BidderSpec, vm market.VM, policies ...market.Policy) Case {
	fields := market.RFP{Payload: r.put(buyer, "", vm)}
	for _, policy := range policies {
		fields.Policies = append(fields.Policies, r.put(buyer, "", policy))
	}
	rfp, err := LoadRFP(r.t.Context(), r, r.sign(fields))
	require.NoError(r.t, err)
	if spec.Scope.Mode == "" {
		spec.Scope.Mode = api.ScopeEveryone
	}
	program, err := Compile(spec)
	require.NoError(r.t, err)
	return Case{Bidder: &api.Bidder{Spec: spec}, DID: self, Program: program, RFP: rfp, Reader: r}
}

func decided(t *testing.T, c Case) Decision {
	t.Helper()
	decision, err := c.Decide(t.Context())
	require.NoError(t, err)
	return decision
}

func TestTheFirstCheckThatFailsDecides(t *testing.T) {
	c := (&repos{t: t}).open(api.BidderSpec{
		Scope:    api.Scope{Mode: api.ScopeOnlyMe},
		Rules:    []api.Rule{{Name: "never", Expression: "false"}},
		Capacity: api.Capacity{Contracts: new(int32(0))},
		Approval: api.ApprovalManual,
	}, market.VM{}, market.Policy{NSID: market.NSIDPolicyOnlyMe})
	brief := decided(t, c)
	require.Len(t, brief.Steps, 1)

	c.Thorough = true
	thorough := decided(t, c)
	require.Equal(t, brief.Policy, thorough.Policy)
	require.Equal(t, api.VerdictDeny, thorough.Policy.Verdict)
	require.Equal(t, CheckScope, thorough.Policy.Rule)
	var order []string
	for _, step := range thorough.Steps {
		order = append(order, fmt.Sprint(step.Check, " ", step.Passed))
	}
	require.Equal(t, []string{"scope false", "policy only_me false", "rule never false", "capacity false", "price true"}, order)

	require.Equal(t, api.VerdictPending, decided(t, (&repos{t: t}).open(api.BidderSpec{Approval: api.ApprovalManual}, market.VM{})).Policy.Verdict)
}

func TestScope(t *testing.T) {
	listed := []api.DID{buyer}
	for name, c := range map[string]struct {
		scope    api.Scope
		operator api.DID
		// voucher has an opinion, of the given kind, of the requester.
		voucher, kind string
		want          bool
	}{
		"a stranger":             {scope: api.Scope{Mode: api.ScopeOnlyMe}},
		"the operator":           {scope: api.Scope{Mode: api.ScopeOnlyMe}, operator: buyer, want: true},
		"a denied operator":      {scope: api.Scope{Mode: api.ScopeEveryone, Deny: listed}, operator: buyer},
		"listed":                 {scope: api.Scope{Mode: api.ScopeListed, Allow: listed}, want: true},
		"vouched but not listed": {scope: api.Scope{Mode: api.ScopeListed}, voucher: self},
		"vouched":                {scope: api.Scope{Mode: api.ScopeVouched}, voucher: self, want: true},
		"by the operator":        {scope: api.Scope{Mode: api.ScopeVouched}, operator: operator, voucher: operator, want: true},
		"by a third party":       {scope: api.Scope{Mode: api.ScopeVouched}, voucher: friend},
		"denounced":              {scope: api.Scope{Mode: api.ScopeVouched}, voucher: self, kind: "denounce"},
		"an unknown mode":        {scope: api.Scope{Mode: "Other", Allow: listed}},
	} {
		r := &repos{t: t}
		if c.voucher != "" {
			r.put(c.voucher, buyer, market.Vouch{Kind: c.kind})
		}
		spec := api.BidderSpec{Scope: c.scope, Operator: c.operator}
		require.Equal(t, c.want, decided(t, r.open(spec, market.VM{})).Steps[0].Passed, name)
		require.Equal(t, !c.want && c.scope.Mode != api.ScopeVouched, Excludes(spec, self, buyer), name)
	}
}

func TestVouchesAreFollowedToThePolicysDepth(t *testing.T) {
	for _, c := range []struct {
		hops  int
		depth *int64
		want  bool
	}{
		{1, nil, true}, {2, nil, false}, {1, new(int64(0)), false}, {2, new(int64(2)), true},
		{3, new(int64(2)), false}, {3, new(int64(99)), true}, {4, new(int64(99)), false},
	} {
		r, voucher := &repos{t: t}, buyer
		for hop := 1; hop < c.hops; hop++ {
			next := fmt.Sprintf("did:web:hop%d.example", hop)
			r.put(voucher, next, market.Vouch{})
			r.put(next, voucher, market.Vouch{})
			voucher = next
		}
		r.put(voucher, operator, market.Vouch{})
		policy := market.Policy{NSID: market.NSIDPolicyDirectNetwork, MaxDepth: c.depth}
		require.Equal(t, c.want, decided(t, r.open(api.BidderSpec{Operator: operator}, market.VM{}, policy)).Steps[1].Passed, "%+v", c)
	}
}

func TestAWideNetworkCostsFewReads(t *testing.T) {
	r := &repos{t: t}
	for i := range 100 {
		r.put(buyer, fmt.Sprintf("did:web:n%d.example", i), market.Vouch{})
	}
	c := r.open(api.BidderSpec{}, market.VM{}, market.Policy{NSID: market.NSIDPolicyDirectNetwork, MaxDepth: new(int64(3))})
	r.reads = 0
	require.Equal(t, api.VerdictDeny, decided(t, c).Policy.Verdict)
	require.LessOrEqual(t, r.reads, 1+2*maxVouchAccounts)
}

func TestAPolicyThatCannotBeEvaluatedMeansNoBid(t *testing.T) {
	for _, policy := range []market.Policy{
		{NSID: market.NSIDPolicyBskyMutual},
		{NSID: market.NSIDPolicyRemote},
		{NSID: market.NSIDPolicyDirectNetwork, VouchNSID: "no nsid"},
		{NSID: market.NSIDPolicyOnlyMe, RequesterDID: self, PolicyEngine: "did:web:engine.example"},
	} {
		c := (&repos{t: t}).open(api.BidderSpec{}, market.VM{}, policy)
		c.Engine = func(context.Context, string, market.EvaluatePolicyInput) (market.EvaluatePolicyOutput, error) {
			return market.EvaluatePolicyOutput{Allow: true}, market.ErrRefused
		}
		require.Contains(t, decided(t, c).Policy.Message, "cannot be evaluated", "%+v", policy)
	}

	r := &repos{t: t}
	c := r.open(api.BidderSpec{}, market.VM{}, market.Policy{NSID: market.NSIDPolicyOnlyMe, RequesterDID: self})
	r.records = nil
	require.Contains(t, decided(t, c).Policy.Message, "cannot be evaluated")
}

func TestAnOutageIsNoDecision(t *testing.T) {
	for _, down := range []string{market.NSIDVouch, market.NSIDPolicyDirectNetwork} {
		r := &repos{t: t}
		c := r.open(api.BidderSpec{}, market.VM{}, market.Policy{NSID: market.NSIDPolicyDirectNetwork})
		r.down = down
		_, err := c.Decide(t.Context())
		require.ErrorIs(t, err, errOutage)
	}
}

func TestExpressions(t *testing.T) {
	vm := market.VM{CPUs: 4, Mem: "8G", Disk: "1T", Role: strings.Repeat("r", 1000), Network: "public", Location: &market.Location{Country: "DE", Region: "eu"}}
	for expression, message := range map[string]string{
		`cpus == 4 && memory == 8 * GiB && disk == TiB && memory < 8.5e9 == false`:             "",
		`requester == "` + buyer + `" && [network, country, region] == ["public", "DE", "eu"]`: "",
		`size(role) <= 256 && role.matches("^r+")`:                                             "",
		`cpus > 4`:            "the rule does not hold",
		`1 / (cpus - 4) == 0`: "it could not be evaluated: division by zero",
	} {
		spec := api.BidderSpec{Rules: []api.Rule{{Name: "r", Expression: expression}}}
		require.Equal(t, message, decided(t, (&repos{t: t}).open(spec, vm)).Policy.Message, expression)
	}
	for expression, fault := range map[string]string{
		`cpus <`:            "line 1, column 7",
		`role == 1`:         "no matching overload",
		`role`:              "must give bool, not string",
		`role.matches("(")`: "invalid matches argument",
		strings.Repeat("[1,2,3,4,5,6,7,8,9].all(x, ", 5) + "cpus > x" + strings.Repeat(")", 5): "the limit is 20000",
		strings.Repeat("(", 60) + "true" + strings.Repeat(")", 60):                             "recursion",
	} {
		_, err := Compile(api.BidderSpec{Rules: []api.Rule{{Name: "r", Expression: expression}}})
		require.ErrorContains(t, err, `rule "r"`, expression)
		require.ErrorContains(t, err, fault)
	}
}

func TestPrice(t *testing.T) {
	priced := func(pricing api.X402Pricing) Decision {
		return decided(t, (&repos{t: t}).open(api.BidderSpec{Pricing: api.Pricing{X402: &pricing}}, market.VM{CPUs: 4}))
	}
	require.Equal(t, api.Offer{Kind: api.OfferX402}, priced(api.X402Pricing{Cost: new(int64(0))}).Offer)
	require.Equal(t, api.Offer{Kind: api.OfferX402, Cost: 44}, priced(api.X402Pricing{CostExpression: "10 * cpus + memory / GiB"}).Offer)
	for _, expression := range []string{"3 - cpus", "memory * memory * memory"} {
		require.Equal(t, CheckPrice, priced(api.X402Pricing{CostExpression: expression}).Policy.Rule, expression)
	}
	_, err := Compile(api.BidderSpec{Pricing: api.Pricing{X402: &api.X402Pricing{CostExpression: "1.5"}}})
	require.ErrorContains(t, err, "costExpression: it must give int")
}

func TestRoomIsFilledToTheLimitAndNoFurther(t *testing.T) {
	bidder := &api.Bidder{
		Spec:   api.BidderSpec{Capacity: api.Capacity{Contracts: new(int32(2)), CPUs: new(int64(6)), Memory: new(resource.MustParse("3Gi"))}},
		Status: api.BidderStatus{Reservations: []api.Reservation{{CPUs: 4, MemoryBytes: 2 << 30}}},
	}
	require.NoError(t, Room(bidder, market.Resources{CPUs: 2, MemoryBytes: 1 << 30}))
	require.ErrorContains(t, Room(bidder, market.Resources{CPUs: 3}), "4 of 6")
	require.ErrorContains(t, Room(bidder, market.Resources{MemoryBytes: 1<<30 + 1}), "2Gi of 3Gi")
	bidder.Status.Reservations = append(bidder.Status.Reservations, api.Reservation{})
	require.ErrorContains(t, Room(bidder, market.Resources{}), "2 of 2")
}

func TestLoadRFP(t *testing.T) {
	r, now := &repos{t: t}, time.Now()
	vm := r.put(buyer, "", market.VM{})
	for ref, want := range map[market.Ref]error{
		vm: market.ErrInvalid,
		r.put(buyer, "", market.RFP{Payload: vm}):                             market.ErrForged,
		r.sign(market.RFP{Payload: r.put(buyer, "", market.VMStarted{})}):     ErrUnserved,
		r.sign(market.RFP{Payload: r.put(buyer, "", market.VM{Mem: "lots"})}): market.ErrInvalid,
	} {
		_, err := LoadRFP(t.Context(), r, ref)
		require.ErrorIs(t, err, want)
	}
	for offset, stale := range map[time.Duration]bool{-11 * time.Minute: true, -9 * time.Minute: false, 9 * time.Minute: false, 11 * time.Minute: true} {
		rfp, err := LoadRFP(t.Context(), r, r.sign(market.RFP{Payload: vm, CreatedAt: market.Timestamp(now.Add(offset))}))
		require.NoError(t, err)
		require.Equal(t, stale, rfp.IsStale(now), offset)
	}
}
