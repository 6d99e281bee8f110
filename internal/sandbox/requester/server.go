package requester

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/identity"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

const maxBodyBytes = 2 * market.MaxRecordBytes

// procedure is one of the two calls that a requester serves.
type procedure struct {
	name, nsid, service string
	// host is the one whose did:web is a good audience.
	host    string
	receive func(ctx context.Context, input market.SubmitRecordInput, arrived time.Time) error
}

func (r *Requester) routes(issuer *market.Issuer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(market.DIDDocumentPath, issuer)
	host := strings.TrimPrefix(r.url, "http://")
	for _, p := range []procedure{
		// The reference's submitBid forgets its own port.
		{SubmitBid, market.NSIDSubmitBid, market.ServiceMarket, host[:strings.LastIndexByte(host, ':')], r.receiveBid},
		{SubmitEvent, market.NSIDSubmitEvent, market.ServiceComputeEvent, host, r.receiveEvent},
	} {
		mux.Handle("POST /xrpc/"+p.nsid, r.handler(p))
	}
	return mux
}

func (r *Requester) handler(p procedure) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		arrived := time.Now()
		body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxBodyBytes))
		if err != nil {
			xrpc.Errorf(http.StatusRequestEntityTooLarge, "PayloadTooLarge", "the body may have %d bytes", maxBodyBytes).Write(w)
			return
		}
		work := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			err := r.serve(request, p, body, arrived)
			if err == nil {
				w.Header().Set("Content-Type", "application/json")
				_ = json.NewEncoder(w).Encode(market.SubmitRecordOutput{OK: true})
				return
			}
			refusal := xrpc.Errorf(http.StatusInternalServerError, "InternalServerError", "%s", err)
			if !errors.As(err, &refusal) && market.IsPermanent(err) {
				refusal = xrpc.InvalidRequest("%s", err)
			}
			refusal.Write(w)
		})
		r.Wrap(fault.Call{Method: p.name, Body: body}, work).ServeHTTP(w, request)
	}
}

// serve makes its checks in the reference's order.
func (r *Requester) serve(request *http.Request, p procedure, body []byte, arrived time.Time) error {
	var input market.SubmitRecordInput
	if err := json.Unmarshal(body, &input); err != nil || input.URI == "" || input.CID == "" || input.Record == nil {
		return xrpc.InvalidRequest("the body must be JSON with uri, cid and record")
	}
	web := "did:web:" + p.host
	audiences := []string{web, web + p.service, r.DID(), r.DID() + p.service}
	caller, err := xrpc.Verifier{Directory: r.network}.Verify(request.Context(), request.Header.Get("Authorization"), p.nsid, audiences)
	if err != nil {
		return err
	}
	if caller != input.Ref().Repo() {
		return xrpc.Forbidden("%s is not the author of %s", caller, input.URI)
	}
	return p.receive(request.Context(), input, arrived)
}

// receiveBid verifies the copy in the call, and takes late, repeated and unasked-for bids alike.
func (r *Requester) receiveBid(ctx context.Context, input market.SubmitRecordInput, arrived time.Time) error {
	record, err := market.ParseRecord(input.URI, input.CID, input.Record)
	if err != nil {
		return err
	}
	bid := Bid{Record: record, ReceivedAt: arrived}
	if err := r.verify(ctx, record, &bid.Fields); err != nil {
		return err
	}
	r.bids.add(bid.Fields.RFP.URI, bid)
	return nil
}

// receiveEvent verifies the copy in the repository, as the one in the call may be unsigned.
func (r *Requester) receiveEvent(ctx context.Context, input market.SubmitRecordInput, _ time.Time) error {
	record, err := r.network.Fetch(ctx, input.Ref())
	if err != nil {
		return err
	}
	event := Event{Record: record}
	if err := r.verify(ctx, record, &event.Fields); err != nil {
		return err
	}
	if event.Fields.Receipt.Repo() != record.Repo() {
		return xrpc.Forbidden("%s is not the bidder of %s", record.Repo(), event.Fields.Receipt.URI)
	}
	if event.Payload, err = r.network.Fetch(ctx, event.Fields.Payload); err != nil {
		return err
	}
	r.events.add(event.Fields.Receipt.URI, event)
	return nil
}

// verify decodes a record and checks its signature as the stricter peers do:
// the document of its issuer, or else of its author, must list the key.
func (r *Requester) verify(ctx context.Context, record *market.Record, fields market.Typed) error {
	if err := record.Decode(fields); err != nil {
		return err
	}
	signature, err := record.Verify()
	if err != nil {
		return err
	}
	signature.Issuer = cmp.Or(signature.Issuer, record.Repo())
	if _, known := r.boundKeys.Load(signature); known {
		return nil
	}
	document, err := r.document(ctx, signature.Issuer)
	if err != nil {
		// Final, as it is with the reference: an issuer must be up before its first bid.
		return market.Errorf(market.ErrForged, "resolving the issuer %s: %v", signature.Issuer, err)
	}
	if !slices.ContainsFunc(document.VerificationMethod, func(method identity.DocVerificationMethod) bool {
		return "did:key:"+method.PublicKeyMultibase == signature.Key
	}) {
		return market.Errorf(market.ErrForged, "the document of %s does not list the key %s", signature.Issuer, signature.Key)
	}
	r.boundKeys.Store(signature, true)
	return nil
}

// document fetches a whole DID document. A network.Identity keeps only the #atproto key.
func (r *Requester) document(ctx context.Context, did string) (*identity.DIDDocument, error) {
	location := r.plcURL + "/" + url.PathEscape(did)
	if host, web := strings.CutPrefix(did, "did:web:"); web {
		location = "http://" + strings.Replace(host, "%3A", ":", 1) + market.DIDDocumentPath
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, err
	}
	reply, err := r.send(request)
	if err != nil {
		return nil, err
	}
	var document identity.DIDDocument
	if reply.Decode(&document) != nil || document.DID.String() != did {
		return nil, fmt.Errorf("%s answered %d without its document", location, reply.Status)
	}
	return &document, nil
}
