// Package appproject tells each AppProject which of its fields cannot be read or have no effect.
// The rules themselves are applied by the Application controller.
package appproject

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/workspace"
)

type reconciler struct {
	manager  *workspace.Manager
	projects *workspace.Cache[*argov1.AppProject]
}

// Setup declares the controller.
func Setup(m *workspace.Manager, projects *project.Catalog) {
	workspace.NewController(m, workspace.ControllerOptions[*argov1.AppProject]{
		Name: "appproject", For: projects.Cache, Workers: 8, WorkersPerTenant: 1,
	}, &reconciler{m, projects.Cache})
}

func (r *reconciler) Reconcile(ctx context.Context, req workspace.Request) (reconcile.Result, error) {
	stored, found := r.projects.Get(req)
	if !found || stored.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	wanted := conditions(stored, metav1.Now())
	if slices.EqualFunc(wanted, stored.Status.Conditions, sameNews) {
		return reconcile.Result{}, nil
	}
	c, err := r.manager.Client(req.Cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	if _, err := workspace.Patch(ctx, c, stored, func(p *argov1.AppProject) bool {
		p.Status.Conditions = wanted
		return true
	}); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	for _, condition := range wanted {
		if !slices.ContainsFunc(stored.Status.Conditions, func(old argov1.ApplicationCondition) bool { return sameNews(old, condition) }) {
			r.manager.Event(stored, corev1.EventTypeWarning, condition.Type, condition.Message)
		}
	}
	return reconcile.Result{}, nil
}

func sameNews(a, b argov1.ApplicationCondition) bool {
	return a.Type == b.Type && a.Message == b.Message
}

// conditions is empty for a project that is in order, so that such a one is never written to.
func conditions(p *argov1.AppProject, now metav1.Time) (list []argov1.ApplicationCondition) {
	add := func(conditionType, message string) {
		since := &now
		for _, old := range p.Status.Conditions {
			if old.Type == conditionType && old.LastTransitionTime != nil {
				since = old.LastTransitionTime
			}
		}
		list = append(list, argov1.ApplicationCondition{Type: conditionType, Message: text.Message(message), LastTransitionTime: since})
	}
	if faults := project.Faults(&p.Spec); len(faults) > 0 {
		add(argov1.ApplicationConditionInvalidSpecError, strings.Join(faults, "; "))
	}
	if fields := project.Unsupported(p); len(fields) > 0 {
		add(argov1.ApplicationConditionUnsupportedFieldWarning,
			"project roles and tokens are not supported and grant nothing; use the workspace's RBAC: "+strings.Join(fields, "; "))
	}
	return list
}
