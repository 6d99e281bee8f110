package provider

import (
	"context"
	"encoding/json"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/kcp/sdk/apis/core"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	pathAnnotation = core.LogicalClusterPathAnnotationKey

	pathLookupTimeout = 15 * time.Second
)

// Tenant is a workspace that binds an export.
type Tenant struct {
	Cluster string `json:"cluster"`
	// Path is empty where kcp does not give it.
	Path string `json:"path,omitempty"`
}

// String returns the tenant's path if it is known, and else its logical cluster.
func (t Tenant) String() string {
	if t.Path != "" {
		return t.Path
	}
	return t.Cluster
}

// tenantOf names a binding's workspace. From kcp v0.30 the binding carries the
// path; before that, only a user who may enter the workspace can learn it.
func (w *workspace) tenantOf(ctx context.Context, binding *apisv1alpha1.APIBinding) Tenant {
	cluster := logicalcluster.From(binding)
	path, known := binding.Annotations[pathAnnotation]
	if !known {
		path, known = w.paths[cluster]
	}
	if !known {
		path = w.lookUpPath(ctx, cluster)
		w.paths[cluster] = path
	}
	return Tenant{Cluster: cluster.String(), Path: text.Message(path)}
}

// lookUpPath returns "" on any failure: a path is a courtesy, and the cluster's name serves without it.
func (w *workspace) lookUpPath(ctx context.Context, cluster logicalcluster.Name) string {
	ctx, cancel := context.WithTimeout(ctx, pathLookupTimeout)
	defer cancel()
	c, err := discovery.NewDiscoveryClientForConfig(connect.In(w.cfg, cluster.Path()))
	if err != nil {
		return ""
	}
	body, err := c.RESTClient().Get().
		AbsPath("apis", corev1alpha1.SchemeGroupVersion.String(), "logicalclusters", corev1alpha1.LogicalClusterName).DoRaw(ctx)
	var logicalCluster metav1.PartialObjectMetadata
	if err != nil || json.Unmarshal(body, &logicalCluster) != nil {
		return ""
	}
	return logicalCluster.Annotations[pathAnnotation]
}
