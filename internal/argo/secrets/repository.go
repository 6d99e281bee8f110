package secrets

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/delivery/source"
)

// Repository is a Git or Helm repository, with what is needed to reach it.
type Repository struct {
	source.Repository
	// Scoped says that its Secret names the scope's project.
	Scoped bool
	// Unsupported names the entries of its Secrets that have no effect.
	Unsupported []string
}

// loginKeys are the entries of which any one means that a Secret brings its own login.
var loginKeys = []string{"username", "password", "bearerToken", "sshPrivateKey", "tlsClientCertData", "githubAppPrivateKey", "gcpServiceAccountKey"}

// Repository returns how to reach an address. Without a Secret for it, that is anonymously.
func (s *Store) Repository(ctx context.Context, scope Scope, address string) (Repository, error) {
	address = strings.TrimSpace(address)
	repository := Repository{Repository: source.Repository{Tenant: scope.Workspace.String(), URL: address}}
	chosen, err := s.secretsFor(ctx, scope, project.NormalizeURL(address))
	if err != nil {
		return Repository{}, err
	}
	for _, secret := range chosen {
		if err := repository.add(secret); err != nil {
			return Repository{}, err
		}
	}
	if len(chosen) > 0 {
		repository.Scoped = chosen[0].Labels[TypeLabel] == TypeRepository && chosen[0].data["project"] != ""
	}

	host, isSSH := hostOf(repository.URL)
	if isSSH {
		repository.Credentials.KnownHosts, err = s.trusted(ctx, scope, KnownHostsConfigMap, "ssh_known_hosts")
	} else {
		repository.Credentials.CA, err = s.trusted(ctx, scope, CertificatesConfigMap, host)
	}
	return repository, err
}

// secretsFor returns the repository's own Secret and, unless that has a login, the template with the longest prefix.
func (s *Store) secretsFor(ctx context.Context, scope Scope, address string) (chosen []object, err error) {
	// best returns the first Secret of the highest rank above zero. A tie goes to the project's own.
	best := func(secretType string, rank func(url string) int) error {
		list, err := s.objects.secrets(ctx, scope, secretType)
		var winner []object
		highest := 0
		for _, secret := range list {
			owner, score := secret.data["project"], 2*rank(project.NormalizeURL(secret.data["url"]))
			if score == 0 || owner != "" && owner != scope.Project {
				continue
			}
			if owner != "" {
				score++
			}
			if score > highest {
				winner, highest = []object{secret}, score
			}
		}
		chosen = append(chosen, winner...)
		return err
	}
	err = best(TypeRepository, func(url string) int {
		if url == address {
			return len(url)
		}
		return 0
	})
	if err != nil || len(chosen) > 0 && hasLogin(chosen[0]) {
		return chosen, err
	}
	err = best(TypeRepositoryCreds, func(prefix string) int {
		// A prefix that ends within a host's name would hand the login to another host.
		if strings.HasPrefix(address, prefix) && authority(prefix) == authority(address) {
			return len(prefix)
		}
		return 0
	})
	return chosen, err
}

func hasLogin(secret object) bool {
	return slices.ContainsFunc(loginKeys, func(key string) bool { return secret.data[key] != "" })
}

func (r *Repository) add(secret object) error {
	flags := map[string]bool{}
	for _, key := range []string{"insecure", "insecureIgnoreHostKey", "enableOCI", "enableLfs"} {
		var err error
		if flags[key], err = secret.flag(key); err != nil {
			return err
		}
	}
	if hasLogin(secret) {
		c := &r.Credentials
		c.Username, c.Password, c.BearerToken = secret.data["username"], secret.data["password"], secret.data["bearerToken"]
		c.SSHKey, c.ClientCert, c.ClientKey = secret.bytes("sshPrivateKey"), secret.bytes("tlsClientCertData"), secret.bytes("tlsClientCertKey")
	}
	r.Credentials.Insecure = r.Credentials.Insecure || flags["insecure"] || flags["insecureIgnoreHostKey"]
	if flags["enableOCI"] && !strings.Contains(r.URL, "://") {
		r.URL = "oci://" + r.URL
	}
	for _, key := range []string{"enableLfs", "gcpServiceAccountKey", "githubAppPrivateKey", "proxy"} {
		if on, isFlag := flags[key]; on || !isFlag && secret.data[key] != "" {
			r.Unsupported = append(r.Unsupported, fmt.Sprintf("%s in the Secret %s", key, secret))
		}
	}
	return nil
}

func (o object) flag(key string) (bool, error) {
	value := strings.TrimSpace(o.data[key])
	on, err := strconv.ParseBool(value)
	if err != nil && value != "" {
		return false, fmt.Errorf("the entry %s of the Secret %s must be true or false", key, o)
	}
	return on, nil
}

func (o object) bytes(key string) []byte {
	if o.data[key] == "" {
		return nil
	}
	return []byte(o.data[key])
}

// authority returns what stands between an address's scheme and its path.
func authority(address string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		address = rest
	}
	address, _, _ = strings.Cut(address, "/")
	return address
}

func hostOf(address string) (host string, isSSH bool) {
	where := authority(address)
	if strings.HasPrefix(strings.ToLower(address), "ssh://") || !strings.Contains(address, "://") && strings.Contains(where, "@") {
		return "", true
	}
	return strings.ToLower((&url.URL{Host: where[strings.LastIndex(where, "@")+1:]}).Hostname()), false
}

// trusted joins one entry of a ConfigMap from all the scope's namespaces.
func (s *Store) trusted(ctx context.Context, scope Scope, name, key string) (joined []byte, err error) {
	list, err := s.objects.configMaps(ctx, scope, name)
	for _, configMap := range list {
		if value := configMap.data[key]; value != "" {
			joined = append(append(joined, value...), '\n')
		}
	}
	return joined, err
}

// SigningKeys returns the armored public keys with which commits are checked. There is at least one.
func (s *Store) SigningKeys(ctx context.Context, scope Scope) (keys []string, err error) {
	if err := s.objects.claimed(scope.Workspace, "configmaps"); err != nil {
		return nil, err
	}
	list, err := s.objects.configMaps(ctx, scope, SigningKeysConfigMap)
	for _, configMap := range list {
		for _, id := range slices.Sorted(maps.Keys(configMap.data)) {
			keys = append(keys, configMap.data[id])
		}
	}
	if err == nil && len(keys) == 0 {
		err = fmt.Errorf("no GnuPG key is known: put the public keys into the ConfigMap %s in the namespace %s", SigningKeysConfigMap, scope.places())
	}
	return keys, err
}

func (s Scope) places() string { return strings.Join(s.Namespaces, " or ") }
