package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/market"
)

const (
	backupFormat  = "tender-backup"
	backupVersion = 1

	// MaxBackupSize is the size in bytes of the largest backup that ReadBackup takes.
	MaxBackupSize = 4 << 20
)

// Backup holds the private keys of a provider workspace that cannot be made again.
type Backup struct {
	Format     string           `json:"format"`
	Version    int              `json:"version"`
	Workspace  string           `json:"workspace"`
	Cluster    string           `json:"cluster"`
	CreatedAt  time.Time        `json:"createdAt"`
	Identities []BackupIdentity `json:"identities"`
	// Attestation holds the entries of the attestation Secret.
	Attestation map[string][]byte `json:"attestation,omitempty"`
}

// BackupIdentity is one export's identity.
type BackupIdentity struct {
	Export string `json:"export"`
	Hash   string `json:"hash"`
	Key    []byte `json:"key"`
}

// TakeBackup reads the identity of every export in the workspace that cfg points at, and the
// attestation keys. It leaves out a key that is not the one in use, and names each such in lost.
func TakeBackup(ctx context.Context, cfg *rest.Config) (backup *Backup, lost []string, err error) {
	w, err := open(cfg, nil)
	if err != nil {
		return nil, nil, err
	}
	names, err := w.identityNames(ctx)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := w.cluster(ctx)
	if err != nil {
		return nil, nil, err
	}
	backup = &Backup{
		Format: backupFormat, Version: backupVersion, Workspace: w.path.String(), Cluster: cluster,
		CreatedAt: time.Now().UTC().Truncate(time.Second), Identities: []BackupIdentity{},
	}
	for _, name := range names {
		switch id, err := w.identity(ctx, name); {
		case err != nil:
			return nil, nil, err
		case id.ofKey == "" || id.keyLost() || id.replaced() != "":
			lost = append(lost, name)
		default:
			backup.Identities = append(backup.Identities, BackupIdentity{Export: name, Hash: id.ofKey, Key: id.key()})
		}
	}
	secret := attestationSecret()
	if _, err := w.find(ctx, secret); err != nil {
		return nil, nil, err
	}
	switch err := w.guardAttestation(ctx); {
	case errors.Is(err, ErrIdentityInUse):
		lost = append(lost, AttestationIdentity)
	case err != nil:
		return nil, nil, err
	default:
		backup.Attestation = secret.Data
	}
	if len(backup.Identities)+len(backup.Attestation)+len(lost) == 0 {
		return nil, nil, fmt.Errorf("workspace %s has no export or key to back up: choose the provider workspace with `kubectl ws` or --workspace", w.path)
	}
	return backup, lost, nil
}

// identityNames returns the exports that exist, and those that did and may again.
func (w *workspace) identityNames(ctx context.Context) ([]string, error) {
	exports, err := w.exports(ctx)
	if err != nil {
		return nil, err
	}
	ledger, err := w.ledger(ctx)
	names := sets.New(namesOf(exports)...).Insert(slices.Collect(maps.Keys(ledger))...)
	return sets.List(names.Delete(attestationEntry)), err
}

// Names returns the exports whose identities the backup holds, and AttestationIdentity if it holds that.
func (b *Backup) Names() []string {
	names := []string{}
	for _, id := range b.Identities {
		names = append(names, id.Export)
	}
	if len(b.Attestation) > 0 {
		names = append(names, AttestationIdentity)
	}
	return names
}

// Encode writes the backup in its file format.
func (b *Backup) Encode(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(b)
}

// WriteFile stores the backup in a new file that only its owner may read.
// It never replaces a file, which might be the last copy of a key.
func (b *Backup) WriteFile(path string) error {
	var data bytes.Buffer
	if err := b.Encode(&data); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists, and may hold the last copy of a key: name a new file", path)
	}
	if err != nil {
		return err
	}
	if err := writeAndClose(file, data.Bytes()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// ReadBackup reads and checks what Encode wrote. Its errors never quote the file, which is secret.
func ReadBackup(r io.Reader) (*Backup, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBackupSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBackupSize {
		return nil, fmt.Errorf("it is over the limit of %d MiB, so it is not a backup", MaxBackupSize>>20)
	}
	// The header is read first, because another version may give the other fields another shape.
	var header struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	if json.Unmarshal(data, &header) != nil || header.Format != backupFormat {
		return nil, errors.New("it is not a whole file from `tender backup`: decrypt it if it is encrypted, or use another copy")
	}
	if header.Version != backupVersion {
		return nil, fmt.Errorf("it has format version %d, and this tender reads version %d: use the release that wrote it, or a newer one", header.Version, backupVersion)
	}
	backup := &Backup{}
	if json.Unmarshal(data, backup) != nil {
		return nil, errors.New("it is damaged: use another copy")
	}
	if err := backup.check(); err != nil {
		return nil, fmt.Errorf("it is damaged (%w): use another copy", err)
	}
	return backup, nil
}

func (b *Backup) check() error {
	seen := sets.New[string]()
	for _, id := range b.Identities {
		if len(validation.IsDNS1123Subdomain(id.Export)) > 0 || seen.Has(id.Export) {
			return errors.New("an export is misnamed, or named twice")
		}
		seen.Insert(id.Export)
		if len(id.Key) == 0 || identityHash(id.Key) != id.Hash {
			return fmt.Errorf("the key of %s does not match its hash", id.Export)
		}
	}
	if len(b.Attestation) == 0 {
		if len(b.Identities) == 0 {
			return errors.New("it holds no key")
		}
		return nil
	}
	_, err := market.ParseKeyring(b.Attestation)
	return err
}
