package provider

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kcp-tender/tender/internal/installation"
)

const (
	// identityNamespace is where kcp looks for the identity of an export that names none.
	identityNamespace = "kcp-system"

	// ledgerName is the ConfigMap that remembers the hash of each identity that has been in use.
	// It lies outside identityNamespace, so that it outlives the loss of that.
	ledgerName = "tender-identities"
)

// ErrIdentityInUse is the refusal to replace an identity or key that others rely on.
var ErrIdentityInUse = errors.New("an identity in use would be replaced")

// identityHash is kcp's public name for an identity key. It is part of where each tenant's object is stored.
func identityHash(key []byte) string {
	if len(key) == 0 {
		return ""
	}
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:])
}

func shortHash(hash string) string { return hash[:min(len(hash), 12)] }

// identitySecret names the Secret that holds an export's identity, or will; export may be nil.
func identitySecret(name string, export *apisv1alpha1.APIExport) *corev1.Secret {
	if export != nil && export.Spec.Identity != nil && export.Spec.Identity.SecretRef != nil {
		ref := export.Spec.Identity.SecretRef
		return &corev1.Secret{ObjectMeta: namedIn(ref.Namespace, ref.Name)}
	}
	return &corev1.Secret{ObjectMeta: namedIn(identityNamespace, name)}
}

// identity is what the provider workspace knows about one export's identity. A hash is empty where there is none.
type identity struct {
	secret *corev1.Secret
	// exists is whether the export does.
	exists bool
	// ofKey is the hash of the key in the Secret.
	ofKey string
	// served is the hash that the export has.
	served string
	// recorded is the hash in the ledger.
	recorded string
}

func (w *workspace) identity(ctx context.Context, name string) (identity, error) {
	export, err := w.export(ctx, name)
	if err != nil {
		return identity{}, err
	}
	ledger, err := w.ledger(ctx)
	if err != nil {
		return identity{}, err
	}
	id := identity{secret: identitySecret(name, export), exists: export != nil, recorded: ledger[name]}
	if export != nil {
		id.served = export.Status.IdentityHash
	}
	_, err = w.find(ctx, id.secret)
	id.ofKey = identityHash(id.key())
	return id, err
}

func (id identity) key() []byte { return id.secret.Data[apisv1alpha1.SecretKeyAPIExportIdentity] }

// keyLost reports an export that still serves, but could not be made again.
func (id identity) keyLost() bool { return id.served != "" && id.ofKey != id.served }

// replaced says how the export has, or would get, another identity than the recorded one, or returns "".
func (id identity) replaced() string {
	switch {
	case id.recorded == "", id.served == id.recorded:
		return ""
	case id.served != "":
		return "it now has identity " + shortHash(id.served)
	case id.ofKey == "":
		return fmt.Sprintf("its Secret %s/%s is gone", id.secret.Namespace, id.secret.Name)
	case id.ofKey != id.recorded:
		return fmt.Sprintf("its Secret %s/%s holds another key", id.secret.Namespace, id.secret.Name)
	}
	return ""
}

// guardIdentity refuses to go on with an export whose tenants would lose their objects. It names override as the way past.
func (w *workspace) guardIdentity(ctx context.Context, name, override string) error {
	id, err := w.identity(ctx, name)
	if err != nil {
		return err
	}
	if how := id.replaced(); how != "" {
		return fmt.Errorf("%w: tenants' objects of export %s are stored under identity %s, but %s; "+
			"run `tender restore FILE` with a backup, or pass %s to abandon those objects",
			ErrIdentityInUse, name, shortHash(id.recorded), how, override)
	}
	if id.keyLost() {
		w.say("Warning: Secret %s/%s no longer holds the identity of export %s. Run `tender restore FILE`, and do not delete the export until then.",
			id.secret.Namespace, id.secret.Name, name)
	}
	return nil
}

func ledgerConfigMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: namedIn(installation.Namespace, ledgerName)}
}

// ledger returns the recorded hashes by export, and that of the first attestation key under attestationEntry.
func (w *workspace) ledger(ctx context.Context) (map[string]string, error) {
	ledger := ledgerConfigMap()
	_, err := w.find(ctx, ledger)
	return ledger.Data, err
}

// recordIdentity enters a hash in the ledger.
func (w *workspace) recordIdentity(ctx context.Context, entry, hash string) error {
	if err := w.ensureNamespace(ctx, installation.Namespace); err != nil {
		return err
	}
	_, err := ensure(ctx, w, ledgerConfigMap(), func(ledger *corev1.ConfigMap) error {
		if ledger.Data == nil {
			ledger.Data = map[string]string{}
		}
		ledger.Data[entry] = hash
		return nil
	})
	return err
}

func (w *workspace) forgetIdentity(ctx context.Context, entry string) error {
	if ledger, err := w.ledger(ctx); err != nil || ledger[entry] == "" {
		return err
	}
	_, err := ensure(ctx, w, ledgerConfigMap(), func(ledger *corev1.ConfigMap) error {
		delete(ledger.Data, entry)
		return nil
	})
	return err
}
