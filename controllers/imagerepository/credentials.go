package imagerepository

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
)

// maxPullSecrets bounds the reads of kcp that one scan costs.
const maxPullSecrets = 25

// unusableError is a fault in a tenant's Secret or ServiceAccount, as opposed to one of kcp.
type unusableError struct{ message string }

func (e *unusableError) Error() string { return e.message }

func unusable(format string, args ...any) error { return &unusableError{fmt.Sprintf(format, args...)} }

// keychain reads credentials from one namespace, at the time of their use.
type keychain struct {
	reader    client.Reader
	namespace string
	claimed   func(resource string) bool
}

func (k keychain) credentials(ctx context.Context, spec imagev1.ImageRepositorySpec, image images.Image) (c images.Credentials, err error) {
	if c.Login, err = k.login(ctx, spec, image); err == nil && spec.CertSecretRef != nil {
		c.TLS, err = k.certificates(ctx, spec.CertSecretRef.Name)
	}
	return c, err
}

// login returns the first entry for the image's registry: that of secretRef, then those of the account.
func (k keychain) login(ctx context.Context, spec imagev1.ImageRepositorySpec, image images.Image) (login *authn.AuthConfig, err error) {
	if spec.SecretRef != nil {
		if login, err = k.loginIn(ctx, "spec.secretRef", spec.SecretRef.Name, image); err != nil {
			return nil, err
		}
	}
	if spec.ServiceAccountName != "" {
		account := &corev1.ServiceAccount{}
		if err := k.get(ctx, "spec.serviceAccountName", "ServiceAccount", spec.ServiceAccountName, account); err != nil {
			return nil, err
		}
		if len(account.ImagePullSecrets) > maxPullSecrets {
			return nil, unusable("ServiceAccount %q has more than the limit of %d imagePullSecrets", account.Name, maxPullSecrets)
		}
		field := fmt.Sprintf("imagePullSecrets of ServiceAccount %q", account.Name)
		for _, secret := range account.ImagePullSecrets {
			if login != nil {
				break
			}
			if login, err = k.loginIn(ctx, field, secret.Name, image); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case login == nil && spec.SecretRef != nil:
		return nil, unusable("spec.secretRef: Secret %q has no entry for the registry %s; add one", spec.SecretRef.Name, image.Host())
	case login == nil && wantsCloudIdentity(spec):
		return nil, cloudIdentityRefusal(spec)
	}
	return login, nil
}

func (k keychain) loginIn(ctx context.Context, field, name string, image images.Image) (*authn.AuthConfig, error) {
	secret := &corev1.Secret{}
	if err := k.get(ctx, field, "Secret", name, secret); err != nil {
		return nil, err
	}
	if secret.Type != corev1.SecretTypeDockerConfigJson {
		return nil, unusable("%s: Secret %q has type %q, not %s; make it with `kubectl create secret docker-registry`",
			field, name, secret.Type, corev1.SecretTypeDockerConfigJson)
	}
	login, err := images.FindLogin(secret.Data[corev1.DockerConfigJsonKey], image)
	if err != nil {
		return nil, unusable("%s: Secret %q: %v", field, name, err)
	}
	return login, nil
}

func (k keychain) certificates(ctx context.Context, name string) (*tls.Config, error) {
	const field = "spec.certSecretRef"
	secret := &corev1.Secret{}
	if err := k.get(ctx, field, "Secret", name, secret); err != nil {
		return nil, err
	}
	if secret.Type != corev1.SecretTypeOpaque && secret.Type != corev1.SecretTypeTLS {
		return nil, unusable("%s: Secret %q has type %q, not %s or %s", field, name, secret.Type, corev1.SecretTypeOpaque, corev1.SecretTypeTLS)
	}
	for _, keys := range [][3]string{{"ca.crt", "tls.crt", "tls.key"}, {"caFile", "certFile", "keyFile"}} {
		authority, certificate, key := secret.Data[keys[0]], secret.Data[keys[1]], secret.Data[keys[2]]
		if len(authority)+len(certificate)+len(key) == 0 {
			continue
		}
		config, err := images.TLSConfig(authority, certificate, key)
		if err != nil {
			return nil, unusable("%s: Secret %q: %v", field, name, err)
		}
		return config, nil
	}
	return nil, unusable("%s: Secret %q has none of the keys ca.crt, tls.crt and tls.key", field, name)
}

func (k keychain) get(ctx context.Context, field, kind, name string, into client.Object) error {
	if resource := strings.ToLower(kind) + "s"; !k.claimed(resource) {
		return unusable("%s: this workspace has not accepted the claim on %s; accept it with `tender bind`", field, resource)
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return unusable("%s: %.64q is not the name of a %s", field, name, kind)
	}
	err := k.reader.Get(ctx, client.ObjectKey{Namespace: k.namespace, Name: name}, into)
	switch {
	case apierrors.IsNotFound(err):
		return unusable("%s: there is no %s %q in namespace %q", field, kind, name, k.namespace)
	case apierrors.IsForbidden(err):
		return unusable("%s: the APIBinding's claims do not let %s %q be read", field, kind, name)
	}
	return err
}
