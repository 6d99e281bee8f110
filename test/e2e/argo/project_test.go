package argo_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
)

const openProject = "sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}], "

func (s space) newProject(spec string) client.Object {
	s.t.Helper()
	return s.put(manifest("argoproj.io/v1alpha1", "AppProject", "team", "spec: {"+spec+"}"))
}

func TestProjectRules(t *testing.T) {
	s := begin(t)
	const invalid = argov1.ApplicationConditionInvalidSpecError
	s.commit(files{"all.yaml": configMap("a", "1") + manifest("v1", "Namespace", "<ns>-more", "")})
	a := s.newApp("shop", "project: team", argov1.ResourcesFinalizerName).hasCondition(invalid, `"team" does not exist`)
	project := s.newProject("")
	a.hasCondition(invalid, "destination")
	s.patch(project, "spec: {destinations: [{server: '*', namespace: <ns>}]}")
	a.hasCondition(invalid, "sourceRepos").startSync("").ends(argov1.OperationError, "sourceRepos")

	s.patch(project, "spec: {sourceRepos: [<repo>]}")
	a.outOfSync().hasCondition(argov1.ApplicationConditionExcludedResourceWarning, "Namespace")
	a.startSync("").ends(argov1.OperationFailed, "clusterResourceWhitelist")
	s.commit(files{"all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: <ns>, namespace: default}}"})
	a.startSync("").ends(argov1.OperationFailed, `namespace "default"`)
	a.startSync("source: {repoURL: '"+shared(t).git.Repo("elsewhere").URL()+"', path: .}").ends(argov1.OperationError, "sourceRepos")
	s.holds(values{})

	s.commit(files{"all.yaml": configMap("a", "1")})
	a.sync("")
	s.put(configMap("ignored", "1"))
	s.patch(project, "spec: {orphanedResources: {warn: true, ignore: [{kind: ConfigMap, name: 'ign*'}, {group: argoproj.io}]}}")
	stray := s.put(configMap("stray", "1"))
	a.hasCondition(argov1.ApplicationConditionOrphanedResourceWarning, "1 orphaned resources: ConfigMap <ns>/stray")
	require.NoError(t, s.client.Delete(t.Context(), stray))
	a.await("has no warning", func() bool { return len(a.Status.Conditions) == 0 })

	require.NoError(t, s.client.Delete(t.Context(), project))
	a.hasCondition(invalid, "does not exist").delete().gone()
	s.holds(values{"ignored": "1"})
	s.newApp("typo", "project: taem", argov1.ResourcesFinalizerName).delete().gone()
}

func TestSyncWindows(t *testing.T) {
	s := begin(t)
	deny := func(manual bool) string {
		return fmt.Sprintf("syncWindows: [{kind: deny, schedule: '* * * * *', duration: 1h, applications: ['*'], manualSync: %t}]", manual)
	}
	project := s.newProject(openProject + deny(true))
	s.commit(files{"all.yaml": configMap("a", "1")})
	a := s.newApp("shop", automated+"\nproject: team").outOfSync()
	s.awaitEvent("SyncBlocked", "deny sync window")
	require.Nil(t, a.refresh().Status.OperationState)
	a.sync("").synced()

	// The window closes during a sync, which can still be terminated.
	s.commit(files{"all.yaml": configMap("a", "2") + job("migrate", "hook=PreSync")})
	a.startSync("").says("waiting for completion of hook")
	s.patch(project, "spec: {"+deny(false)+"}")
	a.says("deny sync window")
	s.repo.SetFault(gitserver.Stalled)
	a.edit("metadata: {annotations: {argocd.argoproj.io/refresh: normal}}")
	require.Equal(t, "shop terminated\n", a.tender("terminate").Succeeds(t))
	a.ends(argov1.OperationFailed, "terminated")
	framework.WaitGone(t, s.client, s.parse(job("migrate")))
	s.holds(values{"a": "1"})

	s.repo.SetFault(gitserver.None)
	s.commit(files{"all.yaml": configMap("a", "3")})
	a.startSync("").says("deny sync window").refresh()
	s.patch(project, "spec: {syncWindows: null}")
	a.synced()
	s.holds(values{"a": "3"})
}

func TestSignatureKeys(t *testing.T) {
	s := begin(t)
	trusted, err := gitserver.NewSigner()
	require.NoError(t, err)
	known, err := gitserver.NewSigner()
	require.NoError(t, err)
	s.create(&corev1.ConfigMap{ObjectMeta: s.meta("argocd-gpg-keys-cm"), Data: values{trusted.KeyID(): trusted.PublicKey(), known.KeyID(): known.PublicKey()}})
	s.newProject(openProject + "signatureKeys: [{keyID: '" + trusted.KeyID() + "'}]")
	commit := func(signer *gitserver.Signer, value string) string {
		commit, err := s.repo.Apply(gitserver.Change{Files: files{"all.yaml": configMap("a", value)}, Signer: signer})
		require.NoError(t, err)
		return commit
	}

	unsigned := commit(nil, "unsigned")
	a := s.newApp("shop", automated+"\nproject: team").hasCondition(argov1.ApplicationConditionComparisonError, "requires signed commits")
	commit(known, "by another")
	a.refresh().hasCondition(argov1.ApplicationConditionComparisonError, known.KeyID())
	s.holds(values{})
	commit(trusted, "signed")
	a.refresh().synced()
	a.startSync("revision: '"+unsigned+"'").ends(argov1.OperationError, "requires signed commits")
	a.startSync(fmt.Sprintf("manifests: [%q]", configMap("a", "inline"))).ends(argov1.OperationError, "requires signed commits")
	s.holds(values{"a": "signed"})
}
