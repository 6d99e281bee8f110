package market

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
	"github.com/mr-tron/base58"
)

// Ref names one version of one record.
type Ref struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
}

// URI returns the AT URI of a record.
func URI(repo, collection, rkey string) string { return "at://" + repo + "/" + collection + "/" + rkey }

// ParseURI splits a record's AT URI. The repository must be a DID: a handle can change hands.
func ParseURI(uri string) (repo, collection, rkey string, err error) {
	repo, collection, rkey = splitURI(uri)
	_, didErr := syntax.ParseDID(repo)
	// The market's policy collections have underscores, which an NSID may not.
	_, collectionErr := syntax.ParseNSID(strings.ReplaceAll(collection, "_", "x"))
	_, keyErr := syntax.ParseRecordKey(rkey)
	if didErr != nil || collectionErr != nil || keyErr != nil {
		return "", "", "", Errorf(ErrInvalid, "%.200q is not a record's URI, which has the form at://DID/COLLECTION/KEY", uri)
	}
	return repo, collection, rkey, nil
}

func splitURI(uri string) (repo, collection, rkey string) {
	path, ok := strings.CutPrefix(uri, "at://")
	if !ok {
		return "", "", ""
	}
	repo, path, _ = strings.Cut(path, "/")
	collection, rkey, _ = strings.Cut(path, "/")
	return repo, collection, rkey
}

// Validate checks the form of the URI and of the CID.
func (r Ref) Validate() error {
	if _, _, _, err := ParseURI(r.URI); err != nil {
		return err
	}
	// One spelling only, or one RFP could have many bid keys.
	if parsed, err := cid.Decode(r.CID[:min(len(r.CID), 256)]); err != nil || parsed.String() != r.CID {
		return Errorf(ErrInvalid, "%.100q is not a CID, which looks like bafyrei…", r.CID)
	}
	return nil
}

// Repo is the DID of the record's author.
func (r Ref) Repo() string {
	repo, _, _ := splitURI(r.URI)
	return repo
}

// Collection is the NSID in the record's URI.
func (r Ref) Collection() string {
	_, collection, _ := splitURI(r.URI)
	return collection
}

// RKey is the record's key within its collection.
func (r Ref) RKey() string {
	_, _, rkey := splitURI(r.URI)
	return rkey
}

// MarshalJSON writes a com.atproto.repo.strongRef.
func (r Ref) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Type string `json:"$type"`
		URI  string `json:"uri"`
		CID  string `json:"cid"`
	}{NSIDStrongRef, r.URI, r.CID})
}

// BidKey is the record key of a bidder's one bid on an RFP.
func BidKey(bidderDID string, rfp Ref) string {
	sum := sha256.Sum256([]byte(bidderDID + "\x00" + rfp.URI + "#" + rfp.CID))
	return "bid-" + hex.EncodeToString(sum[:10])
}

// TermsKey is the record key of the terms of the bid at bidKey.
func TermsKey(bidKey string) string { return bidKey + "-payload" }

// BadgeBlueKeysKey is the record key at which an author delegates to a did:key.
func BadgeBlueKeysKey(authorDID, didKey string) string {
	sum := sha256.Sum256([]byte(authorDID + ":" + didKey))
	encoded := base58.Encode(sum[:24])
	return encoded[:min(len(encoded), 32)]
}
