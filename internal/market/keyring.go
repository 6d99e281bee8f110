package market

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
)

const keyEntryPrefix = "key-"

// Keyring is the provider's attestation keys by number. The highest number signs.
type Keyring struct{ keys map[int]atcrypto.PrivateKey }

// KeyEntryName is the name of a keyring's nth entry, counted from 1.
func KeyEntryName(n int) string { return keyEntryPrefix + strconv.Itoa(n) }

// NewKeyEntry returns the value of a keyring entry: a new secp256k1 private key in multibase.
func NewKeyEntry() ([]byte, error) {
	key, err := atcrypto.GeneratePrivateKeyK256()
	if err != nil {
		return nil, fmt.Errorf("generating an attestation key: %w", err)
	}
	return []byte(key.Multibase()), nil
}

// ParseKeyring reads the entries "key-1", "key-2" and so on. It ignores those that do not start with "key-".
func ParseKeyring(entries map[string][]byte) (Keyring, error) {
	keys := map[int]atcrypto.PrivateKey{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		number, ok := strings.CutPrefix(name, keyEntryPrefix)
		if !ok {
			continue
		}
		n, err := strconv.Atoi(number)
		if err != nil || n < 1 || KeyEntryName(n) != name {
			return Keyring{}, fmt.Errorf("the entry %q is misnamed: attestation keys are key-1, key-2 and so on", name)
		}
		// The parser's error is left out: it may quote the key.
		if keys[n], err = atcrypto.ParsePrivateMultibase(strings.TrimSpace(string(entries[name]))); err != nil {
			return Keyring{}, fmt.Errorf("the entry %s is not a multibase private key", name)
		}
	}
	if len(keys) == 0 {
		return Keyring{}, errors.New("there is no attestation key: the entry key-1 is missing")
	}
	return Keyring{keys}, nil
}

// Keys returns the keys, oldest first.
func (k Keyring) Keys() []atcrypto.PrivateKey {
	var keys []atcrypto.PrivateKey
	for _, n := range slices.Sorted(maps.Keys(k.keys)) {
		keys = append(keys, k.keys[n])
	}
	return keys
}

// NextEntryName is the name under which a new key would take over.
func (k Keyring) NextEntryName() string {
	highest := 0
	for n := range k.keys {
		highest = max(highest, n)
	}
	return KeyEntryName(highest + 1)
}
