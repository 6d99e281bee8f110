package imagerepository

import (
	"fmt"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/workspace"
)

// sources follows the Secrets and ServiceAccounts that credentials come from, without holding any credential.
type sources struct {
	manager  *workspace.Manager
	secrets  *workspace.Cache[*metav1.PartialObjectMetadata]
	accounts *workspace.Cache[*corev1.ServiceAccount]
}

// watchSources calls wake for each repository whose credentials may have changed.
func watchSources(m *workspace.Manager, repositories *workspace.Cache[*imagev1.ImageRepository], wake func(workspace.Request)) *sources {
	s := &sources{
		manager:  m,
		secrets:  workspace.WatchMetadata(m, &corev1.Secret{}, "secrets", meta.RESTScopeNamespace),
		accounts: workspace.Watch(m, &corev1.ServiceAccount{}, "serviceaccounts", meta.RESTScopeNamespace),
	}
	bySecret := repositories.AddIndex(func(r *imagev1.ImageRepository) []string { return qualified(r, ownSecrets(r.Spec)...) })
	byAccount := repositories.AddIndex(func(r *imagev1.ImageRepository) []string { return qualified(r, r.Spec.ServiceAccountName) })
	accountsBySecret := s.accounts.AddIndex(func(a *corev1.ServiceAccount) []string { return qualified(a, pullSecrets(a)...) })

	wakeAll := func(found []*imagev1.ImageRepository) {
		for _, repository := range found {
			wake(workspace.RequestFor(repository))
		}
	}
	accountChanged := func(account *corev1.ServiceAccount) {
		wakeAll(byAccount.Find(logicalcluster.From(account), account.Namespace+"/"+account.Name))
	}
	s.accounts.OnChange(func(before, after *corev1.ServiceAccount) { accountChanged(workspace.Either(before, after)) })
	s.secrets.OnChange(func(before, after *metav1.PartialObjectMetadata) {
		secret := workspace.Either(before, after)
		cluster, key := logicalcluster.From(secret), secret.Namespace+"/"+secret.Name
		wakeAll(bySecret.Find(cluster, key))
		for _, account := range accountsBySecret.Find(cluster, key) {
			accountChanged(account)
		}
	})
	m.OnClaimsChange(func(cluster logicalcluster.Name) { wakeAll(repositories.List(cluster)) })
	return s
}

// version changes whenever a repository's credentials may have. It is empty if the repository names none.
func (s *sources) version(repository *imagev1.ImageRepository) string {
	req, spec := workspace.RequestFor(repository), repository.Spec
	var version strings.Builder
	secrets := ownSecrets(spec)
	if req.Name = spec.ServiceAccountName; req.Name != "" {
		account, found := s.accounts.Get(req)
		fmt.Fprintln(&version, req.Name, found, s.claimed(req.Cluster, "serviceaccounts"))
		if found {
			secrets = append(secrets, pullSecrets(account)...)
		}
	}
	for _, req.Name = range secrets {
		fmt.Fprintln(&version, req.Name, s.claimed(req.Cluster, "secrets"))
		if secret, found := s.secrets.Get(req); found {
			fmt.Fprintln(&version, secret.ResourceVersion)
		}
	}
	return version.String()
}

func (s *sources) claimed(cluster logicalcluster.Name, resource string) bool {
	return s.manager.Claimed(cluster, corev1.Resource(resource))
}

func (s *sources) keychain(req workspace.Request) (keychain, error) {
	c, err := s.manager.Client(req.Cluster)
	return keychain{c, req.Namespace, func(resource string) bool { return s.claimed(req.Cluster, resource) }}, err
}

func ownSecrets(spec imagev1.ImageRepositorySpec) (names []string) {
	for _, reference := range []*imagev1.LocalReference{spec.SecretRef, spec.CertSecretRef} {
		if reference != nil {
			names = append(names, reference.Name)
		}
	}
	return names
}

// pullSecrets stops one past the limit, which is enough to notice an account that crosses it.
func pullSecrets(account *corev1.ServiceAccount) (names []string) {
	for _, reference := range account.ImagePullSecrets[:min(len(account.ImagePullSecrets), maxPullSecrets+1)] {
		names = append(names, reference.Name)
	}
	return names
}

func qualified(holder metav1.Object, names ...string) (keys []string) {
	for _, name := range names {
		if name != "" {
			keys = append(keys, holder.GetNamespace()+"/"+name)
		}
	}
	return keys
}
