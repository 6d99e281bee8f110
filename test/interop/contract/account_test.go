//go:build interop

package contract

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"
)

func claimsOf(t *testing.T, token string) jwt.MapClaims {
	payload, err := jwt.NewParser().DecodeSegment(strings.Split(token, ".")[1])
	require.NoError(t, err)
	var claims jwt.MapClaims
	require.NoError(t, json.Unmarshal(payload, &claims))
	return claims
}

func lifeOf(t *testing.T, token string) time.Duration {
	claims := claimsOf(t, token)
	issued, err := claims.GetIssuedAt()
	require.NoError(t, err)
	expires, err := claims.GetExpirationTime()
	require.NoError(t, err)
	return expires.Sub(issued.Time)
}

func TestSessions(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		require.InDelta(t, 2*time.Hour, lifeOf(t, u.token), float64(time.Second))
		require.Equal(t, u.handle, u.login(u.did, u.password).Handle)
		require.Equal(t, u.did, u.login(strings.ToUpper(u.handle), u.password).DID)
		require.Equal(t, "401 AuthenticationRequired", u.login(u.handle, "wrong").outcome())
		require.Equal(t, "401 AuthenticationRequired", u.login("nobody.test", u.password).outcome())

		refreshed := u.with(u.refreshToken).post("server.refreshSession", nil)
		session := u.with(refreshed.AccessJwt).get("server.getSession")
		require.Equal(t, u.did, session.DID)
		require.True(t, session.Active)
		require.Equal(t, "200", u.with(u.refreshToken).post("server.refreshSession", nil).outcome(),
			"a refresh whose reply was lost can be repeated")
		require.Equal(t, "400 InvalidToken", u.post("server.refreshSession", nil).outcome(), "an access token refreshes nothing")
	})
}

func TestAnExpiredTokenIsRefreshed(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		u.token = u.expire(u.token)
		require.Equal(t, "400 ExpiredToken", u.create("key", note("")).outcome())
		require.Equal(t, "400 ExpiredToken", u.get("server.getSession").outcome())
		u.token = u.with(u.refreshToken).post("server.refreshSession", nil).AccessJwt
		require.Equal(t, "200", u.create("key", note("")).outcome())
	})
}

func TestAFormerPDS(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		u.create("key", note(""))
		u.moveAway()
		login, session := u.login(u.did, u.password), u.get("server.getSession")
		require.False(t, login.Active || session.Active)
		require.Equal(t, map[string]string{
			"login": "200", "session": "200", "token": "200",
			"write": "401 AccountDeactivated", "read": "400 InvalidRequest", "list": "400 InvalidRequest",
		}, map[string]string{
			"login": login.outcome(), "session": session.outcome(), "token": u.get("server.getServiceAuth", "aud", unknownDID).outcome(),
			"write": u.create("next", note("")).outcome(), "read": u.read("key").outcome(), "list": u.list().outcome(),
		})
	})
}

func TestAChangedPasswordEndsRefreshingOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		old := u.password
		u.changePassword()
		require.Equal(t, "401 AuthenticationRequired", u.login(u.did, old).outcome())
		require.Equal(t, "400 ExpiredToken", u.with(u.refreshToken).post("server.refreshSession", nil).outcome())
		require.Equal(t, "200", u.create("key", note("")).outcome())
		require.Equal(t, "200", u.login(u.did, u.password).outcome())
	})
}

func TestServiceAuth(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		const method = "com.example.call"
		u := p.newUser(t)
		ask := func(audience string, more ...string) reply {
			return u.get("server.getServiceAuth", append([]string{"aud", audience, "lxm", method}, more...)...)
		}
		for _, audience := range []string{unknownDID, "did:web:example.com", "did:web:127.0.0.1:8443", "did:web:localhost%3A8443"} {
			granted := ask(audience)
			require.Equal(t, "200", granted.outcome(), audience)
			require.Subset(t, claimsOf(t, granted.Token), jwt.MapClaims{"iss": u.did, "aud": audience, "lxm": method})
			require.Equal(t, time.Minute, lifeOf(t, granted.Token))
		}
		require.Equal(t, "500 InternalServerError", ask("did:web:example.com#pdr_temp_market").outcome())
		require.Equal(t, "500 InternalServerError", ask("example.com").outcome())

		in := func(d time.Duration) string { return fmt.Sprint(time.Now().Add(d).Unix()) }
		require.Equal(t, "200", ask(unknownDID, "exp", in(30*time.Minute)).outcome())
		require.Equal(t, "400 BadExpiration", ask(unknownDID, "exp", in(2*time.Hour)).outcome())
		require.Equal(t, "400 BadExpiration", ask(unknownDID, "exp", in(-time.Minute)).outcome())
	})
}

func TestHandlesAndUnknownDIDs(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		require.Equal(t, u.did, u.get("identity.resolveHandle", "handle", u.handle).DID)
		require.Equal(t, "400 InvalidRequest", u.get("identity.resolveHandle", "handle", "nobody.test").outcome())
		require.Equal(t, "404", client{t: t, url: p.plcURL}.do(http.MethodGet, "/"+unknownDID, nil).outcome())
	})
}

// spend uses up write points, a multiple of 3 above 1,200, in batches that are refused as too long and write nothing.
func (u *user) spend(points int) {
	creates := points / 3
	for _, count := range []int{creates / 2, creates - creates/2} {
		require.Equal(u.t, "400 InvalidRequest", u.apply(slices.Repeat([]object{write("create", "k")}, count)...).outcome())
	}
}

func TestWritesCostPoints(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		u.spend(4_800)
		remaining := func(r reply) string { return r.header.Get("RateLimit-Remaining") }
		input := object{"repo": u.did, "collection": notes, "rkey": "key"}
		require.Equal(t, "197", remaining(u.create("key", note(""))))
		require.Equal(t, "196", remaining(u.post("repo.deleteRecord", input)))
		input["record"] = note("")
		require.Equal(t, "194", remaining(u.post("repo.putRecord", input)))
		require.Equal(t, "188", remaining(u.apply(write("update", "key"), write("delete", "key"), write("create", "next"))))

		refused := u.apply(slices.Repeat([]object{write("create", "key")}, 100)...)
		require.Equal(t, "429 RateLimitExceeded", refused.outcome())
		require.Equal(t, "0", remaining(refused))
		require.Equal(t, "5000", refused.header.Get("RateLimit-Limit"))
		require.Equal(t, "5000;w=3600", refused.header.Get("RateLimit-Policy"))
		require.Empty(t, refused.header.Get("Retry-After"))
		reset, err := strconv.ParseInt(refused.header.Get("RateLimit-Reset"), 10, 64)
		require.NoError(t, err)
		require.WithinDuration(t, time.Now().Add(time.Hour), time.Unix(reset, 0), 5*time.Minute)
		require.Equal(t, "200", u.read("next").outcome(), "reading goes on")
	})
}

func TestLoginsAreLimited(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		second := u.login(u.handle, u.password).header
		require.Equal(t, "30;w=300", second.Get("RateLimit-Policy"))
		require.Equal(t, "28", second.Get("RateLimit-Remaining"))
	})
}
