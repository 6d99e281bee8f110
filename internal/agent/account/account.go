// Package account gives an agent a service account with the least rights.
package account

import (
	"context"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/poll"
)

// Namespace holds the agents' accounts and tokens. Deleting an account revokes its kubeconfig.
const Namespace = "tender-agents"

// An Account is that of one host.
type Account struct {
	Name string
	// Images and VMs are the jobs that it may do.
	Images, VMs bool
}

// CheckName refuses what cannot be a host's name.
func CheckName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%.80q is not a host's name: use up to 253 lower-case letters, digits, hyphens and dots, as in rack1-a", name)
	}
	return nil
}

func (a Account) clusterRules() (rules []rbacv1.PolicyRule) {
	if a.Images {
		own := []string{a.Name}
		rules = append(rules,
			rbacv1.PolicyRule{APIGroups: []string{eraserv1.GroupName}, Resources: []string{"imagehosts"}, ResourceNames: own, Verbs: []string{"get", "list", "watch", "create", "patch"}},
			rbacv1.PolicyRule{APIGroups: []string{eraserv1.GroupName}, Resources: []string{"imagehosts/status"}, ResourceNames: own, Verbs: []string{"patch"}})
	}
	if a.VMs {
		rules = append(rules,
			// Finalizers are not a subresource, so they take a patch of the whole.
			rbacv1.PolicyRule{APIGroups: []string{socialweb.GroupName}, Resources: []string{"computevms"}, Verbs: []string{"list", "watch", "patch"}},
			rbacv1.PolicyRule{APIGroups: []string{socialweb.GroupName}, Resources: []string{"computevms/status"}, Verbs: []string{"patch"}})
	}
	return rules
}

var exclusionRule = rbacv1.PolicyRule{APIGroups: []string{corev1.GroupName}, Resources: []string{"configmaps"}, Verbs: []string{"list"}}

// Ensure makes the account in the workspace that config points at, or sets its rights to those of
// its jobs. It returns the account's kubeconfig, once kcp honours it.
func (a Account) Ensure(ctx context.Context, config *rest.Config) ([]byte, error) {
	if err := CheckName(a.Name); err != nil {
		return nil, err
	}
	if !a.Images && !a.VMs {
		return nil, errors.New("say what the host may do: pass --images, --vms or both")
	}
	if _, err := connect.Path(config); err != nil {
		return nil, err
	}
	kube, err := connect.Client(config)
	if err != nil {
		return nil, err
	}
	agent := rest.AnonymousClientConfig(config)
	if err := rest.LoadTLSFiles(agent); err != nil {
		return nil, err
	}
	err = poll.Until(ctx, func(ctx context.Context) (awaited string, err error) {
		switch agent.BearerToken, err = a.write(ctx, kube); {
		case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
			return err.Error(), nil
		case err != nil:
			return "", err
		case agent.BearerToken == "":
			return "kcp has not put a token in Secret " + Namespace + "/" + a.Name, nil
		}
		return a.missingRight(ctx, agent)
	})
	if err != nil {
		return nil, fmt.Errorf("making the account of %s: %w", a.Name, err)
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{a.Name: {
			Server: agent.Host, CertificateAuthorityData: agent.CAData, TLSServerName: agent.ServerName, InsecureSkipTLSVerify: agent.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{a.Name: {Token: agent.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{a.Name: {Cluster: a.Name, AuthInfo: a.Name}},
		CurrentContext: a.Name,
	})
}

// write stores every object, and returns the token if kcp has issued it. kcp deletes
// a token whose account it has not seen yet, so a later call may create that anew.
func (a Account) write(ctx context.Context, kube client.Client) (token string, err error) {
	put := func(obj client.Object, edit func()) {
		if err == nil {
			_, err = controllerutil.CreateOrUpdate(ctx, kube, obj, func() error { edit(); return nil })
		}
	}
	asItIs := func() {}
	own := metav1.ObjectMeta{Namespace: Namespace, Name: a.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: a.Name}}
	grant := metav1.ObjectMeta{Name: "tender:agent:" + a.Name}

	put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}, asItIs)
	put(&corev1.ServiceAccount{ObjectMeta: own}, asItIs)
	clusterRole, clusterBinding := &rbacv1.ClusterRole{ObjectMeta: grant}, &rbacv1.ClusterRoleBinding{ObjectMeta: grant}
	put(clusterRole, func() { clusterRole.Rules = a.clusterRules() })
	put(clusterBinding, func() { clusterBinding.RoleRef, clusterBinding.Subjects = roleRef("ClusterRole", grant.Name), subjects })

	grant.Namespace = eraserv1.ExclusionNamespace
	role, binding := &rbacv1.Role{ObjectMeta: grant}, &rbacv1.RoleBinding{ObjectMeta: grant}
	if a.Images {
		put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: grant.Namespace}}, asItIs)
		put(role, func() { role.Rules = []rbacv1.PolicyRule{exclusionRule} })
		put(binding, func() { binding.RoleRef, binding.Subjects = roleRef("Role", grant.Name), subjects })
	} else if err == nil {
		err = errors.Join(client.IgnoreNotFound(kube.Delete(ctx, binding)), client.IgnoreNotFound(kube.Delete(ctx, role)))
	}

	secret := &corev1.Secret{ObjectMeta: own, Type: corev1.SecretTypeServiceAccountToken}
	secret.Annotations = map[string]string{corev1.ServiceAccountNameKey: a.Name}
	put(secret, asItIs)
	return string(secret.Data[corev1.ServiceAccountTokenKey]), err
}

func roleRef(kind, name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}

// missingRight asks as the agent, since kcp learns of new accounts and roles through caches.
func (a Account) missingRight(ctx context.Context, agent *rest.Config) (string, error) {
	kube, err := connect.Client(agent)
	if err != nil {
		return "", err
	}
	var needed []authorizationv1.ResourceAttributes
	if a.Images {
		needed = append(needed,
			authorizationv1.ResourceAttributes{Verb: "list", Group: eraserv1.GroupName, Resource: "imagehosts", Name: a.Name},
			authorizationv1.ResourceAttributes{Verb: "list", Resource: "configmaps", Namespace: eraserv1.ExclusionNamespace})
	}
	if a.VMs {
		needed = append(needed, authorizationv1.ResourceAttributes{Verb: "list", Group: socialweb.GroupName, Resource: "computevms"})
	}
	for _, right := range needed {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
		err := kube.Create(ctx, review)
		if err != nil && !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
			return "", err
		}
		if !review.Status.Allowed {
			return "kcp does not let the account list " + right.Resource + " yet", nil
		}
	}
	return "", nil
}
