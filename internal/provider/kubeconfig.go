package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/poll"
)

// tokenSecret holds the controller's token. Deleting it revokes every kubeconfig made from it.
const tokenSecret = installation.ServiceAccount + "-token"

// Controller is how the controller's service account reaches the provider workspace.
type Controller struct {
	kubeconfig clientcmdapi.Config
}

// Config returns the account's client configuration.
func (c *Controller) Config() (*rest.Config, error) {
	cfg, err := clientcmd.NewDefaultClientConfig(c.kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	cfg.QPS = -1
	return cfg, nil
}

// WriteKubeconfig writes the account's kubeconfig to a file that only its owner may read.
func (c *Controller) WriteKubeconfig(path string) error {
	if err := CheckKubeconfigPath(path); err != nil {
		return err
	}
	data, err := clientcmd.Write(c.kubeconfig)
	if err != nil {
		return err
	}
	return writePrivate(path, data)
}

// CheckKubeconfigPath refuses a path at which WriteKubeconfig would fail, or would
// destroy anything but a kubeconfig that it wrote. It lets the empty path pass.
func CheckKubeconfigPath(path string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		_, err = os.Stat(filepath.Dir(path))
		return err
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file: name another", path)
	case info.Size() == 0:
		return nil
	}
	existing, err := clientcmd.LoadFromFile(path)
	if err != nil || len(existing.AuthInfos) != 1 || existing.AuthInfos[installation.ServiceAccount] == nil {
		return fmt.Errorf("%s holds something other than the controller's kubeconfig: name another file, or remove it", path)
	}
	return nil
}

// writePrivate replaces the file at path in one step, with one of mode 0600.
func writePrivate(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	if err := writeAndClose(file, data); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return os.Rename(file.Name(), path)
}

func writeAndClose(file *os.File, data []byte) error {
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Sync()
}

// controller returns the account's credentials, once kcp lets it serve each of exports.
func (w *workspace) controller(ctx context.Context, exports []string) (*Controller, error) {
	token, err := w.controllerToken(ctx)
	if err != nil {
		return nil, err
	}
	cfg := rest.AnonymousClientConfig(w.cfg)
	if err := rest.LoadTLSFiles(cfg); err != nil {
		return nil, err
	}
	const name = installation.ServiceAccount
	controller := &Controller{kubeconfig: clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: cfg.Host, CertificateAuthorityData: cfg.CAData, TLSServerName: cfg.ServerName, InsecureSkipTLSVerify: cfg.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: installation.Namespace}},
		CurrentContext: name,
	}}
	cfg.BearerToken = token
	return controller, awaitRights(ctx, cfg, exports)
}

func (w *workspace) controllerToken(ctx context.Context) (token string, err error) {
	blank := &corev1.Secret{ObjectMeta: namedIn(installation.Namespace, tokenSecret), Type: corev1.SecretTypeServiceAccountToken}
	blank.Annotations = map[string]string{corev1.ServiceAccountNameKey: installation.ServiceAccount}
	// kcp deletes a token whose account it has not seen yet, or has seen replaced; so each look may create it anew.
	err = poll.Until(ctx, func(ctx context.Context) (string, error) {
		secret, err := ensure(ctx, w, blank, func(*corev1.Secret) error { return nil })
		if token = string(secret.Data[corev1.ServiceAccountTokenKey]); token == "" {
			return "kcp has not put a token in Secret " + installation.Namespace + "/" + tokenSecret, err
		}
		return "", err
	})
	return token, err
}

// awaitRights waits for kcp's authenticator and authorizer, which learn of new accounts and roles through caches.
func awaitRights(ctx context.Context, account *rest.Config, exports []string) error {
	c, err := connect.Client(account)
	if err != nil {
		return err
	}
	needed := []authorizationv1.ResourceAttributes{
		{Verb: "get", Resource: "secrets", Namespace: installation.Namespace, Name: installation.AttestationSecret},
	}
	for _, export := range exports {
		needed = append(needed, authorizationv1.ResourceAttributes{Verb: "watch", Group: apisGroup, Resource: "apiexports", Subresource: "content", Name: export})
	}
	return poll.Until(ctx, func(ctx context.Context) (string, error) {
		for _, right := range needed {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
			switch err := c.Create(ctx, review); {
			case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
				return "kcp does not accept the controller's token (a front proxy needs the shards' --service-account-key-file)", nil
			case err != nil:
				return "", fmt.Errorf("trying the controller's token: %w", err)
			case !review.Status.Allowed:
				return fmt.Sprintf("kcp does not let the controller %s %s %s yet", right.Verb, right.Resource, right.Name), nil
			}
		}
		return "", nil
	})
}
