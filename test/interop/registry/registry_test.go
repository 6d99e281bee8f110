//go:build interop

// Package registry_test scans the reference registry, as Debian packages it.
package registry_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/images/readiness"
	"github.com/kcp-tender/tender/internal/sandbox/process"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/interop/debian"
)

const user, password = "alice", "correct horse"

func TestMain(m *testing.M) { framework.Main(m) }

func TestDockerRegistryWithTLSAndAPassword(t *testing.T) {
	peer := startDockerRegistry(t)
	image := peer.host + "/team/app"
	peer.push(t, image, "1.0.0", "1.2.0", "2.0.0", "latest", "sha256-abc.sig")

	provider := framework.NewProvider(t, framework.WithExports(imagev1.GroupName), framework.WithScheme(imagev1.AddToScheme))
	tenant := provider.NewTenant(t).Client
	provider.Run(t)
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }
	create := func(obj client.Object) { require.NoError(t, tenant.Create(t.Context(), obj)) }
	create(&corev1.Secret{ObjectMeta: named("authority"), Data: map[string][]byte{"ca.crt": peer.certificate.PEM}})
	for secret, password := range map[string]string{"right": password, "wrong": "guess"} {
		create(&corev1.Secret{ObjectMeta: named(secret), Type: corev1.SecretTypeDockerConfigJson, StringData: map[string]string{
			corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, peer.host, user, password),
		}})
	}

	authority := &imagev1.LocalReference{Name: "authority"}
	right, wrong := &imagev1.LocalReference{Name: "right"}, &imagev1.LocalReference{Name: "wrong"}
	for _, c := range []struct {
		name, message string
		spec          imagev1.ImageRepositorySpec
	}{
		{"app", "successful scan: found 4 tags", imagev1.ImageRepositorySpec{Image: image, SecretRef: right, CertSecretRef: authority}},
		{"wrong-password", "401 Unauthorized", imagev1.ImageRepositorySpec{Image: image, SecretRef: wrong, CertSecretRef: authority}},
		{"no-password", "401 Unauthorized", imagev1.ImageRepositorySpec{Image: image, CertSecretRef: authority}},
		{"no-authority", "unknown authority", imagev1.ImageRepositorySpec{Image: image, SecretRef: right}},
		{"no-image", "NAME_UNKNOWN", imagev1.ImageRepositorySpec{Image: image + "s", SecretRef: right, CertSecretRef: authority}},
	} {
		c.spec.Interval = "1h"
		repository := &imagev1.ImageRepository{ObjectMeta: named(c.name), Spec: c.spec}
		create(repository)
		framework.WaitFor(t, tenant, repository, "its scan has ended", func(r *imagev1.ImageRepository) bool {
			ready := readiness.Current(r)
			return ready != nil && ready.Status != metav1.ConditionUnknown
		})
		require.Contains(t, readiness.Current(repository).Message, c.message, c.name)
	}

	policy := &imagev1.ImagePolicy{ObjectMeta: named("app"), Spec: imagev1.ImagePolicySpec{
		ImageRepositoryRef: imagev1.RepositoryReference{Name: "app"},
		Policy:             imagev1.Ranking{SemVer: &imagev1.SemVerRanking{Range: "1.x"}},
	}}
	create(policy)
	framework.WaitFor(t, tenant, policy, "it chooses 1.2.0", func(p *imagev1.ImagePolicy) bool { return p.Status.LatestImage == image+":1.2.0" })

	peer.push(t, image, "1.10.0")
	require.NoError(t, tenant.Patch(t.Context(), &imagev1.ImageRepository{ObjectMeta: named("app")},
		client.RawPatch(client.Merge.Type(), fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"now"}}}`, imagev1.RequestedAtAnnotation))))
	framework.WaitFor(t, tenant, policy, "it chooses 1.10.0", func(p *imagev1.ImagePolicy) bool { return p.Status.LatestImage == image+":1.10.0" })
}

type dockerRegistry struct {
	host        string
	certificate *registry.Certificate
	tls         *tls.Config
}

func startDockerRegistry(t *testing.T) dockerRegistry {
	program := debian.Program(t, "docker-registry", "docker-registry")
	dir := t.TempDir()
	peer := dockerRegistry{host: framework.FreeAddress(t)}
	var err error
	peer.certificate, err = registry.NewCertificate()
	require.NoError(t, err)
	peer.tls, err = images.TLSConfig(peer.certificate.PEM, nil, nil)
	require.NoError(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	for file, content := range map[string][]byte{
		"tls.crt": peer.certificate.PEM, "tls.key": peer.certificate.KeyPEM, "htpasswd": fmt.Appendf(nil, "%s:%s\n", user, hash),
		"config.yaml": fmt.Appendf(nil, `version: 0.1
storage: {filesystem: {rootdirectory: data}}
http: {addr: %q, tls: {certificate: tls.crt, key: tls.key}}
auth: {htpasswd: {realm: interop, path: htpasswd}}
`, peer.host),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), content, 0o600))
	}

	command := exec.Command(program, "serve", "config.yaml")
	command.Dir = dir
	running, err := process.Start(command, filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(running.Kill)
	ctx, cancel := context.WithTimeout(t.Context(), framework.Patience)
	defer cancel()
	require.NoError(t, running.Await(ctx, func(ctx context.Context) error {
		connection, err := (&tls.Dialer{Config: peer.tls}).DialContext(ctx, "tcp", peer.host)
		if err != nil {
			return err
		}
		return connection.Close()
	}))
	return peer
}

func (r dockerRegistry) push(t *testing.T, image string, tags ...string) {
	repository, err := name.NewRepository(image)
	require.NoError(t, err)
	for _, tag := range tags {
		require.NoError(t, remote.Write(repository.Tag(tag), empty.Image, remote.WithContext(t.Context()),
			remote.WithAuth(&authn.Basic{Username: user, Password: password}), remote.WithTransport(&http.Transport{TLSClientConfig: r.tls})))
	}
}
