package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/kcp-tender/tender/internal/text"
)

const (
	maxAuthorBytes    = 256
	maxSignatureBytes = 16 << 10
	keyBlockStart     = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
)

// ErrUnsigned is a commit without a signature.
var ErrUnsigned = errors.New("the commit is not signed")

func describe(commit *object.Commit) (*Commit, error) {
	described := &Commit{
		Hash:    commit.Hash.String(),
		Author:  strings.Clone(text.Clean(commit.Author.String(), maxAuthorBytes)),
		Time:    commit.Author.When,
		Message: strings.Clone(text.Message(strings.TrimSpace(commit.Message))),
	}
	if commit.PGPSignature == "" {
		return described, nil
	}
	signed := &plumbing.MemoryObject{}
	if err := commit.EncodeWithoutSignature(signed); err != nil {
		return nil, err
	}
	content, err := signed.Reader()
	if err != nil {
		return nil, err
	}
	described.signature = []byte(commit.PGPSignature)
	described.signed, err = io.ReadAll(content)
	return described, err
}

// Verify checks the commit's OpenPGP signature against armored public keys, and returns the ID of
// the primary key that made it, as 16 upper-case hex digits. Each text may hold several keys.
func (c *Commit) Verify(armoredKeys ...string) (keyID string, _ error) {
	if len(c.signature) == 0 {
		return "", ErrUnsigned
	}
	issuer, err := c.issuer()
	if err != nil {
		return "", err
	}
	ring, unreadable := readKeys(armoredKeys)
	signer, err := openpgp.CheckArmoredDetachedSignature(ring, bytes.NewReader(c.signed), bytes.NewReader(c.signature), nil)
	switch {
	case errors.Is(err, pgperrors.ErrUnknownIssuer) && unreadable != nil:
		return "", fmt.Errorf("the commit is signed with the key %s, which is not among the keys that could be read: %w", issuer, unreadable)
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return "", fmt.Errorf("the commit is signed with the key %s, which is not among the given keys", issuer)
	case err != nil:
		return "", fmt.Errorf("the commit's signature by the key %s does not hold: %w", issuer, err)
	}
	return signer.PrimaryKey.KeyIdString(), nil
}

// issuer returns the ID of the key that the signature claims to be by.
func (c *Commit) issuer() (string, error) {
	if len(c.signature) > maxSignatureBytes {
		return "", tooLarge("the commit's signature", maxSignatureBytes)
	}
	if block, err := armor.Decode(bytes.NewReader(c.signature)); err == nil && block.Type == openpgp.SignatureType {
		first, err := packet.Read(block.Body)
		if signature, ok := first.(*packet.Signature); err == nil && ok && signature.IssuerKeyId != nil {
			return fmt.Sprintf("%016X", *signature.IssuerKeyId), nil
		}
	}
	return "", errors.New("the commit's signature is not an OpenPGP signature; those of SSH keys and X.509 certificates are not checked")
}

// readKeys returns the keys that it can read, and an error if there are others.
func readKeys(texts []string) (ring openpgp.EntityList, unreadable error) {
	total := 0
	for _, armored := range texts {
		if total += len(armored); total > maxDocumentBytes {
			return ring, tooLarge("the sum of the keys", maxDocumentBytes)
		}
		blocks := strings.Split(armored, keyBlockStart)[1:]
		if len(blocks) == 0 {
			unreadable = fmt.Errorf("a key lacks the line %s", keyBlockStart)
		}
		for _, block := range blocks {
			keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(keyBlockStart + block))
			if err != nil {
				unreadable = err
			}
			ring = append(ring, keys...)
		}
	}
	return ring, unreadable
}
