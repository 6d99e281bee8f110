//go:build interop

package vectors

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
)

const (
	folder   = "../../../../shared/market/vectors"
	stranger = "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"
)

type vector struct {
	Repo, URI, CID string
	Value          json.RawMessage
	Subject        *vector
	Expect         map[string]bool
}

func (v vector) record(t *testing.T) *market.Record {
	uri := v.URI
	if uri == "" {
		var typed struct {
			Type string `json:"$type"`
		}
		require.NoError(t, json.Unmarshal(v.Value, &typed))
		uri = market.URI(v.Repo, typed.Type, "key")
	}
	record, err := market.ParseRecord(uri, v.CID, v.Value)
	require.NoError(t, err)
	return record
}

func TestVectors(t *testing.T) {
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		t.Skip("no vectors in", folder)
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			raw, err := os.ReadFile(file)
			require.NoError(t, err)
			var v vector
			require.NoError(t, json.Unmarshal(raw, &v))
			record := v.record(t)

			dataModel, literalMap, err := record.CIDs()
			require.NoError(t, err)
			_, inlineErr := record.Verify()
			observed := map[string]bool{
				"inline":          inlineErr == nil,
				"remote":          v.Subject != nil && record.VerifyProof(v.Subject.record(t)) == nil,
				"cidIsDataModel":  v.CID == dataModel,
				"cidIsLiteralMap": v.CID == literalMap,
			}
			require.NotEmpty(t, v.Expect)
			for name, want := range v.Expect {
				require.Contains(t, observed, name)
				require.Equal(t, want, observed[name], name)
			}

			_, err = record.VerifyFor(stranger)
			require.ErrorIs(t, err, market.ErrForged)
			_, err = market.VerifyFile(bytes.NewReader(raw), v.Repo)
			require.Equal(t, inlineErr == nil, err == nil)
			require.NoError(t, record.Decode(typedFor(t, record.Collection())))
		})
	}
}

func typedFor(t *testing.T, collection string) market.Typed {
	for _, typed := range []market.Typed{
		&market.RFP{}, &market.VM{}, &market.Bid{}, &market.FreeTerms{}, &market.X402Terms{}, &market.Accept{},
		&market.Receipt{}, &market.Event{}, &market.VMDelete{}, &market.Offering{},
	} {
		if typed.Collection() == collection {
			return typed
		}
	}
	t.Fatal("no Go type for", collection)
	return nil
}
