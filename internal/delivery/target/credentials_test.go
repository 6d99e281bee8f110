package target

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: main
contexts:
- {name: main, context: {cluster: main, user: main}}
- {name: other, context: {cluster: main, user: other}}
clusters:
- {name: main, cluster: {server: "https://cluster.example:6443", %s}}
users:
- {name: main, user: {token: hunter2, %s}}
- {name: other, user: {exec: {command: unused}}}
`, cluster, user)
}

func TestAKubeconfigGivesItsCurrentContext(t *testing.T) {
	written := kubeconfig("certificate-authority-data: Y2E=, tls-server-name: api", "as: jane")
	for _, data := range []string{written, "\uFEFF" + written, strings.ReplaceAll(written, "\n", "\r\n"), strings.TrimSpace(written)} {
		credentials, err := FromKubeconfig([]byte(data))
		require.NoError(t, err)
		assert.Equal(t, Credentials{Server: "https://cluster.example:6443", Token: "hunter2", CAData: []byte("ca"), ServerName: "api", Impersonate: "jane"}, credentials)
		assert.NotContains(t, fmt.Sprintf("%v %+v", credentials, credentials), "hunter2")
	}
}

func TestAKubeconfigThatReachesOutsideItselfIsRefused(t *testing.T) {
	for data, message := range map[string]string{
		kubeconfig("", "exec: {command: login}"):                                      "sets exec",
		kubeconfig("", "auth-provider: {name: oidc}"):                                 "sets auth-provider",
		kubeconfig("", "tokenFile: token"):                                            "sets tokenFile",
		kubeconfig("", "client-certificate: tls.crt"):                                 "sets client-certificate",
		kubeconfig("", "client-key: tls.key"):                                         "sets client-key",
		kubeconfig("", "as-groups: [admins]"):                                         "sets as-groups",
		kubeconfig("certificate-authority: ca.crt", ""):                               "sets certificate-authority",
		kubeconfig("proxy-url: 'http://proxy.example'", ""):                           "sets proxy-url",
		strings.Replace(kubeconfig("", ""), "context: main", "context: gone", 1):      "names none of its contexts",
		strings.Replace(kubeconfig("", ""), "{cluster: main", "{cluster: gone", 1):    `no cluster "gone"`,
		strings.Replace(kubeconfig("", ""), "user: main", "user: gone", 1):            `no user "gone"`,
		strings.Replace(kubeconfig("", ""), "https://", "https://jane:hunter2@", 1):   "has a user",
		strings.Replace(kubeconfig("", ""), "https://cluster", "ftp://hunter2.ex", 1): "not a URL",
		kubeconfig("", "") + "#" + strings.Repeat(" ", maxKubeconfigBytes):            "limit of 256 KiB",
		"users: hunter2": "cannot be read",
		"":               "names none of its contexts",
	} {
		_, err := FromKubeconfig([]byte(data))
		require.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOnlyWorkspacesOfTheProvidersKCPAreAtHome(t *testing.T) {
	holds := func(provider, server string) bool {
		parsed, err := url.Parse(server)
		require.NoError(t, err)
		return newHome(&rest.Config{Host: provider}).holds(parsed)
	}
	const provider = "https://kcp.example:6443/clusters/root:provider"
	assert.True(t, holds(provider, "https://kcp.example:6443/clusters/root:alice:dev"))
	assert.True(t, holds(provider, "https://kcp.example:6443/clusters/1x2y3z"))
	for _, server := range []string{
		"https://kcp.example:6443", "https://kcp.example:2379/clusters/root", "https://other.example:6443/clusters/root",
		"https://kcp.example:6443/clusters/*", "https://kcp.example:6443/clusters/root/../../metrics", "https://kcp.example:6443/services/apiexport/x",
		"http://kcp.example:6443/clusters/root",
	} {
		assert.False(t, holds(provider, server), server)
	}
	assert.False(t, holds("http://proxy.example/clusters/root:provider", "http://proxy.example/clusters/root:alice"))
}
