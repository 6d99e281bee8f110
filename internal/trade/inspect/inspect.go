// Package inspect is a tenant's view of its trade: why a Bid is where it is, what
// a Bidder would decide, and a person's verdict. It runs with the tenant's own rights.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
)

// Names returns the sorted names of the workspace's objects of a kind, such as "Bid".
func Names(ctx context.Context, kube client.Reader, kind string) ([]string, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(api.GroupVersion.WithKind(kind + "List"))
	if err := kube.List(ctx, &list); err != nil {
		return nil, explain(err)
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	slices.Sort(names)
	return names, nil
}

// PendingBids returns the sorted names of the Bids that wait for a verdict.
func PendingBids(ctx context.Context, kube client.Reader) ([]string, error) {
	var list api.BidList
	if err := kube.List(ctx, &list); err != nil {
		return nil, explain(err)
	}
	var names []string
	for _, bid := range list.Items {
		if bid.Status.Phase == api.PhaseDeciding && verdictOf(&bid) == api.VerdictPending {
			names = append(names, bid.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func verdictOf(bid *api.Bid) string {
	if verdict := strings.ToLower(strings.TrimSpace(bid.Spec.Policy.Verdict)); verdict != "" {
		return verdict
	}
	return api.VerdictPending
}

func getBid(ctx context.Context, kube client.Reader, name string) (*api.Bid, error) {
	var bid api.Bid
	return &bid, get(ctx, kube, "Bid", name, &bid)
}

func get(ctx context.Context, kube client.Reader, kind, name string, into client.Object) error {
	err := kube.Get(ctx, client.ObjectKey{Name: name}, into)
	if apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return fmt.Errorf("this workspace has no %s %q: list them with `kubectl get %ss`", kind, name, strings.ToLower(kind))
	}
	return explain(err)
}

// explain words an error of kcp. That of an object which cannot be decoded may quote the object.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case meta.IsNoMatchError(err):
		return fmt.Errorf("this workspace does not serve %s: choose another with --workspace, or bind it with `tender bind`", api.GroupName)
	}
	return cleaned(err)
}

func cleaned(err error) error { return errors.New(text.Clean(err.Error(), 2*text.MessageLimit)) }
