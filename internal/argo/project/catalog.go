package project

import (
	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/meta"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/workspace"
)

// Catalog finds projects in every workspace, without asking kcp.
type Catalog struct {
	// Cache holds the AppProjects.
	Cache *workspace.Cache[*argov1.AppProject]
}

// Watch declares the cache of AppProjects.
func Watch(m *workspace.Manager) *Catalog {
	return &Catalog{workspace.Watch(m, &argov1.AppProject{}, "appprojects", meta.RESTScopeNamespace)}
}

// Find returns the project of an Application in namespace. An error is the tenant's to mend.
func (c *Catalog) Find(cluster logicalcluster.Name, namespace, name string) (*Project, error) {
	return Find(func(namespace, name string) (*argov1.AppProject, error) {
		// One look gives the object and whether it is readable, so an unreadable default never passes for a missing one.
		return c.Cache.Unreadable(workspace.Request{Cluster: cluster, Namespace: namespace, Name: name})
	}, namespace, name)
}

// OnChange has handler called when any of a workspace's projects changes. It must not block.
func (c *Catalog) OnChange(handler func(logicalcluster.Name)) {
	c.Cache.OnChange(func(before, after *argov1.AppProject) {
		handler(logicalcluster.From(workspace.Either(before, after)))
	})
}
