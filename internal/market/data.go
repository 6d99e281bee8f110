package market

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/ipfs/go-cid"
)

// The limits on a record.
const (
	// MaxRecordBytes bounds its JSON. The largest part of a real one is a VM's cloud-init data.
	MaxRecordBytes = 256 << 10
	// MaxRecordDepth bounds the nesting of its objects and arrays.
	MaxRecordDepth = 32
	// MaxSignatures bounds the entries of its "signatures", each of which costs a hash of the whole.
	MaxSignatures = 16
)

// object is a record in the AT Protocol's data model. Its shape is open, because
// signatures cover the fields that we do not know too.
type object = map[string]any

func parseObject(raw []byte) (object, error) {
	if len(raw) > MaxRecordBytes {
		return nil, Errorf(ErrTooLarge, "the record has %d bytes; the limit is %d", len(raw), MaxRecordBytes)
	}
	var value any
	if err := json.Unmarshal(raw, &value); err != nil {
		return nil, notJSON(raw, err)
	}
	if _, ok := value.(object); !ok {
		return nil, Errorf(ErrInvalid, "the record is not a JSON object")
	}
	if err := normalize(value, 1); err != nil {
		return nil, err
	}
	normal, err := marshal(value)
	if err != nil {
		return nil, err
	}
	data, err := atdata.UnmarshalJSON(normal)
	if err != nil {
		return nil, Errorf(ErrInvalid, "the record is not AT Protocol data: %w", err)
	}
	return data, nil
}

func notJSON(raw []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(raw[:syntax.Offset], []byte("\n"))
		return Errorf(ErrInvalid, "the record is not JSON: line %d: %w", line, err)
	}
	return Errorf(ErrInvalid, "the record is not JSON: %w", err)
}

// normalize enforces the limits, and strips the base64 padding that some peers write and atdata rejects.
func normalize(value any, depth int) error {
	var members []any
	switch v := value.(type) {
	case float64:
		if v > atdata.MAX_SAFE_INTEGER || v < atdata.MIN_SAFE_INTEGER {
			return Errorf(ErrInvalid, "the record holds the number %g; the limit is 53 bits", v)
		}
		return nil
	case []any:
		members = v
	case object:
		if encoded, ok := v["$bytes"].(string); ok {
			v["$bytes"] = strings.TrimRight(encoded, "=")
		}
		for _, member := range v {
			members = append(members, member)
		}
	default:
		return nil
	}
	if depth > MaxRecordDepth {
		return Errorf(ErrTooLarge, "the record is nested deeper than the limit of %d levels", MaxRecordDepth)
	}
	for _, member := range members {
		if err := normalize(member, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// marshal does not escape HTML, which would make a shell script up to six times as long.
func marshal(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, Errorf(ErrInvalid, "encoding the record: %w", err)
	}
	return bytes.Clone(bytes.TrimSpace(buffer.Bytes())), nil
}

func toObject(value Typed) (object, error) {
	raw, err := marshal(value)
	if err != nil {
		return nil, err
	}
	data, err := parseObject(raw)
	if err != nil {
		return nil, err
	}
	data["$type"] = value.Collection()
	return data, nil
}

func hashObject(data object) (cid.Cid, error) {
	encoded, err := atdata.MarshalCBOR(data)
	if err != nil {
		return cid.Undef, Errorf(ErrInvalid, "encoding the record as DAG-CBOR: %w", err)
	}
	const sha256Code = 0x12
	sum := sha256.Sum256(encoded)
	return cid.NewCidV1(cid.DagCBOR, append([]byte{sha256Code, sha256.Size}, sum[:]...)), nil
}

// literalBytes returns value as the reference implementation's own PDS hashes it:
// with each byte string as a map that holds its padded base64 text.
func literalBytes(value any) any {
	switch v := value.(type) {
	case atdata.Bytes:
		return object{"$bytes": base64.StdEncoding.EncodeToString(v)}
	case []any:
		out := make([]any, len(v))
		for i, member := range v {
			out[i] = literalBytes(member)
		}
		return out
	case object:
		out := make(object, len(v))
		for key, member := range v {
			out[key] = literalBytes(member)
		}
		return out
	}
	return value
}
