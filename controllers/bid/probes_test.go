package bid

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/workspace"
)

func TestProbes(t *testing.T) {
	var woken []string
	p := probes{wake: func(req workspace.Request) { woken = append(woken, req.Name) }}
	endpoint := endpointKey{"tenant", "https://requester.example"}
	admitted := func(key endpointKey, bid string, isFirstTry bool, after time.Duration) bool {
		_, _, ok := p.admit(key, workspace.Request{Name: bid}, isFirstTry, start.Add(after))
		return ok
	}

	p.report(endpoint, false, dead, 0, start)
	p.report(endpoint, false, dead, 0, start)
	require.False(t, admitted(endpoint, "a", false, time.Second))
	require.True(t, admitted(endpointKey{"neighbour", endpoint.endpoint}, "a", false, time.Second), "another tenant is not held back")
	require.True(t, admitted(endpoint, "b", false, 2*time.Second), "calls that fail together count once")
	require.False(t, admitted(endpoint, "c", true, time.Minute), "one probe at a time")

	p.report(endpoint, true, dead, 0, start.Add(time.Minute))
	require.False(t, admitted(endpoint, "c", true, time.Minute+2*time.Second), "a Bid that waits keeps to the backoff")
	require.True(t, admitted(endpoint, "new", true, time.Minute+2*time.Second), "a new one need not")

	woken = nil
	p.report(endpoint, true, alive, 0, start.Add(2*time.Minute))
	require.ElementsMatch(t, []string{"a", "c"}, woken)
	require.Empty(t, p.outages)

	p.report(endpoint, false, dead, time.Minute, start)
	require.False(t, admitted(endpoint, "newer", true, 59*time.Second), "Retry-After holds for new Bids too")
}
