// Package bundledeployment applies each BundleDeployment to its cluster, and watches what it applied.
//
// It acts with the Cluster's kubeconfig alone. An object is deleted only if the status
// lists it and it bears the bundle's marks, and it is listed before it is first written.
package bundledeployment

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fair"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// doubt is how long a cluster may fail to answer before what is deployed there counts as unavailable.
// A rollout updates unavailable clusters out of turn, which one slow answer must not bring about.
const doubt = 15 * time.Second

type reconciler struct {
	*fleethub.Hub
	controller *workspace.Controller
}

type memory struct {
	// blindSince is when the cluster first failed to show its objects, or zero.
	blindSince time.Time
	corrected  time.Time
}

// Setup declares the controller.
func Setup(hub *fleethub.Hub) {
	r := &reconciler{Hub: hub}
	r.controller = errand.NewController(hub.Manager, errand.Options[*fleetv1.BundleDeployment, memory]{
		Name: "bundledeployment", For: hub.Deployments.Cache, Pass: r.reconcile, Priority: priority,
		Forget: func(req workspace.Request) {
			hub.Engine.Targets.Unfollow(req.Cluster.String(), follower(req, "objects"))
			hub.Engine.Targets.Unfollow(req.Cluster.String(), follower(req, "values"))
		},
		Unreadable: func(ctx context.Context, d *fleetv1.BundleDeployment) error {
			return hub.Release(ctx, d, fleetv1.BundleDeploymentFinalizer)
		},
	})
	wakeOn := func(cluster *fleetv1.Cluster) {
		fleethub.Wake(r.controller, 0, hub.DeploymentsOfCluster.Find(workspace.RequestFor(cluster))...)
	}
	hub.OnKubeconfigChange(wakeOn)
	hub.Clusters.OnChange(func(before, after *fleetv1.Cluster) {
		if before == nil || after == nil || before.Generation != after.Generation {
			wakeOn(workspace.Either(before, after))
		}
	})
	r.watchDependencies()
}

func follower(req workspace.Request, of string) string {
	return "BundleDeployment/" + req.Key().String() + "/" + of
}

// priority puts a rollout before retries and before the watch for drift.
func priority(d *fleetv1.BundleDeployment) fair.Priority {
	if fleethub.State(d) == fleetv1.WaitApplied {
		return fair.Urgent
	}
	return fair.Background
}

// pass is one reconcile of a BundleDeployment.
type pass struct {
	*reconciler
	d      *fleetv1.BundleDeployment
	memory *memory
	marks  marks
	server *target.Target
	// stored is the status that kcp has.
	stored *fleetv1.BundleDeploymentStatus
	// again is when to look again, if nothing changes before.
	again time.Duration
}

func (r *reconciler) reconcile(ctx context.Context, d *fleetv1.BundleDeployment, m *memory) (time.Duration, error) {
	p := &pass{reconciler: r, d: d, memory: m, marks: marksOf(d), stored: d.Status.DeepCopy()}
	if d.DeletionTimestamp != nil {
		return p.remove(ctx)
	}
	err := p.advance(ctx)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if stop, is := errors.AsType[*setback](err); is {
		if !p.report(stop) {
			return p.again, nil
		}
	} else if err != nil {
		return 0, err
	}
	return p.again, p.save(ctx)
}

// advance applies the version if that is due, and looks at the result. A *setback is the tenant's to read; any other error is kcp's.
func (p *pass) advance(ctx context.Context) error {
	if err := p.connect(ctx); err != nil {
		return err
	}
	if err := p.hold(); err != nil {
		return err
	}
	wanted, unrendered := p.render(ctx)
	if _, is := errors.AsType[*setback](unrendered); unrendered != nil && (!is || !fleethub.IsApplied(p.d)) {
		return unrendered
	}
	if wanted != nil && fleethub.IsApplied(p.d) && wanted.context != p.d.Status.AppliedContext && !p.d.Spec.Paused {
		p.d.Status.AppliedSequence--
		if err := p.hold(); err != nil {
			return err
		}
	}
	if !fleethub.IsApplied(p.d) {
		if err := p.deploy(ctx, wanted); err != nil {
			return err
		}
	}
	return p.monitor(ctx, wanted, unrendered)
}

func (p *pass) connect(ctx context.Context) (err error) {
	p.server, err = p.Connect(ctx, fleethub.Beside(p.d, p.d.Spec.Cluster), p.d.Spec.Options.ServiceAccount)
	return ifUnusable(err)
}

// hold returns why a version that is not applied has to wait.
func (p *pass) hold() error {
	switch {
	case fleethub.IsApplied(p.d):
		return nil
	case p.d.Spec.Paused:
		return waiting(fleetv1.ReasonPaused, errors.New("the deployment is paused"))
	}
	if err := p.blocked(); err != nil {
		return waiting(fleetv1.ReasonWaitingForDependency, err)
	}
	return nil
}

// follow returns the live objects, and has the deployment reconciled when one of them changes.
func (p *pass) follow(ctx context.Context, of string, refs []target.Ref) (objectMap, error) {
	req, controller := workspace.RequestFor(p.d), p.controller
	live, err := p.server.Follow(ctx, follower(req, of), target.Interest{Objects: refs}, func() { controller.Enqueue(req) })
	if err != nil {
		return nil, failure(fleetv1.ReasonApplyFailed, err)
	}
	return live.Objects, nil
}

// save stores the status if it has changed.
func (p *pass) save(ctx context.Context) error {
	conclude(p.d)
	if equality.Semantic.DeepEqual(p.stored, &p.d.Status) {
		return nil
	}
	if err := p.WriteStatus(ctx, p.d); err != nil {
		return err
	}
	p.Warn(p.d, p.stored.Conditions, p.d.Status.Conditions, fleetv1.ConditionDeployed, fleetv1.ConditionMonitored)
	p.stored = p.d.Status.DeepCopy()
	return nil
}
