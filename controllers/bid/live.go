package bid

import (
	"context"

	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/market"
)

// liveCandidates asks kcp for the Bid that a bid record may belong to.
func (c *Controller) liveCandidates(ctx context.Context, cluster logicalcluster.Name, record *market.Record) ([]*api.Bid, error) {
	kube, err := c.Client(cluster)
	if err != nil {
		return nil, err
	}
	var published market.Bid
	if err := record.Decode(&published); err != nil {
		return nil, err
	}
	// A Bid that Tender made has its record's key as its name.
	bid := &api.Bid{}
	err = kube.Get(ctx, client.ObjectKey{Name: record.RKey()}, bid)
	if err == nil && string(bid.UID) == published.BidUID {
		return []*api.Bid{bid}, nil
	} else if client.IgnoreNotFound(err) != nil {
		return nil, err
	}

	// Metadata alone is listed, so that an unreadable Bid spoils nothing.
	byHand := &metav1.PartialObjectMetadataList{}
	byHand.SetGroupVersionKind(api.GroupVersion.WithKind("BidList"))
	if err := kube.List(ctx, byHand, &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: "!" + api.BidderLabel}}); err != nil {
		return nil, err
	}
	for _, item := range byHand.Items {
		if string(item.UID) == published.BidUID {
			return []*api.Bid{bid}, unknownIfGone(goneIfNotFound(kube.Get(ctx, client.ObjectKey{Name: item.Name}, bid)))
		}
	}
	return nil, nil
}
