// Package deployer is the service account with which a tenant lets Tender deploy into a workspace.
//
// The convention is one Secret: the key "token" of tender-deployer/deployer-token. Ensure fills it with
// the token of an account that has every right there. A tenant may put a narrower account's there instead.
package deployer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/poll"
)

// The names of the account's objects.
const (
	Namespace      = "tender-deployer"
	ServiceAccount = "deployer"
	// Secret holds the token. Deleting it revokes the token.
	Secret = "deployer-token"
	// Binding is the ClusterRoleBinding that gives the account Role.
	Binding = "tender-deployer"
	Role    = "cluster-admin"
)

// ErrMissing says that a workspace has no deployer token.
var ErrMissing = errors.New("this workspace has no token to deploy into itself with: run `tender bind --deployer PROVIDER:argoproj.io` and accept the claim on Secrets, " +
	"or put a service account's token in Secret " + Namespace + "/" + Secret)

// IsToken reports whether a Secret is the one that holds the token.
func IsToken(secret metav1.Object) bool {
	return secret.GetNamespace() == Namespace && secret.GetName() == Secret
}

// Token reads the workspace's token, or returns ErrMissing.
func Token(ctx context.Context, c client.Reader) (string, error) {
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: Secret}, &secret); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading Secret %s/%s: %w", Namespace, Secret, err)
	}
	token := strings.TrimSpace(string(secret.Data[corev1.ServiceAccountTokenKey]))
	if token == "" {
		return "", ErrMissing
	}
	return token, nil
}

// Ensure returns the workspace's token. If there is none, it first sets up the account with every right in that workspace.
// An account that has a token is left as it is, so rights that the tenant took away stay away.
func Ensure(ctx context.Context, c client.Client) (string, error) {
	token, err := Token(ctx, c)
	if !errors.Is(err, ErrMissing) {
		return token, err
	}
	// The rights come before the token, so a run that was cut short is completed by the next.
	for _, obj := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: ServiceAccount}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: Binding},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: Role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: ServiceAccount}},
		},
	} {
		if err := client.IgnoreAlreadyExists(c.Create(ctx, obj)); err != nil {
			return "", fmt.Errorf("setting up the deployer account, which takes every right in the workspace: %w", err)
		}
	}
	// kcp deletes a token whose account it has not seen yet, so each look may create it anew.
	err = poll.Until(ctx, func(ctx context.Context) (string, error) {
		if token, err = Token(ctx, c); !errors.Is(err, ErrMissing) {
			return "", err
		}
		return "kcp has not put a token in Secret " + Namespace + "/" + Secret, client.IgnoreAlreadyExists(c.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: Secret, Annotations: map[string]string{corev1.ServiceAccountNameKey: ServiceAccount}},
			Type:       corev1.SecretTypeServiceAccountToken,
		}))
	})
	return token, err
}

// AwaitRights waits until the workspace of cfg accepts the token of a new account, and grants it every right.
// kcp learns of both through caches.
func AwaitRights(ctx context.Context, cfg *rest.Config, token string) error {
	account := rest.AnonymousClientConfig(cfg)
	account.BearerToken = token
	c, err := connect.Client(account)
	if err != nil {
		return err
	}
	return poll.Until(ctx, func(ctx context.Context) (string, error) {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"},
		}}
		switch err := c.Create(ctx, review); {
		case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
			return "kcp does not accept the deployer's token (a front proxy needs the shards' --service-account-key-file)", nil
		case err != nil:
			return "", fmt.Errorf("trying the deployer's token: %w", err)
		case !review.Status.Allowed:
			return "kcp does not grant the deployer its rights: look at ClusterRoleBinding " + Binding, nil
		}
		return "", nil
	})
}

// Kubeconfig returns a self-contained kubeconfig with the server and CA of cfg, and no credentials but the token.
func Kubeconfig(cfg *rest.Config, token string) ([]byte, error) {
	cfg = rest.AnonymousClientConfig(cfg)
	if err := rest.LoadTLSFiles(cfg); err != nil {
		return nil, err
	}
	const name = ServiceAccount
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: cfg.Host, CertificateAuthorityData: cfg.CAData, TLSServerName: cfg.ServerName, InsecureSkipTLSVerify: cfg.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
