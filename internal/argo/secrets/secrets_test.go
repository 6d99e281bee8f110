package secrets

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/workspace"
)

type entries = map[string]string

// fixed holds objects in their order of precedence.
type fixed []object

func (f fixed) secrets(_ context.Context, _ Scope, secretType string) (list []object, _ error) {
	for _, o := range f {
		if o.Labels[TypeLabel] == secretType {
			list = append(list, o)
		}
	}
	return list, nil
}

func (f fixed) configMaps(_ context.Context, _ Scope, name string) (list []object, _ error) {
	for _, o := range f {
		if o.Name == name {
			list = append(list, o)
		}
	}
	return list, nil
}

func (fixed) token(context.Context, logicalcluster.Name) (string, error) { return "deployer", nil }
func (fixed) claimed(logicalcluster.Name, string) error                  { return nil }

func storeOf(objects ...object) *Store {
	return &Store{objects: fixed(objects), own: func(tenant, token string) target.Credentials {
		return target.Credentials{Server: "home of " + tenant, Token: token}
	}}
}

func secretOf(secretType string, data entries) object {
	return object{&metav1.ObjectMeta{Namespace: "argocd", Name: "s", Labels: entries{TypeLabel: secretType}}, data}
}

func configMapOf(name string, data entries) object {
	return object{&metav1.ObjectMeta{Namespace: "argocd", Name: name}, data}
}

var webScope = Scope{Workspace: "alice", Namespaces: []string{"argocd"}, Project: "web"}

func TestWhichLoginARepositoryGets(t *testing.T) {
	store := storeOf(
		secretOf(TypeRepository, entries{"url": "https://git.example/team/a.git", "password": "a"}),
		secretOf(TypeRepository, entries{"url": "https://git.example/team/b", "password": "b for all"}),
		secretOf(TypeRepository, entries{"url": "https://git.example/team/b", "password": "b for web", "project": "web"}),
		secretOf(TypeRepository, entries{"url": "https://git.example/team/c", "password": "c for db", "project": "db"}),
		secretOf(TypeRepository, entries{"url": "https://git.example/team/d", "insecure": "true"}),
		secretOf(TypeRepositoryCreds, entries{"url": "https://git.example", "password": "host"}),
		secretOf(TypeRepositoryCreds, entries{"url": "https://git.example/team/", "password": "team"}),
		secretOf(TypeRepositoryCreds, entries{"password": "no url"}),
	)
	for url, password := range map[string]string{
		"https://git.example/Team/A":       "a",
		"https://git.example/team/b.git":   "b for web",
		"https://git.example/team/c":       "team",
		"https://git.example/team/d":       "team",
		"https://git.example/team/../e":    "host",
		"https://git.example.test/team/a":  "",
		"https://git.example@other.test/a": "",
		"https://git.example:8443/team/a":  "",
		"http://git.example/team/a":        "",
	} {
		repository, err := store.Repository(t.Context(), webScope, url)
		require.NoError(t, err)
		require.Equal(t, password, repository.Credentials.Password, url)
		require.Equal(t, password == "b for web", repository.Scoped, url)
		require.Equal(t, strings.HasSuffix(url, "/d"), repository.Credentials.Insecure, url)
		require.Equal(t, "alice", repository.Tenant)
	}
}

func TestRepositorySettingsAndTrust(t *testing.T) {
	store := storeOf(
		secretOf(TypeRepository, entries{"url": "registry.example:5000/charts", "enableOCI": "true", "enableLfs": "false", "proxy": "p"}),
		secretOf(TypeRepository, entries{"url": "git@git.example:a/b", "sshPrivateKey": "key"}),
		secretOf(TypeRepository, entries{"url": "https://git.example/odd", "insecure": "perhaps"}),
		configMapOf(KnownHostsConfigMap, entries{"ssh_known_hosts": "hosts"}),
		configMapOf(CertificatesConfigMap, entries{"registry.example": "authority"}),
	)
	charts, err := store.Repository(t.Context(), webScope, "registry.example:5000/charts")
	require.NoError(t, err)
	require.Equal(t, "oci://registry.example:5000/charts", charts.URL)
	require.Equal(t, "authority\n", string(charts.Credentials.CA))
	require.Equal(t, []string{"proxy in the Secret argocd/s"}, charts.Unsupported)

	for _, url := range []string{"git@git.example:a/b.git", "ssh://git@git.example/a/b"} {
		git, err := store.Repository(t.Context(), webScope, url)
		require.NoError(t, err)
		require.Equal(t, "key", string(git.Credentials.SSHKey))
		require.Equal(t, "hosts\n", string(git.Credentials.KnownHosts))
	}
	_, err = store.Repository(t.Context(), webScope, "https://git.example/odd")
	require.EqualError(t, err, "the entry insecure of the Secret argocd/s must be true or false")

	_, err = store.SigningKeys(t.Context(), webScope)
	require.ErrorContains(t, err, SigningKeysConfigMap)
	keys, err := storeOf(configMapOf(SigningKeysConfigMap, entries{"B": "2", "A": "1"})).SigningKeys(t.Context(), webScope)
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2"}, keys)
}

func TestDestinations(t *testing.T) {
	type destination = argov1.ApplicationDestination
	cluster := func(name, server, config string) object {
		return secretOf(TypeCluster, entries{"name": name, "server": server, "config": config})
	}
	store := storeOf(
		secretOf(TypeCluster, entries{
			"name": "prod", "server": "https://prod.example/", "namespaces": "a, b", "clusterResources": "true",
			"config": `{"bearerToken": "t", "tlsClientConfig": {"caData": "Y2E="}}`,
		}),
		secretOf(TypeCluster, entries{"name": "theirs", "server": "https://theirs.example", "project": "db"}),
		cluster("exec", "https://1.example", `{"execProviderConfig": {"command": "login"}}`),
		cluster("aws", "https://2.example", `{"awsAuthConfig": {}}`),
		cluster("garbled", "https://3.example", `hunter2`),
		cluster("twin", "https://4.example", ""), cluster("twin", "https://5.example", ""),
		cluster("nowhere", "", ""),
	)
	for _, d := range []destination{{Name: "prod"}, {Server: "https://prod.example"}} {
		prod, err := store.Destination(t.Context(), webScope, d)
		require.NoError(t, err)
		require.Equal(t, target.Credentials{Server: "https://prod.example", Token: "t", CAData: []byte("ca")}, prod.Credentials)
		require.Equal(t, []string{"a", "b"}, prod.Namespaces)
		require.True(t, prod.ClusterResources)
	}
	own, err := store.Destination(t.Context(), webScope, destination{Name: "in-cluster"})
	require.NoError(t, err)
	require.Equal(t, target.Credentials{Server: "home of alice", Token: "deployer"}, own.Credentials)
	own, err = storeOf(cluster("here", "https://kubernetes.default.svc", `{"bearerToken": "narrow"}`)).Destination(t.Context(), webScope, destination{Name: "here"})
	require.NoError(t, err)
	require.Equal(t, target.Credentials{Server: "home of alice", Token: "narrow"}, own.Credentials)

	for d, cause := range map[destination]string{
		{}: "not both",
		{Name: "prod", Server: "https://prod.example"}: "not both",
		{Server: "https://unknown.example"}:            "is unknown",
		{Name: "theirs"}:                               "belongs to project db",
		{Name: "exec"}:                                 "execProviderConfig",
		{Name: "aws"}:                                  "awsAuthConfig",
		{Name: "garbled"}:                              "must be a JSON object",
		{Name: "twin"}:                                 "different servers",
		{Name: "nowhere"}:                              "needs the entry server",
	} {
		_, err := store.Destination(t.Context(), webScope, d)
		require.ErrorContains(t, err, cause)
		require.NotErrorIs(t, err, ErrUnavailable)
	}
}

func TestMemoryReadsEachVersionOnceAndKeepsWorkspacesApart(t *testing.T) {
	latest := map[workspace.Request]*metadata{}
	m := &memory{held: map[workspace.Request]remembered{}, bytes: map[logicalcluster.Name]int{}}
	m.latest = func(req workspace.Request) (*metadata, bool) { return latest[req], latest[req] != nil }
	write := func(cluster, name string) *metadata {
		seen := &metadata{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: entries{logicalcluster.AnnotationKey: cluster}}}
		latest[workspace.RequestFor(seen)] = seen
		m.changed(workspace.RequestFor(seen))
		return seen
	}
	get := func(seen *metadata, inKCP string) string {
		data, err := m.get(seen, func() (entries, error) { return entries{"k": inKCP}, nil })
		if err != nil {
			return err.Error()
		}
		return data["k"]
	}

	alices, bobs := write("alice", "s"), write("bob", "s")
	_, err := m.get(alices, func() (entries, error) { return nil, errors.New("down") })
	require.Error(t, err)
	require.Equal(t, "first", get(alices, "first"))
	require.Equal(t, "first", get(alices, "read again"))
	require.Equal(t, "bob's", get(bobs, "bob's"))
	require.Equal(t, "second", get(write("alice", "s"), "second"))
	require.Contains(t, get(write("alice", "large"), strings.Repeat("x", maxBytes)), "limit of 16 MiB")

	for req := range latest {
		delete(latest, req)
		m.changed(req)
	}
	require.Equal(t, "late", get(alices, "late"))
	require.Empty(t, m.held)
	require.Empty(t, m.bytes)
}
