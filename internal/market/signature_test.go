package market

import (
	"bytes"
	"crypto/elliptic"
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/kcp-tender/tender/internal/fuzztest"
)

func signed(t testing.TB) (*Record, Signature) {
	key, err := atcrypto.ParsePrivateBytesP256(bytes.Repeat([]byte{7}, 32))
	require.NoError(t, err)
	signer := Signer{Key: key, Issuer: "did:web:tender.example"}
	record, err := signer.Sign(FreeTerms{Reason: "<free> é"}, alice)
	require.NoError(t, err)
	didKey, err := signer.DIDKey()
	require.NoError(t, err)
	return record, Signature{didKey, signer.Issuer}
}

func TestVerify(t *testing.T) {
	record, want := signed(t)
	for name, c := range map[string]struct {
		change func(data, entry object)
		fault  string
	}{
		"untouched":        {func(_, _ object) {}, ""},
		"after bad ones":   {func(data, entry object) { data["signatures"] = []any{"x", object{"uri": "u"}, entry} }, ""},
		"changed field":    {func(data, _ object) { data["reason"] = "other" }, "changed after signing"},
		"added null":       {func(data, _ object) { data["payload"] = nil }, "changed after signing"},
		"changed issuer":   {func(_, entry object) { entry["issuer"] = bob }, "changed after signing"},
		"unknown member":   {func(_, entry object) { entry["role"] = "x" }, "changed after signing"},
		"bad key":          {func(_, entry object) { entry["key"] = "did:key:z" }, "did:key"},
		"no type":          {func(data, _ object) { delete(data, "$type") }, "$type"},
		"unsigned":         {func(data, _ object) { delete(data, "signatures") }, "no inline signature"},
		"only a reference": {func(_, entry object) { entry["uri"] = "u" }, "no inline signature"},
		"too many":         {func(data, entry object) { data["signatures"] = slices.Repeat([]any{entry}, MaxSignatures+1) }, "the limit is 16"},
		"high S": {func(_, entry object) {
			s := entry["signature"].(atdata.Bytes)[32:]
			new(big.Int).Sub(elliptic.P256().Params().N, new(big.Int).SetBytes(s)).FillBytes(s)
		}, "low-S"},
	} {
		t.Run(name, func(t *testing.T) {
			data, err := parseObject(record.Value)
			require.NoError(t, err)
			c.change(data, data["signatures"].([]any)[0].(object))
			changed, err := newRecord(record.URI, data)
			require.NoError(t, err)
			got, err := changed.WithKey("other").Verify()
			if c.fault == "" {
				require.NoError(t, err)
				require.Equal(t, want, got)
				return
			}
			require.ErrorContains(t, err, c.fault)
			require.True(t, IsPermanent(err))
		})
	}
	_, err := record.VerifyFor(bob)
	require.ErrorIs(t, err, ErrForged)
}

func TestRemoteProof(t *testing.T) {
	accept, err := NewRecord(Accept{RFP: refTo(NSIDRFP), Bid: refTo(NSIDBid)}, alice)
	require.NoError(t, err)
	receipt := Receipt{RFP: refTo(NSIDRFP), Bid: refTo(NSIDBid), Accept: accept.Ref()}
	receipt.Proof, err = RemoteProof(receipt, accept)
	require.NoError(t, err)
	record, err := newIssuer(t, keyEntries(t, 1)).Signer().Sign(receipt, bob)
	require.NoError(t, err)
	require.NoError(t, record.VerifyProof(accept))

	copied := *accept
	copied.URI = URI(bob, NSIDAccept, "key")
	require.ErrorIs(t, record.VerifyProof(&copied), ErrForged)
}

func TestVerifyFile(t *testing.T) {
	record, signature := signed(t)
	reply, err := json.MarshalIndent(record, "", "\t")
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(reply)
	require.NoError(t, err)
	bare := string(record.Value)
	for _, c := range []struct{ file, repo, fault string }{
		{bare, alice, ""},
		{"\ufeff" + bare + "\r\n", alice, ""},
		{string(reply), "", ""},
		{string(utf16), "", ""},
		{`{"repo":"` + alice + `","value":` + bare + `}`, "", ""},
		{string(reply), bob, "another repository"},
		{bare, "", "--repo"},
		{bare, "alice.example.com", "not a DID"},
		{" \n", alice, "empty"},
		{bare + "\n" + bare, alice, "line 2"},
		{strings.Repeat(" ", maxFileBytes) + bare, alice, "limit"},
	} {
		got, err := VerifyFile(strings.NewReader(c.file), c.repo)
		if c.fault != "" {
			require.ErrorContains(t, err, c.fault)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, Verified{NSIDFreeTerms, alice, signature}, got)
	}
}

func keyEntries(t *testing.T, numbers ...int) map[string][]byte {
	entries := map[string][]byte{}
	for _, n := range numbers {
		entry, err := NewKeyEntry()
		require.NoError(t, err)
		entries[KeyEntryName(n)] = append(entry, '\n')
	}
	return entries
}

func newIssuer(t *testing.T, keyrings ...map[string][]byte) *Issuer {
	issuer, err := NewIssuer("https://Tender.example:8443/base")
	require.NoError(t, err)
	for _, entries := range keyrings {
		keyring, err := ParseKeyring(entries)
		require.NoError(t, err)
		require.NoError(t, issuer.Add(keyring))
	}
	return issuer
}

func TestIssuerSignsWithTheNewestKeyAndForgetsNone(t *testing.T) {
	document := func(issuer *Issuer) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		issuer.ServeHTTP(w, httptest.NewRequest(http.MethodGet, DIDDocumentPath, nil))
		return w
	}
	require.Equal(t, http.StatusServiceUnavailable, document(newIssuer(t)).Code)
	_, err := newIssuer(t).Signer().Sign(FreeTerms{}, alice)
	require.ErrorContains(t, err, "no attestation key")

	later := keyEntries(t, 9, 10)
	issuer := newIssuer(t, keyEntries(t, 1), later, later)
	require.Equal(t, "did:web:tender.example%3A8443", issuer.Signer().Issuer)
	newest, err := atcrypto.ParsePrivateMultibase(string(bytes.TrimSpace(later["key-10"])))
	require.NoError(t, err)
	require.True(t, newest.Equal(issuer.Signer().Key))

	var served struct {
		ID                 string
		VerificationMethod []verificationMethod
	}
	require.NoError(t, json.Unmarshal(document(issuer).Body.Bytes(), &served))
	require.Equal(t, issuer.DID(), served.ID)
	require.Len(t, served.VerificationMethod, 3)
	didKey, err := issuer.Signer().DIDKey()
	require.NoError(t, err)
	require.Equal(t, didKey, "did:key:"+served.VerificationMethod[2].PublicKeyMultibase)
}

func TestParseKeyringRefusals(t *testing.T) {
	for name, cause := range map[string]string{"note": "key-1 is missing", "key-01": "misnamed", "key-1": "not a multibase private key"} {
		_, err := ParseKeyring(map[string][]byte{name: []byte("hunter2")})
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

// FuzzVerify checks that whatever verifies under the key has the content that was signed.
func FuzzVerify(f *testing.F) {
	record, signature := signed(f)
	original, err := parseObject(record.Value)
	require.NoError(f, err)
	for _, value := range fuzztest.Variants([]byte(record.Value), 500) {
		f.Add(value)
	}
	for _, edit := range [][2]string{{"free", "paid"}, {`"cost":0`, `"cost":0.0`}, {`[{`, `[null,{`}, {`"key":`, `"key":1,"k":`}, {`"$bytes"`, `"b"`}, {`"cost"`, `"$sig":1,"cost"`}} {
		f.Add(bytes.Replace(record.Value, []byte(edit[0]), []byte(edit[1]), 1))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		got, err := (&Record{URI: record.URI, Value: value}).Verify()
		if err != nil {
			require.True(t, IsPermanent(err), err)
			return
		}
		require.Equal(t, signature, got)
		data, err := parseObject(value)
		require.NoError(t, err)
		// The scheme overwrites $sig, so that one field is not covered.
		require.Equal(t, without(original, "signatures"), without(data, "signatures", "$sig"))
	})
}
