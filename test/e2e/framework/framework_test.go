// Package framework_test checks the promises that other tests rely on.
package framework_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
)

func TestMain(m *testing.M) { framework.Main(m) }

func TestAnOwnerHasNoRightsElsewhere(t *testing.T) {
	t.Parallel()
	home, other := framework.NewWorkspace(t), framework.NewWorkspace(t)
	require.NoError(t, home.Owner(t, "carol").Client.List(t.Context(), &corev1.SecretList{}))
	err := other.As(t, "carol").Client.List(t.Context(), &corev1.SecretList{})
	require.True(t, apierrors.IsForbidden(err), err)

	require.NoError(t, other.Delete(t.Context()))
	other.WaitGone(t)
}

func TestATenantCanUseItsAPIsAtOnce(t *testing.T) {
	t.Parallel()
	tenant := framework.NewProvider(t, framework.WithExports(socialweb.GroupName)).NewTenant(t)
	require.NoError(t, tenant.Client.List(t.Context(), &socialweb.BidList{}))
}
