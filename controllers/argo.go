package controllers

import (
	"k8s.io/apimachinery/pkg/api/meta"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/controllers/application"
	"github.com/kcp-tender/tender/controllers/applicationset"
	"github.com/kcp-tender/tender/controllers/appproject"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/workspace"
)

var argoExport = service.Export{Name: argov1.GroupName, AddToScheme: argov1.AddToScheme, Setup: setUpArgo}

func setUpArgo(m *workspace.Manager, env *service.Env) error {
	engine, err := delivery.For(env)
	if err != nil {
		return err
	}
	apps := workspace.Watch(m, &argov1.Application{}, "applications", meta.RESTScopeNamespace)
	projects := project.Watch(m)
	store := secrets.Watch(m, engine.Targets)
	appproject.Setup(m, projects)
	applicationset.Setup(m, apps, projects, store, engine)
	application.Setup(m, application.Options{
		Applications: apps, Projects: projects, Secrets: store, Engine: engine,
		PollInterval: env.Delivery.ApplicationPoll, DeletionTimeout: env.Delivery.ApplicationDeletion,
	})
	return nil
}
