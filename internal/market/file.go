package market

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	strictjson "sigs.k8s.io/json"
)

// maxFileBytes leaves room for indentation, and for what surrounds the record.
const maxFileBytes = 16 * MaxRecordBytes

// Verified is a record whose signature holds.
type Verified struct {
	Type string `json:"type"`
	Repo string `json:"repo"`
	Signature
}

// VerifyFile checks the inline signatures of a record in JSON, which is either bare or under
// "value", as in a getRecord reply. repoDID may be empty if the file gives a "uri" or a "repo".
func VerifyFile(file io.Reader, repoDID string) (Verified, error) {
	value, statedRepo, err := readRecordFile(file)
	if err != nil {
		return Verified{}, err
	}
	repoDID = cmp.Or(strings.TrimSpace(repoDID), statedRepo)
	if repoDID == "" {
		return Verified{}, Errorf(ErrInvalid, "the file does not say which repository holds the record; name it with --repo DID")
	}
	if _, err := syntax.ParseDID(repoDID); err != nil {
		return Verified{}, Errorf(ErrInvalid, "the repository %.100q is not a DID; give --repo one such as did:plc:…", repoDID)
	}
	data, err := parseObject(value)
	if err != nil {
		return Verified{}, err
	}
	signature, err := (&Record{Value: value}).VerifyFor(repoDID)
	if err != nil {
		return Verified{}, err
	}
	recordType, _ := data["$type"].(string)
	return Verified{recordType, repoDID, signature}, nil
}

func readRecordFile(file io.Reader) (value []byte, repoDID string, err error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	raw, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, "", err
	case len(raw) > maxFileBytes:
		return nil, "", Errorf(ErrInvalid, "the file is larger than the limit of %d bytes", maxFileBytes)
	case len(bytes.TrimSpace(raw)) == 0:
		return nil, "", Errorf(ErrInvalid, "the file is empty")
	}
	if err := json.Unmarshal(raw, new(json.RawMessage)); err != nil {
		return nil, "", notJSON(raw, err)
	}
	var envelope struct {
		Type  string          `json:"$type"`
		URI   string          `json:"uri"`
		Repo  string          `json:"repo"`
		Value json.RawMessage `json:"value"`
	}
	// A record may have a "value" of its own, but unlike an envelope it has a $type.
	if strictjson.UnmarshalCaseSensitivePreserveInts(raw, &envelope) == nil && envelope.Type == "" && envelope.Value != nil {
		raw, repoDID = envelope.Value, cmp.Or(Ref{URI: envelope.URI}.Repo(), envelope.Repo)
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, raw)
	return compact.Bytes(), repoDID, err
}
