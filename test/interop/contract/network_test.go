//go:build interop

package contract

import (
	"errors"
	"fmt"
	"testing"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

// trader is a new account, reached as Tender reaches a Bidder's.
type trader struct {
	*user
	network *network.Network
	session *network.Session
}

func (p *peer) newTrader(t *testing.T) *trader {
	allow, err := egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	tr := &trader{user: p.newUser(t)}
	tr.network, err = network.New(network.Options{Guard: egress.New(egress.Options{Allow: allow}), PLCURL: p.plcURL})
	require.NoError(t, err)
	tr.session, err = tr.network.Login(t.Context(), "tenant", tr.did, tr.password)
	require.NoError(t, err)
	return tr
}

func (tr *trader) terms(key, reason string) *market.Record {
	record, err := market.NewRecord(market.FreeTerms{Reason: reason}, tr.did)
	require.NoError(tr.t, err)
	return record.WithKey(key)
}

func (tr *trader) stored() (records []*market.Record) {
	for cursor := ""; ; {
		page, err := tr.network.List(tr.t.Context(), tr.did, market.NSIDFreeTerms, cursor)
		require.NoError(tr.t, err)
		if records, cursor = append(records, page.Records...), page.Cursor; cursor == "" {
			return records
		}
	}
}

func TestLogin(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		require.Equal(t, tr.handle, tr.session.Handle())
		require.Equal(t, p.url, tr.session.PDS())
		require.NoError(t, tr.session.Check(t.Context()))

		_, err := tr.network.Login(t.Context(), "tenant", tr.did, "wrong")
		require.ErrorIs(t, err, network.ErrWrongPassword)
		_, err = tr.network.Login(t.Context(), "tenant", unknownDID, tr.password)
		require.ErrorIs(t, err, network.ErrUnknownIdentity)
	})
}

func TestOurCIDsAndSignaturesSurviveThePDS(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		key, err := atcrypto.GeneratePrivateKeyK256()
		require.NoError(t, err)
		ref := tr.terms("key", "").Ref()
		for _, value := range []market.Typed{
			market.Bid{RFP: ref, Payload: ref},
			market.RFP{Payload: ref, Policies: []market.Ref{ref, ref}},
			market.X402Terms{Cost: "0.25", Prepay: true},
			market.X402Terms{Cost: "999999999999999"},
			market.X402Terms{Cost: "99999999999999999999"},
			market.VM{CPUs: 65536, UserData: "<a&b> \"é\" \u2028 \x00 🛰", Location: &market.Location{}},
			market.FreeTerms{Cost: -1},
		} {
			record, err := market.Signer{Key: key, Issuer: "did:web:example.com"}.Sign(value, tr.did)
			require.NoError(t, err)
			require.NoError(t, tr.session.Create(t.Context(), record))
			require.Equal(t, record.CID, tr.read(record.RKey(), "collection", record.Collection()).CID, "%s", record.Value)
			fetched, err := tr.network.FetchSigned(t.Context(), record.Ref())
			require.NoError(t, err)
			require.Equal(t, record, fetched)
		}
	})
}

func TestCreateOnlyIfAbsent(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		a, b := tr.terms("a", "first"), tr.terms("b", "first")
		require.NoError(t, tr.session.Create(t.Context(), a, b))
		require.NoError(t, tr.session.Create(t.Context(), a, b), "a repeat is no conflict")

		taken, ok := errors.AsType[*network.TakenError](tr.session.Create(t.Context(), tr.terms("c", "second"), tr.terms("b", "second")))
		require.True(t, ok)
		require.Equal(t, []*market.Record{nil, b}, taken.Existing)
		require.Equal(t, []*market.Record{b, a}, tr.stored())
	})
}

func TestOfRacingCreatesOneWins(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		const racers = 5
		tr := p.newTrader(t)
		outcomes := make(chan error)
		for i := range racers {
			own, contested := tr.terms(fmt.Sprint("own", i), ""), tr.terms("contested", fmt.Sprint(i))
			go func() { outcomes <- tr.session.Create(t.Context(), own, contested) }()
		}
		winners := 0
		for range racers {
			if err := <-outcomes; err == nil {
				winners++
			} else {
				require.ErrorAs(t, err, new(*network.TakenError))
			}
		}
		require.Equal(t, 1, winners)
		require.Len(t, tr.stored(), 2)
	})
}

func TestPutAndDelete(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		old, current := tr.terms("key", "old"), tr.terms("key", "current")
		require.NoError(t, tr.session.Put(t.Context(), old))
		require.NoError(t, tr.session.Put(t.Context(), current))
		require.Equal(t, []*market.Record{current}, tr.stored())
		_, err := tr.network.Fetch(t.Context(), old.Ref())
		require.ErrorIs(t, err, market.ErrNotFound)

		absent := network.Key{Collection: market.NSIDFreeTerms, RKey: "absent"}
		require.NoError(t, tr.session.Delete(t.Context(), absent))
		require.NoError(t, tr.session.Delete(t.Context(), absent, network.KeyOf(current.Ref())))
		_, err = tr.session.Get(t.Context(), market.NSIDFreeTerms, "key")
		require.ErrorIs(t, err, market.ErrNotFound)
	})
}

func TestListGivesEachRecordOnceNewestFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		var newestFirst []*market.Record
		for _, count := range []int{network.PageSize, 1} {
			for range count {
				record, err := market.NewRecord(market.FreeTerms{}, tr.did)
				require.NoError(t, err)
				newestFirst = append([]*market.Record{record}, newestFirst...)
			}
			require.NoError(t, tr.session.Create(t.Context(), newestFirst[:count]...))
			require.Equal(t, newestFirst, tr.stored())
		}
	})
}

func TestARefusedRecordIsFinal(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		float := &market.Record{URI: market.URI(tr.did, market.NSIDX402Terms, "key"), Value: []byte(`{"cost":0.5}`)}
		for _, err := range []error{tr.session.Create(t.Context(), float), tr.session.Put(t.Context(), float)} {
			require.ErrorIs(t, err, market.ErrRefused)
			require.True(t, market.IsPermanent(err))
		}
	})
}

func TestASessionFollowsItsQuota(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		tr := p.newTrader(t)
		tr.spend(4_992)
		require.NoError(t, tr.session.Create(t.Context(), tr.terms("a", "")))
		remaining, _, known := tr.session.WritePoints()
		require.True(t, known)
		require.Equal(t, 5, remaining)

		err := tr.session.Create(t.Context(), tr.terms("b", ""), tr.terms("c", ""))
		require.ErrorIs(t, err, market.ErrRateLimited)
		require.False(t, market.IsPermanent(err))
		require.InDelta(t, 60, market.RetryAfter(err).Minutes(), 5)
		require.NoError(t, tr.session.Check(t.Context()), "only writes wait")
	})
}
