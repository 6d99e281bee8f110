package market

import (
	"errors"
	"fmt"
	"maps"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/ipfs/go-cid"
)

// Signer signs records inline, in the badge.blue form.
type Signer struct {
	Key atcrypto.PrivateKey
	// Issuer is the DID whose document lists the key. Without one, peers look in the author's.
	Issuer string
}

// Signature is an inline signature that holds. It shows which key signed, not whose key that is:
// authorship rests on having read the record from its author's own PDS.
type Signature struct {
	Key    string `json:"key"`
	Issuer string `json:"issuer,omitempty"`
}

// DIDKey is the signer's public key as a did:key.
func (s Signer) DIDKey() (string, error) {
	if s.Key == nil {
		return "", errors.New("no attestation key is loaded")
	}
	public, err := s.Key.PublicKey()
	if err != nil {
		return "", err
	}
	return public.DIDKey(), nil
}

// Sign is NewRecord with a signature, which holds only in the repository of repoDID.
// Signatures are randomized, so signing the same value again gives another CID.
func (s Signer) Sign(value Typed, repoDID string) (*Record, error) {
	data, err := toObject(value)
	if err != nil {
		return nil, err
	}
	key, err := s.DIDKey()
	if err != nil {
		return nil, err
	}
	entry := object{"$type": NSIDSignature, "key": key}
	if s.Issuer != "" {
		entry["issuer"] = s.Issuer
	}
	attested, err := attest(data, entry, repoDID)
	if err != nil {
		return nil, err
	}
	signature, err := s.Key.HashAndSign(attested.Bytes())
	if err != nil {
		return nil, fmt.Errorf("signing the record: %w", err)
	}
	entry["cid"], entry["signature"] = attested.String(), atdata.Bytes(signature)
	data["signatures"] = []any{entry}
	return newRecord(newURI(repoDID, value), data)
}

// Verify returns the first inline signature that holds in the record's own repository.
func (r *Record) Verify() (Signature, error) { return r.VerifyFor(r.Repo()) }

// VerifyFor returns the first inline signature that holds in the repository of repoDID.
func (r *Record) VerifyFor(repoDID string) (Signature, error) {
	data, err := parseObject(r.Value)
	if err != nil {
		return Signature{}, err
	}
	entries, _ := data["signatures"].([]any)
	if len(entries) > MaxSignatures {
		return Signature{}, Errorf(ErrInvalid, "the record has %d signatures; the limit is %d", len(entries), MaxSignatures)
	}
	var firstFault error
	for i, member := range entries {
		entry, _ := member.(object)
		if _, remote := entry["uri"]; remote {
			continue
		}
		signature, err := verifyEntry(data, entry, repoDID)
		if err == nil {
			return signature, nil
		}
		if firstFault == nil {
			firstFault = Errorf(ErrForged, "signature %d does not hold: %s", i+1, err.Error())
		}
	}
	if firstFault == nil {
		return Signature{}, Errorf(ErrForged, "the record has no inline signature")
	}
	return Signature{}, firstFault
}

func verifyEntry(data, entry object, repoDID string) (Signature, error) {
	key, _ := entry["key"].(string)
	issuer, _ := entry["issuer"].(string)
	signature, ok := entry["signature"].(atdata.Bytes)
	if !ok {
		return Signature{}, errors.New(`its "signature" is not a {"$bytes": …} value`)
	}
	// Base58 takes quadratic time, so the length is checked first.
	const maxKeyLength = 128
	public, err := atcrypto.ParsePublicDIDKey(key[:min(len(key), maxKeyLength)])
	if err != nil {
		return Signature{}, fmt.Errorf("its key %.80q is not a secp256k1 or P-256 did:key", key)
	}
	attested, err := attest(data, entry, repoDID)
	if err != nil {
		return Signature{}, err
	}
	if claimed, _ := entry["cid"].(string); claimed != attested.String() {
		return Signature{}, fmt.Errorf("the record was changed after signing, or was signed for another repository than %s", repoDID)
	}
	if public.HashAndVerify(attested.Bytes(), signature) != nil {
		return Signature{}, fmt.Errorf("it is not a low-S signature by %s", key)
	}
	return Signature{Key: key, Issuer: issuer}, nil
}

// RemoteProof returns the value for the Proof field of a receipt, which binds
// the receipt's other fields to subject and to the repository that holds subject.
func RemoteProof(receipt Typed, subject *Record) (string, error) {
	meta, err := toObject(receipt)
	if err != nil {
		return "", err
	}
	return remoteProof(meta, subject)
}

// VerifyProof checks that the record, a receipt, carries the remote proof over subject.
func (r *Record) VerifyProof(subject *Record) error {
	meta, err := parseObject(r.Value)
	if err != nil {
		return err
	}
	proof, err := remoteProof(meta, subject)
	if err != nil {
		return err
	}
	if claimed, _ := meta["cid"].(string); claimed != proof {
		return Errorf(ErrForged, "%s holds no proof over %s", r.URI, subject.URI)
	}
	return nil
}

func remoteProof(meta object, subject *Record) (string, error) {
	data, err := parseObject(subject.Value)
	if err != nil {
		return "", err
	}
	proof, err := attest(data, without(meta, "signatures"), subject.Repo())
	if err != nil {
		return "", err
	}
	return proof.String(), nil
}

// attest hashes a record together with what is said about it and with its repository.
func attest(data, meta object, repoDID string) (cid.Cid, error) {
	if data["$type"] == nil || meta["$type"] == nil {
		return cid.Undef, Errorf(ErrInvalid, "a record and its attestation must each have a $type")
	}
	meta = without(meta, "cid", "signature")
	meta["repository"] = repoDID
	data = without(data, "signatures")
	data["$sig"] = meta
	return hashObject(data)
}

func without(data object, keys ...string) object {
	data = maps.Clone(data)
	for _, key := range keys {
		delete(data, key)
	}
	return data
}
