package imagerepository

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
)

// objects answers reads of Secrets by name, and of one ServiceAccount.
type objects struct {
	client.Reader
	secrets map[string]corev1.Secret
	account corev1.ServiceAccount
}

var errKCPDown = errors.New("kcp is down")

func (o objects) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if key.Name == "unreachable" {
		return errKCPDown
	}
	switch into := into.(type) {
	case *corev1.Secret:
		*into = o.secrets[key.Name]
	case *corev1.ServiceAccount:
		*into = o.account
	}
	return nil
}

func TestKeychain(t *testing.T) {
	login := func(host, user string) corev1.Secret {
		return corev1.Secret{Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{
			corev1.DockerConfigJsonKey: []byte(`{"auths":{"` + host + `":{"username":"` + user + `","password":"p"}}}`),
		}}
	}
	held := objects{secrets: map[string]corev1.Secret{
		"hub":    login("https://index.docker.io/v1/", "own"),
		"pull":   login("docker.io", "account"),
		"other":  login("other.io", "other"),
		"opaque": {Type: corev1.SecretTypeOpaque},
		"mixed":  {Type: corev1.SecretTypeOpaque, Data: map[string][]byte{"tls.key": {1}, "certFile": {1}}},
	}}
	alpine, err := images.ParseImage("alpine")
	require.NoError(t, err)
	type spec = imagev1.ImageRepositorySpec
	ref := func(name string) *imagev1.LocalReference { return &imagev1.LocalReference{Name: name} }
	read := func(s spec, pullSecrets ...string) (images.Credentials, error) {
		held.account.ImagePullSecrets = nil
		for _, name := range pullSecrets {
			held.account.ImagePullSecrets = append(held.account.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
		}
		return keychain{held, "default", func(string) bool { return true }}.credentials(t.Context(), s, alpine)
	}

	for secret, user := range map[string]string{"hub": "own", "other": "account"} {
		credentials, err := read(spec{SecretRef: ref(secret), ServiceAccountName: "a"}, "other", "pull")
		require.NoError(t, err)
		require.Equal(t, user, credentials.Login.Username)
	}
	credentials, err := read(spec{ServiceAccountName: "a"}, "other")
	require.NoError(t, err)
	require.True(t, credentials.Anonymous())

	for want, s := range map[string]spec{
		`has type "Opaque"`:                    {SecretRef: ref("opaque")},
		"is not the name of a Secret":          {SecretRef: ref("../other/secrets/x")},
		"not Opaque or kubernetes.io/tls":      {CertSecretRef: ref("hub")},
		"has none of the keys":                 {CertSecretRef: ref("opaque")},
		"a key without its client certificate": {CertSecretRef: ref("mixed")},
		"limit of 25 imagePullSecrets":         {ServiceAccountName: "a"},
	} {
		_, err := read(s, make([]string, maxPullSecrets+1)...)
		require.ErrorContains(t, err, want)
		require.IsType(t, &unusableError{}, err)
	}
	_, err = read(spec{SecretRef: ref("unreachable")})
	require.Equal(t, errKCPDown, err, "a fault of kcp is not the tenant's")
}
