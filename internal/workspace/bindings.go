package workspace

import (
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Claimed reports whether a workspace has accepted the export's claim on a
// resource. Ask before creating a claimed object: kcp v0.26 does not.
func (m *Manager) Claimed(cluster logicalcluster.Name, resource schema.GroupResource) bool {
	return slices.ContainsFunc(m.bindings.List(cluster), func(binding *apisv1alpha1.APIBinding) bool {
		return slices.ContainsFunc(binding.Spec.PermissionClaims, func(claim apisv1alpha1.AcceptablePermissionClaim) bool {
			return claim.State == apisv1alpha1.ClaimAccepted && claim.Group == resource.Group && claim.Resource == resource.Resource
		})
	})
}

// OnClaimsChange has handler called when a workspace binds, unbinds or answers a claim. It must not block.
func (m *Manager) OnClaimsChange(handler func(logicalcluster.Name)) {
	m.bindings.OnChange(func(before, after *apisv1alpha1.APIBinding) {
		if before == nil || after == nil || !equality.Semantic.DeepEqual(before.Spec.PermissionClaims, after.Spec.PermissionClaims) {
			handler(logicalcluster.From(Either(before, after)))
		}
	})
}

func (m *Manager) followBindings() {
	bound := workspacesBound.WithLabelValues(m.options.Export)
	m.bindings.OnChange(func(before, after *apisv1alpha1.APIBinding) {
		switch {
		case after == nil:
			bound.Dec()
			return
		case before == nil:
			bound.Inc()
		}
		if s := m.shardOf(logicalcluster.From(after)); s != nil {
			s.signalBound()
		}
	})
}
