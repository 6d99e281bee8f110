package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
)

func TestMarketVerify(t *testing.T) {
	const repo = "did:web:alice.example"
	key, err := atcrypto.GeneratePrivateKeyK256()
	require.NoError(t, err)
	record, err := market.Signer{Key: key, Issuer: "did:web:tender.example\x1b"}.Sign(market.FreeTerms{}, repo)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "terms.json")
	require.NoError(t, os.WriteFile(file, record.Value, 0o600))

	verify := func(args ...string) (string, error) {
		var out bytes.Buffer
		root := newRootCommand()
		root.SetArgs(append([]string{"market", "verify"}, args...))
		root.SetIn(bytes.NewReader(record.Value))
		root.SetOut(&out)
		err := root.Execute()
		return out.String(), err
	}
	out, err := verify(file, "--repo", repo)
	require.NoError(t, err)
	require.Regexp(t, `Signature: +valid`, out)
	require.NotContains(t, out, "\x1b")

	out, err = verify("-", "--repo", repo, "-o", "yaml")
	require.NoError(t, err)
	require.Contains(t, out, "type: "+market.NSIDFreeTerms)

	out, err = verify(file, "--repo", "did:web:bob.example")
	require.ErrorContains(t, err, "another repository")
	require.Empty(t, out)
}
