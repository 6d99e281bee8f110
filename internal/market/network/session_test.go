package network

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
)

func TestLoginErrorsTellTheirCause(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	causes := []error{ErrWrongPassword, ErrUnreachable, market.ErrRateLimited, ErrAccountUnavailable}
	for i, f := range []fault.Fault{{}, {Disconnect: true}, {Status: 429}, {Status: 401, Error: "AccountTakedown"}} {
		f.Methods = []string{localmarket.CreateSession}
		injected := w.alice.Inject(f)
		_, err := w.Login(t.Context(), "tenant", w.alice.DID, "hunter2")
		for j, cause := range causes {
			require.Equal(t, i == j, errors.Is(err, cause), "%v is %v", err, cause)
		}
		injected.Clear()
	}
	s := w.login(w.alice)
	require.Equal(t, []string{w.alice.DID, w.alice.Handle, w.alice.PDS()}, []string{s.DID(), s.Handle(), s.PDS()})
	require.NotContains(t, fmt.Sprintf("%+v", s), w.alice.Password())
}

func TestSessionRenewsItselfOnce(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s := w.login(w.alice)
	together := func() {
		errs := make([]error, 10)
		var callers sync.WaitGroup
		for i := range errs {
			callers.Go(func() { errs[i] = s.Check(t.Context()) })
		}
		callers.Wait()
		require.NoError(t, errors.Join(errs...))
	}
	require.NoError(t, w.alice.ExpireAccessTokens())
	together()
	require.Equal(t, 1, w.alice.Calls(localmarket.RefreshSession))
	require.Equal(t, 1, w.alice.Calls(localmarket.CreateSession))

	require.NoError(t, w.alice.EndSessions())
	together()
	require.Equal(t, 2, w.alice.Calls(localmarket.CreateSession))
}

func TestRevokedPasswordDoesNotBurnLogins(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s, password := w.login(w.alice), w.alice.Password()
	require.NoError(t, w.alice.SetPassword("another"))
	require.NoError(t, w.alice.EndSessions())
	for range 10 {
		err := s.Create(t.Context(), w.record(s, "a", ""))
		require.ErrorIs(t, err, ErrWrongPassword)
		require.False(t, market.IsPermanent(err))
	}
	require.Equal(t, 2, w.alice.Calls(localmarket.CreateSession))

	require.NoError(t, w.alice.SetPassword(password))
	w.advance(firstLoginWait)
	require.NoError(t, s.Check(t.Context()))
}

func TestMovedAccountIsFollowed(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s := w.login(w.alice)
	move := func() string {
		pds, err := w.sandbox.AddPDS(w.listen())
		require.NoError(t, err)
		require.NoError(t, w.alice.MoveTo(pds))
		w.advance(refreshEvery)
		return pds
	}
	pds := move()
	require.NoError(t, s.Create(t.Context(), w.record(s, "a", "")))
	require.Equal(t, pds, s.PDS())

	move()
	_, err := w.Fetch(t.Context(), w.put("after", ""))
	require.NoError(t, err)
}

func TestCreateNeverReplaces(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s := w.login(w.alice)
	a, b := w.record(s, "a", "first"), w.record(s, "b", "first")
	require.NoError(t, s.Create(t.Context(), a, b))
	require.Equal(t, 1, w.alice.Calls(localmarket.Writes...))
	require.NoError(t, s.Create(t.Context(), a, b), "the same records again, as after a lost reply")

	var taken *TakenError
	require.ErrorAs(t, s.Create(t.Context(), w.record(s, "c", ""), w.record(s, "b", "second")), &taken)
	require.Equal(t, []*market.Record{nil, b}, taken.Existing)
	require.Len(t, w.alice.Records(market.NSIDFreeTerms), 2)

	w.alice.Inject(fault.Fault{Methods: localmarket.Writes, Status: 500, Times: 1})
	err := s.Create(t.Context(), w.record(s, "d", ""))
	require.ErrorIs(t, err, ErrUnreachable, "a 500 with no key taken is a fault")
	require.False(t, market.IsPermanent(err))

	w.alice.Inject(fault.Fault{Methods: localmarket.Writes, Status: 400, Error: "InvalidRequest", Times: 1})
	require.True(t, market.IsPermanent(s.Create(t.Context(), w.record(s, "d", ""))))
	require.ErrorIs(t, w.login(w.account("")).Create(t.Context(), a), market.ErrInvalid)
}

func TestPutAndDelete(t *testing.T) {
	w := newWorld(t, localmarket.Options{})
	s := w.login(w.alice)
	key := func(rkey string) Key { return Key{market.NSIDFreeTerms, rkey} }
	require.NoError(t, s.Create(t.Context(), w.record(s, "a", ""), w.record(s, "b", ""), w.record(s, "c", "")))
	changed := w.record(s, "c", "changed")
	require.NoError(t, s.Put(t.Context(), changed))
	require.NoError(t, s.Delete(t.Context(), key("a"), key("b")))
	require.Equal(t, 3, w.alice.Calls(localmarket.Writes...))
	require.Equal(t, changed.CID, w.alice.Records(market.NSIDFreeTerms)[0].CID)

	require.NoError(t, s.Delete(t.Context(), key("a"), key("c")))
	require.Empty(t, w.alice.Records(market.NSIDFreeTerms))
}

func TestWriteLimitStopsOnlyThatAccountsWrites(t *testing.T) {
	w := newWorld(t, localmarket.Options{AddressLimit: localmarket.OfficialAddressLimit})
	w.alice.SetLimits(localmarket.Limits{WritePoints: localmarket.Limit{Points: 5, Window: time.Hour}})
	s, other := w.login(w.alice), w.login(w.account(""))
	require.NoError(t, s.Create(t.Context(), w.record(s, "a", "")))
	points, _, known := s.WritePoints()
	require.True(t, known)
	require.Equal(t, 2, points)

	for range 3 {
		err := s.Create(t.Context(), w.record(s, "b", ""))
		require.ErrorIs(t, err, market.ErrRateLimited)
		require.InDelta(t, time.Hour, market.RetryAfter(err), float64(2*time.Second))
	}
	require.Equal(t, 2, w.alice.Calls(localmarket.Writes...))
	require.NoError(t, s.Check(t.Context()))
	require.NoError(t, other.Create(t.Context(), w.record(other, "a", "")))

	w.advance(time.Hour + 2*time.Second)
	_, _, known = s.WritePoints()
	require.False(t, known)
	require.NoError(t, s.Create(t.Context(), w.record(s, "b", "")))
}

func TestLoginLimitStopsOnlyThatAccount(t *testing.T) {
	w := newWorld(t, localmarket.Options{Limits: localmarket.Limits{Logins: localmarket.Limit{Points: 1, Window: 5 * time.Minute}}})
	w.login(w.alice)
	_, err := w.Login(t.Context(), "tenant", w.alice.DID, w.alice.Password())
	require.ErrorIs(t, err, market.ErrRateLimited)
	require.Greater(t, market.RetryAfter(err), 4*time.Minute)
	require.NoError(t, w.login(w.account("")).Check(t.Context()))
}
