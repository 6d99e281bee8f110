package binding

import (
	"context"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1/permissionclaims"
	"github.com/kcp-dev/logicalcluster/v3"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// exportLabel is how kcp finds an export's bindings. It sets the label when a binding is made, or lacks it.
const exportLabel = apisv1alpha1.InternalAPIBindingExportLabelKey

// isDetached reports a binding whose provider's workspace was deleted and made again under the same
// path. kcp moves the binding to the new export but leaves its labels, so the provider cannot see it.
func isDetached(binding *apisv1alpha1.APIBinding) bool {
	cluster := logicalcluster.Name(binding.Status.APIExportClusterName)
	return !cluster.Empty() && binding.Labels[exportLabel] != permissionclaims.ToAPIBindingExportLabelValue(cluster, binding.Spec.Reference.Export.Name)
}

// reattach has kcp label the binding anew. It also withdraws the accepted claims: the tenant
// gave them to another workspace, and only a new acceptance labels the claimed objects for this one.
func reattach(ctx context.Context, c client.Client, binding *apisv1alpha1.APIBinding) error {
	err := update(ctx, c, binding, func() {
		delete(binding.Labels, exportLabel)
		binding.Spec.PermissionClaims = slices.DeleteFunc(binding.Spec.PermissionClaims, func(claim apisv1alpha1.AcceptablePermissionClaim) bool {
			return claim.State == apisv1alpha1.ClaimAccepted
		})
	})
	if err != nil {
		return err
	}
	return await(ctx, c, binding, func(binding *apisv1alpha1.APIBinding) (string, error) {
		if len(binding.Status.AppliedPermissionClaims) > 0 {
			return "kcp has not withdrawn the earlier claims yet", nil
		}
		return "", nil
	})
}
