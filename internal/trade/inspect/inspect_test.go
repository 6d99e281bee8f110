package inspect

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/network"
)

func TestADescriptionCannotDriveATerminal(t *testing.T) {
	const nasty, at = "a\x1b[2J\u202e\r\nb", api.Timestamp("2030-01-31T12:00:00Z")
	ref, delivery := &api.RecordRef{URI: nasty}, &api.Delivery{Endpoint: nasty, LastError: nasty, LastAttemptAt: at, NextAttemptAt: at}
	for _, phase := range []api.BidPhase{api.PhaseDeciding, api.PhasePublished, api.PhaseWon, api.PhaseFailed} {
		var out strings.Builder
		describe(&api.Bid{
			Spec: api.BidSpec{RFP: *ref, Requester: nasty, Provider: nasty, Offer: api.Offer{Kind: nasty}, Policy: api.Policy{Verdict: nasty, Rule: nasty, Message: nasty}},
			Status: api.BidStatus{
				Phase: phase, Message: nasty, Bid: ref, Accept: ref, ComputeVM: nasty, Submit: delivery, LastError: nasty,
				Timings:    api.Timings{PublishedAt: at, AcceptedAt: at, FinishedAt: at},
				Terminated: &api.Termination{Reason: nasty, At: at},
				Reports:    []api.Report{{Kind: nasty, Address: nasty, At: at, Delivery: delivery}},
				Conditions: []metav1.Condition{{Type: nasty, Status: nasty, Reason: nasty, Message: nasty}},
			},
		}).Write(&out)
		require.Contains(t, out.String(), "a[2J  b")
		require.NotRegexp(t, "[\x1b\u202e\r]|\nb", out.String())
	}
}

func TestABidInItsRetriesSaysWhatComesNext(t *testing.T) {
	d := describe(&api.Bid{Spec: api.BidSpec{ExpiresAt: "2030-01-31T12:05:00Z"}, Status: api.BidStatus{
		Phase:   api.PhasePublished,
		Timings: api.Timings{RFPSeenAt: "2030-01-31T12:00:00Z", PublishedAt: "2030-01-31T12:00:01Z"},
		Submit:  &api.Delivery{Endpoint: "e", Attempts: 2, LastError: "503", LastAttemptAt: "2030-01-31T12:00:03Z", NextAttemptAt: "2030-01-31T12:00:07Z"},
	}})
	require.Equal(t, "the bid is still being delivered to the requester: 503", d.Why)
	var steps []string
	for _, moment := range d.Timeline {
		steps = append(steps, moment.Step)
	}
	require.Equal(t, []string{"RFP seen", "Published", "Bid not delivered", "Bid will be sent again", "Will expire"}, steps)
}

func TestAVerdictThatComesTooLateIsRefused(t *testing.T) {
	for _, c := range []struct {
		phase          api.BidPhase
		has, gets, err string
		changes        bool
	}{
		{phase: api.PhaseDeciding, has: "", gets: "allow", changes: true},
		{phase: api.PhaseDeciding, has: "allow", gets: "deny", changes: true},
		{phase: api.PhasePublished, has: "ALLOW", gets: "allow"},
		{phase: api.PhaseFailed, has: "deny", gets: "deny"},
		{phase: api.PhaseDeciding, has: "deny", gets: "allow", err: "already denied"},
		{phase: api.PhasePublished, has: "allow", gets: "deny", err: "already published"},
		{phase: api.PhaseExpired, has: "pending", gets: "allow", err: "already Expired"},
		{phase: api.PhaseExpired, has: "allow", gets: "allow", err: "already Expired"},
	} {
		changes, err := takesVerdict(&api.Bid{Spec: api.BidSpec{Policy: api.Policy{Verdict: c.has}}, Status: api.BidStatus{Phase: c.phase}}, c.gets)
		require.Equal(t, c.changes, changes, "%+v", c)
		if c.err == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, c.err)
		}
	}
}

func TestLoopbackIsOpenOnlyBesideALocalKCP(t *testing.T) {
	for server, open := range map[string]bool{
		"https://127.0.0.1:6443/clusters/root": true, "https://localhost:6443": true, "https://[::1]:6443": true,
		"https://kcp.example": false, "https://127.0.0.1.example": false, "": false,
	} {
		ranges, err := Reach{Server: server}.ranges()
		require.NoError(t, err)
		require.Equal(t, open, len(ranges) > 0, server)
	}
}

func TestAStatusCannotChooseWhereThePasswordGoes(t *testing.T) {
	const remote, local, stranger = "https://kcp.example.com", "http://127.0.0.1:1", "https://plc.example.com"
	naming := func(directory string) *api.Bidder { return &api.Bidder{Status: api.BidderStatus{Directory: directory}} }
	require.NoError(t, Reach{Server: remote}.mayLogIn(naming(network.DefaultPLCURL)))
	require.NoError(t, Reach{Server: remote, PLCURL: stranger}.mayLogIn(naming(stranger)))
	require.NoError(t, Reach{Server: local}.mayLogIn(naming(local)))
	require.Error(t, Reach{Server: remote}.mayLogIn(naming(local)))

	// With no client and no network, reading the Secret or logging in would panic.
	_, err := engineOf(t.Context(), nil, nil, naming(stranger), Reach{Server: local})(t.Context(), "", market.EvaluatePolicyInput{})
	require.ErrorContains(t, err, "--plc-url")
}
