package xrpc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func inCluster(cluster string, a *attempt) *attempt {
	a.path = strings.Replace(a.path, "/one/", "/"+cluster+"/", 1)
	return a
}

func TestDefaultsAllowABurstOfRFPs(t *testing.T) {
	w := newWorld(t, Limits{})
	a := w.attempt(rfp, alice)
	token := w.authorization(a)
	for range 300 {
		require.Equal(t, 200, w.sendAs(a, token).Code)
	}
	require.Contains(t, w.expect(429, a).Body.String(), "the limit is 300")
}

func TestFloodHarmsOnlyItsOwnAllowance(t *testing.T) {
	w := newWorld(t, Limits{PerCaller: Rate{0.5, 2}, PerBidder: Rate{0.5, 3}})
	for range 5 {
		forged := w.attempt(rfp, alice)
		forged.signer = bob
		w.expect(401, forged)
	}
	w.expect(200, w.attempt(rfp, alice))
	w.expect(200, w.attempt(rfp, alice))
	for range 5 {
		require.Equal(t, "2", w.expect(429, w.attempt(rfp, alice)).Header().Get("Retry-After"))
	}
	w.expect(200, w.attempt(rfp, bob))
	require.Contains(t, w.expect(429, w.attempt(rfp, bob)).Body.String(), "to this Bidder")

	w.expect(200, w.attempt(accept, alice))
	w.expect(200, inCluster("two", w.attempt(rfp, alice)))
	w.now = w.now.Add(2 * time.Second)
	w.expect(200, w.attempt(rfp, alice))
}

func TestStrangersCannotCrowdOutAPartnersAccept(t *testing.T) {
	w := newWorld(t, Limits{PerBidder: Rate{1, 1}})
	w.expect(200, w.attempt(rfp, alice))
	w.expect(200, w.attempt(event, bob))
	w.expect(429, w.attempt(event, bob))
	w.expect(200, w.attempt(accept, alice))
}

func TestUnknownCallersCauseFewResolutions(t *testing.T) {
	w := newWorld(t, Limits{ResolutionsPerCluster: Rate{1, 3}, Resolutions: Rate{1, 4}})
	w.expect(200, w.attempt(rfp, alice))
	for i := range 20 {
		w.send(w.attempt(rfp, fmt.Sprintf("did:web:stranger%d.example", i)))
	}
	require.Equal(t, 3, w.lookups)
	w.expect(429, w.attempt(rfp, bob))

	w.expect(200, w.attempt(rfp, alice))
	w.expect(200, inCluster("two", w.attempt(rfp, bob)))
	w.expect(429, inCluster("three", w.attempt(rfp, carol)))
	w.expect(200, w.attempt(accept, carol))

	clear(w.cached)
	w.now = w.now.Add(introductionFor)
	for i := range 20 {
		w.send(w.attempt(rfp, fmt.Sprintf("did:web:stranger%d.example", i)))
	}
	w.expect(200, w.attempt(rfp, alice))
}

func TestOneNewCallerPaysForOneResolution(t *testing.T) {
	w := newWorld(t, Limits{ResolutionsPerCluster: Rate{1, 1}})
	for range 5 {
		// As when a burst arrives before its first resolution has ended.
		clear(w.cached)
		w.expect(200, w.attempt(rfp, alice))
		w.server.limiter.partners.Purge()
	}
}
