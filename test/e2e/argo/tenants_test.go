package argo_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestAnotherWorkspaceAsDestination(t *testing.T) {
	s := begin(t)
	w := shared(t)
	there := s.in(w.bob)
	s.commit(files{"all.yaml": configMap("a", "1"), "own/all.yaml": configMap("bobs", "1")})
	// Bob's own Application has the same name, and neither takes the other's objects for its own.
	bobs := there.newApp("shop", automated+"\nsource: {repoURL: <repo>, path: own}").synced()
	a := s.newApp("shop", automated+"\ndestination: {name: staging, namespace: <ns>}", argov1.ResourcesFinalizerName)
	a.hasCondition(argov1.ApplicationConditionInvalidSpecError, `"staging" is unknown`)
	secret := w.accounts[w.bob].ClusterSecret(s.name, "staging")
	s.create(secret)
	a.synced().tender("diff").Succeeds(t)
	require.Len(t, bobs.refresh().synced().Status.Resources, 1)
	there.holds(values{"a": "1", "bobs": "1"})
	s.holds(values{})

	require.NoError(t, s.client.Delete(t.Context(), secret))
	a.hasCondition(argov1.ApplicationConditionInvalidSpecError, "unknown").delete().gone()
	s.awaitEvent("DeletionAbandoned", "staging")
	there.holds(values{"a": "1", "bobs": "1"})
}

func TestATenantCannotReachAnothersWorkspaceSecretsOrCheckouts(t *testing.T) {
	alice := begin(t)
	w := shared(t)
	bob := alice.in(w.bob)
	const refused = argov1.ApplicationConditionComparisonError
	alice.repo.RequireLogin("alice", "open-sesame")
	alice.secret("login", "repository", values{"url": alice.repo.URL(), "username": "alice", "password": "open-sesame"})
	alice.create(w.accounts[w.alice].ClusterSecret(alice.name, "production"))
	private := alice.commit(files{"all.yaml": configMap("private", "1")})
	alice.newApp("shop", automated).synced()

	// Her commit is on the provider's disk, and her Secrets are in a namespace of the same name as his.
	bob.newApp("shop", automated+"\nsource: {repoURL: <repo>, path: ., targetRevision: '"+private+"'}").hasCondition(refused, "")
	bob.repo = w.git.Repo(bob.name + "-bob")
	bob.commit(files{"all.yaml": configMap("planted", "1")})
	bob.newApp("climber", automated+"\nsource: {repoURL: <repo>, path: ../..}").hasCondition(refused, "")
	bob.newApp("by-name", automated+"\ndestination: {name: production, namespace: <ns>}").hasCondition(argov1.ApplicationConditionInvalidSpecError, "unknown")

	// Her workspace's address, first with his token and then with none.
	his := w.accounts[w.bob]
	for name, token := range map[string]string{"with-token": his.Token, "without": ""} {
		secret := his.ClusterSecret(bob.name, name)
		secret.Data["server"] = []byte(w.accounts[w.alice].Server)
		secret.Data["config"] = bytes.ReplaceAll(secret.Data["config"], []byte(his.Token), []byte(token))
		bob.create(secret)
		a := bob.newApp(name, automated+"\ndestination: {name: "+name+", namespace: <ns>}")
		a.await("is refused", func() bool { return len(a.Status.Conditions) > 0 })
		a.startSync("").await("has tried", func() bool { return a.Operation == nil })
		require.NotEqual(t, argov1.OperationSucceeded, a.Status.OperationState.Phase)
	}
	alice.holds(values{"private": "1"})
	bob.holds(values{})
}

func TestARestartResumesASyncAndPollsFindCommits(t *testing.T) {
	t.Parallel()
	provider := framework.NewProvider(t, onlyArgo...)
	s := newSpace(t, provider.NewTenant(t))
	deploying.InstallWorkloads(t, s.workspace)
	controller := framework.NewProcess(t, framework.Command{Args: []string{
		"run", "--kubeconfig", provider.ControllerKubeconfig, "--exports", argov1.GroupName, "--egress-allow", "loopback", "--application-poll", "1s",
		"--listen", framework.FreeAddress(t), "--ops-listen", framework.FreeAddress(t),
	}})
	first := s.commit(files{"all.yaml": job("migrate", "hook=PreSync") + configMap("a", "1")})
	a := s.newApp("shop", "", argov1.ResourcesFinalizerName).hasCondition(argov1.ApplicationConditionInvalidSpecError, "no token to deploy")
	deploying.NewAccount(t, s.workspace)
	a.outOfSync().startSync("").says("waiting for completion of hook")
	hook, began := s.live(job("migrate")).GetUID(), a.Status.OperationState.StartedAt

	controller.Kill()
	s.commit(files{"all.yaml": configMap("a", "2")})
	deploying.CompleteJob(t, s.workspace, s.name, "migrate")
	controller.Start(t)
	a.ends(argov1.OperationSucceeded, "")
	s.holds(values{"a": "1"})
	require.Equal(t, first, a.Status.History[0].Revision)
	require.Equal(t, began, a.Status.OperationState.StartedAt)
	require.Equal(t, hook, s.live(job("migrate")).GetUID(), "the hook ran once")

	a.edit("spec: {" + automated + "}").synced()
	last := s.commit(files{"all.yaml": configMap("a", "3")})
	a.await("finds the commit", func() bool { return a.Status.Sync.Revision == last }).synced()
	settled, before := a.ResourceVersion, s.repo.Requests()
	framework.Eventually(t, "three polls have passed", func(context.Context) error {
		if s.repo.Requests().Listings < before.Listings+3 {
			return errors.New("they have not")
		}
		return nil
	})
	require.Equal(t, settled, a.synced().ResourceVersion)
	require.Equal(t, before.Fetches, s.repo.Requests().Fetches)

	require.NoError(t, s.workspace.Delete(t.Context()))
	s.workspace.WaitGone(t)
}
