package provider

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
)

func newKey(t *testing.T) []byte {
	t.Helper()
	key, err := market.NewKeyEntry()
	require.NoError(t, err)
	return key
}

func TestReadBackup(t *testing.T) {
	key := []byte("a very private key")
	encodedKey := base64.StdEncoding.EncodeToString(key)
	backup := &Backup{
		Format: backupFormat, Version: backupVersion,
		Identities:  []BackupIdentity{{Export: "shop", Hash: identityHash(key), Key: key}},
		Attestation: map[string][]byte{"key-1": newKey(t)},
	}
	var encoded bytes.Buffer
	require.NoError(t, backup.Encode(&encoded))
	file := encoded.String()

	read, err := ReadBackup(strings.NewReader(strings.ReplaceAll(file, "\n", "\r\n")))
	require.NoError(t, err)
	require.Equal(t, backup, read)

	for content, want := range map[string]string{
		"":                  "not a whole file",
		file[:len(file)/2]:  "not a whole file",
		`{"kind":"Secret"}`: "not a whole file",
		`{"format":"tender-backup","version":2,"identities":7}`: "format version 2",
		`{"format":"tender-backup","version":1}`:                "holds no key",
		strings.Replace(file, encodedKey, "AAAA", 1):            "does not match its hash",
		strings.Replace(file, encodedKey, encodedKey+"!", 1):    "damaged",
		strings.Replace(file, `"shop"`, `"../shop"`, 1):         "misnamed",
		strings.Replace(file, "key-1", "key-x", 1):              "misnamed",
		file + strings.Repeat(" ", MaxBackupSize):               "limit of 4 MiB",
	} {
		_, err := ReadBackup(strings.NewReader(content))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), encodedKey)
	}
}

func TestMergeKeyringsLosesNoKey(t *testing.T) {
	type keyring = map[string][]byte
	a, b, c := newKey(t), newKey(t), newKey(t)
	for name, test := range map[string]struct{ saved, current, want keyring }{
		"nothing there":     {keyring{"key-1": a}, nil, keyring{"key-1": a}},
		"rotated since":     {keyring{"key-1": a}, keyring{"key-1": a, "key-9": b, "key-10": c}, keyring{"key-1": a, "key-2": b, "key-3": c}},
		"installed afresh":  {keyring{"key-1": a, "key-2": b}, keyring{"key-1": c}, keyring{"key-1": a, "key-2": b, "key-3": c}},
		"restored before":   {keyring{"key-1": a}, keyring{"key-1": a, "key-2": c}, keyring{"key-1": a, "key-2": c}},
		"entry overwritten": {keyring{"key-1": a}, keyring{"key-1": []byte("oops")}, keyring{"key-1": a}},
	} {
		merged, err := mergeKeyrings(test.saved, test.current)
		require.NoError(t, err, name)
		require.Equal(t, test.want, merged, name)
	}
}
