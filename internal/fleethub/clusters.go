package fleethub

import (
	"cmp"
	"context"

	"github.com/kcp-dev/logicalcluster/v3"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/workspace"
)

// defaultAgentNamespace is where Fleet looks for a deployment's service account.
const defaultAgentNamespace = "cattle-fleet-system"

func kubeconfigOf(cluster *fleetv1.Cluster) workspace.Request {
	req := Beside(cluster, cluster.Spec.KubeConfigSecret)
	req.Namespace = cmp.Or(cluster.Spec.KubeConfigSecretNamespace, req.Namespace)
	return req
}

// OnKubeconfigChange has handler called for each Cluster whose Secret may have changed. It must not block.
func (h *Hub) OnKubeconfigChange(handler func(*fleetv1.Cluster)) {
	onSecretChange(h, h.Clusters, h.clustersOfSecret, handler)
}

// Connect returns a Cluster as its kubeconfig reaches it, acting as the service account if one is named.
func (h *Hub) Connect(ctx context.Context, req workspace.Request, serviceAccount string) (*target.Target, error) {
	const field = "spec.kubeConfigSecret"
	cluster, found := h.Clusters.Get(req)
	if !found {
		return nil, unusable("there is no Cluster %q", req.Name)
	}
	if cluster.Spec.KubeConfigSecret == "" {
		return nil, unusable("%s: name a Secret with the cluster's kubeconfig; no agent can register here", field)
	}
	secret, err := h.Secrets.Get(ctx, field, kubeconfigOf(cluster))
	if err != nil {
		return nil, err
	}
	if len(secret.Data[fleetv1.KubeconfigKey]) == 0 {
		return nil, unusable("%s: Secret %q needs a kubeconfig under the key %q", field, secret.Name, fleetv1.KubeconfigKey)
	}
	credentials, err := target.FromKubeconfig(secret.Data[fleetv1.KubeconfigKey])
	if err != nil {
		return nil, unusable("%s: Secret %q: %w", field, secret.Name, err)
	}
	if serviceAccount != "" {
		credentials = credentials.AsServiceAccount(cmp.Or(cluster.Spec.AgentNamespace, defaultAgentNamespace), serviceAccount)
	}
	reached, err := h.Engine.Targets.Get(logicalcluster.From(cluster).String(), credentials)
	if err != nil {
		return nil, unusable("%s: Secret %q: %w", field, secret.Name, err)
	}
	return reached, nil
}
