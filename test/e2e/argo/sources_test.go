package argo_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

// chart makes one ConfigMap, named after the release, from its version and values.
func chart(folder, version string) files {
	return files{
		folder + "Chart.yaml":        "{apiVersion: v2, name: web, version: " + version + "}",
		folder + "values.yaml":       "{a: chart, b: chart, c: chart, d: chart}",
		folder + "templates/cm.yaml": configMap("{{ .Release.Name }}", "{{ .Chart.Version }} {{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }}"),
	}
}

func TestRevisionsAndKindsOfSource(t *testing.T) {
	s := begin(t)
	tagged := s.commit(files{
		"plain/a.yaml": configMap("plain", "tagged"), "plain/deep/b.yml": configMap("deep", "tagged"), "plain/deep/skip.yaml": configMap("skipped", ""),
		"plain/twice.yaml": configMap("twice", "first"),
	})
	require.NoError(t, s.repo.AnnotatedTag("v1.0.0", tagged))
	branch, err := s.repo.Apply(gitserver.Change{Branch: "next", Files: files{
		"jsonnet/main.jsonnet":          `function(app) [{apiVersion: "v1", kind: "ConfigMap", metadata: {name: n}, data: {value: app}} for n in ["jsonnet", "twice"]]`,
		"kustomize/kustomization.yaml":  "resources: [cm.yaml]",
		"kustomize/cm.yaml":             configMap("kustomize", "base"),
		"kustomize/.argocd-source.yaml": "kustomize: {nameSuffix: -file}",
	}})
	require.NoError(t, err)
	a := s.newApp("shop", automated+`
sources:
- {repoURL: <repo>, path: plain, targetRevision: v1.0.0, directory: {recurse: true, exclude: "{deep/skip.yaml,other}"}}
- {repoURL: <repo>, path: jsonnet, targetRevision: next, directory: {jsonnet: {tlas: [{name: app, value: $ARGOCD_APP_NAME}]}}}
- repoURL: <repo>
  path: kustomize
  targetRevision: "`+branch+`"
  kustomize:
    namePrefix: spec-
    nameSuffix: -spec
    version: v3.5.4
    patches: [{target: {kind: ConfigMap}, patch: "- {op: replace, path: /data/value, value: patched}"}]`).synced()
	s.holds(values{"plain": "tagged", "deep": "tagged", "jsonnet": "shop", "twice": "shop", "spec-kustomize-file": "patched"})
	require.Equal(t, []string{tagged, branch, branch}, a.Status.Sync.Revisions)
	require.Equal(t, []argov1.ApplicationSourceType{"Directory", "Directory", "Kustomize"}, a.Status.SourceTypes)
	a.hasCondition(argov1.ApplicationConditionRepeatedResourceWarning, "twice")
	a.hasCondition(argov1.ApplicationConditionUnsupportedFieldWarning, "spec.sources[2].kustomize.version")

	s.newApp("plugin", "source: {repoURL: <repo>, path: ., plugin: {name: sops}}").hasCondition(argov1.ApplicationConditionInvalidSpecError, "spec.source.plugin")
}

func TestChartsFromRepositoriesAndRegistries(t *testing.T) {
	s := begin(t)
	charts := shared(t).git.Charts(s.name)
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		require.NoError(t, charts.Add(chart("", version)))
	}
	charts.RequireLogin("alice", "open-sesame")
	registry := strings.TrimPrefix(charts.OCIURL(), "oci://")
	s.secret("charts", "repository", values{"url": charts.URL(), "type": "helm", "username": "alice", "password": "open-sesame"})
	s.secret("registry", "repository", values{"url": registry, "type": "helm", "enableOCI": "true", "username": "alice", "password": "open-sesame"})
	commit := s.commit(files{"env/prod.yaml": "{b: file, c: file, d: file}"})

	a := s.newApp("shop", automated+`
sources:
- repoURL: `+charts.URL()+`
  chart: web
  targetRevision: 1.*
  helm:
    valueFiles: [$config/env/prod.yaml, absent.yaml]
    ignoreMissingValueFiles: true
    values: "{c: inline, d: inline}"
    parameters: [{name: d, value: $ARGOCD_APP_PROJECT_NAME}]
- {repoURL: <repo>, ref: config}
- {repoURL: "`+registry+`", chart: web, targetRevision: 2.0.0, helm: {releaseName: oci, valuesObject: {a: object, unused: null}}}`).synced()
	s.holds(values{"shop": "1.1.0 chart file inline default", "oci": "2.0.0 object chart chart chart"})
	require.Equal(t, []string{"1.1.0", commit, "2.0.0"}, a.Status.Sync.Revisions)
	require.Equal(t, a.Spec.Sources, a.Status.Sync.ComparedTo.Sources, "a null that went missing would be written again for ever")

	require.NoError(t, charts.Add(chart("", "1.2.0")))
	a.refresh().synced()
	require.Equal(t, "1.2.0 chart file inline default", s.values()["shop"])
}

func TestHelmHooks(t *testing.T) {
	s := begin(t)
	content := chart("web/", "1.0.0")
	for name, hook := range map[string]string{"before": "pre-install,pre-upgrade", "test": "test"} {
		content["web/templates/"+name+".yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", annotations: {helm.sh/hook: '" + hook + "'}}, data: {value: ran}}"
	}
	s.commit(content)
	a := s.newApp("shop", automated+"\nsource: {repoURL: <repo>, path: web}").synced()
	require.Equal(t, argov1.ApplicationSourceTypeHelm, a.Status.SourceType)
	require.Equal(t, values{"before": "PreSync Succeeded", "shop": "Synced"}, a.results())
	former := s.live(configMap("before", "")).GetUID()
	a.sync("")
	require.NotEqual(t, former, s.live(configMap("before", "")).GetUID())
}

func TestAnApplicationTooLargeForItsStatusSaysSo(t *testing.T) {
	s := begin(t)
	s.commit(chart("", "1.0.0"))
	huge := &argov1.Application{ObjectMeta: s.meta("huge"), Spec: argov1.ApplicationSpec{
		Source:      &argov1.ApplicationSource{RepoURL: s.repo.URL(), Path: ".", Helm: &argov1.ApplicationSourceHelm{Values: strings.Repeat("#", 900<<10)}},
		Destination: argov1.ApplicationDestination{Name: argov1.KubernetesInClusterName, Namespace: s.name},
	}}
	s.create(huge)
	a := (&app{s, huge}).hasCondition(argov1.ApplicationConditionUnknownError, "larger than kcp stores")
	require.Empty(t, a.edit("spec: {source: {helm: null}}").outOfSync().Status.Conditions)
}

func TestSSH(t *testing.T) {
	s := begin(t)
	git := shared(t).git
	s.commit(files{"all.yaml": configMap("a", "1")})
	s.secret("key", "repo-creds", values{"url": strings.TrimSuffix(s.repo.SSHURL(), s.name+".git"), "sshPrivateKey": string(git.SSHKey())})
	a := s.newApp("shop", automated+"\nsource: {repoURL: '"+s.repo.SSHURL()+"', path: .}").hasCondition(argov1.ApplicationConditionComparisonError, "known")
	s.holds(values{})
	s.create(&corev1.ConfigMap{ObjectMeta: s.meta("argocd-ssh-known-hosts-cm"), Data: values{"ssh_known_hosts": string(git.KnownHosts())}})
	a.synced()
	s.holds(values{"a": "1"})
}

func TestHTTPS(t *testing.T) {
	s := begin(t)
	git, err := gitserver.Start(gitserver.Options{TLS: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = git.Close() })
	s.repo = git.Repo(s.name)
	s.commit(files{"all.yaml": configMap("a", "1")})
	a := s.newApp("shop", automated).hasCondition(argov1.ApplicationConditionComparisonError, "certificate")
	s.create(&corev1.ConfigMap{ObjectMeta: s.meta("argocd-tls-certs-cm"), Data: values{"127.0.0.1": string(git.CA())}})
	a.synced()
}
