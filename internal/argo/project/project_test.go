package project

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

func specOf(t *testing.T, text string) *argov1.AppProjectSpec {
	t.Helper()
	var spec argov1.AppProjectSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &spec))
	return &spec
}

func web(t *testing.T, spec string) *Project { return &Project{Name: "web", spec: specOf(t, spec)} }

// among looks projects up in specs, which are keyed by namespace/name.
func among(t *testing.T, specs map[string]string) Lookup {
	return func(namespace, name string) (*argov1.AppProject, error) {
		if spec, found := specs[namespace+"/"+name]; found {
			return &argov1.AppProject{Spec: *specOf(t, spec)}, nil
		}
		return nil, nil
	}
}

func TestAMissingDefaultAllowsEverything(t *testing.T) {
	p, err := Find(among(t, nil), "team", "")
	require.NoError(t, err)
	require.Equal(t, "default", p.Name)
	require.Equal(t, []string{"team", "argocd"}, p.Namespaces)
	require.NoError(t, p.CheckSource("git@example.com:a/b", false))
	require.NoError(t, p.CheckDestination(Cluster{Server: "https://a.example/clusters/b"}, ""))
	require.NoError(t, p.CheckKind(schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}, false))
	require.False(t, p.RequiresSignature())
	require.False(t, p.WarnsOfOrphans())
}

func TestWhereAProjectIsFound(t *testing.T) {
	lookup := among(t, map[string]string{
		"argocd/default": `{}`, "argocd/web": `sourceNamespaces: ["team-*"]`, "own/web": `{}`, "argocd/broken": `sourceRepos: ["!https://a/[b"]`,
	})
	for namespace, searched := range map[string][]string{"argocd": {"argocd"}, "team-a": {"argocd"}, "own": {"own", "argocd"}} {
		p, err := Find(lookup, namespace, "web")
		require.NoError(t, err)
		require.Equal(t, searched, p.Namespaces)
	}
	for _, c := range [][3]string{
		{"other", "web", "sourceNamespaces"},
		{"other", "default", "sourceNamespaces"},
		{"other", "absent", "create it in the namespace other or argocd"},
		{"argocd", "broken", "no valid pattern"},
	} {
		_, err := Find(lookup, c[0], c[1])
		require.ErrorContains(t, err, c[2])
	}
	_, err := Find(func(string, string) (*argov1.AppProject, error) { return nil, errors.New("unreadable") }, "team", "")
	require.ErrorContains(t, err, "unreadable")
}

func TestSources(t *testing.T) {
	for _, c := range []struct {
		repos, url string
		allowed    bool
	}{
		{`[]`, "https://git.example/a", false},
		{`["*"]`, "https://git.example/a/b", true},
		{`["https://git.example/*"]`, "https://GIT.example/A.git/", true},
		{`["https://git.example/*"]`, "https://git.example/a/b", false},
		{`["https://git.example/**"]`, "https://git.example/a/b", true},
		{`["https://git.example/ours/**"]`, "https://git.example/ours/../theirs/a", false},
		{`["https://git.example/ours/**"]`, "https://git.example/ours/%2E%2E/theirs/a", false},
		{`["git@git.example:a/b.git"]`, "ssh://git@git.example:22/a/b", true},
		{`["registry.example/charts"]`, "oci://registry.example/charts", true},
		{`["https://git.example/a"]`, "http://git.example/a", false},
		{`["*", "!https://git.example/bad"]`, "https://me:pw@git.example:443//bad.git", false},
		{`["!https://git.example/bad", "*"]`, "https://git.example/good", true},
		{`["!https://git.example/bad"]`, "https://git.example/good", true},
	} {
		err := web(t, "sourceRepos: "+c.repos).CheckSource(c.url, false)
		require.Equal(t, c.allowed, err == nil, "%s on %s: %v", c.repos, c.url, err)
		if err != nil {
			require.NotContains(t, err.Error(), "pw@")
		}
	}
	require.NoError(t, web(t, `{}`).CheckSource("https://git.example/a", true))
	require.Error(t, web(t, `sourceRepos: ["!**/a"]`).CheckSource("https://git.example/a", true))
}

func TestDestinations(t *testing.T) {
	prod := Cluster{Name: "prod", Server: "https://prod.example/clusters/a"}
	for _, c := range []struct {
		destinations, namespace string
		allowed                 bool
	}{
		{`[]`, "a", false},
		{`[{server: "https://*.example/*", namespace: "web-*"}]`, "web-1", true},
		{`[{server: "*", namespace: "web-*"}]`, "db", false},
		{`[{name: prod, namespace: "*"}]`, "", true},
		{`[{name: dev, namespace: "*"}]`, "a", false},
		{`[{namespace: "*"}]`, "a", false},
		{`[{server: "*", namespace: "*"}, {server: "*", namespace: "!kube-*"}]`, "kube-system", false},
		{`[{server: "*", namespace: "!kube-*"}]`, "a", true},
		{`[{server: "*", namespace: "*"}, {name: dev, namespace: "!kube-*"}]`, "kube-system", true},
		{`[{server: "*", namespace: "*"}, {name: "!prod", namespace: a}]`, "a", false},
		{`[{server: "*", namespace: "*"}, {name: "!prod", namespace: a}]`, "b", true},
		{`[{server: "*", name: "!prod", namespace: "*"}]`, "a", false},
	} {
		err := web(t, "destinations: "+c.destinations).CheckDestination(prod, c.namespace)
		require.Equal(t, c.allowed, err == nil, "%s on %q: %v", c.destinations, c.namespace, err)
	}

	strict := web(t, `{permitOnlyProjectScopedClusters: true, destinations: [{server: "*", namespace: "*"}]}`)
	require.ErrorContains(t, strict.CheckDestination(prod, "a"), "permitOnlyProjectScopedClusters")
	prod.Project, prod.Namespaces = "web", []string{"a"}
	require.NoError(t, strict.CheckDestination(prod, "a"))
	require.NoError(t, web(t, `{}`).CheckDestination(prod, "a"))
	require.Error(t, web(t, `{}`).CheckDestination(prod, "b"))

	require.NoError(t, prod.CheckResource("a"))
	require.Error(t, prod.CheckResource("b"))
	require.ErrorContains(t, prod.CheckResource(""), "clusterResources")
	prod.ClusterResources = true
	require.NoError(t, prod.CheckResource(""))
}

func TestKinds(t *testing.T) {
	for _, c := range []struct {
		spec                string
		namespaced, cluster bool
	}{
		{`{}`, true, false},
		{`{namespaceResourceWhitelist: [], clusterResourceWhitelist: [{group: "*", kind: "*"}]}`, false, true},
		{`{namespaceResourceWhitelist: [{group: apps, kind: "Dep*"}], clusterResourceWhitelist: [{group: "", kind: "*"}]}`, true, false},
		{`{namespaceResourceBlacklist: &all [{group: "*", kind: "*"}], clusterResourceWhitelist: *all, clusterResourceBlacklist: *all}`, false, false},
	} {
		kind := schema.GroupKind{Group: "apps", Kind: "Deployment"}
		require.Equal(t, c.namespaced, web(t, c.spec).CheckKind(kind, true) == nil, c.spec)
		require.Equal(t, c.cluster, web(t, c.spec).CheckKind(kind, false) == nil, c.spec)
	}
}

func TestOrphans(t *testing.T) {
	p := web(t, `{orphanedResources: {warn: true, ignore: [{kind: Secret, name: "tls-*"}]}, namespaceResourceBlacklist: [{group: "", kind: ResourceQuota}]}`)
	require.True(t, p.WarnsOfOrphans())
	require.False(t, web(t, `orphanedResources: {}`).WarnsOfOrphans())
	for _, ignored := range [][2]string{{"Secret", "tls-a"}, {"ServiceAccount", "default"}, {"ConfigMap", "kube-root-ca.crt"}, {"ResourceQuota", "a"}} {
		require.True(t, p.IgnoresOrphan(schema.GroupKind{Kind: ignored[0]}, ignored[1]), ignored)
	}
	require.False(t, p.IgnoresOrphan(schema.GroupKind{Kind: "Secret"}, "other"))
	require.False(t, p.IgnoresOrphan(schema.GroupKind{Group: "a.example", Kind: "Secret"}, "tls-a"))
}

func TestSigners(t *testing.T) {
	p := web(t, `signatureKeys: [{keyID: 4aee18f83afdeb23}, {keyID: 00000000000000000000000AAAAAAAAABBBBBBBB}, {keyID: CCCC}]`)
	require.True(t, p.RequiresSignature())
	require.NoError(t, p.CheckSigner("4AEE18F83AFDEB23"))
	require.NoError(t, p.CheckSigner("AAAAAAAABBBBBBBB"))
	require.Error(t, p.CheckSigner("CCCCCCCCCCCCCCCC"))
	require.Error(t, p.CheckSigner(""))
	require.Equal(t, []string{"spec.signatureKeys[2] matches no key: give 16 or 40 hexadecimal digits"}, Faults(p.spec))
}
