package secrets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/types"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Cluster is a destination, with what is needed to reach it.
type Cluster struct {
	project.Cluster
	Credentials target.Credentials
}

// Listed is a cluster as a generator sees it. Its maps are shared: do not change them.
type Listed struct {
	Name, Server, Project string
	// Labels and Annotations are its Secret's. Both are nil for the workspace itself, if that has no Secret.
	Labels, Annotations map[string]string

	secret object
}

// Listing is the clusters of a scope at one time.
type Listing struct {
	// Clusters are those that have a Secret, whatever their project, and last the workspace itself if it has none.
	Clusters []Listed

	versions map[types.UID]string
}

// Has reports whether any cluster answers to a destination.
func (l Listing) Has(destination argov1.ApplicationDestination) bool {
	return slices.ContainsFunc(l.Clusters, func(c Listed) bool { return c.is(destination) })
}

func (l Listed) is(destination argov1.ApplicationDestination) bool {
	return destination.Name != "" && destination.Name == l.Name || destination.Server != "" && normalizeServer(destination.Server) == l.Server
}

// Clusters lists the clusters in the scope's namespaces. A name in an earlier namespace hides the same in a later one.
func (s *Store) Clusters(ctx context.Context, scope Scope) (Listing, error) {
	if err := s.objects.claimed(scope.Workspace, "secrets"); err != nil {
		return Listing{}, err
	}
	list, err := s.objects.secrets(ctx, scope, TypeCluster)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{versions: map[types.UID]string{}}
	homes, hasOwn := map[string]string{}, false
	for _, secret := range list {
		listing.versions[secret.UID] = secret.ResourceVersion
		server := normalizeServer(secret.data["server"])
		name := cmp.Or(strings.TrimSpace(secret.data["name"]), server)
		if home, taken := homes[name]; taken && home != secret.Namespace {
			continue
		}
		homes[name] = secret.Namespace
		hasOwn = hasOwn || server == argov1.KubernetesInternalAPIServerAddr || name == argov1.KubernetesInClusterName
		listing.Clusters = append(listing.Clusters, Listed{name, server, secret.data["project"], secret.Labels, secret.Annotations, secret})
	}
	if !hasOwn {
		listing.Clusters = append(listing.Clusters, Listed{Name: argov1.KubernetesInClusterName, Server: argov1.KubernetesInternalAPIServerAddr})
	}
	return listing, nil
}

func normalizeServer(server string) string { return strings.TrimRight(strings.TrimSpace(server), "/") }

// Destination returns the cluster that an Application names.
func (s *Store) Destination(ctx context.Context, scope Scope, destination argov1.ApplicationDestination) (Cluster, error) {
	if (destination.Server == "") == (destination.Name == "") {
		return Cluster{}, errors.New("the destination must have a server or a name, and not both")
	}
	listing, err := s.Clusters(ctx, scope)
	if err != nil {
		return Cluster{}, err
	}
	found, err := choose(listing.Clusters, scope, destination)
	if err != nil {
		return Cluster{}, err
	}
	cluster, err := found.read()
	if err != nil || cluster.Server != argov1.KubernetesInternalAPIServerAddr {
		return cluster, err
	}
	// That address means nothing here, so only a token can come from its Secret.
	token := cluster.Credentials.Token
	if token == "" {
		if token, err = s.objects.token(ctx, scope.Workspace); err != nil {
			return Cluster{}, err
		}
	}
	cluster.Credentials = s.own(scope.Workspace.String(), token)
	return cluster, nil
}

// choose prefers the project's own Secret to one that serves all projects.
func choose(clusters []Listed, scope Scope, destination argov1.ApplicationDestination) (Listed, error) {
	wanted := cmp.Or(destination.Name, destination.Server)
	clusters = slices.DeleteFunc(clusters, func(c Listed) bool { return !c.is(destination) })
	if len(clusters) == 0 {
		return Listed{}, fmt.Errorf("the cluster %q is unknown: give it a Secret with the label %s=%s in the namespace %s", wanted, TypeLabel, TypeCluster, scope.places())
	}
	for _, owner := range []string{scope.Project, ""} {
		usable := slices.DeleteFunc(slices.Clone(clusters), func(c Listed) bool { return c.Project != owner })
		if len(usable) == 0 {
			continue
		}
		if i := slices.IndexFunc(usable, func(c Listed) bool { return c.Server != usable[0].Server }); i > 0 {
			return Listed{}, fmt.Errorf("the Secrets %s and %s give the name %q to different servers: rename one", usable[0].secret, usable[i].secret, wanted)
		}
		return usable[0], nil
	}
	return Listed{}, fmt.Errorf("the cluster %q belongs to project %s, so project %s cannot use it", wanted, clusters[0].Project, scope.Project)
}

// clusterConfig is the entry config of a cluster Secret.
type clusterConfig struct {
	Username    string `json:"username"`
	Password    string `json:"password"`
	BearerToken string `json:"bearerToken"`
	TLS         struct {
		Insecure   bool   `json:"insecure"`
		ServerName string `json:"serverName"`
		CertData   []byte `json:"certData"`
		KeyData    []byte `json:"keyData"`
		CAData     []byte `json:"caData"`
	} `json:"tlsClientConfig"`
	Exec  *struct{} `json:"execProviderConfig"`
	AWS   *struct{} `json:"awsAuthConfig"`
	Proxy string    `json:"proxyUrl"`
}

func (l Listed) read() (cluster Cluster, err error) {
	cluster.Cluster = project.Cluster{
		Name: l.Name, Server: l.Server, Project: l.Project,
		Namespaces: strings.FieldsFunc(l.secret.data["namespaces"], func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
	}
	if cluster.ClusterResources, err = l.secret.flag("clusterResources"); err != nil {
		return Cluster{}, err
	}
	var config clusterConfig
	// The decoder's error could quote the Secret.
	if json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(l.secret.data["config"]), "{}")), &config) != nil {
		return Cluster{}, fmt.Errorf("the entry config of the Secret %s must be a JSON object, with its certificates and key in base64", l.secret)
	}
	const instead = "use bearerToken or a client certificate"
	switch {
	case l.Server == "":
		return Cluster{}, fmt.Errorf("the Secret %s needs the entry server", l.secret)
	case config.Exec != nil:
		return Cluster{}, fmt.Errorf("the Secret %s has execProviderConfig, but Tender runs no tenant's command: %s", l.secret, instead)
	case config.AWS != nil:
		return Cluster{}, fmt.Errorf("the Secret %s has awsAuthConfig, but Tender lends no cloud identity: %s", l.secret, instead)
	case config.Proxy != "":
		return Cluster{}, fmt.Errorf("the Secret %s has proxyUrl, but Tender connects to servers directly: remove it", l.secret)
	}
	cluster.Credentials = target.Credentials{
		Server: l.Server, Token: config.BearerToken, Username: config.Username, Password: config.Password,
		CertData: config.TLS.CertData, KeyData: config.TLS.KeyData, CAData: config.TLS.CAData,
		ServerName: config.TLS.ServerName, Insecure: config.TLS.Insecure,
	}
	return cluster, nil
}
