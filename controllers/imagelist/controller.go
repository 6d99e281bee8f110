// Package imagelist runs each workspace's ImageList over its ImageHosts.
//
// A run is named by the list's UID and generation, and lives in the hosts'
// status: each host holds either an order of the run or a report on it. So the
// controller remembers nothing, and any replica can take over at any point.
package imagelist

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// batch is how many hosts one reconcile writes to, so that a changed or deleted list is soon noticed.
	batch = 50
	// again is the wait before the next batch.
	again = 100 * time.Millisecond
)

type reconciler struct {
	manager *workspace.Manager
	lists   *workspace.Cache[*api.ImageList]
	hosts   *workspace.Cache[*api.ImageHost]
}

// Setup declares the controller.
func Setup(m *workspace.Manager) {
	r := &reconciler{
		manager: m,
		lists:   workspace.Watch(m, &api.ImageList{}, "imagelists", meta.RESTScopeRoot),
		hosts:   workspace.Watch(m, &api.ImageHost{}, "imagehosts", meta.RESTScopeRoot),
	}
	runs := workspace.NewController(m, workspace.ControllerOptions[*api.ImageList]{Name: "imagelist", For: r.lists}, r)
	// Unlike a handler, a controller also runs when a shard is gained, and so finds the orders of a list that went meanwhile.
	workspace.NewController(m, workspace.ControllerOptions[*api.ImageHost]{
		Name: "imagehost", For: r.hosts, Changed: isMoreThanHeartbeat, Workers: 1, WorkersPerTenant: 1,
	}, reconcile.TypedFunc[workspace.Request](func(_ context.Context, host workspace.Request) (reconcile.Result, error) {
		runs.Enqueue(workspace.Request{Cluster: host.Cluster, Name: api.ListName})
		return reconcile.Result{}, nil
	}))
}

func isMoreThanHeartbeat(before, after *api.ImageHost) bool {
	return !equality.Semantic.DeepEqual(before.Status.Order, after.Status.Order) ||
		!equality.Semantic.DeepEqual(before.Status.LastRun, after.Status.LastRun)
}

func (r *reconciler) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	list, _ := r.lists.Get(req)
	if req.Name != api.ListName {
		return reconcile.Result{}, r.explain(ctx, req.Cluster, ignore(list, time.Now()).list)
	}
	hosts := r.hosts.List(req.Cluster)
	next := advance(list, hosts, time.Now())
	if next.list == nil && len(next.hosts) == 0 {
		return reconcile.Result{RequeueAfter: next.wait}, nil
	}
	kube, err := r.manager.Client(req.Cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	if next.list != nil {
		// A run ends only once, so it must not end without a host that the cache has yet to hear of.
		if known, err := r.knowsEveryHost(ctx, kube, req.Cluster, hosts); err != nil || !known {
			return reconcile.Result{RequeueAfter: time.Second}, err
		}
		// The write's own event brings the next step.
		return reconcile.Result{}, client.IgnoreNotFound(kube.Status().Update(ctx, next.list))
	}
	// Writes to hosts are not guarded by the list's version, and an order from an outdated list could remove what the user has just spared.
	if current, err := isCurrent(ctx, kube, list); err != nil {
		return reconcile.Result{}, err
	} else if !current {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	var failures []error
	for _, host := range next.hosts[:min(len(next.hosts), batch)] {
		if err := kube.Status().Update(ctx, host); !apierrors.IsConflict(err) {
			failures = append(failures, client.IgnoreNotFound(err))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// explain stores the status of a list that is ignored, if there is one to store.
func (r *reconciler) explain(ctx context.Context, cluster logicalcluster.Name, list *api.ImageList) error {
	if list == nil {
		return nil
	}
	kube, err := r.manager.Client(cluster)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(kube.Status().Update(ctx, list))
}

// knowsEveryHost asks kcp whether there are others than these. One that is unreadable takes no part in runs.
func (r *reconciler) knowsEveryHost(ctx context.Context, kube client.Client, cluster logicalcluster.Name, hosts []*api.ImageHost) (bool, error) {
	unseen, err := workspace.Unseen(ctx, kube, api.GroupVersion.WithKind("ImageHost"), "", hosts)
	return !slices.ContainsFunc(unseen, func(name string) bool {
		_, cause := r.hosts.Unreadable(workspace.Request{Cluster: cluster, Name: name})
		return cause == nil
	}), err
}

// isCurrent asks kcp whether the cached list, or its absence, still holds.
func isCurrent(ctx context.Context, kube client.Client, cached *api.ImageList) (bool, error) {
	live := &api.ImageList{}
	if err := kube.Get(ctx, client.ObjectKey{Name: api.ListName}, live); err != nil {
		return cached == nil, client.IgnoreNotFound(err)
	}
	return cached != nil && runOf(cached) == runOf(live), nil
}
