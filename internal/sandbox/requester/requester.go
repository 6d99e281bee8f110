// Package requester plays the buyer's side of the compute market, as the
// reference requester does, for `tender dev`, tests and benchmarks. It works
// with an account on any PDS, and listens on and talks to loopback only.
//
// Run holds a whole auction. The other methods are its single steps, and can
// also do each of them wrongly.
package requester

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

// The names by which faults and call counts pick the requester's methods.
const (
	SubmitBid   = "submitBid"
	SubmitEvent = "submitEvent"
)

// Options configure a Requester.
type Options struct {
	// PLCURL is the directory of the market's identities.
	PLCURL string
	// DID and Password are the requester's account.
	DID, Password string
	// Listener takes submitBid and submitEvent. The default is a free port of 127.0.0.1.
	Listener net.Listener
	// CallTimeout bounds each call to a bidder. The default is the reference's 10 s.
	CallTimeout time.Duration
}

// Requester is a running requester. Its faults and call counts cover SubmitBid and SubmitEvent.
type Requester struct {
	*Author
	fault.Injector

	url     string
	plcURL  string
	network *network.Network
	client  *http.Client
	server  *http.Server
	dead    net.Listener
	// sign makes a service token.
	sign func(context.Context, token) (string, error)
	// bidEndpoint and eventEndpoint are as records give them.
	bidEndpoint, eventEndpoint string

	bids   *inbox[Bid]
	events *inbox[Event]
	// boundKeys is the set of market.Signature values whose issuer is known to list the key.
	boundKeys sync.Map
}

// Start logs in and serves until Close. Its records name its endpoint by URL,
// and its PDS signs its tokens. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*Requester, error) {
	r, err := start(ctx, opts)
	if err != nil {
		return nil, err
	}
	if r.sign, err = pdsSigner(ctx, r.session.PDS(), opts); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// StartLocal is Start for an account of the sandbox market, which gives
// PLCURL, DID and Password. Like the reference, this requester names its
// endpoints as services of its DID and signs its own tokens, so they can be
// expired or have a service id in their audience. An account has one at a time.
func StartLocal(ctx context.Context, m *localmarket.Market, account *localmarket.Account, opts Options) (*Requester, error) {
	opts.PLCURL, opts.DID, opts.Password = m.URL(), account.DID, account.Password()
	r, err := start(ctx, opts)
	if err != nil {
		return nil, err
	}
	r.sign = func(_ context.Context, t token) (string, error) {
		return account.ServiceToken(t.audience, t.method, t.expires)
	}
	r.bidEndpoint, r.eventEndpoint = account.DID+market.ServiceMarket, account.DID+market.ServiceComputeEvent
	if err := errors.Join(
		account.SetService(market.ServiceMarket, "PDRTempMarket", r.url),
		account.SetService(market.ServiceComputeEvent, "PDRTempComputeEvent", r.url),
	); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func start(ctx context.Context, opts Options) (_ *Requester, err error) {
	listener := opts.Listener
	if listener == nil {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil {
			_ = listener.Close()
		}
	}()
	if addr, ok := listener.Addr().(*net.TCPAddr); !ok || !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("the sandbox requester serves loopback only, not %s: listen on 127.0.0.1", listener.Addr())
	}
	if err := checkLoopback(opts.PLCURL); err != nil {
		return nil, err
	}
	url := "http://" + listener.Addr().String()
	guard := loopbackGuard()
	r := &Requester{
		url: url, bidEndpoint: url, eventEndpoint: url, plcURL: opts.PLCURL,
		client: guard.Client(egress.Limits{Timeout: cmp.Or(opts.CallTimeout, network.CallTimeout)}),
		bids:   newInbox[Bid](), events: newInbox[Event](),
	}
	if r.network, err = network.New(network.Options{Guard: guard, PLCURL: opts.PLCURL}); err != nil {
		return nil, err
	}
	issuer, err := newIssuer(url)
	if err != nil {
		return nil, err
	}
	if r.Author, err = login(ctx, r.network, issuer.Signer(), opts.DID, opts.Password); err != nil {
		return nil, err
	}
	if r.dead, err = listenDead(); err != nil {
		return nil, err
	}
	r.server = &http.Server{Handler: r.routes(issuer), ReadHeaderTimeout: time.Minute}
	go func() { _ = r.server.Serve(listener) }()
	return r, nil
}

// newIssuer makes an attestation key, and a did:web at url that lists it.
func newIssuer(url string) (*market.Issuer, error) {
	issuer, err := market.NewIssuer(url)
	if err != nil {
		return nil, err
	}
	key, err := market.NewKeyEntry()
	if err != nil {
		return nil, err
	}
	keyring, err := market.ParseKeyring(map[string][]byte{market.KeyEntryName(1): key})
	if err != nil {
		return nil, err
	}
	return issuer, issuer.Add(keyring)
}

// Close stops serving and drops every connection.
func (r *Requester) Close() error {
	r.client.CloseIdleConnections()
	_ = r.dead.Close() // It fails only when Close is repeated.
	return r.server.Close()
}

// URL is where the requester takes calls.
func (r *Requester) URL() string { return r.url }

// DeadEndpoint is a URL at which every connection is dropped unanswered.
func (r *Requester) DeadEndpoint() string { return "http://" + r.dead.Addr().String() }

// Network reads any account's records.
func (r *Requester) Network() *network.Network { return r.network }
