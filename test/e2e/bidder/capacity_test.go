package bidder

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestCapacityLimitsAreHeldUntilTheContractEnds(t *testing.T) {
	p := meet(t)
	p.edit(t, `{"capacity":{"contracts":2,"cpus":6,"memory":"10Gi"}}`)
	full := func(options requester.RFPOptions, why string) {
		t.Helper()
		bid, told := p.declined(t, p.buyer.Post(t, options), "capacity")
		require.Equal(t, "no room", told)
		require.Contains(t, bid.Status.Message, why)
	}
	p.offer(t, sized(1, "1G"))
	_, first := p.win(t, sized(4, "8G"))
	p.waitStatus(t, "one win and one open Bid", func(s api.BidderStatus) bool { return s.Wins == 1 && s.OpenBids == 1 })
	require.Subset(t, columns(t, p), map[string]any{
		"Ready": "True", "DID": p.DID, "Open": 1.0, "Wins": 1.0, "Contracts": 1.0, "CPUs": 4.0, "Memory": "8Gi",
	})
	full(sized(3, "1G"), "4 of 6 are in use")
	full(sized(1, "3G"), "8Gi of 10Gi is in use")

	p.win(t, sized(1, "1G"))
	p.waitStatus(t, "two wins", func(s api.BidderStatus) bool { return s.Wins == 2 })
	full(sized(1, "1G"), "2 of 2 contracts")

	_, err := p.buyer.End(t.Context(), first)
	require.NoError(t, err)
	p.waitStatus(t, "one contract", func(s api.BidderStatus) bool { return s.InUse.Contracts == 1 })
	p.win(t, sized(5, "9G"))
}

// columns returns the Bidder's row as kubectl gets it.
func columns(t *testing.T, p pair) map[string]any {
	httpClient, err := rest.HTTPClientFor(p.Config)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, p.Config.Host+"/apis/"+api.GroupVersion.String()+"/bidders", nil)
	require.NoError(t, err)
	request.Header.Set("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
	response, err := httpClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	var table metav1.Table
	require.NoError(t, json.NewDecoder(response.Body).Decode(&table))
	require.Len(t, table.Rows, 1)
	row := map[string]any{}
	for i, column := range table.ColumnDefinitions {
		row[column.Name] = table.Rows[0].Cells[i]
	}
	return row
}

func TestABidderMadeAnewCountsItsRunningContracts(t *testing.T) {
	p := meet(t)
	name, _ := p.win(t, sized(4, "8G"))
	p.WaitMachine(t, name)
	bidder := trading.Bidder(p.DID)
	require.NoError(t, p.Client.Delete(t.Context(), bidder))
	p.Patch(t, trading.Bidder(""), `{"metadata":{"finalizers":null}}`)
	framework.WaitGone(t, p.Client, bidder)

	require.NoError(t, p.Client.Create(t.Context(), trading.Bidder(p.DID)))
	status := p.waitStatus(t, "the contract is counted", func(s api.BidderStatus) bool { return s.InUse.Contracts == 1 })
	require.EqualValues(t, 4, status.InUse.CPUs)
	require.Equal(t, "8Gi", status.InUse.Memory.String())
}

func TestAcceptsThatArriveTogetherOnTwoReplicasNeverOverbook(t *testing.T) {
	t.Parallel()
	const room, count = 3, 12
	floor := trading.NewFloor(t)
	first := floor.Run(t)
	p := meetOn(t, floor, func(spec *api.BidderSpec) { spec.Capacity.Contracts = new(int32(room)) })
	// One that starts after the tenant is ready only once it knows the Bidder.
	replicas := []*framework.Replica{first, floor.Run(t)}

	var rfps, accepts []market.Ref
	for range count {
		rfps = append(rfps, p.offer(t))
	}
	for _, rfp := range rfps {
		p.WaitPhase(t, p.BidName(rfp), api.PhasePublished)
	}
	// The accepts must come by calls alone: a poll of the repository would win them one by one.
	hideAccepts(t, p.buyer)
	for _, rfp := range rfps {
		accept, err := p.buyer.WriteAccept(t.Context(), rfp, p.buyer.FirstBid(t, rfp).Ref(), requester.AcceptOptions{})
		require.NoError(t, err)
		accepts = append(accepts, accept.Ref())
	}
	replies := make([]*requester.Reply, count)
	var calls errgroup.Group
	for i, accept := range accepts {
		calls.Go(func() (err error) {
			replies[i], err = p.buyer.SubmitAccept(t.Context(), p.at(replicas[i%2]).Endpoint, accept, requester.WithAudience(p.DID))
			return err
		})
	}
	require.NoError(t, calls.Wait())

	var won []string
	for i, reply := range replies {
		if reply.Status == http.StatusOK {
			won = append(won, string(p.WaitPhase(t, p.BidName(rfps[i]), api.PhaseWon).UID))
			continue
		}
		require.Equal(t, "NoCapacity", refused(t, reply, http.StatusConflict).Name)
		bid := p.WaitPhase(t, p.BidName(rfps[i]), api.PhaseFailed)
		require.Equal(t, api.ReasonNoCapacity, trading.Reason(bid.Status.Conditions, api.ConditionFailed))
	}
	require.Len(t, won, room)
	require.Len(t, p.Account.Records(market.NSIDReceipt), room)
	reservations := p.WaitBidder(t, api.ReasonLoggedIn).Status.Reservations
	require.Len(t, reservations, room)
	for _, reservation := range reservations {
		require.True(t, slices.Contains(won, string(reservation.UID)))
	}
}
