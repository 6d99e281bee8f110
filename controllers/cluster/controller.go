// Package cluster reports whether each Cluster can be reached, and sums its BundleDeployments up.
package cluster

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// settle is how long a deployment's change waits to be summed up. One that is Ready again by then costs its Cluster no write.
const settle = 2 * time.Second

type reconciler struct {
	*fleethub.Hub
	controller *workspace.Controller
}

// Setup declares the controller.
func Setup(hub *fleethub.Hub) {
	r := &reconciler{Hub: hub}
	r.controller = errand.NewController(hub.Manager, errand.Options[*fleetv1.Cluster, struct{}]{
		Name: "cluster", For: hub.Clusters.Cache, Pass: r.pass, Interrupt: errand.NewSpec[*fleetv1.Cluster],
		Priority: func(*fleetv1.Cluster) fair.Priority { return fair.Spare },
		Forget:   func(req workspace.Request) { hub.Engine.Targets.Unfollow(req.Cluster.String(), follower(req)) },
	})
	hub.OnKubeconfigChange(func(cluster *fleetv1.Cluster) { fleethub.Wake(r.controller, 0, cluster) })
	hub.Deployments.OnChange(func(before, after *fleetv1.BundleDeployment) {
		if d := workspace.Either(before, after); before == nil || after == nil || account(before) != account(after) {
			r.controller.EnqueueAfter(fleethub.Beside(d, d.Spec.Cluster), settle)
		}
	})
}

// account is what a deployment last said of itself.
func account(d *fleetv1.BundleDeployment) fleetv1.NonReadyResource {
	said := fleetv1.NonReadyResource{Name: d.Spec.Bundle, State: cmp.Or(d.Status.Display.State, fleetv1.WaitApplied)}
	if ready := meta.FindStatusCondition(d.Status.Conditions, fleetv1.ConditionReady); ready != nil {
		said.Message = ready.Message
	}
	return said
}

func (r *reconciler) pass(ctx context.Context, cluster *fleetv1.Cluster, _ *struct{}) (again time.Duration, _ error) {
	req, status := workspace.RequestFor(cluster), &cluster.Status
	before := status.DeepCopy()
	reason := fleetv1.ReasonCredentialsUnusable
	status.APIServerURL = ""
	server, failure := r.Connect(ctx, req, "")
	if failure == nil {
		status.APIServerURL, reason = server.Server(), fleetv1.ReasonClusterUnreachable
		if failure = r.probe(ctx, req, server); failure != nil {
			again = errand.Backoff
		}
	} else if !fleethub.IsUnusable(failure) {
		return 0, failure
	}

	var (
		counts   fleetv1.StateCounts
		accounts []fleetv1.NonReadyResource
	)
	for _, d := range r.DeploymentsOfCluster.Find(req) {
		accounts = append(accounts, account(d))
		rollout.Count(&counts, account(d).State)
	}
	status.Summary = fleethub.Summarize(counts, accounts)
	status.Display = fleetv1.ClusterDisplay{ReadyBundles: fleethub.Fraction(counts.Ready, counts.DesiredReady), State: rollout.Worst(counts)}

	conditions := fleethub.Conditions{List: &status.Conditions, Generation: cluster.Generation}
	if failure == nil {
		conditions.True(fleetv1.ConditionProcessed)
		conditions.Ready(status.Summary)
	} else {
		conditions.False(fleetv1.ConditionProcessed, reason, failure.Error())
		conditions.False(fleetv1.ConditionReady, reason, failure.Error())
	}
	conditions.Ignored(ignoredFields(&cluster.Spec.AgentSettings))

	if equality.Semantic.DeepEqual(before, status) {
		return again, nil
	}
	if err := r.WriteStatus(ctx, cluster); err != nil {
		return 0, err
	}
	r.Warn(cluster, before.Conditions, status.Conditions, fleetv1.ConditionProcessed)
	return again, nil
}

// probe returns nil if the server answers. Once it has, that costs no request until one fails.
func (r *reconciler) probe(ctx context.Context, req workspace.Request, server *target.Target) error {
	_, err := server.Follow(ctx, follower(req), target.Interest{}, func() { r.controller.Enqueue(req) })
	if err == nil {
		_, err = server.Version(ctx)
	}
	return target.Plain(err)
}

func follower(req workspace.Request) string { return "Cluster/" + req.Key().String() }

func ignoredFields(agent *fleetv1.AgentSettings) []string {
	return fleethub.Set(map[string]bool{
		"spec.clientID":                     agent.ClientID != "",
		"spec.privateRepoURL":               agent.PrivateRepoURL != "",
		"spec.redeployAgentGeneration":      agent.RedeployAgentGeneration != 0,
		"spec.hostNetwork":                  agent.HostNetwork != nil,
		"spec.agentEnvVars":                 len(agent.AgentEnvVars) > 0,
		"spec.agentTolerations":             len(agent.AgentTolerations) > 0,
		"spec.agentPullSecrets":             len(agent.AgentPullSecrets) > 0,
		"spec.agentAffinity":                agent.AgentAffinity != nil,
		"spec.agentResources":               agent.AgentResources != nil,
		"spec.agentSchedulingCustomization": agent.AgentSchedulingCustomization != nil,
	})
}
