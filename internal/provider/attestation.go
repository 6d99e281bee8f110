package provider

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/market"
)

const (
	// AttestationIdentity stands for the attestation key among the names of exports.
	AttestationIdentity = "attestation"

	// attestationEntry is its entry in the ledger, spelled as no export can be.
	attestationEntry = "_attestation"
)

func attestationSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: namedIn(installation.Namespace, installation.AttestationSecret)}
}

// attestationHash names a keyring by its oldest key, which stays as newer ones are added.
func attestationHash(entries map[string][]byte) (string, error) {
	keyring, err := market.ParseKeyring(entries)
	if err != nil {
		return "", err
	}
	public, err := keyring.Keys()[0].PublicKey()
	if err != nil {
		return "", err
	}
	return identityHash(public.Bytes()), nil
}

// guardAttestation refuses to go on without the key that has signed tenants' records.
func (w *workspace) guardAttestation(ctx context.Context) error {
	ledger, err := w.ledger(ctx)
	if err != nil || ledger[attestationEntry] == "" {
		return err
	}
	secret := attestationSecret()
	if _, err := w.find(ctx, secret); err != nil {
		return err
	}
	if hash, err := attestationHash(secret.Data); err == nil && hash == ledger[attestationEntry] {
		return nil
	}
	return fmt.Errorf("%w: Secret %s/%s no longer holds the attestation key that signed tenants' market records; "+
		"run `tender restore FILE` with a backup, or pass --new-identity %s to leave those records unverifiable",
		ErrIdentityInUse, secret.Namespace, secret.Name, AttestationIdentity)
}

// ensureAttestation makes the first attestation key if there is none.
func (w *workspace) ensureAttestation(ctx context.Context) error {
	secret, err := ensure(ctx, w, attestationSecret(), func(secret *corev1.Secret) error {
		if len(secret.Data) > 0 {
			return nil
		}
		key, err := market.NewKeyEntry()
		secret.Data = map[string][]byte{market.KeyEntryName(1): key}
		return err
	})
	if err != nil {
		return err
	}
	hash, err := attestationHash(secret.Data)
	if err != nil {
		return fmt.Errorf("%s: %w", w.describe(secret), err)
	}
	return w.recordIdentity(ctx, attestationEntry, hash)
}
