package bidder

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/trade"
	"github.com/kcp-tender/tender/internal/trade/decide"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	defaultBidLifetime = 5 * time.Minute
	// declinedTTL is as long as an RFP stays fresh, so that a declined one is not judged twice.
	declinedTTL = int32(decide.Freshness / time.Second)
)

// route is the way by which an RFP came.
type route int

const (
	called route = iota
	// overheard RFPs are not addressed to the Bidder, so one outside its scope leaves no Bid.
	overheard
)

// SubmitRFP makes a Bidder's one Bid for an RFP. A decline is 403 or ok:false; an outage is 503.
func (c *Controller) SubmitRFP(ctx context.Context, to xrpc.Address, _ string, input market.SubmitRFPInput) (market.SubmitRFPOutput, error) {
	bidder, err := c.Addressed(to)
	if err != nil {
		return market.SubmitRFPOutput{}, err
	}
	return c.consider(ctx, bidder, input.Ref(), called)
}

func (c *Controller) consider(ctx context.Context, bidder *api.Bidder, ref market.Ref, via route) (market.SubmitRFPOutput, error) {
	var none market.SubmitRFPOutput
	arrived, cluster := time.Now(), logicalcluster.From(bidder)
	if !wantsOffering(bidder) {
		return market.SubmitRFPOutput{Error: "not taking RFPs"}, nil
	}
	program, err := c.programs.of(bidder)
	if err != nil || isKnownUnready(bidder) {
		return none, trade.Outage()
	}
	account, err := c.Account(ctx, bidder)
	if err != nil {
		return none, err
	}
	if existing := c.existingBid(bidder, ref.URI, func(cid string) bool { return cid == ref.CID }); existing != nil {
		return answer(existing.Spec, account.DID())
	}
	// The limits are asked before anything is fetched, and again before the write.
	if err := c.intake.hasRoom(cluster, decide.Excludes(bidder.Spec, account.DID(), ref.Repo())); err != nil {
		return none, err
	}

	rfp, err := decide.LoadRFP(ctx, c.Network, ref)
	switch {
	case errors.Is(err, decide.ErrUnserved):
		return market.SubmitRFPOutput{Error: "payload type not served"}, nil
	case err != nil:
		return none, trade.Unfetchable("RFP", err)
	case rfp.IsStale(arrived):
		return market.SubmitRFPOutput{Error: "RFP is stale"}, nil
	}
	// A signed record has a CID in each of two encodings, and is one RFP under both.
	if existing := c.existingBid(bidder, ref.URI, rfp.Record.HasCID); existing != nil {
		return answer(existing.Spec, account.DID())
	}
	req := workspace.Request{Cluster: cluster, Name: market.BidKey(account.DID(), ref)}
	if c.intake.wasDeleted(req) {
		return market.SubmitRFPOutput{Error: "RFP already answered"}, nil
	}
	// A contract that has just ended frees its room before the Bidder's status says so.
	current := *bidder
	current.Status.Reservations = c.Unreleased(bidder)
	decision, err := decide.Case{
		Bidder: &current, DID: account.DID(), Program: program, RFP: rfp, Reader: c.Network, Engine: account.EvaluatePolicy,
	}.Decide(ctx)
	if err != nil {
		return none, trade.Unfetchable("RFP's policy or a vouch", err)
	}
	if via == overheard && decision.Policy.Rule == decide.CheckScope {
		return none, nil
	}

	bid := newBid(req.Name, bidder, rfp, decision, arrived)
	if err := c.create(ctx, req, bid); err != nil {
		return none, err
	}
	return answer(bid.Spec, account.DID())
}

// existingBid returns the Bid, made by hand or by Tender, with which a Bidder has answered an RFP.
func (c *Controller) existingBid(bidder *api.Bidder, uri string, isVersion func(cid string) bool) *api.Bid {
	for _, bid := range c.BidsByRFP.Find(logicalcluster.From(bidder), uri) {
		if owner, _ := c.BidderOf(bid); owner != nil && owner.Name == bidder.Name && isVersion(bid.Spec.RFP.CID) {
			return bid
		}
	}
	return nil
}

// newBid has its verdict and its finalizer from the start, which saves two writes.
func newBid(name string, bidder *api.Bidder, rfp *decide.RFP, decision decide.Decision, arrived time.Time) *api.Bid {
	lifetime := defaultBidLifetime
	if bidder.Spec.BidLifetime != nil {
		lifetime = bidder.Spec.BidLifetime.Duration
	}
	bid := &api.Bid{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{api.BidderLabel: string(bidder.UID)},
			Annotations: map[string]string{api.SeenAtAnnotation: string(api.NewTimestamp(arrived))},
		},
		Spec: api.BidSpec{
			RFP:                     api.RecordRef(rfp.Record.Ref()),
			Requester:               rfp.Record.Repo(),
			PayloadNSID:             rfp.Payload.Collection(),
			Offer:                   decision.Offer,
			Provider:                bidder.Name,
			Policy:                  decision.Policy,
			ExpiresAt:               string(api.NewTimestamp(arrived.Add(lifetime))),
			TTLSecondsAfterFinished: bidder.Spec.BidTTLSeconds,
		},
	}
	switch ttl := bidder.Spec.BidTTLSeconds; {
	case decision.Policy.Verdict == api.VerdictAllow:
		bid.Finalizers = []string{api.BidFinalizer}
	case decision.Policy.Verdict == api.VerdictDeny && (ttl == nil || *ttl > declinedTTL):
		bid.Spec.TTLSecondsAfterFinished = new(declinedTTL)
	}
	return bid
}

func (c *Controller) create(ctx context.Context, req workspace.Request, bid *api.Bid) error {
	kube, err := c.Client(req.Cluster)
	if err != nil {
		return err
	}
	settle, err := c.intake.admit(req, isDeclined(bid.Spec))
	if err != nil {
		return err
	}
	err = kube.Create(ctx, bid.DeepCopy())
	settle(err == nil)
	if apierrors.IsAlreadyExists(err) {
		return nil // The same RFP came by another route or to another replica.
	}
	return err
}

func isDeclined(spec api.BidSpec) bool {
	return strings.EqualFold(spec.Policy.Verdict, api.VerdictDeny)
}

// answer words a decision as requesters expect it.
func answer(spec api.BidSpec, did string) (market.SubmitRFPOutput, error) {
	switch policy := spec.Policy; {
	case isDeclined(spec) && policy.Rule == decide.CheckScope:
		return market.SubmitRFPOutput{}, xrpc.Forbidden("scope filter declined")
	case isDeclined(spec):
		violation := market.Violation{PolicyID: policy.Rule, Message: policy.Message}
		switch check, _, _ := strings.Cut(policy.Rule, " "); check {
		case decide.CheckCapacity:
			violation.Message = "no room" // The figures are the tenant's own business.
		case decide.CheckPolicy:
			// The detail names the operator, and can tell what the provider's network reaches.
			violation.Message = "the policy does not admit this bidder, or cannot be evaluated"
		}
		return market.SubmitRFPOutput{Error: "policy rejected", Violations: []market.Violation{violation}}, nil
	case strings.EqualFold(policy.Verdict, api.VerdictAllow):
		return market.SubmitRFPOutput{OK: true, BidURI: market.URI(did, market.NSIDBid, market.BidKey(did, market.Ref(spec.RFP)))}, nil
	}
	return market.SubmitRFPOutput{OK: true}, nil
}
