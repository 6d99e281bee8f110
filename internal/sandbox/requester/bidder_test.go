package requester_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
)

// scene is a market with one requester.
type scene struct {
	*requester.Requester
	t      *testing.T
	ctx    context.Context
	market *localmarket.Market
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	listener := httptest.NewUnstartedServer(nil).Listener
	m, err := localmarket.Start(listener, localmarket.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	s := &scene{t: t, ctx: ctx, market: m}
	s.Requester, err = requester.StartLocal(ctx, m, s.newAccount(), requester.Options{CallTimeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func (s *scene) newAccount() *localmarket.Account {
	account, err := s.market.CreateAccount("", "")
	require.NoError(s.t, err)
	return account
}

func (s *scene) post(opts requester.RFPOptions) *market.Record {
	rfp, err := s.PostRFP(s.ctx, opts)
	require.NoError(s.t, err)
	return rfp
}

// bidder is the least that a requester can trade with. It bids within submitRfp.
type bidder struct {
	*requester.Author
	scene    *scene
	account  *localmarket.Account
	endpoint string
	full     atomic.Bool
	ended    chan market.Ref
}

func (s *scene) newBidder() *bidder {
	b := &bidder{scene: s, account: s.newAccount(), ended: make(chan market.Ref, 1)}
	var err error
	b.Author, err = s.As(s.ctx, b.account.DID, b.account.Password())
	require.NoError(s.t, err)

	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	s.t.Cleanup(server.Close)
	mux.Handle(xrpc.PathPrefix, xrpc.NewServer(xrpc.Options{Backend: b, Directory: s.Network(), PublicURL: server.URL}))
	b.endpoint = xrpc.Address{Cluster: "root", Name: "test"}.URL(server.URL)
	_, err = b.Write(s.ctx, market.Offering{EndpointURL: b.endpoint, AppliesTo: []string{market.NSIDVM}}, requester.Unsigned)
	require.NoError(s.t, err)
	return b
}

func (b *bidder) terms(rfp market.Ref) market.Bid {
	return market.Bid{RFP: rfp, Payload: rfp, SubmitAccept: b.endpoint}
}

func (b *bidder) bid(ctx context.Context, rfp market.Ref) error {
	record, err := b.scene.Network().FetchSigned(ctx, rfp)
	if err != nil {
		return err
	}
	var asked market.RFP
	if err := record.Decode(&asked); err != nil {
		return err
	}
	bid, err := b.Write(ctx, b.terms(rfp), requester.Signed)
	if err != nil {
		return err
	}
	return b.Session().SubmitBid(ctx, asked.SubmitBid, bid)
}

func receiptFor(accept *market.Record) (receipt market.Receipt, err error) {
	var accepted market.Accept
	if err := accept.Decode(&accepted); err != nil {
		return receipt, err
	}
	receipt = market.Receipt{RFP: accepted.RFP, Bid: accepted.Bid, Accept: accept.Ref()}
	receipt.Proof, err = market.RemoteProof(receipt, accept)
	return receipt, err
}

func (b *bidder) BidderDID(context.Context, xrpc.Address) (string, error) { return b.DID(), nil }

func (b *bidder) SubmitRFP(ctx context.Context, _ xrpc.Address, _ string, in market.SubmitRFPInput) (market.SubmitRFPOutput, error) {
	return market.SubmitRFPOutput{OK: true}, b.bid(ctx, in.Ref())
}

func (b *bidder) SubmitAccept(ctx context.Context, _ xrpc.Address, _ string, in market.SubmitAcceptInput) (out market.SubmitAcceptOutput, err error) {
	if b.full.Load() {
		return out, xrpc.Errorf(http.StatusConflict, "NoCapacity", "no room")
	}
	accept, err := b.scene.Network().FetchSigned(ctx, in.Ref())
	if err != nil {
		return out, err
	}
	receipt, err := receiptFor(accept)
	if err != nil {
		return out, err
	}
	record, err := b.Write(ctx, receipt, requester.Signed)
	if err != nil {
		return out, err
	}
	return market.SubmitAcceptOutput{ID: record.RKey(), URI: record.URI, CID: record.CID, SubmitEvent: b.endpoint}, nil
}

func (b *bidder) SubmitEvent(_ context.Context, _ xrpc.Address, _ string, in market.SubmitRecordInput) (market.SubmitRecordOutput, error) {
	b.ended <- in.Ref()
	return market.SubmitRecordOutput{OK: true}, nil
}
