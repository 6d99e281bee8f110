package market

import (
	"encoding/json"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	strictjson "sigs.k8s.io/json"
)

// Typed is the Go form of a record.
type Typed interface {
	// Collection is the record's NSID, which is also its $type.
	Collection() string
}

// Record is a record with all its fields, known or not. Caches share records: do not change one.
type Record struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
	// Value is the record as compact JSON, with $bytes unpadded.
	Value json.RawMessage `json:"value"`
}

var recordKeys = syntax.NewTIDClock(0)

// ParseRecord reads a record's JSON within the limits on size and nesting. A cid that is given must be
// the value's, in either encoding; an empty one is computed. The uri may be empty if it is not known.
func ParseRecord(uri, cid string, value []byte) (*Record, error) {
	if uri != "" {
		if _, _, _, err := ParseURI(uri); err != nil {
			return nil, err
		}
	}
	data, err := parseObject(value)
	if err != nil {
		return nil, err
	}
	record, err := newRecord(uri, data)
	if err != nil {
		return nil, err
	}
	if cid != "" {
		if !record.HasCID(cid) {
			return nil, Errorf(ErrForged, "the record's content has the CID %s, not %.100q", record.CID, cid)
		}
		record.CID = cid
	}
	return record, nil
}

// NewRecord encodes an unsigned record for a repository, with the CID that a PDS will
// give it. Its key is a new TID, unless WithKey then names another.
func NewRecord(value Typed, repoDID string) (*Record, error) {
	data, err := toObject(value)
	if err != nil {
		return nil, err
	}
	return newRecord(newURI(repoDID, value), data)
}

func newURI(repoDID string, value Typed) string {
	return URI(repoDID, value.Collection(), recordKeys.Next().String())
}

func newRecord(uri string, data object) (*Record, error) {
	value, err := marshal(data)
	if err != nil {
		return nil, err
	}
	if len(value) > MaxRecordBytes {
		return nil, Errorf(ErrTooLarge, "the record has %d bytes; the limit is %d", len(value), MaxRecordBytes)
	}
	id, err := hashObject(data)
	if err != nil {
		return nil, err
	}
	return &Record{URI: uri, CID: id.String(), Value: value}, nil
}

// WithKey returns the same record under another key. Its CID and signatures stay good.
func (r *Record) WithKey(rkey string) *Record {
	return &Record{URI: URI(r.Repo(), r.Collection(), rkey), CID: r.CID, Value: r.Value}
}

// Ref names this version of the record.
func (r *Record) Ref() Ref { return Ref{r.URI, r.CID} }

// Repo is the DID of the record's author.
func (r *Record) Repo() string { return r.Ref().Repo() }

// Collection is the NSID in the record's URI.
func (r *Record) Collection() string { return r.Ref().Collection() }

// RKey is the record's key within its collection.
func (r *Record) RKey() string { return r.Ref().RKey() }

// Decode fills a typed record, which must be of the record's collection, and checks the
// references that it cannot do without. Field names are matched exactly, as peers match them.
func (r *Record) Decode(into Typed) error {
	if want := into.Collection(); r.URI != "" && want != "" && want != r.Collection() {
		return Errorf(ErrInvalid, "%s is not a %s record", r.URI, want)
	}
	err := strictjson.UnmarshalCaseSensitivePreserveInts(r.Value, into)
	if checked, ok := into.(interface{ validate() error }); ok && err == nil {
		err = checked.validate()
	}
	if err != nil {
		return Errorf(ErrInvalid, "reading %s: %w", r.URI, err)
	}
	if policy, ok := into.(*Policy); ok {
		policy.NSID = r.Collection()
	}
	return nil
}

// CIDs returns the CID of the record's content in the standard encoding, and in that
// of the reference implementation's own PDS. They differ if the record holds bytes.
func (r *Record) CIDs() (dataModel, literalMap string, err error) {
	data, err := parseObject(r.Value)
	if err != nil {
		return "", "", err
	}
	standard, err := hashObject(data)
	if err != nil {
		return "", "", err
	}
	literalData, _ := literalBytes(data).(object)
	literal, err := hashObject(literalData)
	if err != nil {
		return "", "", err
	}
	return standard.String(), literal.String(), nil
}

// HasCID reports whether cid names the record's content, in either encoding.
func (r *Record) HasCID(cid string) bool {
	if cid == r.CID {
		return true
	}
	dataModel, literalMap, err := r.CIDs()
	return err == nil && (cid == dataModel || cid == literalMap)
}

// Is reports whether ref names this version of this record.
func (r *Record) Is(ref Ref) bool { return ref.URI == r.URI && r.HasCID(ref.CID) }

// CreatedAt is when the author says that the record was made: its createdAt, or else the time in a TID key.
func (r *Record) CreatedAt() (at time.Time, known bool) {
	var stamped struct {
		CreatedAt string `json:"createdAt"`
	}
	if strictjson.UnmarshalCaseSensitivePreserveInts(r.Value, &stamped) == nil {
		if at, err := time.Parse(time.RFC3339Nano, stamped.CreatedAt); err == nil {
			return at, true
		}
	}
	if tid, err := syntax.ParseTID(r.RKey()); err == nil {
		return tid.Time(), true
	}
	return time.Time{}, false
}

// Age is the time from CreatedAt to now. It is negative for a record dated in the future.
func (r *Record) Age(now time.Time) (age time.Duration, known bool) {
	at, known := r.CreatedAt()
	if !known {
		return 0, false
	}
	return now.Sub(at), true
}

// Timestamp spells a time as records do.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
