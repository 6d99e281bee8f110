package images_test

import (
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/test/framework"
)

func TestASecretIsFollowedUntilItWorks(t *testing.T) {
	t.Parallel()
	for name, tokens := range map[string]bool{"basic": false, "token": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, r := newSpace(t, shared(t).alice), newRegistry(t, registry.Options{Tokens: tokens, PageSize: 2})
			r.SetPassword("alice", "right-password")
			repository := s.repository("app", repositorySpec{Image: r.PushFor("alice", "app", "1", "2", "3"), SecretRef: named("login")})
			s.reaches(repository, readiness.Retrying, "AuthenticationFailed", `spec.secretRef: there is no Secret "login"`)

			secret := s.login("login", "other.example", "alice", "right-password")
			s.reaches(repository, readiness.Retrying, "AuthenticationFailed", "has no entry for the registry "+r.Host())
			require.Zero(t, r.Listings("app"), "nothing is tried anonymously")

			s.edit(secret, func() { secret.Data = dockerConfig(r.Host(), "alice", "wrong-password") })
			require.NotContains(t, s.reaches(repository, readiness.Retrying, "ReadOperationFailed", "401"), "wrong-password")
			require.EqualValues(t, -1, repository.Status.ObservedGeneration)

			// This is the form of key that kubectl writes for Docker Hub.
			s.edit(secret, func() { secret.Data = dockerConfig("https://"+r.Host()+"/v1/", "alice", "right-password") })
			s.finds(repository, 3)
		})
	}
}

func TestAServiceAccountSuppliesItsPullSecrets(t *testing.T) {
	s, r := begin(t)
	r.SetPassword("alice", "password")
	repository := s.repository("app", repositorySpec{Image: r.PushFor("alice", "app", "1"), ServiceAccountName: "puller", Provider: "gcp"})
	s.reaches(repository, readiness.Retrying, "AuthenticationFailed", `there is no ServiceAccount "puller"`)

	s.login("other", "other.example", "x", "y")
	account := create(s, &corev1.ServiceAccount{ObjectMeta: s.meta("puller"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "other"}}})
	s.reaches(repository, readiness.Retrying, "AuthenticationFailed", "never lent")

	s.edit(account, func() {
		account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: "login"})
	})
	s.reaches(repository, readiness.Retrying, "AuthenticationFailed", `there is no Secret "login"`)
	s.login("login", r.Host(), "alice", "password")
	require.Contains(t, s.finds(repository, 1), "spec.provider gcp has no effect")
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	server, err := registry.NewCertificate()
	require.NoError(t, err)
	caller, err := registry.NewCertificate()
	require.NoError(t, err)
	s := newSpace(t, shared(t).alice)
	r := newRegistry(t, registry.Options{Certificate: server, ClientCertificate: caller, PageSize: 1})
	image := r.Push("app", "1", "2")

	secret := create(s, &corev1.Secret{ObjectMeta: s.meta("tls"), Data: map[string][]byte{"ca.crt": server.PEM, "tls.crt": caller.PEM}})
	repository := s.repository("app", repositorySpec{Image: image, CertSecretRef: named("tls")})
	s.reaches(repository, readiness.Retrying, "AuthenticationFailed", "client certificate without its key")
	s.edit(secret, func() { delete(secret.Data, "tls.crt") })
	s.reaches(repository, readiness.Retrying, "ReadOperationFailed")
	s.edit(secret, func() { secret.Data["tls.crt"], secret.Data["tls.key"] = caller.PEM, caller.KeyPEM })
	s.finds(repository, 2)

	create(s, &corev1.Secret{ObjectMeta: s.meta("old"), Data: map[string][]byte{"caFile": server.PEM, "certFile": caller.PEM, "keyFile": caller.KeyPEM}})
	s.finds(s.repository("old", repositorySpec{Image: image, CertSecretRef: named("old")}), 2)
	s.reaches(s.repository("none", repositorySpec{Image: image}), readiness.Retrying, "ReadOperationFailed", "certificate")
}

func TestRejectedClaimsAreNamed(t *testing.T) {
	t.Parallel()
	workspace, r := shared(t).provider.NewTenant(t), newRegistry(t, registry.Options{})
	s, guest := newSpace(t, workspace), newSpace(t, workspace)
	answer := func(state apisv1alpha1.AcceptablePermissionClaimState) {
		framework.AnswerClaims(t, workspace, state, "secrets", "serviceaccounts", "namespaces", "events")
	}
	answer(apisv1alpha1.ClaimRejected)

	r.SetPassword("carol", "password")
	s.login("login", r.Host(), "carol", "password")
	image := r.PushFor("carol", "app", "1.0.0")
	private := s.repository("private", repositorySpec{Image: image, SecretRef: named("login"), AccessFrom: &imagev1.AccessFrom{
		NamespaceSelectors: []imagev1.NamespaceSelector{{MatchLabels: map[string]string{corev1.LabelMetadataName: guest.name}}},
	}})
	policy := guest.policy("app", private, semver("*"), nil)
	s.reaches(private, readiness.Retrying, "AuthenticationFailed", "has not accepted the claim on secrets")
	guest.reaches(policy, readiness.Retrying, "AccessDenied", "the claim on namespaces")
	s.finds(s.repository("public", repositorySpec{Image: r.Push("public", "1")}), 1)

	answer(apisv1alpha1.ClaimAccepted)
	guest.chooses(policy, image+":1.0.0")
}
