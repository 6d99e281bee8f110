package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/market"
)

// PageSize is the most records that List returns at once.
const PageSize = 100

// Page is part of a collection. Cursor is empty on the last one.
type Page struct {
	Records []*market.Record
	Cursor  string
}

type wireRecord struct {
	URI   string          `json:"uri"`
	CID   string          `json:"cid"`
	Value json.RawMessage `json:"value"`
}

// Fetch returns the record that ref names, from its author's own PDS or from the
// cache. A record that has since been replaced is market.ErrNotFound.
func (n *Network) Fetch(ctx context.Context, ref market.Ref) (*market.Record, error) {
	if err := ref.Validate(); err != nil {
		return nil, err
	}
	if record, ok := n.records.get(ref); ok {
		return record, nil
	}
	// Tenants do not share a fetch, or one would wait in another's line for the budget.
	key := fmt.Sprintf("%q %d %s %s", egress.TenantOf(ctx), fair.PriorityOf(ctx), ref.URI, ref.CID)
	return share(ctx, &n.records.flights, key, func(ctx context.Context) (*market.Record, error) {
		current, err := n.Get(ctx, ref.Repo(), ref.Collection(), ref.RKey())
		if err != nil {
			return nil, err
		}
		if !current.HasCID(ref.CID) {
			return nil, market.Errorf(market.ErrNotFound, "%s has the CID %s, not %s", ref.URI, current.CID, ref.CID)
		}
		record := &market.Record{URI: ref.URI, CID: ref.CID, Value: current.Value}
		n.records.add(record)
		return record, nil
	})
}

// FetchSigned is Fetch for a record that must carry an inline signature that holds.
func (n *Network) FetchSigned(ctx context.Context, ref market.Ref) (*market.Record, error) {
	record, err := n.Fetch(ctx, ref)
	if err != nil {
		return nil, err
	}
	if _, err := record.Verify(); err != nil {
		return nil, fmt.Errorf("%s: %w", ref.URI, err)
	}
	return record, nil
}

// Get returns what a repository holds at a key now, or market.ErrNotFound.
func (n *Network) Get(ctx context.Context, did, collection, rkey string) (*market.Record, error) {
	uri := market.URI(did, collection, rkey)
	if _, _, _, err := market.ParseURI(uri); err != nil {
		return nil, err
	}
	var reply wireRecord
	err := n.read(ctx, did, request{
		nsid:     "com.atproto.repo.getRecord",
		params:   url.Values{"repo": {did}, "collection": {collection}, "rkey": {rkey}},
		output:   &reply,
		maxReply: maxGetReply,
	})
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", uri, err)
	}
	record, err := market.ParseRecord(uri, reply.CID, reply.Value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", uri, err)
	}
	return record, nil
}

// List returns a page of a collection, highest key first, which for TID keys is newest
// first. It leaves out records that are unreadable or not that collection's.
func (n *Network) List(ctx context.Context, did, collection, cursor string) (Page, error) {
	var reply struct {
		Records []wireRecord `json:"records"`
		Cursor  string       `json:"cursor"`
	}
	params := url.Values{"repo": {did}, "collection": {collection}, "limit": {strconv.Itoa(PageSize)}}
	if cursor != "" {
		params.Set("cursor", cursor)
	}
	err := n.read(ctx, did, request{nsid: "com.atproto.repo.listRecords", params: params, output: &reply, maxReply: maxListReply})
	if err != nil {
		return Page{}, fmt.Errorf("listing %s of %s: %w", collection, did, err)
	}
	var page Page
	// The official PDS gives a cursor with the last page too, which would cost a request for nothing.
	if len(reply.Records) >= PageSize && reply.Cursor != cursor && len(reply.Cursor) <= maxURLLength {
		page.Cursor = reply.Cursor
	}
	for _, listed := range reply.Records[:min(len(reply.Records), PageSize)] {
		record, err := market.ParseRecord(listed.URI, listed.CID, listed.Value)
		if err == nil && record.Repo() == did && record.Collection() == collection {
			page.Records = append(page.Records, record)
		}
	}
	return page, nil
}

// read sends a public request to the PDS of did.
func (n *Network) read(ctx context.Context, did string, r request) error {
	return n.atPDS(ctx, did, func(pds *url.URL) error {
		_, err := n.callPDS(ctx, pds, r)
		return err
	})
}

// atPDS does something at the PDS of did and, if that fails because the account has moved, again at the new one.
func (n *Network) atPDS(ctx context.Context, did string, do func(pds *url.URL) error) error {
	id, err := n.Resolve(ctx, did)
	if err != nil {
		return err
	}
	pds, err := id.pds()
	if err == nil {
		err = do(pds)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, market.ErrRateLimited) {
		return err
	}
	latest, refreshErr := n.Refresh(ctx, did)
	if refreshErr != nil || latest.Services[market.ServicePDS] == id.Services[market.ServicePDS] {
		return err
	}
	if pds, err = latest.pds(); err != nil {
		return err
	}
	return do(pds)
}
