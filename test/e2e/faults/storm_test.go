package faults_test

import (
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos/ordeal"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestEveryKindOfWeather(t *testing.T) {
	t.Parallel()
	random := ordeal.Random(t)
	stage := ordeal.NewStage(t, trading.NewFloor(t), ordeal.Size{Tenants: 2, Lives: 24})
	spells := append([]ordeal.Weather{ordeal.Crash}, ordeal.BadWeather...)
	random.Shuffle(len(spells), func(i, j int) { spells[i], spells[j] = spells[j], spells[i] })

	disturbed := stage.Storm(random, 700*time.Millisecond, slices.Values(spells))
	t.Log(disturbed)
	stage.Settle()
	for _, weather := range spells {
		require.NotZero(t, disturbed[weather.Name], "%s disturbed nothing", weather.Name)
	}
}

func TestKCPRestart(t *testing.T) {
	t.Parallel()
	random := ordeal.Random(t)
	server := framework.NewKCP(t, 1)
	floor := trading.NewFloor(t, framework.On(server))
	// The default Lease lapses during the restart, so work is cancelled in the middle of lives.
	stage := ordeal.NewStage(t, floor, ordeal.Size{Tenants: 1, Lives: 16}, "--lease-duration=15s")
	document := didDocument(t, floor.PublicURL)
	require.Contains(t, document, "publicKeyMultibase")

	restart := ordeal.RestartOf(server, func() {
		// Requesters remember a failure to fetch it until they restart.
		require.Equal(t, document, didDocument(t, floor.PublicURL), "did.json while kcp is down")
	})
	stage.Storm(random, 400*time.Millisecond, slices.Values([]ordeal.Weather{ordeal.Calm, ordeal.Calm, restart, ordeal.Calm}))
	stage.Settle()
}

func didDocument(t *testing.T, publicURL string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(trading.Patient(t), http.MethodGet, publicURL+market.DIDDocumentPath, nil)
	require.NoError(t, err)
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, reply.StatusCode, string(body))
	return string(body)
}
