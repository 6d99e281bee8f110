// Package secrets reads the Secrets and ConfigMaps in which Argo CD keeps
// credentials and trust, for the repositories and clusters of each workspace.
//
// An error is the tenant's to mend and fit for a condition, unless it is ErrUnavailable.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/deployer"
	"github.com/kcp-tender/tender/internal/workspace"
)

// TypeLabel marks a Secret as Argo CD's, with one of the types as its value.
const TypeLabel = "argocd.argoproj.io/secret-type"

// The types of Secret.
const (
	TypeRepository      = "repository"
	TypeRepositoryCreds = "repo-creds"
	TypeCluster         = "cluster"
)

// The ConfigMaps that say whom to trust.
const (
	KnownHostsConfigMap   = "argocd-ssh-known-hosts-cm"
	CertificatesConfigMap = "argocd-tls-certs-cm"
	SigningKeysConfigMap  = "argocd-gpg-keys-cm"
)

// maxSecrets is how many Secrets of one type a namespace may have.
const maxSecrets = 1000

// ErrUnavailable means that kcp did not answer, or that something changed while it was read. Try again.
var ErrUnavailable = errors.New("cannot read the workspace's Secrets and ConfigMaps just now")

// Scope is what an Application or ApplicationSet may use.
type Scope struct {
	Workspace logicalcluster.Name
	// Namespaces are searched in order.
	Namespaces []string
	// Project may use the Secrets that name it, beside those that name none.
	Project string
}

// ScopeOf returns the scope of an Application in a project.
func ScopeOf(cluster logicalcluster.Name, p *project.Project) Scope {
	return Scope{cluster, p.Namespaces, p.Name}
}

// Store answers from memory, and asks kcp once for each version of an object that it is asked about.
type Store struct {
	objects objects
	own     func(tenant, token string) target.Credentials
	watched *watched
}

// objects are the Secrets and ConfigMaps of all workspaces.
type objects interface {
	// secrets returns those of a type, by the order of the scope's namespaces and then by name.
	secrets(ctx context.Context, scope Scope, secretType string) ([]object, error)
	// configMaps returns the one of this name from each namespace that has it.
	configMaps(ctx context.Context, scope Scope, name string) ([]object, error)
	token(ctx context.Context, cluster logicalcluster.Name) (string, error)
	// claimed fails if the workspace hides a resource from us.
	claimed(cluster logicalcluster.Name, resource string) error
}

// object is a Secret or a ConfigMap. It is shared, and never changed.
type object struct {
	*metav1.ObjectMeta
	data map[string]string
}

func (o object) String() string { return o.Namespace + "/" + o.Name }

// Watch declares the caches, which hold metadata only.
func Watch(m *workspace.Manager, targets *target.Targets) *Store {
	w := &watched{
		manager:        m,
		secretCache:    workspace.WatchMetadata(m, &corev1.Secret{}, "secrets", meta.RESTScopeNamespace),
		configMapCache: workspace.WatchMetadata(m, &corev1.ConfigMap{}, "configmaps", meta.RESTScopeNamespace),
	}
	w.secretsByType = w.secretCache.AddIndex(func(secret *metadata) []string {
		if secretType := secret.Labels[TypeLabel]; secretType != "" {
			return []string{secret.Namespace + "/" + secretType}
		}
		return nil
	})
	w.secretData, w.configMapData = newMemory(w.secretCache), newMemory(w.configMapCache)
	return &Store{objects: w, own: targets.Own, watched: w}
}

// OnChange has handler called when an answer for a workspace may have changed. It must not block.
func (s *Store) OnChange(handler func(logicalcluster.Name)) {
	when := func(matters func(*metadata) bool) func(before, after *metadata) {
		return func(before, after *metadata) {
			if before != nil && matters(before) || after != nil && matters(after) {
				handler(logicalcluster.From(workspace.Either(before, after)))
			}
		}
	}
	s.watched.secretCache.OnChange(when(func(secret *metadata) bool { return secret.Labels[TypeLabel] != "" || deployer.IsToken(secret) }))
	s.watched.configMapCache.OnChange(when(func(configMap *metadata) bool {
		return slices.Contains([]string{KnownHostsConfigMap, CertificatesConfigMap, SigningKeysConfigMap}, configMap.Name)
	}))
	s.watched.manager.OnClaimsChange(handler)
}

// ConfirmClusters asks kcp whether the cluster Secrets are still those that a listing was made from. Call it before
// acting on a cluster's absence: while a claim is being given or taken, Secrets that exist look deleted.
func (s *Store) ConfirmClusters(ctx context.Context, scope Scope, listing Listing) error {
	c, err := s.watched.manager.Client(scope.Workspace)
	if err != nil {
		return unavailable(err)
	}
	// Once before the lists for a claim that is being given, and once after for one that is being taken.
	if err := secretsVisible(ctx, c); err != nil {
		return err
	}
	for _, namespace := range scope.Namespaces {
		var live corev1.SecretList
		if err := c.List(ctx, &live, client.InNamespace(namespace), client.MatchingLabels{TypeLabel: TypeCluster}); err != nil {
			return unavailable(err)
		}
		for _, secret := range live.Items {
			if listing.versions[secret.UID] != secret.ResourceVersion {
				return unavailable(fmt.Errorf("the Secret %s/%s has just changed", namespace, secret.Name))
			}
		}
	}
	return secretsVisible(ctx, c)
}

func secretsVisible(ctx context.Context, c client.Reader) error {
	var bindings apisv1alpha1.APIBindingList
	if err := c.List(ctx, &bindings); err != nil {
		return unavailable(err)
	}
	isSecrets := func(claim apisv1alpha1.PermissionClaim) bool { return claim.Group == "" && claim.Resource == "secrets" }
	for _, binding := range bindings.Items {
		if slices.ContainsFunc(binding.Status.AppliedPermissionClaims, isSecrets) &&
			slices.ContainsFunc(binding.Spec.PermissionClaims, func(claim apisv1alpha1.AcceptablePermissionClaim) bool {
				return claim.State == apisv1alpha1.ClaimAccepted && isSecrets(claim.PermissionClaim)
			}) {
			return nil
		}
	}
	return unavailable(errors.New("kcp has not applied the claim on secrets"))
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
