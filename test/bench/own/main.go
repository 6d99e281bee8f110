// Command own runs the trivial reconciler on Tender's workspace runtime.
//
//	own KUBECONFIG ADDRESS
package main

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/workspace"
	"github.com/kcp-tender/tender/test/bench/trivial"
)

func main() { trivial.Main(run) }

func run(ctx context.Context, config *rest.Config) error {
	m, err := workspace.New(config, workspace.Options{Export: api.GroupName, Scheme: connect.Scheme(api.AddToScheme)})
	if err != nil {
		return err
	}
	bids := workspace.Watch(m, &api.Bid{}, "bids", meta.RESTScopeRoot)
	workspace.NewController(m, workspace.ControllerOptions[*api.Bid]{Name: "trivial", For: bids, Workers: trivial.Workers},
		reconcile.TypedFunc[workspace.Request](func(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
			bid, found := bids.Get(req)
			if !found {
				return reconcile.Result{}, nil
			}
			c, err := m.Client(req.Cluster)
			if err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{}, trivial.Reconcile(ctx, c, bid)
		}))
	m.Run(ctx)
	return ctx.Err()
}
