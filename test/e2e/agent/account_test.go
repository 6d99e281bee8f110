package agent

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/agent/account"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/cri"
)

func TestAnAccountHasItsOwnHostAndNothingElse(t *testing.T) {
	w := newTenant(t, eraserProvider)
	w.Tender(t, "agent", "account", "one").Fails(t, "pass --images, --vms or both")
	w.Tender(t, "agent", "account", "One!", "--vms").Fails(t, "is not a host's name")
	kubeconfig, socket := w.account("one", "--images"), newRuntime(t, cri.NewState()).Socket
	w.agent("two", kubeconfig, "--cri-socket", socket).WaitForLog(t, "run `tender agent account` with this host's --name")

	first := w.agent("one", kubeconfig, "--cri-socket", socket, "--label", "zone=a,rack=1")
	host := w.registered("one")
	require.NoError(t, w.Client.Patch(t.Context(), host, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"by":"hand"}}}`))))
	first.Stop(t)
	w.agent("one", kubeconfig, "--cri-socket", socket, "--label", "zone=b")
	host = w.host("one", "the new labels", func(h *api.ImageHost) bool { return h.Labels["zone"] == "b" })
	require.Equal(t, "hand", host.Labels["by"])
	require.NotContains(t, host.Labels, "rack")
	require.Contains(t, host.Labels, corev1.LabelOSStable)
	require.NoError(t, w.Client.Delete(t.Context(), host))
	require.NotEqual(t, host.UID, w.registered("one").UID, "a running agent registers again")

	config, err := connect.Flags{Kubeconfig: kubeconfig}.Config()
	require.NoError(t, err)
	agent, err := connect.Client(config, api.AddToScheme)
	require.NoError(t, err)
	for what, err := range map[string]error{
		"other hosts":  agent.List(t.Context(), &api.ImageHostList{}),
		"a new host":   agent.Create(t.Context(), &api.ImageHost{ObjectMeta: named("two")}),
		"the list":     agent.Create(t.Context(), &api.ImageList{ObjectMeta: named(api.ListName), Spec: remove("*")}),
		"Secrets":      agent.List(t.Context(), &corev1.SecretList{}, client.InNamespace(account.Namespace)),
		"ConfigMaps":   agent.List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(metav1.NamespaceDefault)),
		"an exclusion": agent.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: api.ExclusionNamespace, Name: "a"}}),
	} {
		require.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
	}

	w.account("one", "--vms")
	read := func() error { return agent.Get(t.Context(), client.ObjectKey{Name: "one"}, &api.ImageHost{}) }
	w.until("the job's rights are gone", func() bool { return apierrors.IsForbidden(read()) })
	require.NoError(t, w.Client.Delete(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: "one"}}))
	w.until("the token is revoked", func() bool { return apierrors.IsUnauthorized(read()) })
}
