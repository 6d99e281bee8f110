package gitserver

import (
	"errors"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Signer is an OpenPGP key that signs commits.
type Signer struct {
	entity *openpgp.Entity
	public string
}

// NewSigner makes a key.
func NewSigner() (*Signer, error) {
	entity, err := openpgp.NewEntity(author().Name, "", author().Email, &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		return nil, err
	}
	var public strings.Builder
	armored, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(entity.Serialize(armored), armored.Close()); err != nil {
		return nil, err
	}
	return &Signer{entity, public.String() + "\n"}, nil
}

// KeyID returns the key's ID, as 16 upper-case hex digits.
func (s *Signer) KeyID() string { return s.entity.PrimaryKey.KeyIdString() }

// PublicKey returns the armored public key.
func (s *Signer) PublicKey() string { return s.public }

func (s *Signer) sign(commit *object.Commit) (string, error) {
	unsigned := &plumbing.MemoryObject{}
	if err := commit.Encode(unsigned); err != nil {
		return "", err
	}
	content, err := unsigned.Reader()
	if err != nil {
		return "", err
	}
	var signature strings.Builder
	err = openpgp.ArmoredDetachSign(&signature, s.entity, content, nil)
	return signature.String(), err
}
