package provider

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/market"
)

// RestoreOptions say how Restore treats what it finds.
type RestoreOptions struct {
	// Force replaces an identity even if tenants may have objects under it.
	Force bool
	// RolloutWait bounds the wait for the bindings of a re-created export; 0 means DefaultRolloutWait.
	RolloutWait time.Duration
	Progress    io.Writer
}

// Outcome is what Restore did about one key.
type Outcome string

// The outcomes.
const (
	AlreadyThere Outcome = "AlreadyThere"
	KeyRestored  Outcome = "KeyRestored"
	// AwaitsExport is a key put where the export will find it when it is installed or published.
	AwaitsExport Outcome = "AwaitsExport"
	// ExportRecreated is an export that had another identity, which kcp lets nobody change in place.
	ExportRecreated Outcome = "ExportRecreated"
)

// Restored reports on one export's identity, or on AttestationIdentity.
type Restored struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// DisplacedTo is the Secret that keeps the key that was there before.
	DisplacedTo string   `json:"displacedTo,omitempty"`
	Rollout     *Rollout `json:"rollout,omitempty"`
}

// Restore puts a backup's keys in the workspace that cfg points at. It checks
// every identity before it writes any, and destroys no key that it finds.
func Restore(ctx context.Context, cfg *rest.Config, backup *Backup, opts RestoreOptions) ([]Restored, error) {
	w, err := open(cfg, opts.Progress)
	if err != nil {
		return nil, err
	}
	current := make([]identity, len(backup.Identities))
	for i, saved := range backup.Identities {
		if current[i], err = w.identity(ctx, saved.Export); err != nil {
			return nil, err
		}
		if !opts.Force {
			if err := w.guardRestore(ctx, saved, current[i]); err != nil {
				return nil, err
			}
		}
	}
	cluster, err := w.cluster(ctx)
	if err != nil {
		return nil, err
	}
	if cluster != backup.Cluster {
		w.say("Note: the backup was made in another workspace than this one, or in an earlier one of the same path. " +
			"Once the exports are back, each of its tenants must run `tender bind` again: until then kcp hides them from status, checks and uninstall.")
	}
	var results []Restored
	for i, saved := range backup.Identities {
		result, err := w.restoreIdentity(ctx, saved, current[i])
		if err != nil {
			return results, err
		}
		if result.Outcome == ExportRecreated {
			result.Rollout = w.followRollout(ctx, saved.Export, opts.RolloutWait)
		}
		results = append(results, result)
	}
	if len(backup.Attestation) == 0 {
		return results, nil
	}
	outcome, err := w.restoreAttestation(ctx, backup.Attestation)
	if err != nil {
		return results, err
	}
	return append(results, Restored{Name: AttestationIdentity, Outcome: outcome}), nil
}

// guardRestore refuses to displace an identity under which tenants have, or may have, objects.
func (w *workspace) guardRestore(ctx context.Context, saved BackupIdentity, id identity) error {
	refuse := func(hash, use string) error {
		return fmt.Errorf("%w: the backup has identity %s for export %s, but %s under identity %s; "+
			"check that this is the right backup, or pass --force to put them out of reach",
			ErrIdentityInUse, shortHash(saved.Hash), saved.Export, use, shortHash(hash))
	}
	if !slices.Contains([]string{"", saved.Hash, id.served}, id.recorded) {
		return refuse(id.recorded, "tenants may have objects")
	}
	if id.served == "" || id.served == saved.Hash {
		return nil
	}
	v, err := w.view(ctx, saved.Export)
	if err != nil {
		return err
	}
	// Until it restarts, kcp may go on showing the objects of the identity that an export had before
	// it was re-created. If that is the one being restored, only newer objects can be at stake.
	var since time.Time
	if id.recorded == saved.Hash {
		since = v.export.CreationTimestamp.Time
	}
	atStake := 0
	for _, s := range v.schemas {
		err := v.tenants.eachObject(ctx, s, func(obj *unstructured.Unstructured) error {
			if obj.GetCreationTimestamp().After(since) {
				atStake++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if atStake > 0 {
		return refuse(id.served, "tenants have stored "+plural(atStake, "object"))
	}
	return nil
}

func (w *workspace) restoreIdentity(ctx context.Context, saved BackupIdentity, id identity) (result Restored, err error) {
	result = Restored{Name: saved.Export, Outcome: AlreadyThere}
	if id.ofKey != saved.Hash {
		result.Outcome = KeyRestored
		if result.DisplacedTo, err = w.replaceKey(ctx, id, saved.Key); err != nil {
			return result, err
		}
	}
	if err := w.recordIdentity(ctx, saved.Export, saved.Hash); err != nil {
		return result, err
	}
	switch {
	case id.served != "" && id.served != saved.Hash:
		result.Outcome = ExportRecreated
		return result, w.recreateExport(ctx, saved)
	case id.exists:
		return result, w.awaitIdentity(ctx, saved)
	}
	result.Outcome = AwaitsExport
	return result, nil
}

// replaceKey stores an identity key. It first copies any other key to a Secret beside it, whose name it returns.
func (w *workspace) replaceKey(ctx context.Context, id identity, key []byte) (displacedTo string, err error) {
	namespace, name := id.secret.Namespace, id.secret.Name
	if err := w.ensureNamespace(ctx, namespace); err != nil {
		return "", err
	}
	if id.ofKey != "" {
		kept := &corev1.Secret{ObjectMeta: namedIn(namespace, "displaced-identity-"+shortHash(id.ofKey)), Data: id.secret.Data}
		if err := createIfAbsent(ctx, w, kept); err != nil {
			return "", err
		}
		displacedTo = namespace + "/" + kept.Name
	}
	_, err = ensure(ctx, w, &corev1.Secret{ObjectMeta: namedIn(namespace, name)}, func(secret *corev1.Secret) error {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[apisv1alpha1.SecretKeyAPIExportIdentity] = key
		return nil
	})
	return displacedTo, err
}

func (w *workspace) restoreAttestation(ctx context.Context, saved map[string][]byte) (Outcome, error) {
	if err := w.ensureNamespace(ctx, installation.Namespace); err != nil {
		return "", err
	}
	outcome := AlreadyThere
	secret, err := ensure(ctx, w, attestationSecret(), func(secret *corev1.Secret) error {
		merged, err := mergeKeyrings(saved, secret.Data)
		if !maps.EqualFunc(merged, secret.Data, bytes.Equal) {
			secret.Data, outcome = merged, KeyRestored
		}
		return err
	})
	if err != nil {
		return "", err
	}
	hash, err := attestationHash(secret.Data)
	if err != nil {
		return "", err
	}
	return outcome, w.recordIdentity(ctx, attestationEntry, hash)
}

// mergeKeyrings returns the saved entries, and after them each key that only current has:
// it is newer, and records that it signed must still verify.
func mergeKeyrings(saved, current map[string][]byte) (map[string][]byte, error) {
	merged := maps.Clone(saved)
	// Shorter names first, so that key-9 comes before key-10.
	names := slices.Sorted(maps.Keys(current))
	slices.SortStableFunc(names, func(a, b string) int { return len(a) - len(b) })
	for _, name := range names {
		key := current[name]
		_, notAKey := market.ParseKeyring(map[string][]byte{name: key})
		if notAKey != nil || slices.ContainsFunc(slices.Collect(maps.Values(merged)), func(k []byte) bool { return bytes.Equal(k, key) }) {
			continue
		}
		keyring, err := market.ParseKeyring(merged)
		if err != nil {
			return nil, err
		}
		merged[keyring.NextEntryName()] = key
	}
	return merged, nil
}
