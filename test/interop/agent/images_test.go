//go:build interop

package agent

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/test/framework"
)

func TestImagesGoFromContainerdWhileThoseOfContainersStay(t *testing.T) {
	t.Parallel()
	const running, alias, exited, unused = "registry.invalid/web:1", "registry.invalid/web:stable", "registry.invalid/job:1", "registry.invalid/old:1"
	runtime := startContainerd(t)
	for _, tags := range [][]string{{pause}, {running, alias}, {exited}, {unused}, {"docker.io/library/alpine:3", "docker.io/library/alpine:3.7"}} {
		runtime.load(t, tags...)
	}
	provider := framework.NewProvider(t, framework.WithExports(api.GroupName), framework.WithScheme(api.AddToScheme))
	tenant := provider.NewTenant(t)
	provider.Run(t)
	startAgent(t, tenant, "--images", "--cri-socket", runtime.socket)
	host := &api.ImageHost{ObjectMeta: metav1.ObjectMeta{Name: hostName}}
	framework.WaitFor(t, tenant.Client, host, "registered", func(h *api.ImageHost) bool { return h.Status.Heartbeat != nil })

	clean := func(spec api.ImageListSpec) (kept []api.KeepReason) {
		list := &api.ImageList{ObjectMeta: metav1.ObjectMeta{Name: api.ListName}, Spec: spec}
		require.NoError(t, tenant.Client.Create(t.Context(), list))
		framework.WaitFor(t, tenant.Client, list, "its run has ended", func(l *api.ImageList) bool { return l.Status.ObservedGeneration == l.Generation })
		require.EqualValues(t, 1, list.Status.Success, list.Status.Message)
		require.NoError(t, tenant.Client.Delete(t.Context(), list))
		host = &api.ImageHost{}
		require.NoError(t, tenant.Client.Get(t.Context(), client.ObjectKey{Name: hostName}, host))
		for _, image := range host.Status.LastRun.Kept {
			kept = append(kept, image.Reason)
		}
		return kept
	}

	require.Equal(t, []api.KeepReason{api.KeptSandbox}, clean(api.ImageListSpec{Images: []string{"*"}, DryRun: true}), "the sandbox image is known before any pod")
	require.Len(t, runtime.tags(t.Context(), t), 7)

	containers := runtime.run(t, running, exited)
	_, err := runtime.StopContainer(t.Context(), &cri.StopContainerRequest{ContainerId: containers[1]})
	require.NoError(t, err)
	require.Equal(t, []api.KeepReason{api.KeptInUse}, clean(api.ImageListSpec{Images: []string{"alpine:3.7", alias}}))
	require.Positive(t, host.Status.LastRun.BytesFreed)
	require.ElementsMatch(t, []string{pause, running, alias, exited, unused}, runtime.tags(t.Context(), t))

	require.ElementsMatch(t, []api.KeepReason{api.KeptInUse, api.KeptInUse, api.KeptSandbox}, clean(api.ImageListSpec{Images: []string{"*"}}))
	require.ElementsMatch(t, []string{pause, running, alias, exited}, runtime.tags(t.Context(), t))
	container, err := runtime.ContainerStatus(t.Context(), &cri.ContainerStatusRequest{ContainerId: containers[0]})
	require.NoError(t, err)
	require.Equal(t, cri.ContainerState_CONTAINER_RUNNING, container.GetStatus().GetState())
}
