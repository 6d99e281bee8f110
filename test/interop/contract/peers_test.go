//go:build interop

package contract

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/localmarket"
	"github.com/kcp-tender/tender/test/interop/pds"
)

// patience bounds every wait for a condition.
const patience = time.Minute

// peer is a PDS under test. Both have the official rate limits in force.
type peer struct {
	name, url, plcURL, firehoseURL string
	// jetstreamURL is empty for the official PDS, which has none.
	jetstreamURL string
	newAccount   func(*testing.T) *account
}

type account struct {
	did, handle, password string
	// changePassword revokes the password and stores a new one.
	changePassword func()
	// expire returns an access token as it will be once its time is up.
	expire func(token string) string
	// moveAway makes the peer the account's former PDS.
	moveAway func()
}

var peers []*peer

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	sandbox, err := localmarket.Start(listener, localmarket.Options{
		Limits: localmarket.OfficialLimits, AddressLimit: localmarket.OfficialAddressLimit,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sandbox.Close()) }()

	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	official, err := pds.Start(ctx, pds.Options{RateLimits: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, official.Close()) }()

	peers = []*peer{officialPeer(official), sandboxPeer(sandbox)}
	m.Run()
	return nil
}

func officialPeer(server *pds.Server) *peer {
	return &peer{"official", server.URL, server.PLCURL, server.FirehoseURL(), "", func(t *testing.T) *account {
		created, err := server.CreateAccount(t.Context())
		require.NoError(t, err)
		a := &account{did: created.DID, handle: created.Handle, password: created.Password}
		a.changePassword = func() {
			require.NoError(t, created.ChangePassword(t.Context()))
			a.password = created.Password
		}
		a.expire = func(token string) string {
			parsed, _, err := jwt.NewParser().ParseUnverified(token, jwt.MapClaims{})
			require.NoError(t, err)
			claims := claimsOf(t, token)
			claims["exp"] = time.Now().Add(-time.Minute).Unix()
			parsed.Claims = claims
			expired, err := parsed.SignedString([]byte(server.JWTSecret))
			require.NoError(t, err)
			return expired
		}
		a.moveAway = func() { require.NoError(t, created.Deactivate(t.Context())) }
		return a
	}}
}

func sandboxPeer(market *localmarket.Market) *peer {
	return &peer{"sandbox", market.URL(), market.URL(), market.FirehoseURL(), market.JetstreamURL(), func(t *testing.T) *account {
		created, err := market.CreateAccount("", "")
		require.NoError(t, err)
		a := &account{did: created.DID, handle: created.Handle, password: created.Password()}
		a.changePassword = func() {
			a.password = fmt.Sprint(a.password, "-changed")
			require.NoError(t, created.SetPassword(a.password))
		}
		a.expire = func(token string) string {
			require.NoError(t, created.ExpireAccessTokens())
			return token
		}
		a.moveAway = func() {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			second, err := market.AddPDS(listener)
			require.NoError(t, err)
			require.NoError(t, created.MoveTo(second))
		}
		return a
	}}
}

// onBoth runs one test against each peer.
func onBoth(t *testing.T, test func(*testing.T, *peer)) {
	t.Parallel()
	for _, p := range peers {
		t.Run(p.name, func(t *testing.T) { test(t, p) })
	}
}
