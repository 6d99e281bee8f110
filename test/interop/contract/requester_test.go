//go:build interop

package contract

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
)

func TestServiceTokensVerify(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		audiences := []string{"did:web:example.com"}
		header := "Bearer " + tr.get("server.getServiceAuth", "aud", audiences[0], "lxm", market.NSIDSubmitRFP).Token
		verifier := xrpc.Verifier{Directory: tr.network}
		caller, err := verifier.Verify(t.Context(), header, market.NSIDSubmitRFP, audiences)
		require.NoError(t, err)
		require.Equal(t, tr.did, caller)
		_, err = verifier.Verify(t.Context(), header, market.NSIDSubmitAccept, audiences)
		require.Error(t, err)
	})
}

func TestTheSandboxRequesterWorksOnAnyPDS(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		ctx, buyer, seller := t.Context(), p.newAccount(t), p.newAccount(t)
		r, err := requester.Start(ctx, requester.Options{PLCURL: p.plcURL, DID: buyer.did, Password: buyer.password})
		require.NoError(t, err)
		defer r.Close()
		bidder, err := r.As(ctx, seller.did, seller.password)
		require.NoError(t, err)
		_, err = bidder.Vouch(ctx, buyer.did, "vouch")
		require.NoError(t, err)

		rfp, err := r.PostRFP(ctx, requester.RFPOptions{})
		require.NoError(t, err)
		bid, err := bidder.Write(ctx, market.Bid{RFP: rfp.Ref(), Payload: rfp.Ref()}, requester.Signed)
		require.NoError(t, err)
		require.NoError(t, bidder.Session().SubmitBid(ctx, r.URL(), bid))
		require.Equal(t, bid, r.Bids(rfp.Ref())[0].Record)

		accept, err := r.WriteAccept(ctx, rfp.Ref(), bid.Ref(), requester.AcceptOptions{})
		require.NoError(t, err)
		fields := market.Receipt{RFP: rfp.Ref(), Bid: bid.Ref(), Accept: accept.Ref()}
		fields.Proof, err = market.RemoteProof(fields, accept)
		require.NoError(t, err)
		receipt, err := bidder.Write(ctx, fields, requester.Signed)
		require.NoError(t, err)
		_, err = r.VerifyReceipt(ctx, receipt.Ref(), accept)
		require.NoError(t, err)

		started, err := bidder.WriteEvent(ctx, receipt.Ref(), market.VMStarted{}, requester.Signed)
		require.NoError(t, err)
		require.NoError(t, bidder.Session().SubmitEvent(ctx, r.URL(), started))
		require.Equal(t, market.NSIDVMStarted, r.Events(receipt.Ref())[0].Kind())

		// 403 comes after the token check, so the token that the requester got from its PDS was good.
		reply, err := r.SubmitEvent(ctx, r.URL(), started)
		require.NoError(t, err)
		require.Equal(t, "Forbidden", reply.Name)
	})
}

// The sandbox departs from the official PDS here on purpose: it stands in for
// the reference requester's own PDS too, which is where such policies live.
func TestOnlyTheSandboxHoldsPoliciesWithAnUnderscore(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		created := u.post("repo.createRecord", object{"repo": u.did, "collection": market.NSIDPolicyOnlyMe, "record": object{}})
		require.Equal(t, map[string]string{"official": "400 InvalidRequest", "sandbox": "200"}[p.name], created.outcome())
	})
}
