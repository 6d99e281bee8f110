package decide

import (
	"context"
	"slices"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
)

// selves are the Bidder's account and its operator.
func (c Case) selves() []string {
	if operator := string(c.Bidder.Spec.Operator); operator != "" && operator != c.DID {
		return []string{c.DID, operator}
	}
	return []string{c.DID}
}

// Excludes reports whether a Bidder's scope shuts a requester out, as far as that can be told without the network.
func Excludes(spec api.BidderSpec, did, requester string) bool {
	admitted, settled, _ := scopeOffline(spec, did, requester)
	return settled && !admitted
}

func scopeOffline(spec api.BidderSpec, did, requester string) (admitted, settled bool, detail string) {
	switch scope := spec.Scope; {
	case slices.Contains(scope.Deny, api.DID(requester)):
		return false, true, "the requester is on the deny list"
	case requester == did || requester == string(spec.Operator):
		return true, true, "the requester is the Bidder or its operator"
	case scope.Mode == api.ScopeEveryone:
		return true, true, "everyone is answered"
	case scope.Mode != api.ScopeListed && scope.Mode != api.ScopeVouched:
		return false, true, "only the Bidder and its operator are answered"
	case slices.Contains(scope.Allow, api.DID(requester)):
		return true, true, "the requester is listed"
	case scope.Mode == api.ScopeListed:
		return false, true, "the requester is not listed"
	}
	return false, false, ""
}

func (c Case) scope(ctx context.Context) (bool, string, error) {
	requester := c.RFP.Record.Repo()
	if admitted, settled, detail := scopeOffline(c.Bidder.Spec, c.DID, requester); settled {
		return admitted, detail, nil
	}
	for _, self := range c.selves() {
		if vouches, err := c.vouches(ctx, self, market.NSIDVouch, requester); err != nil || vouches {
			return vouches, self + " vouches for the requester", err
		}
	}
	return false, "the requester is neither listed nor vouched for", nil
}

// anyVouch is a vouch in whichever collection a policy names.
type anyVouch struct{ market.Vouch }

func (anyVouch) Collection() string { return "" }

func isVouch(record *market.Record) bool {
	var vouch anyVouch
	return record.Decode(&vouch) == nil && vouch.Vouches()
}

func (c Case) vouches(ctx context.Context, voucher, collection, subject string) (bool, error) {
	record, err := c.Reader.Get(ctx, voucher, collection, subject)
	if market.IsPermanent(err) {
		return false, nil
	}
	return err == nil && isVouch(record), err
}
