// Package clustergroup sums up the Clusters of each ClusterGroup.
package clustergroup

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// gather is how long a Cluster's change waits for those of others, to share a write.
const gather = time.Second

type reconciler struct{ *fleethub.Hub }

// Setup declares the controller.
func Setup(hub *fleethub.Hub) {
	controller := workspace.NewController(hub.Manager, workspace.ControllerOptions[*fleetv1.ClusterGroup]{
		Name: "clustergroup", For: hub.Groups.Cache,
		Priority: func(*fleetv1.ClusterGroup) fair.Priority { return fair.Spare },
		Changed:  func(before, after *fleetv1.ClusterGroup) bool { return before.Generation != after.Generation },
	}, reconciler{hub})
	hub.Groups.OnChange(func(before, after *fleetv1.ClusterGroup) {
		fleethub.Wake(controller, gather, workspace.Either(before, after))
	})
	hub.Clusters.OnChange(func(before, after *fleetv1.Cluster) {
		fleethub.Wake(controller, gather, hub.Groups.Around(workspace.Either(before, after))...)
	})
}

func (r reconciler) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	stored, found := r.Groups.Get(req)
	if !found {
		return reconcile.Result{}, nil
	}
	group := stored.DeepCopy()
	report(group, r.Clusters.Around(group))
	if equality.Semantic.DeepEqual(stored.Status, group.Status) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, r.WriteStatus(ctx, group)
}

// report edits a group's status, given the Clusters of its namespace.
func report(group *fleetv1.ClusterGroup, clusters []*fleetv1.Cluster) {
	summaries := map[string]fleetv1.BundleSummary{}
	var unready []string
	for _, cluster := range clusters {
		if !targeting.Member(group, cluster) {
			continue
		}
		summaries[cluster.Name] = cluster.Status.Summary
		if !meta.IsStatusConditionTrue(cluster.Status.Conditions, fleetv1.ConditionReady) {
			unready = append(unready, cluster.Name)
		}
	}
	summary := fleethub.Merge(summaries, func(cluster, bundle string) string { return bundle + "/" + cluster })
	group.Status = fleetv1.ClusterGroupStatus{
		Conditions: group.Status.Conditions, Summary: summary,
		ClusterCount: len(summaries), NonReadyClusterCount: len(unready), NonReadyClusters: unready[:min(len(unready), fleethub.ListLimit)],
		Display: fleetv1.ClusterGroupDisplay{
			ReadyClusters: fleethub.Fraction(len(summaries)-len(unready), len(summaries)),
			ReadyBundles:  fleethub.Fraction(summary.Ready, summary.DesiredReady),
			State:         rollout.Worst(summary.StateCounts),
		},
	}
	conditions := fleethub.Conditions{List: &group.Status.Conditions, Generation: group.Generation}
	switch _, err := metav1.LabelSelectorAsSelector(group.Spec.Selector); {
	case err != nil:
		conditions.False(fleetv1.ConditionReady, fleetv1.ReasonInvalidSpec, "spec.selector: "+err.Error())
	case len(unready) > 0 && summary.Ready == summary.DesiredReady:
		conditions.False(fleetv1.ConditionReady, string(fleetv1.NotReady), "not ready: "+strings.Join(group.Status.NonReadyClusters, ", "))
	default:
		conditions.Ready(summary)
	}
}
