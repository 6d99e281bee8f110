package trade

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/market/xrpc"
	"github.com/kcp-tender/tender/internal/workspace"
)

// outageRetry is the Retry-After of an answer that tells of an outage.
const outageRetry = 2 * time.Second

// Addressed returns the Bidder that a market call is for. Its error is the answer to that call.
func (d *Desk) Addressed(to xrpc.Address) (*api.Bidder, error) {
	if bidder, found := d.Bidders.Get(workspace.Request{Cluster: logicalcluster.Name(to.Cluster), Name: to.Name}); found {
		return bidder, nil
	}
	if !d.Synced() {
		return nil, Outage()
	}
	return nil, xrpc.NotFound("there is no such Bidder")
}

// BidderDID gives the DID that a call's token may name as its audience.
func (d *Desk) BidderDID(ctx context.Context, to xrpc.Address) (string, error) {
	bidder, err := d.Addressed(to)
	if err != nil {
		return "", err
	}
	did, err := d.ClaimedDID(ctx, bidder)
	if err != nil {
		return "", Outage()
	}
	return did, nil
}

// Outage answers a call that could not be judged. The cause is the tenant's business, not the caller's.
func Outage() *xrpc.Error {
	return xrpc.Unavailable(outageRetry, "the Bidder cannot answer just now; try again")
}

// Unfetchable answers a call that names a record which could not be read.
func Unfetchable(what string, err error) *xrpc.Error {
	switch {
	case errors.Is(err, market.ErrTooLarge):
		return xrpc.Errorf(http.StatusRequestEntityTooLarge, "PayloadTooLarge", "the %s is over a limit: %v", what, err)
	case egress.IsRefused(err):
		// The guard's words would tell a stranger how names resolve inside the provider's network.
		return xrpc.InvalidRequest("the %s is not valid: it needs a record from a PDS without a public HTTPS address", what)
	case market.IsPermanent(err):
		return xrpc.InvalidRequest("the %s is not valid: %v", what, err)
	}
	return xrpc.Unavailable(max(outageRetry, market.RetryAfter(err)), "the %s could not be fetched from its author's PDS; try again", what)
}

// Refusal turns any error of a call into its answer, and reports whether it was a fault worth logging.
func Refusal(err error) (answer *xrpc.Error, unexpected bool) {
	if refusal, ok := errors.AsType[*xrpc.Error](err); ok {
		return refusal, false
	}
	_, isFault := errors.AsType[*Fault](err)
	return Outage(), !isFault
}
