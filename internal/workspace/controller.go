package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kcp-tender/tender/internal/fair"
)

// Reconciler is an ordinary controller-runtime reconciler whose requests name a workspace too.
type Reconciler = reconcile.TypedReconciler[Request]

// conflictRetry is the wait after a guarded write lost. The winner's change usually arrives sooner.
const conflictRetry = 250 * time.Millisecond

// ControllerOptions configure a Controller.
type ControllerOptions[T client.Object] struct {
	// Name identifies the controller in logs and metrics.
	Name string
	// For is the cache whose objects are reconciled: when they change or go, and when a shard is gained.
	For *Cache[T]
	// Changed, if set, says which updates of an object need a reconcile.
	Changed func(before, after T) bool
	// Priority, if set, ranks an object in the queue, and the reconcile's writes at the gate.
	Priority func(T) fair.Priority
	// Workers is how many reconciles run at once on a shard (default 64), and
	// WorkersPerTenant how many of them one workspace may have (default 4).
	Workers, WorkersPerTenant int
	// Unreadable, if set, is called in place of the reconciler for an object that
	// does not fit its Go type, with its metadata. The tenant gets an Event either way.
	Unreadable func(ctx context.Context, metadataOnly T) error
}

// Controller queues requests for one reconciler.
type Controller struct {
	manager    *Manager
	position   int
	name       string
	primary    kindCache
	priority   func(Request) fair.Priority
	reconciler Reconciler
	workers    int
	perTenant  int
}

// NewController declares a controller. Its reconciler reads the object from
// options.For, where a deleted one is absent.
func NewController[T client.Object](m *Manager, options ControllerOptions[T], reconciler Reconciler) *Controller {
	c := &Controller{
		manager:   m,
		position:  len(m.controllers),
		name:      options.Name,
		primary:   options.For,
		workers:   cmp.Or(options.Workers, 64),
		perTenant: cmp.Or(options.WorkersPerTenant, 4),
	}
	c.priority = func(req Request) fair.Priority {
		if obj, found := options.For.Get(req); found && options.Priority != nil {
			return options.Priority(obj)
		}
		return fair.Urgent
	}
	isFirstOfKind := !slices.ContainsFunc(m.controllers, func(other *Controller) bool { return other.primary == c.primary })
	c.reconciler = reconcile.TypedFunc[Request](func(ctx context.Context, req Request) (reconcile.Result, error) {
		obj, cause := options.For.Unreadable(req)
		if cause == nil {
			result, err := reconciler.Reconcile(fair.WithPriority(ctx, c.priority(req)), req)
			return triage(ctx, result, err)
		}
		if isFirstOfKind && obj.GetDeletionTimestamp() == nil {
			m.Event(obj, corev1.EventTypeWarning, "Unreadable", "Tender leaves this object alone until it is mended or deleted: "+cause.Error())
		}
		if options.Unreadable == nil {
			return reconcile.Result{}, nil
		}
		return triage(ctx, reconcile.Result{}, options.Unreadable(ctx, obj))
	})

	options.For.OnChange(func(before, after T) {
		req := RequestFor(Either(before, after))
		_, cause := options.For.Unreadable(req)
		if options.Changed == nil || isNil(before) || isNil(after) || cause != nil || options.Changed(before, after) {
			c.Enqueue(req)
		}
	})
	m.controllers = append(m.controllers, c)
	return c
}

type termKey struct{}

// Term returns, for a reconcile's context, one that lasts for as long as this
// replica leads the shard. Tie to it any work or state that outlives the reconcile.
func Term(ctx context.Context) context.Context {
	if term, ok := ctx.Value(termKey{}).(context.Context); ok {
		return term
	}
	return ctx
}

// triage keeps what is no fault out of the error log and the error count.
func triage(ctx context.Context, result reconcile.Result, err error) (reconcile.Result, error) {
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil, errors.Is(err, ErrUnknownCluster):
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: conflictRetry}, nil
	}
	return reconcile.Result{}, err
}

// Enqueue asks for a reconcile. On a replica that does not lead the workspace's shard it does nothing.
func (c *Controller) Enqueue(req Request) { c.EnqueueAfter(req, 0) }

// EnqueueAfter asks for a reconcile that starts within delay.
func (c *Controller) EnqueueAfter(req Request, delay time.Duration) {
	if s := c.manager.shardOf(req.Cluster); s != nil {
		if queues := s.queues.Load(); queues != nil {
			(*queues)[c.position].AddAfter(req, delay)
		}
	}
}

func (c *Controller) newQueue() *queue { return newQueue(c.name, c.perTenant, c.priority) }

func (c *Controller) run(ctx context.Context, q *queue) {
	logger := log.FromContext(ctx).WithValues("controller", c.name)
	worker, err := controller.NewTypedUnmanaged(c.name, controller.TypedOptions[Request]{
		Reconciler:              c.reconciler,
		MaxConcurrentReconciles: c.workers,
		SkipNameValidation:      new(true), // There is one for each shard.
		NewQueue: func(string, workqueue.TypedRateLimiter[Request]) workqueue.TypedRateLimitingInterface[Request] {
			return q
		},
		LogConstructor: func(req *Request) logr.Logger {
			if req == nil {
				return logger.V(1)
			}
			return logger.WithValues("workspace", req.Cluster, "namespace", req.Namespace, "name", req.Name)
		},
	})
	if err == nil {
		err = worker.Start(context.WithValue(ctx, termKey{}, ctx))
	}
	if err != nil {
		logger.Error(err, "Controller stopped")
	}
}
