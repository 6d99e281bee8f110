package target

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kcp-tender/tender/internal/text"
)

const (
	maxKubeconfigBytes = 256 << 10
	maxHeaderValue     = 32 << 10
	maxNameInMessage   = 100
)

// Credentials say where a target is, and who the tenant is there.
type Credentials struct {
	// Server is the URL of an API server or of a kcp workspace.
	Server string
	// Token is a bearer token. It takes precedence over Username and Password.
	Token              string
	Username, Password string
	// CertData and KeyData are a client certificate, and CAData the authorities to trust, in PEM.
	CertData, KeyData, CAData []byte
	// ServerName is the name to expect in the server's certificate, if not its host's.
	ServerName string
	// Insecure accepts any certificate from the server.
	Insecure bool
	// Impersonate is a user to act as.
	Impersonate string
}

// String names the server only, so that printing credentials gives nothing away.
func (c Credentials) String() string {
	server, err := c.check()
	if err != nil {
		return "invalid credentials"
	}
	return "credentials for " + server.String()
}

// AsServiceAccount returns credentials that impersonate a service account of the target.
func (c Credentials) AsServiceAccount(namespace, name string) Credentials {
	c.Impersonate = "system:serviceaccount:" + namespace + ":" + name
	return c
}

func (c Credentials) check() (*url.URL, error) {
	server, err := url.Parse(strings.TrimRight(strings.TrimSpace(c.Server), "/"))
	switch {
	// The URL is not repeated: it may hold a password.
	case err != nil || server.Hostname() == "" || server.Scheme != "https" && server.Scheme != "http":
		return nil, errors.New("the server is not a URL: write it like https://cluster.example.com:6443")
	case server.User != nil || server.RawQuery != "" || server.Fragment != "":
		return nil, errors.New("the server's URL has a user, a query or a fragment: remove it, and give credentials beside the URL")
	}
	for _, value := range []string{strings.TrimSpace(c.Token), c.Impersonate} {
		if len(value) > maxHeaderValue || strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("the token and the user to impersonate must each be one line of at most %d bytes", maxHeaderValue)
		}
	}
	return server, nil
}

// digestOf tells credentials apart without keeping them.
func digestOf(c Credentials) digest {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %x", c.Server, c.Token, c.Username, c.Password, c.Impersonate, tlsDigestOf(c)))
}

func tlsDigestOf(c Credentials) digest {
	return sha256.Sum256(fmt.Appendf(nil, "%x %x %x %q %t", c.CertData, c.KeyData, c.CAData, c.ServerName, c.Insecure))
}

// tlsConfig lays the credentials over base.
func (c Credentials) tlsConfig(base *tls.Config) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName, InsecureSkipVerify: c.Insecure}
	switch {
	case len(c.CAData) > 0:
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(c.CAData) {
			return nil, errors.New("the CA data holds no certificate in PEM form: check that it is base64-encoded exactly once")
		}
	case base != nil:
		config.RootCAs, config.ServerName = base.RootCAs, cmp.Or(c.ServerName, base.ServerName)
		config.InsecureSkipVerify = c.Insecure || base.InsecureSkipVerify
	}
	if len(c.CertData) > 0 || len(c.KeyData) > 0 {
		certificate, err := tls.X509KeyPair(c.CertData, c.KeyData)
		if err != nil {
			return nil, fmt.Errorf("the client certificate and key are not a pair in PEM form: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// FromKubeconfig reads the current context of a tenant's kubeconfig, or its only one.
// It refuses whatever would run a command, read a file or use a proxy.
func FromKubeconfig(data []byte) (Credentials, error) {
	if len(data) > maxKubeconfigBytes {
		return Credentials{}, fmt.Errorf("the kubeconfig is larger than the limit of %d KiB: keep one context, with `kubectl config view --minify --flatten`", maxKubeconfigBytes>>10)
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		// The parser's message can quote a token.
		return Credentials{}, errors.New("the kubeconfig cannot be read: check it with `kubectl config view --kubeconfig FILE`")
	}
	name := config.CurrentContext
	if name == "" && len(config.Contexts) == 1 {
		name = slices.Collect(maps.Keys(config.Contexts))[0]
	}
	current := config.Contexts[name]
	if current == nil {
		return Credentials{}, errors.New("the kubeconfig's current-context names none of its contexts: choose one with `kubectl config use-context`")
	}
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	switch {
	case cluster == nil:
		return Credentials{}, fmt.Errorf("the kubeconfig has no cluster %q, which its context names", text.Clean(current.Cluster, maxNameInMessage))
	case user == nil && current.AuthInfo != "":
		return Credentials{}, fmt.Errorf("the kubeconfig has no user %q, which its context names", text.Clean(current.AuthInfo, maxNameInMessage))
	case user == nil:
		user = &clientcmdapi.AuthInfo{}
	}
	if err := checkSelfContained(cluster, user); err != nil {
		return Credentials{}, err
	}
	credentials := Credentials{
		Server: cluster.Server, CAData: cluster.CertificateAuthorityData, ServerName: cluster.TLSServerName, Insecure: cluster.InsecureSkipTLSVerify,
		Token: user.Token, Username: user.Username, Password: user.Password,
		CertData: user.ClientCertificateData, KeyData: user.ClientKeyData, Impersonate: user.Impersonate,
	}
	if _, err := credentials.check(); err != nil {
		return Credentials{}, fmt.Errorf("in the kubeconfig, %w", err)
	}
	return credentials, nil
}

func checkSelfContained(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) error {
	const (
		useToken = "use a service account's token"
		flatten  = "embed the file with `kubectl config view --minify --flatten`"
	)
	for _, field := range []struct {
		name   string
		isSet  bool
		remedy string
	}{
		{"exec", user.Exec != nil, useToken},
		{"auth-provider", user.AuthProvider != nil, useToken},
		{"tokenFile", user.TokenFile != "", "put the token itself in `token`"},
		{"client-certificate", user.ClientCertificate != "", flatten},
		{"client-key", user.ClientKey != "", flatten},
		{"certificate-authority", cluster.CertificateAuthority != "", flatten},
		{"proxy-url", cluster.ProxyURL != "", "name a server that can be reached directly"},
		{"as-uid", user.ImpersonateUID != "", "use `as` alone"},
		{"as-groups", len(user.ImpersonateGroups) > 0, "use `as` alone"},
		{"as-user-extra", len(user.ImpersonateUserExtra) > 0, "use `as` alone"},
	} {
		if field.isSet {
			return fmt.Errorf("the kubeconfig sets %s, which is not allowed: %s", field.name, field.remedy)
		}
	}
	return nil
}
