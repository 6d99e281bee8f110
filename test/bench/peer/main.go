// Command peer runs the trivial reconciler on kcp's multicluster-provider, with
// that library's defaults. It is a module of its own, so that Tender's needs none of it.
//
//	peer KUBECONFIG ADDRESS
package main

import (
	"context"
	"errors"

	"github.com/kcp-dev/multicluster-provider/apiexport"
	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/test/bench/trivial"
)

func main() { trivial.Main(run) }

func run(ctx context.Context, config *rest.Config) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(apisv1alpha1.AddToScheme(scheme), api.AddToScheme(scheme)); err != nil {
		return err
	}
	provider, err := apiexport.New(config, api.GroupName, apiexport.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	m, err := mcmanager.New(config, provider, manager.Options{Scheme: scheme, Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	err = mcbuilder.ControllerManagedBy(m).Named("trivial").For(&api.Bid{}).
		WithOptions(controller.TypedOptions[mcreconcile.Request]{MaxConcurrentReconciles: trivial.Workers}).
		Complete(mcreconcile.Func(func(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
			cluster, err := m.GetCluster(ctx, req.ClusterName)
			if err != nil {
				return reconcile.Result{}, err
			}
			bid := &api.Bid{}
			if err := cluster.GetClient().Get(ctx, req.NamespacedName, bid); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			return reconcile.Result{}, trivial.Reconcile(ctx, cluster.GetClient(), bid)
		}))
	if err != nil {
		return err
	}
	return m.Start(ctx)
}
