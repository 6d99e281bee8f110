// Package deploying makes workspaces into destinations, for tests and benchmarks of delivery.
package deploying

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/deployer"
	"github.com/kcp-tender/tender/test/framework"
)

// An Account is a workspace's deployer, which has every right there.
type Account struct {
	Server, Token      string
	CAData, Kubeconfig []byte

	credentials target.Credentials
}

// NewAccount sets up the workspace's deployer, and waits until its token works.
// The workspace's own Applications can then deploy to https://kubernetes.default.svc.
func NewAccount(t testing.TB, ws *framework.Workspace) *Account {
	t.Helper()
	account, err := CreateAccount(t.Context(), ws)
	require.NoError(t, err)
	return account
}

// CreateAccount is NewAccount for callers without a test.
func CreateAccount(ctx context.Context, ws *framework.Workspace) (*Account, error) {
	ctx, cancel := context.WithTimeout(ctx, framework.Patience)
	defer cancel()
	token, err := deployer.Ensure(ctx, ws.Client)
	if err != nil {
		return nil, err
	}
	if err := deployer.AwaitRights(ctx, ws.Config, token); err != nil {
		return nil, err
	}
	kubeconfig, err := deployer.Kubeconfig(ws.Config, token)
	if err != nil {
		return nil, err
	}
	credentials, err := target.FromKubeconfig(kubeconfig)
	return &Account{Server: credentials.Server, Token: token, CAData: credentials.CAData, Kubeconfig: kubeconfig, credentials: credentials}, err
}

// Credentials returns the account's credentials.
func (a *Account) Credentials() target.Credentials { return a.credentials }

// ClusterSecret returns a cluster Secret in Argo CD's format. The cluster has the Secret's name.
func (a *Account) ClusterSecret(namespace, name string) *corev1.Secret {
	type tlsClientConfig struct {
		CAData     []byte `json:"caData,omitempty"`
		ServerName string `json:"serverName,omitempty"`
		Insecure   bool   `json:"insecure"`
	}
	// Text and bytes always encode.
	config, _ := json.Marshal(struct {
		BearerToken     string          `json:"bearerToken"`
		TLSClientConfig tlsClientConfig `json:"tlsClientConfig"`
	}{a.Token, tlsClientConfig{a.CAData, a.credentials.ServerName, a.credentials.Insecure}})
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"argocd.argoproj.io/secret-type": "cluster"}},
		Data:       map[string][]byte{"name": []byte(name), "server": []byte(a.Server), "config": config},
	}
}

// KubeconfigSecret returns a Secret that has the kubeconfig under the key "value", as a Fleet Cluster wants it.
func (a *Account) KubeconfigSecret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{"value": a.Kubeconfig}}
}
