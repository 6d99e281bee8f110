package fleethub

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/fleet/manifest"
	"github.com/kcp-tender/tender/internal/workspace"
)

const (
	// defaultGitSecret is used by the GitRepos of its namespace that name no Secret.
	defaultGitSecret = "gitcredential"
	knownHostsKey    = "known_hosts"
	byPathKey        = "secrets-path.yaml"
)

func secretsOf(repo *fleetv1.GitRepo) []string {
	return []string{cmp.Or(repo.Spec.ClientSecretName, defaultGitSecret), repo.Spec.HelmSecretName, repo.Spec.HelmSecretNameForPaths}
}

// CredentialsVersion changes whenever a GitRepo's Secrets do.
func (h *Hub) CredentialsVersion(repo *fleetv1.GitRepo) (version string) {
	for _, name := range secretsOf(repo) {
		version += h.Secrets.Version(Beside(repo, name)) + ","
	}
	return version
}

// OnCredentialsChange has handler called for each GitRepo whose Secrets may have changed. It must not block.
func (h *Hub) OnCredentialsChange(handler func(*fleetv1.GitRepo)) {
	onSecretChange(h, h.GitRepos, h.reposOfSecret, handler)
}

func onSecretChange[T client.Object](h *Hub, kind Kind[T], users Referrers[T], handler func(T)) {
	each := func(objects []T) {
		for _, obj := range objects {
			handler(obj)
		}
	}
	h.Secrets.OnChange(func(secret workspace.Request) { each(users.Find(secret)) })
	h.Manager.OnClaimsChange(func(cluster logicalcluster.Name) { each(kind.List(cluster)) })
}

// Repository returns a GitRepo's address with its credentials.
func (h *Hub) Repository(ctx context.Context, repo *fleetv1.GitRepo) (source.Repository, error) {
	const field = "spec.clientSecretName"
	repository := source.Repository{Tenant: logicalcluster.From(repo).String(), URL: repo.Spec.Repo}
	name := Beside(repo, cmp.Or(repo.Spec.ClientSecretName, defaultGitSecret))
	if repo.Spec.ClientSecretName != "" || h.Secrets.Version(name) != "" {
		secret, err := h.Secrets.Get(ctx, field, name)
		if err != nil {
			return repository, err
		}
		if repository.Credentials, err = gitCredentials(secret.Data); err != nil {
			return repository, unusable("%s: Secret %q %w", field, name.Name, err)
		}
	}
	repository.Credentials.CA, repository.Credentials.Insecure = repo.Spec.CABundle, repo.Spec.InsecureSkipTLSVerify
	if len(repository.Credentials.SSHKey) > 0 {
		// The field is about TLS, and must not turn off the check of a host key.
		repository.Credentials.Insecure = false
	}
	return repository, nil
}

func login(data map[string][]byte) source.Credentials {
	return source.Credentials{
		Username: string(data[corev1.BasicAuthUsernameKey]), Password: string(data[corev1.BasicAuthPasswordKey]),
		SSHKey: data[corev1.SSHAuthPrivateKey], KnownHosts: data[knownHostsKey],
	}
}

func gitCredentials(data map[string][]byte) (source.Credentials, error) {
	credentials := login(data)
	switch {
	case credentials.Username != "" || credentials.Password != "" || len(credentials.SSHKey) > 0:
		return credentials, nil
	case len(data["github_app_id"]) > 0:
		return credentials, errors.New("is for a GitHub App, which is not supported; use an access token as the password")
	}
	return credentials, errors.New("needs username and password, or ssh-privatekey and known_hosts")
}

// Builder returns what fetches and renders the charts of the bundle in a directory of a GitRepo.
func (h *Hub) Builder(ctx context.Context, repo *fleetv1.GitRepo, dir string) (manifest.Builder, error) {
	credentials, err := h.chartCredentials(ctx, repo, dir)
	builder := h.AnonymousBuilder(repo)
	builder.Credentials = func(url string) source.Credentials {
		chosen := credentials(url)
		if len(chosen.CA) == 0 {
			chosen.CA = repo.Spec.CABundle
		}
		return chosen
	}
	return builder, err
}

// AnonymousBuilder is a Builder for an object's workspace that has no credentials.
func (h *Hub) AnonymousBuilder(obj client.Object) manifest.Builder {
	return manifest.Builder{Renderer: h.Engine.Renderer, Sources: h.Engine.Sources, Tenant: logicalcluster.From(obj).String()}
}

func (h *Hub) chartCredentials(ctx context.Context, repo *fleetv1.GitRepo, dir string) (func(url string) source.Credentials, error) {
	var (
		credentials source.Credentials
		allowed     *regexp.Regexp
		err         error
	)
	if pattern := repo.Spec.HelmRepoURLRegex; pattern != "" {
		if allowed, err = atStart(pattern); err != nil {
			return nil, unusable("spec.helmRepoURLRegex: %w", err)
		}
	}
	switch {
	case repo.Spec.HelmSecretNameForPaths != "":
		const field = "spec.helmSecretNameForPaths"
		secret, err := h.Secrets.Get(ctx, field, Beside(repo, repo.Spec.HelmSecretNameForPaths))
		if err != nil {
			return nil, err
		}
		if credentials, err = credentialsForPath(secret.Data[byPathKey], dir); err != nil {
			return nil, unusable("%s: Secret %q %w", field, secret.Name, err)
		}
	case repo.Spec.HelmSecretName != "" && allowed != nil:
		secret, err := h.Secrets.Get(ctx, "spec.helmSecretName", Beside(repo, repo.Spec.HelmSecretName))
		if err != nil {
			return nil, err
		}
		credentials = login(secret.Data)
		credentials.CA = secret.Data["cacerts"]
		credentials.Insecure, _ = strconv.ParseBool(string(secret.Data["insecureSkipVerify"])) // Anything else is false.
	}
	return func(url string) source.Credentials {
		if allowed != nil && !allowed.MatchString(url) {
			return source.Credentials{}
		}
		return credentials
	}, nil
}

// atStart anchors a pattern, which would otherwise match an address that merely mentions the trusted one.
func atStart(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?:" + pattern + ")")
}

// credentialsForPath returns the entry for a directory itself, or else the first whose glob matches it.
func credentialsForPath(file []byte, dir string) (source.Credentials, error) {
	var entries map[string]struct {
		Username           string `json:"username"`
		Password           string `json:"password"`
		CABundle           []byte `json:"caBundle"`
		SSHPrivateKey      []byte `json:"sshPrivateKey"`
		SSHKnownHosts      []byte `json:"sshKnownHosts"`
		InsecureSkipVerify bool   `json:"insecureSkipVerify"`
	}
	// The decoder's own errors quote the input.
	if len(file) == 0 || yaml.Unmarshal(file, &entries) != nil {
		return source.Credentials{}, errors.New("needs the key " + byPathKey + ", with YAML of the form PATH: {username: NAME, password: TEXT}")
	}
	rooted := func(name string) string { return path.Join("/", name) }
	patterns := slices.Sorted(maps.Keys(entries))
	at := slices.IndexFunc(patterns, func(pattern string) bool { return rooted(pattern) == rooted(dir) })
	if at < 0 {
		at = slices.IndexFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(rooted(pattern), rooted(dir)) // A malformed glob matches nothing.
			return matches
		})
	}
	if at < 0 {
		return source.Credentials{}, nil
	}
	entry := entries[patterns[at]]
	return source.Credentials{
		Username: entry.Username, Password: entry.Password, CA: entry.CABundle,
		SSHKey: entry.SSHPrivateKey, KnownHosts: entry.SSHKnownHosts, Insecure: entry.InsecureSkipVerify,
	}, nil
}
