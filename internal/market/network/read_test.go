package network

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

const emptyCID = "bafyreigbtj4x7ip5legnfznufuopl4sg4knzc2cof6duas4b3q2fy6swua"

func (w *world) put(rkey, note string) market.Ref {
	record, err := w.alice.Put(market.NSIDVM, rkey, map[string]string{"$type": market.NSIDVM, "role": note})
	require.NoError(w, err)
	return market.Ref{URI: record.URI, CID: record.CID}
}

func TestIdentitiesAreCachedAndRefreshedSparingly(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { _, _ = w.Resolve(t.Context(), w.alice.DID) })
	}
	callers.Wait()
	before, err := w.Resolve(t.Context(), w.alice.DID)
	require.NoError(t, err)
	require.Equal(t, 1, w.sandbox.Calls(localmarket.ResolveDID))

	require.NoError(t, w.alice.RotateKey())
	for range 5 {
		after, err := w.Refresh(t.Context(), w.alice.DID)
		require.NoError(t, err)
		require.False(t, before.Key.Equal(after.Key))
	}
	require.Equal(t, 2, w.sandbox.Calls(localmarket.ResolveDID))

	for range 5 {
		_, err := w.Resolve(t.Context(), "did:plc:"+strings.Repeat("a", 24))
		require.ErrorIs(t, err, ErrUnknownIdentity)
		require.True(t, market.IsPermanent(err))
	}
	require.Equal(t, 3, w.sandbox.Calls(localmarket.ResolveDID))
}

func TestKnownIdentityOutlastsAnOutageOfTheDirectory(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	_, err := w.Resolve(t.Context(), w.alice.DID)
	require.NoError(t, err)
	w.sandbox.Inject(fault.Fault{Status: 503})
	w.advance(freshFor)
	_, err = w.Resolve(t.Context(), w.alice.DID)
	require.NoError(t, err)

	w.advance(usableFor)
	_, err = w.Resolve(t.Context(), w.alice.DID)
	require.ErrorIs(t, err, ErrUnreachable)
	require.False(t, market.IsPermanent(err))
}

func TestResolveIdentifier(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	w.txt["_atproto.alice.example.com."] = []string{"other", "did=" + w.alice.DID}
	w.txt["_atproto.mallory.example.com."] = []string{"did=" + w.alice.DID}
	id, err := w.ResolveIdentifier(t.Context(), " @Alice.example.com\n")
	require.NoError(t, err)
	require.Equal(t, w.alice.DID, id.DID)

	for identifier, cause := range map[string]string{
		"mallory.example.com": "does not claim it", "nobody.example.com": "does not exist", "alice.test": "by its DID",
		"alice@example.com": "neither a handle", "did:key:z1": "neither a did:plc", "did:web:a.example:path": "neither a did:plc",
	} {
		_, err := w.ResolveIdentifier(t.Context(), identifier)
		require.ErrorIs(t, err, ErrUnknownIdentity)
		require.ErrorContains(t, err, cause)
	}
	_, err = parseIdentity(w.alice.DID, []byte(`{"id":"did:web:other.example"}`))
	require.ErrorIs(t, err, ErrUnknownIdentity)
}

func TestOnlyTheDirectoryIsExemptFromTheGuard(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	guarded, err := New(Options{Guard: egress.New(egress.Options{}), PLCURL: w.sandbox.URL()})
	require.NoError(t, err)
	_, err = guarded.Fetch(t.Context(), w.put("vm", ""))
	require.True(t, egress.IsRefused(err), err)
	require.True(t, market.IsPermanent(err))
	require.True(t, guarded.Knows(w.alice.DID))
	require.Zero(t, w.sandbox.Calls(localmarket.GetRecord))
}

func TestFetch(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	replaced := w.put("vm", "old")
	ref := w.put("vm", "new")
	for range 3 {
		record, err := w.Fetch(t.Context(), ref)
		require.NoError(t, err)
		require.Equal(t, ref, record.Ref())
	}
	require.Equal(t, 1, w.sandbox.Calls(localmarket.GetRecord))

	_, err := w.FetchSigned(t.Context(), ref)
	require.ErrorIs(t, err, market.ErrForged)
	for _, absent := range []market.Ref{replaced, {URI: ref.URI + "2", CID: ref.CID}} {
		_, err = w.Fetch(t.Context(), absent)
		require.ErrorIs(t, err, market.ErrNotFound)
	}
	for _, f := range []fault.Fault{{Status: 500}, {Status: 404, Error: "NoRoute"}, {Disconnect: true}, {Status: 429, RetryAfter: time.Minute}} {
		injected := w.alice.Inject(f)
		_, err = w.Fetch(t.Context(), replaced)
		require.Error(t, err)
		require.False(t, market.IsPermanent(err), err)
		require.Equal(t, f.RetryAfter, market.RetryAfter(err))
		injected.Clear()
	}
}

func TestLyingPDS(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	did := w.webAccount(func(did string) string {
		listed := `{"uri":%q,"cid":"` + emptyCID + `","value":{}}`
		return fmt.Sprintf(`{"did":%q,"accessJwt":"x","cid":%q,"value":{"a":1},"records":[`+listed+","+listed+`,{"value":1}]}`,
			w.alice.DID, emptyCID, market.URI(w.alice.DID, market.NSIDAccept, "theirs"), market.URI(did, market.NSIDAccept, "own"))
	})
	_, err := w.Fetch(t.Context(), market.Ref{URI: market.URI(did, market.NSIDVM, "vm"), CID: emptyCID})
	require.ErrorIs(t, err, market.ErrForged)

	page, err := w.List(t.Context(), did, market.NSIDAccept, "")
	require.NoError(t, err)
	require.Len(t, page.Records, 1)
	require.Equal(t, "own", page.Records[0].RKey())

	_, err = w.Login(t.Context(), "tenant", did, "password")
	require.ErrorIs(t, err, ErrAccountUnavailable)
}

func TestListPagesNewestFirst(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	for i := range PageSize + 1 {
		w.put(fmt.Sprintf("%03d", i), "")
	}
	first, err := w.List(t.Context(), w.alice.DID, market.NSIDVM, "")
	require.NoError(t, err)
	require.Equal(t, "100", first.Records[0].RKey())
	last, err := w.List(t.Context(), w.alice.DID, market.NSIDVM, first.Cursor)
	require.NoError(t, err)
	require.Equal(t, "000", last.Records[0].RKey())
	require.Empty(t, last.Cursor)
}

func TestRecordCacheIsBoundedInBytes(t *testing.T) {
	cache := newRecordCache(3000)
	for _, uri := range []string{"a", "b", "b", "c"} {
		cache.add(&market.Record{URI: uri, Value: make([]byte, 1000)})
	}
	require.Equal(t, []market.Ref{{URI: "b"}, {URI: "c"}}, cache.records.Keys())
}
