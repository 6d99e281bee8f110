package requester_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
)

func TestRFPVariants(t *testing.T) {
	s := newScene(t)
	read := func(opts requester.RFPOptions) (rfp market.RFP, signature error) {
		record, err := s.Network().Fetch(s.ctx, s.post(opts).Ref())
		require.NoError(t, err)
		require.NoError(t, record.Decode(&rfp))
		_, signature = record.Verify()
		return rfp, signature
	}
	rfp, signature := read(requester.RFPOptions{
		Policy:    &market.Policy{NSID: market.NSIDPolicyOnlyMe},
		Policies:  []market.Policy{{NSID: market.NSIDPolicyDirectNetwork}},
		CreatedAt: time.Unix(0, 0),
	})
	require.NoError(t, signature)
	require.Equal(t, s.DID()+market.ServiceMarket, rfp.SubmitBid)
	require.Equal(t, "1970-01-01T00:00:00.000Z", rfp.CreatedAt)
	require.Len(t, rfp.AllPolicies(), 2)
	for _, ref := range rfp.AllPolicies() {
		policy, err := s.Network().Fetch(s.ctx, ref)
		require.NoError(t, err)
		require.Contains(t, string(policy.Value), s.DID())
	}

	rfp, signature = read(requester.RFPOptions{Signing: requester.Unsigned, NoSubmitBid: true})
	require.ErrorContains(t, signature, "no inline signature")
	require.Empty(t, rfp.SubmitBid)
	_, signature = read(requester.RFPOptions{Signing: requester.Forged})
	require.ErrorContains(t, signature, "does not hold")

	dead := s.post(requester.RFPOptions{SubmitBid: s.DeadEndpoint()})
	require.ErrorContains(t, s.newBidder().bid(s.ctx, dead.Ref()), "cannot reach")
}

func TestSubmitBidChecks(t *testing.T) {
	s := newScene(t)
	b, rfp := s.newBidder(), s.post(requester.RFPOptions{}).Ref()
	write := func(signing requester.Signing) *market.Record {
		bid, err := b.Write(s.ctx, b.terms(rfp), signing)
		require.NoError(t, err)
		return bid
	}
	signedBy := func(signer market.Signer) *market.Record {
		bid, err := signer.Sign(b.terms(rfp), b.DID())
		require.NoError(t, err)
		return bid
	}
	token := func(audience, method string, life time.Duration) string {
		signed, err := b.account.ServiceToken(audience, method, time.Now().Add(life))
		require.NoError(t, err)
		return signed
	}
	stranger, err := atcrypto.GeneratePrivateKeyK256()
	require.NoError(t, err)
	ownKey, err := b.account.SigningKey()
	require.NoError(t, err)
	issuer, err := market.WebDID(s.URL())
	require.NoError(t, err)
	deadIssuer, err := market.WebDID(s.DeadEndpoint())
	require.NoError(t, err)
	notTheAuthor, err := s.Token(s.ctx, s.DID(), market.NSIDSubmitBid)
	require.NoError(t, err)
	good, goodToken := write(requester.Signed), token(s.DID(), market.NSIDSubmitBid, time.Hour)
	withPort := "did:web:" + strings.TrimPrefix(s.URL(), "http://")

	for name, c := range map[string]struct {
		bid    *market.Record
		token  string
		status int
	}{
		"good":                   {good, goodToken, 200},
		"host as audience":       {good, token("did:web:127.0.0.1"+market.ServiceMarket, market.NSIDSubmitBid, time.Hour), 200},
		"the author's own key":   {signedBy(market.Signer{Key: ownKey}), goodToken, 200},
		"no record":              {&market.Record{URI: good.URI, CID: good.CID}, "", 400},
		"no token":               {good, "", 401},
		"host and port":          {good, token(withPort, market.NSIDSubmitBid, time.Hour), 401},
		"another method":         {good, token(s.DID(), market.NSIDSubmitEvent, time.Hour), 401},
		"expired":                {good, token(s.DID(), market.NSIDSubmitBid, -time.Hour), 401},
		"another caller":         {good, notTheAuthor, 403},
		"unsigned":               {write(requester.Unsigned), goodToken, 400},
		"forged":                 {write(requester.Forged), goodToken, 400},
		"key not the author's":   {signedBy(market.Signer{Key: stranger}), goodToken, 400},
		"key not the issuer's":   {signedBy(market.Signer{Key: stranger, Issuer: issuer}), goodToken, 400},
		"issuer does not answer": {signedBy(market.Signer{Key: stranger, Issuer: deadIssuer}), goodToken, 400},
	} {
		input := market.SubmitRecordInput{URI: c.bid.URI, CID: c.bid.CID, Record: c.bid.Value}
		reply, err := s.Call(s.ctx, s.URL(), market.NSIDSubmitBid, input, requester.WithToken(c.token))
		require.NoError(t, err)
		require.Equal(t, c.status, reply.Status, "%s: %s", name, reply.Body)
	}
	require.Len(t, s.Bids(rfp), 2, "a repeat counts once, and a refused bid not at all")
}

func TestFaultsOnSubmitBid(t *testing.T) {
	s := newScene(t)
	b, rfp := s.newBidder(), s.post(requester.RFPOptions{}).Ref()
	s.Inject(fault.Fault{Methods: []string{requester.SubmitBid}, Times: 1, Status: http.StatusServiceUnavailable, RetryAfter: time.Minute})
	require.Equal(t, time.Minute, market.RetryAfter(b.bid(s.ctx, rfp)))
	require.Empty(t, s.Bids(rfp))
	require.NoError(t, b.bid(s.ctx, rfp))
	require.Equal(t, 2, s.Calls(requester.SubmitBid))
}

func TestTokenOptionsReachTheBidder(t *testing.T) {
	s := newScene(t)
	b, rfp := s.newBidder(), s.post(requester.RFPOptions{}).Ref()
	for _, c := range []struct {
		option requester.TokenOption
		status int
	}{
		{requester.WithAudience(b.DID() + market.ServiceMarket), 200},
		{requester.WithAudience("did:web:other.invalid"), 401},
		{requester.WithMethod(market.NSIDSubmitAccept), 401},
		{requester.WithExpiry(time.Now().Add(-time.Hour)), 401},
	} {
		reply, err := s.SubmitRFP(s.ctx, b.endpoint, rfp, c.option)
		require.NoError(t, err)
		require.Equal(t, c.status, reply.Status, "%s", reply.Body)
	}
}

func TestBadReceiptsAreNoContract(t *testing.T) {
	s := newScene(t)
	b, rfp := s.newBidder(), s.post(requester.RFPOptions{}).Ref()
	bid, err := b.Write(s.ctx, b.terms(rfp), requester.Signed)
	require.NoError(t, err)
	accept, err := s.WriteAccept(s.ctx, rfp, bid.Ref(), requester.AcceptOptions{})
	require.NoError(t, err)
	good, err := receiptFor(accept)
	require.NoError(t, err)
	changed := good
	changed.CreatedAt = "after the proof was made"

	verify := func(author *requester.Author, receipt market.Receipt, signing requester.Signing) error {
		record, err := author.Write(s.ctx, receipt, signing)
		require.NoError(t, err)
		_, err = s.VerifyReceipt(s.ctx, record.Ref(), accept)
		return err
	}
	require.NoError(t, verify(b.Author, good, requester.Signed))
	require.ErrorContains(t, verify(b.Author, good, requester.Unsigned), "no inline signature")
	require.ErrorContains(t, verify(b.Author, changed, requester.Signed), "holds no proof")
	require.ErrorContains(t, verify(s.newBidder().Author, good, requester.Signed), "not the bidder's receipt")
}

func TestAPaymentProofBindsToItsPromise(t *testing.T) {
	s := newScene(t)
	b := s.newBidder()
	record, err := b.Write(s.ctx, b.terms(s.post(requester.RFPOptions{}).Ref()), requester.Signed)
	require.NoError(t, err)
	bid, err := s.FetchBid(s.ctx, record.Ref())
	require.NoError(t, err)
	promise, err := s.PromisePayment(s.ctx, bid, requester.Signed)
	require.NoError(t, err)
	proof, err := b.ConfirmPayment(s.ctx, promise, requester.Signed)
	require.NoError(t, err)
	require.NoError(t, proof.VerifyProof(promise))

	contract, err := s.Accept(s.ctx, bid, requester.AcceptOptions{Payment: new(proof.Ref())})
	require.NoError(t, err)
	require.Contains(t, string(contract.Accept.Value), proof.URI)
}

func TestVouchesAndAssociations(t *testing.T) {
	s := newScene(t)
	b := s.newBidder()
	for _, kind := range []string{"vouch", "denounce"} {
		_, err := b.Vouch(s.ctx, s.DID(), kind)
		require.NoError(t, err)
		stored, _ := b.account.Record(market.NSIDVouch, s.DID())
		require.Contains(t, string(stored.Value), `"kind":"`+kind+`"`)
	}
	_, err := b.Associate(s.ctx, market.RequesterAssociate, s.DID(), b.DID())
	require.NoError(t, err)
	require.Contains(t, string(b.account.Records(market.NSIDBadgeBlueKeys)[0].Value), `"challenge":"`+s.DID()+`"`)
}

func TestTheDirectoryMustBeOnLoopback(t *testing.T) {
	_, err := requester.Start(t.Context(), requester.Options{})
	require.ErrorContains(t, err, "loopback only")
}
