// Package trading sets up what tests of the market need: a provider with a
// sandbox market, tenants with Bidders, and requesters.
package trading

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
)

// Floor is a provider of socialweb.computer, and the market that it trades on.
type Floor struct {
	*framework.Provider
	Market *localmarket.Market
}

var shared = sync.OnceValues(func() (*Floor, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*framework.Patience)
	defer cancel()
	provider, err := framework.CreateProvider(ctx, framework.WithExports(api.GroupName))
	if err != nil {
		return nil, err
	}
	floor := &Floor{Provider: provider}
	if floor.Market, err = startMarket(); err != nil {
		return nil, err
	}
	framework.OnClose(floor.Market.Close)
	_, err = provider.Serve(ctx, "--plc-url", floor.Market.URL())
	return floor, err
})

// Shared returns the running floor that a package's tests share.
func Shared(t testing.TB) *Floor {
	t.Helper()
	floor, err := shared()
	require.NoError(t, err)
	return floor
}

// NewFloor returns a floor for one test, whose controllers run only after Run.
func NewFloor(t testing.TB, opts ...framework.Option) *Floor {
	t.Helper()
	sandbox, err := startMarket()
	require.NoError(t, err)
	t.Cleanup(func() { _ = sandbox.Close() })
	return &Floor{framework.NewProvider(t, append([]framework.Option{framework.WithExports(api.GroupName)}, opts...)...), sandbox}
}

func startMarket() (*localmarket.Market, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return localmarket.Start(listener, localmarket.Options{})
}

// Run starts a replica that trades on the floor's market.
func (f *Floor) Run(t testing.TB, flags ...string) *framework.Replica {
	t.Helper()
	return f.Provider.Run(t, append([]string{"--plc-url", f.Market.URL()}, flags...)...)
}

// NewAccount makes an account on the floor's market.
func (f *Floor) NewAccount(t testing.TB) *localmarket.Account {
	t.Helper()
	account, err := f.Market.CreateAccount("", "")
	require.NoError(t, err)
	return account
}

// Buyer is a requester with its account. Faults of its endpoints are injected on
// the Buyer, and those of its repository on Account.
type Buyer struct {
	*requester.Requester
	Account *localmarket.Account
}

// NewBuyer starts a requester that lasts until the test ends.
func (f *Floor) NewBuyer(t testing.TB) *Buyer {
	t.Helper()
	account := f.NewAccount(t)
	r, err := requester.StartLocal(t.Context(), f.Market, account, requester.Options{CallTimeout: framework.Patience})
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return &Buyer{r, account}
}

// Post writes an RFP, a good one by default, and tells nobody.
func (b *Buyer) Post(t testing.TB, options ...requester.RFPOptions) market.Ref {
	t.Helper()
	rfp, err := b.PostRFP(t.Context(), append(options, requester.RFPOptions{})[0])
	require.NoError(t, err)
	return rfp.Ref()
}

// Ask calls submitRfp, and again after a 503: a Bidder answers so when its kcp is too busy, or its cache lags behind its recovery.
func (b *Buyer) Ask(ctx context.Context, endpoint string, rfp market.Ref, options ...requester.TokenOption) (output market.SubmitRFPOutput, _ error) {
	var reply *requester.Reply
	var failure error
	if err := kcp.Retry(ctx, framework.Patience, func(ctx context.Context) error {
		if reply, failure = b.SubmitRFP(ctx, endpoint, rfp, options...); failure == nil && reply.Status == http.StatusServiceUnavailable {
			return errors.New(reply.Message)
		}
		return nil
	}); err != nil || failure != nil {
		return output, errors.Join(err, failure)
	}
	err := reply.Decode(&output)
	return output, err
}

// FirstBid waits for the first bid that is submitted on an RFP.
func (b *Buyer) FirstBid(t testing.TB, rfp market.Ref) requester.Bid {
	t.Helper()
	bids, err := b.WaitForBids(Patient(t), rfp, 1)
	require.NoError(t, err, "waiting for a bid on %s", rfp.URI)
	return bids[0]
}

// Award accepts the first bid on an RFP, and returns the contract.
func (b *Buyer) Award(t testing.TB, rfp market.Ref) *requester.Contract {
	t.Helper()
	contract, err := b.Accept(t.Context(), b.FirstBid(t, rfp), requester.AcceptOptions{})
	require.NoError(t, err)
	return contract
}

// AwardToRival writes an accept of a bid that is nobody's in the test, and tells nobody.
func (b *Buyer) AwardToRival(t testing.TB, rfp market.Ref, signing ...requester.Signing) {
	t.Helper()
	rival := market.Ref{URI: market.URI("did:plc:rivalrivalrivalrivalriva", market.NSIDBid, "3mq4gera4j323"), CID: rfp.CID}
	_, err := b.WriteAccept(t.Context(), rfp, rival, requester.AcceptOptions{Signing: append(signing, requester.Signed)[0]})
	require.NoError(t, err)
}

// Patient returns a context for a wait that must not outlast the framework's patience.
func Patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), framework.Patience)
	t.Cleanup(cancel)
	return ctx
}
