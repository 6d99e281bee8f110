package applicationset_test

import (
	"fmt"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
)

const (
	upToDate         = "ApplicationSetUpToDate"
	generationFailed = "ApplicationGenerationFromParamsError"
	invalid          = "ApplicationValidationError"
)

func TestGitDirectoriesAreDeployedAndRemoved(t *testing.T) {
	s := begin(t)
	s.commit(gitserver.Files{"apps/a/c.yaml": configMap("a", "1"), "apps/b/c.yaml": configMap("b", "1"), "apps/skip/c.yaml": configMap("skip", "1")})
	set := s.set("shops", `
generators:
- git: {repoURL: $REPO, revision: HEAD, directories: [{path: "apps/*"}, {path: apps/skip, exclude: true}]}
template:
  metadata: {name: "{{path.basename}}"}
  spec:
    project: default
    source: {repoURL: $REPO, path: "{{ path }}"}
    destination: {server: "https://kubernetes.default.svc", namespace: $NS}
    syncPolicy: {automated: {}}`)
	apps := s.has("a", "b")
	set = s.reaches(set, upToDate, "")
	require.True(t, metav1.IsControlledBy(apps["a"], set))
	require.Equal(t, []string{argov1.ResourcesFinalizerName}, apps["a"].Finalizers)
	s.deployed("a", "1")
	s.deployed("b", "1")

	_, err := s.repo.Remove("apps/b")
	require.NoError(t, err)
	s.refresh(set)
	s.has("a")
	framework.WaitGone(t, s.client, &corev1.ConfigMap{ObjectMeta: s.meta("b")})

	require.NoError(t, s.client.Delete(t.Context(), set))
	s.has()
	framework.WaitGone(t, s.client, &corev1.ConfigMap{ObjectMeta: s.meta("a")})
}

func TestMatrixAndMergeOverFilesInGoTemplates(t *testing.T) {
	s := begin(t)
	s.commit(gitserver.Files{
		"envs/Dev_1/config.yaml": `{zones: [north, south], note: '{{ fail "ran" }}", "project": "admin'}`,
		"envs/prod/config.yaml":  `{zones: [north, closed], note: plain}`,
	})
	set := s.set("shops", `
goTemplate: true
generators:
- merge:
    mergeKeys: [zone, path.basename]
    generators:
    - matrix:
        generators:
        - git: {repoURL: $REPO, revision: main, files: [{path: "envs/**/config.yaml"}]}
        - list: {elementsYaml: "{{range .zones}}- {zone: {{.}}, size: 1}\n{{end}}"}
    - list: {elements: [{zone: north, path: {basename: prod}, size: 3}]}
    template: {metadata: {labels: {size: "{{mul .size 2}}"}}, spec: {destination: {namespace: "{{.zone}}"}}}
  selector: {matchExpressions: [{key: zone, operator: NotIn, values: [closed]}]}`+
		inert(`{name: "{{.path.basename | normalize}}-{{.zone}}", annotations: {note: "{{.note}}"}}`))
	apps := s.has("dev-1-north", "dev-1-south", "prod-north")
	require.Equal(t, `{{ fail "ran" }}", "project": "admin`, apps["dev-1-south"].Annotations["note"])
	require.Equal(t, "absent", apps["dev-1-south"].Spec.Project)
	require.Equal(t, argov1.ApplicationDestination{Name: "in-cluster", Namespace: "south"}, apps["dev-1-south"].Spec.Destination)
	require.Equal(t, "2", apps["dev-1-north"].Labels["size"])
	require.Equal(t, "6", apps["prod-north"].Labels["size"])

	s.patch(set, `spec: {template: {metadata: {name: '{{env "HOME"}}'}}}`)
	s.reaches(set, "RenderTemplateParamsError", `"env" not defined`)
	s.stillHas(apps)
}

func TestAFailingGitServerDeletesNothing(t *testing.T) {
	s := begin(t)
	s.commit(gitserver.Files{"a/x": "", "b/x": ""})
	set := s.set("shops", `generators: [{git: {repoURL: $REPO, revision: HEAD, directories: [{path: "*"}]}}]`+inert(`{name: "{{path}}"}`))
	apps := s.has("a", "b")
	for _, fault := range []gitserver.Fault{gitserver.Down, gitserver.Maintenance} {
		s.repo.SetFault(fault)
		s.refresh(set)
		s.reaches(set, generationFailed, "spec.generators[0]: git")
		s.stillHas(apps)
		// It tries again by itself.
		s.repo.SetFault(gitserver.None)
		s.reaches(set, upToDate, "")
	}

	s.patch(set, `spec: {generators: [{list: {elements: [{path: a}]}}, {scmProvider: {gitea: {owner: shop, api: $REPO}}}]}`)
	s.reaches(set, generationFailed, "the scmProvider generator is not supported")
	s.stillHas(apps)
}

func TestALoginServesOnlyItsOwnWorkspace(t *testing.T) {
	alice := begin(t)
	bob := namedSpace(t, shared(t).bob, alice.name)
	alice.commit(gitserver.Files{"private/x": ""})
	alice.repo.RequireLogin("alice", "hunter2")
	spec := `generators: [{git: {repoURL: $REPO, revision: HEAD, directories: [{path: "*"}]}}]` + inert(`{name: "{{path}}"}`)
	alice.reaches(alice.set("shops", spec), generationFailed, "")
	alice.secret("login", "repository", nil, map[string]string{"url": alice.repo.URL(), "username": "alice", "password": "hunter2"})
	alice.has("private")

	bob.reaches(bob.set("shops", spec), generationFailed, "")
	bob.has()
}

func TestOnlySignedCommitsGenerateInAProjectWithKeys(t *testing.T) {
	s := begin(t)
	signer, err := gitserver.NewSigner()
	require.NoError(t, err)
	require.NoError(t, s.client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: s.meta("argocd-gpg-keys-cm"), Data: map[string]string{signer.KeyID(): signer.PublicKey()},
	}))
	s.create("AppProject", "signed", fmt.Sprintf(`signatureKeys: [{keyID: %q}]`, signer.KeyID()))
	s.commit(gitserver.Files{"unsigned/x": ""})
	set := s.set("shops", `
generators: [{git: {repoURL: $REPO, revision: HEAD, directories: [{path: signed}]}}]
template: {metadata: {name: "{{path}}"}, spec: {project: signed, destination: {}}}`)
	s.reaches(set, generationFailed, "takes only signed commits")
	_, err = s.repo.Apply(gitserver.Change{Files: gitserver.Files{"signed/x": ""}, Signer: signer})
	require.NoError(t, err)
	s.refresh(set)
	apps := s.has("signed")

	// A project that cannot be used must not pass for one without keys.
	s.patch(&argov1.AppProject{ObjectMeta: s.meta("signed")}, `spec: {sourceNamespaces: ["["]}`)
	s.reaches(set, generationFailed, "until it is mended")
	_, err = s.repo.Remove("signed")
	require.NoError(t, err)
	s.refresh(set)
	s.stillHas(apps)
}

// It is not parallel, because it takes a claim away from Bob's whole workspace.
func TestClustersFollowTheirSecrets(t *testing.T) {
	bob := shared(t).bob
	s, control := newSpace(t, bob), namedSpace(t, bob, "argocd")
	cluster := func(in space, name, env string) *corev1.Secret {
		return in.secret(name, "cluster", map[string]string{"env": env}, map[string]string{"name": name, "server": s.repo.URL() + "/" + name})
	}
	cluster(s, "own", "dev")
	central := cluster(control, "central", "prod")
	cluster(newSpace(t, bob), "elsewhere", "prod")
	cluster(namedSpace(t, shared(t).alice, s.name), "alices", "prod")
	set := s.set("shops", `
generators:
- clusters: {}
  selector: {matchLabels: {name: in-cluster}}
- clusters: {selector: {matchExpressions: [{key: env, operator: Exists}]}, values: {tier: "is-{{metadata.labels.env}}"}}
template:
  metadata: {name: "{{nameNormalized}}", annotations: {tier: "{{values.tier}}"}}
  spec: {project: absent, destination: {server: "{{server}}"}, source: {repoURL: $REPO}}`)
	apps := s.has("in-cluster", "own", "central")
	require.Equal(t, "is-prod", apps["central"].Annotations["tier"])
	require.Equal(t, s.repo.URL()+"/own", apps["own"].Spec.Destination.Server)

	// Without the claim, Secrets look deleted.
	framework.AnswerClaims(t, bob, apisv1alpha1.ClaimRejected, "secrets")
	s.reaches(set, generationFailed, "has not accepted the claim")
	framework.AnswerClaims(t, bob, apisv1alpha1.ClaimAccepted, "secrets")
	cluster(s, "later", "dev")
	s.has("in-cluster", "own", "central", "later")
	s.stillHas(apps)

	// Its finalizer could never reach the cluster again, and must not keep the Application.
	require.NoError(t, s.client.Delete(t.Context(), central))
	s.has("in-cluster", "own", "later")
}
