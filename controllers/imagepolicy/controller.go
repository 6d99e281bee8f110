// Package imagepolicy keeps each ImagePolicy at the newest of its repository's tags.
//
// A policy's status follows from its spec, the repository's spec, the tags and
// its namespace's labels. It is reconciled when one of them changes, and never polled.
package imagepolicy

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/internal/workspace"
)

// slowPolicyRetry is the wait after a policy ran out of time, which a busy process may have caused.
const slowPolicyRetry = 10 * time.Minute

type reconciler struct {
	manager      *workspace.Manager
	policies     *workspace.Cache[*imagev1.ImagePolicy]
	repositories *workspace.Cache[*imagev1.ImageRepository]
	namespaces   *workspace.Cache[*metav1.PartialObjectMetadata]
	tags         *images.Store[workspace.Request]
}

// Setup declares the controller, which reads tags.
func Setup(m *workspace.Manager, repositories *workspace.Cache[*imagev1.ImageRepository], tags *images.Store[workspace.Request]) {
	r := &reconciler{
		manager:      m,
		policies:     workspace.Watch(m, &imagev1.ImagePolicy{}, "imagepolicies", meta.RESTScopeNamespace),
		repositories: repositories,
		namespaces:   workspace.WatchMetadata(m, &corev1.Namespace{}, "namespaces", meta.RESTScopeRoot),
		tags:         tags,
	}
	controller := workspace.NewController(m, workspace.ControllerOptions[*imagev1.ImagePolicy]{
		Name: "imagepolicy",
		For:  r.policies,
		// Choosing is work for the processor, of which one tenant gets little at a time.
		WorkersPerTenant: 2,
		Unreadable:       func(ctx context.Context, policy *imagev1.ImagePolicy) error { return readiness.Release(ctx, m, policy) },
	}, r)
	r.wakeOnChanges(func(policies []*imagev1.ImagePolicy) {
		for _, policy := range policies {
			controller.Enqueue(workspace.RequestFor(policy))
		}
	})
}

func (r *reconciler) wakeOnChanges(wake func([]*imagev1.ImagePolicy)) {
	byRepository := r.policies.AddIndex(func(p *imagev1.ImagePolicy) []string { return []string{repositoryOf(p).Key().String()} })
	guestsByNamespace := r.policies.AddIndex(func(p *imagev1.ImagePolicy) []string {
		if repositoryOf(p).Namespace == p.Namespace {
			return nil
		}
		return []string{p.Namespace}
	})
	wakeUsers := func(repository workspace.Request) {
		wake(byRepository.Find(repository.Cluster, repository.Key().String()))
	}

	r.tags.OnChange(wakeUsers)
	r.repositories.OnChange(func(before, after *imagev1.ImageRepository) {
		// Each scan changes the status, which says nothing that the tags do not.
		if before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
			wakeUsers(workspace.RequestFor(workspace.Either(before, after)))
		}
	})
	r.namespaces.OnChange(func(before, after *metav1.PartialObjectMetadata) {
		if before == nil || after == nil || !maps.Equal(before.Labels, after.Labels) {
			namespace := workspace.Either(before, after)
			wake(guestsByNamespace.Find(logicalcluster.From(namespace), namespace.Name))
		}
	})
	r.manager.OnClaimsChange(func(cluster logicalcluster.Name) { wake(r.policies.List(cluster)) })
}

func (r *reconciler) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	stored, found := r.policies.Get(req)
	if !found {
		return reconcile.Result{}, nil
	}
	if stored.DeletionTimestamp != nil {
		return reconcile.Result{}, readiness.Release(ctx, r.manager, stored)
	}
	stored, err := readiness.Hold(ctx, r.manager, stored)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	policy := stored.DeepCopy()
	limited, cancel := context.WithTimeout(ctx, images.MatchTimeout)
	defer cancel()
	var result reconcile.Result
	if err := decide(limited, policy, r.gather(policy)); ctx.Err() != nil {
		return result, ctx.Err()
	} else if err != nil {
		fail(policy, readiness.Retry(imagev1.ReasonFailure, "choosing took longer than the limit of %s; simplify spec.filterTags", images.MatchTimeout))
		result.RequeueAfter = slowPolicyRetry
	}
	if err := readiness.Write(ctx, r.manager, stored, policy); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

func (r *reconciler) gather(policy *imagev1.ImagePolicy) facts {
	source := repositoryOf(policy)
	f := facts{namespacesClaimed: r.manager.Claimed(source.Cluster, corev1.Resource("namespaces"))}
	f.repository, _ = r.repositories.Get(source)
	f.stored, _ = r.tags.Get(source)
	if namespace, found := r.namespaces.Get(workspace.Request{Cluster: source.Cluster, Name: policy.Namespace}); found && f.namespacesClaimed {
		f.namespaceLabels = namespace.Labels
	}
	return f
}

// repositoryOf names a policy's repository, which is always in the policy's own workspace.
func repositoryOf(policy *imagev1.ImagePolicy) workspace.Request {
	reference := policy.Spec.ImageRepositoryRef
	return workspace.Request{Cluster: logicalcluster.From(policy), Namespace: cmp.Or(reference.Namespace, policy.Namespace), Name: reference.Name}
}
