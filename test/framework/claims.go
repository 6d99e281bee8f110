package framework

import (
	"context"
	"fmt"
	"slices"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
)

// AnswerClaims answers a workspace's claims on some resources, and waits until kcp has relabelled their objects.
// kcp v0.26 leaves objects hidden if the answer changes again before that.
func AnswerClaims(t testing.TB, ws *Workspace, state apisv1alpha1.AcceptablePermissionClaimState, resources ...string) {
	t.Helper()
	Eventually(t, fmt.Sprint("the claims on ", resources, " are ", state), func(ctx context.Context) error {
		var bindings apisv1alpha1.APIBindingList
		if err := ws.Client.List(ctx, &bindings); err != nil {
			return err
		}
		for _, binding := range bindings.Items {
			var changed, pending bool
			for i, claim := range binding.Spec.PermissionClaims {
				if slices.Contains(resources, claim.Resource) {
					applied := slices.ContainsFunc(binding.Status.AppliedPermissionClaims, func(c apisv1alpha1.PermissionClaim) bool { return c.GroupResource == claim.GroupResource })
					changed, pending = changed || claim.State != state, pending || applied != (state == apisv1alpha1.ClaimAccepted)
					binding.Spec.PermissionClaims[i].State = state
				}
			}
			if changed {
				if err := ws.Client.Update(ctx, &binding); err != nil {
					return err
				}
			}
			if changed || pending {
				return fmt.Errorf("kcp has yet to apply the answer to %s", binding.Name)
			}
		}
		return nil
	})
}
