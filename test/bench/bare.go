package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/internal/workspace"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// A bareBidder is the baseline: it answers submitRfp with the calls that no bidder can avoid, one after
// another. It checks nothing, and has everything signed beforehand. No controller serves its floor.
type bareBidder struct {
	*floor
	buyer    buyer
	specimen *specimen
	signer   market.Signer
	reader   *http.Client
	accounts []bareAccount
	prepared sync.Map // An RFP's URI -> *bareBid
}

type bareAccount struct {
	*trading.Trader
	kube    client.Client
	session *network.Session
}

// A bareBid is all that one answer needs.
type bareBid struct {
	bareAccount
	rfp           market.Ref
	fields        market.RFP
	terms, record *market.Record
	object        *api.Bid
	offer         offer
}

func (b *bench) newBareBidder(ctx context.Context, workspaces int, like *specimen) (*bareBidder, error) {
	f, err := b.newFloor(ctx, workspaces)
	if err != nil {
		return nil, err
	}
	bare := &bareBidder{floor: f, specimen: like, reader: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	if bare.buyer, err = f.newBuyer(ctx); err != nil {
		return nil, err
	}
	endpoint, err := bare.listen()
	if err != nil {
		return nil, err
	}
	for _, t := range f.traders {
		t.Endpoint = endpoint
		account := bareAccount{Trader: t}
		if account.kube, err = f.providerClient(ctx, t); err != nil {
			return nil, err
		}
		if account.session, err = bare.buyer.Network().Login(ctx, t.DID, t.DID, t.Account.Password()); err != nil {
			return nil, err
		}
		bare.accounts = append(bare.accounts, account)
	}
	return bare, nil
}

func (b *bareBidder) listen() (endpoint string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	framework.OnClose(listener.Close)
	endpoint = "http://" + listener.Addr().String()
	issuer, err := market.NewIssuer(endpoint)
	if err != nil {
		return "", err
	}
	key, err := market.NewKeyEntry()
	if err != nil {
		return "", err
	}
	keyring, err := market.ParseKeyring(map[string][]byte{market.KeyEntryName(1): key})
	if err != nil {
		return "", err
	}
	if err := issuer.Add(keyring); err != nil {
		return "", err
	}
	b.signer = issuer.Signer()

	mux := http.NewServeMux()
	mux.Handle(market.DIDDocumentPath, issuer)
	mux.HandleFunc("POST /xrpc/"+market.NSIDSubmitRFP, func(w http.ResponseWriter, r *http.Request) {
		var input market.SubmitRFPInput
		err := json.NewDecoder(r.Body).Decode(&input)
		if err == nil {
			err = b.answer(r.Context(), input.RFPURI)
		}
		output := market.SubmitRFPOutput{OK: err == nil}
		if err != nil {
			output.Error = err.Error()
		}
		_ = json.NewEncoder(w).Encode(output)
	})
	go func() { _ = (&http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	return endpoint, nil
}

func (b *bareBidder) answer(ctx context.Context, rfp string) error {
	held, _ := b.prepared.LoadAndDelete(rfp)
	bid, ok := held.(*bareBid)
	if !ok {
		return errors.New("no answer was prepared")
	}
	if err := errors.Join(b.read(ctx, bid.rfp), b.read(ctx, bid.fields.Payload)); err != nil {
		return err
	}
	if err := bid.kube.Create(ctx, bid.object); err != nil {
		return err
	}
	if err := bid.session.Create(ctx, bid.terms, bid.record); err != nil {
		return err
	}
	return bid.session.SubmitBid(ctx, bid.fields.SubmitBid, bid.record)
}

// read gets a record, and does not look at it.
func (b *bareBidder) read(ctx context.Context, ref market.Ref) error {
	query := url.Values{"repo": {ref.Repo()}, "collection": {ref.Collection()}, "rkey": {ref.RKey()}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.market.URL()+"/xrpc/com.atproto.repo.getRecord?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	response, err := b.reader.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("reading %s: %s", ref.URI, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// ask posts an RFP, prepares the answer, and only then has the buyer collect it.
func (b *bareBidder) ask(ctx context.Context, item int) (*bareBid, error) {
	rfp, err := b.buyer.PostRFP(ctx, requester.RFPOptions{})
	if err != nil {
		return nil, err
	}
	bid := &bareBid{bareAccount: b.accounts[item%len(b.accounts)], rfp: rfp.Ref()}
	if err := rfp.Decode(&bid.fields); err != nil {
		return nil, err
	}
	bid.object = b.specimen.newBid(bid.DID, bid.rfp)
	now, uid := market.Timestamp(time.Now()), string(b.specimen.lost.UID)
	if bid.terms, err = b.signer.Sign(market.FreeTerms{Reason: api.OfferFree, CreatedAt: now, BidUID: uid}, bid.DID); err != nil {
		return nil, err
	}
	fields := market.Bid{RFP: bid.rfp, Payload: bid.terms.Ref(), SubmitAccept: bid.Endpoint, CreatedAt: now, BidUID: uid}
	if bid.record, err = b.signer.Sign(fields, bid.DID); err != nil {
		return nil, err
	}
	b.prepared.Store(rfp.URI, bid)
	bid.offer, err = b.buyer.collect(ctx, bid.Trader, bid.rfp)
	return bid, err
}

// enter writes the status and the Event of one of the specimen's phases.
func (b *bareBid) enter(ctx context.Context, phase *api.Bid) error {
	b.object.Status = statusLike(phase, b.object, b.DID)
	if err := b.kube.Status().Update(ctx, b.object); err != nil {
		return err
	}
	now := metav1.Now()
	return b.kube.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("%s.%x", b.object.Name, now.UnixNano()), Annotations: workspace.EventAnnotations(),
		},
		InvolvedObject: corev1.ObjectReference{APIVersion: api.GroupVersion.String(), Kind: "Bid", Name: b.object.Name, UID: b.object.UID},
		Type:           corev1.EventTypeNormal, Reason: string(phase.Status.Phase), Message: b.record.URI,
		Source: corev1.EventSource{Component: "bench"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}
