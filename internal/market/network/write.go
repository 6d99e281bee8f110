package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
)

const (
	nsidApplyWrites = "com.atproto.repo.applyWrites"

	// MaxWrites is the most records that a PDS changes in one call.
	MaxWrites = 200
)

// Key is a record's place in the session's repository.
type Key struct {
	Collection string
	RKey       string
}

// KeyOf returns the place that ref names.
func KeyOf(ref market.Ref) Key { return Key{ref.Collection(), ref.RKey()} }

// TakenError says that Create wrote nothing, because a key already holds another record.
type TakenError struct {
	// Existing has an entry for each record given to Create: what its key holds, or nil.
	Existing []*market.Record
}

func (e *TakenError) Error() string {
	for _, record := range e.Existing {
		if record != nil {
			return record.URI + " already exists"
		}
	}
	return "a record already exists"
}

type write struct {
	Type       string          `json:"$type,omitempty"`
	Repo       string          `json:"repo,omitempty"`
	Collection string          `json:"collection"`
	RKey       string          `json:"rkey"`
	Value      json.RawMessage `json:"value,omitempty"`
	Record     json.RawMessage `json:"record,omitempty"`
}

type batch struct {
	Repo   string  `json:"repo"`
	Writes []write `json:"writes"`
}

// Get returns what the account's own repository holds at a key now, or market.ErrNotFound.
func (s *Session) Get(ctx context.Context, collection, rkey string) (*market.Record, error) {
	return s.network.Get(egress.WithTenant(ctx, s.tenant), s.did, collection, rkey)
}

// Create writes all the records in one commit, or none, and never replaces one. If a key is
// taken the error is a *TakenError, unless every key holds just the record given for it.
func (s *Session) Create(ctx context.Context, records ...*market.Record) error {
	if len(records) == 0 {
		return nil
	}
	if len(records) > MaxWrites {
		return market.Errorf(market.ErrInvalid, "%d records in one commit; the limit is %d", len(records), MaxWrites)
	}
	input := batch{Repo: s.did}
	for _, record := range records {
		if err := s.owns(record); err != nil {
			return err
		}
		input.Writes = append(input.Writes, write{Type: nsidApplyWrites + "#create", Collection: record.Collection(), RKey: record.RKey(), Value: record.Value})
	}
	err := s.call(ctx, request{nsid: nsidApplyWrites, post: true, input: input, points: CreatePoints * len(records)})
	if err == nil {
		return nil
	}
	err = fmt.Errorf("writing %s: %w", records[0].URI, err)
	if !mayBeConflict(err) {
		return err
	}

	existing := make([]*market.Record, len(records))
	for i, record := range records {
		found, lookErr := s.Get(ctx, record.Collection(), record.RKey())
		if lookErr != nil && !errors.Is(lookErr, market.ErrNotFound) {
			return mendable{fmt.Errorf("%w; then %w", err, lookErr)}
		}
		existing[i] = found
	}
	switch {
	case slices.EqualFunc(existing, records, func(found, ours *market.Record) bool { return found != nil && found.Is(ours.Ref()) }):
		return nil
	case slices.ContainsFunc(existing, func(found *market.Record) bool { return found != nil }):
		return &TakenError{existing}
	}
	return err
}

// mayBeConflict reports whether a write may have failed over what is, or is not, at a key.
// The official PDS answers that with the same 500 as a fault of its own.
func mayBeConflict(err error) bool {
	return slices.Contains([]int{http.StatusInternalServerError, http.StatusBadRequest, http.StatusConflict}, statusOf(err).Status)
}

// Put writes a record over whatever its key holds.
func (s *Session) Put(ctx context.Context, record *market.Record) error {
	if err := s.owns(record); err != nil {
		return err
	}
	input := write{Repo: s.did, Collection: record.Collection(), RKey: record.RKey(), Record: record.Value}
	if err := s.call(ctx, request{nsid: "com.atproto.repo.putRecord", post: true, input: input, points: PutPoints}); err != nil {
		return fmt.Errorf("writing %s: %w", record.URI, err)
	}
	return nil
}

// Delete removes records, in one call if they all exist. One that is absent is no error.
func (s *Session) Delete(ctx context.Context, keys ...Key) error {
	for chunk := range slices.Chunk(keys, MaxWrites) {
		if err := s.deleteChunk(ctx, chunk); err != nil {
			return fmt.Errorf("deleting records of %s: %w", s.did, err)
		}
	}
	return nil
}

func (s *Session) deleteChunk(ctx context.Context, keys []Key) error {
	if len(keys) > 1 {
		input := batch{Repo: s.did}
		for _, key := range keys {
			input.Writes = append(input.Writes, write{Type: nsidApplyWrites + "#delete", Collection: key.Collection, RKey: key.RKey})
		}
		err := s.call(ctx, request{nsid: nsidApplyWrites, post: true, input: input, points: DeletePoints * len(keys)})
		if !mayBeConflict(err) {
			return err
		}
	}
	// Unlike a batch, deleteRecord does not mind an absent record.
	for _, key := range keys {
		input := write{Repo: s.did, Collection: key.Collection, RKey: key.RKey}
		err := s.call(ctx, request{nsid: "com.atproto.repo.deleteRecord", post: true, input: input, points: DeletePoints})
		if err != nil && !statusOf(err).named("RecordNotFound") {
			return err
		}
	}
	return nil
}

func (s *Session) owns(record *market.Record) error {
	repo, _, _, err := market.ParseURI(record.URI)
	if err == nil && repo != s.did {
		return market.Errorf(market.ErrInvalid, "%s was made for another repository than that of %s", record.URI, s.did)
	}
	return err
}
