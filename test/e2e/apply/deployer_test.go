package apply_test

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/deployer"
	"github.com/kcp-tender/tender/test/framework"
)

var sharedProvider = sync.OnceValues(func() (*framework.Provider, error) {
	return framework.CreateProvider(context.Background(), framework.WithExports(binding.DeployerExport))
})

func TestBindSetsUpTheDeployerOnlyOnItsOwnYes(t *testing.T) {
	s := newSite(t)
	provider, err := sharedProvider()
	require.NoError(t, err)
	export := provider.Path.Join(binding.DeployerExport).String()
	ws := framework.NewWorkspace(t)
	bind := func(stdin string, flags ...string) (binding.DeployerState, string) {
		result := framework.Command{Args: append([]string{"bind", export, "-o", "json"}, flags...), Kubeconfig: ws.Kubeconfig, Stdin: stdin}.Run(t)
		var bound []binding.Result
		require.NoError(t, json.Unmarshal([]byte(result.Succeeds(t)), &bound))
		return bound[0].Deployer, result.Stderr
	}
	ws.Tender(t, "bind", "--deployer", "root:provider:eraser.sh").Fails(t, "--deployer is for the export argoproj.io")

	state, said := bind("y\nn\n")
	assert.Equal(t, binding.DeployerAbsent, state)
	assert.Contains(t, said, "EVERY right in this workspace")
	for _, flag := range []string{"--yes", "--deployer=false"} {
		state, said = bind("y\n", flag)
		assert.Equal(t, binding.DeployerAbsent, state)
		assert.Contains(t, said, "bind again with --deployer")
	}
	_, err = deployer.Token(t.Context(), ws.Client)
	require.ErrorIs(t, err, deployer.ErrMissing)

	state, _ = bind("y\n")
	assert.Equal(t, binding.DeployerCreated, state)
	token, err := deployer.Token(t.Context(), ws.Client)
	require.NoError(t, err)
	write := func(ctx context.Context, in *framework.Workspace) error {
		s.use(s.targets.Own(in.Cluster.String(), token))
		obj := s.configMap("a", "")
		obj.SetNamespace(deployer.Namespace)
		return apply.One(ctx, s.target, apply.Change{Desired: obj, Options: apply.Options{Manager: manager}}).Err
	}
	require.NoError(t, write(t.Context(), ws))
	for _, other := range []*framework.Workspace{s.Workspace, provider.Workspace} {
		err := write(t.Context(), other)
		assert.True(t, apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err), "the token must open no other workspace: %v", err)
	}

	rights := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: deployer.Binding}}
	require.NoError(t, ws.Client.Delete(t.Context(), rights))
	state, _ = bind("", "--deployer")
	assert.Equal(t, binding.DeployerPresent, state)
	assert.True(t, apierrors.IsNotFound(ws.Client.Get(t.Context(), client.ObjectKeyFromObject(rights), rights)), "rights that were taken away came back")
	framework.Eventually(t, "the deployer has lost its rights", func(ctx context.Context) error {
		if !apierrors.IsForbidden(write(ctx, ws)) {
			return errors.New("it can still write")
		}
		return nil
	})
}
