package images

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Credentials are what a tenant brings to a scan. With the zero value a scan is anonymous.
type Credentials struct {
	Login *authn.AuthConfig
	TLS   *tls.Config
}

// Anonymous reports whether anyone would get the same answer. Even an extra
// authority rules that out: it changes who may answer.
func (c Credentials) Anonymous() bool { return c == Credentials{} }

// redact removes the credentials from text that a registry wrote.
func (c Credentials) redact(text string) string {
	if c.Login == nil {
		return text
	}
	for _, secret := range []string{c.Login.Auth, c.Login.Password, c.Login.IdentityToken, c.Login.RegistryToken} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

// FindLogin returns the entry for an image's registry in a Docker config.json, or nil
// if it has none. Credential helpers that the file names are never run.
func FindLogin(dockerConfig []byte, image Image) (*authn.AuthConfig, error) {
	var file struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	// The decoder's own errors quote the input.
	if json.Unmarshal(dockerConfig, &file) != nil {
		return nil, errors.New(`it is not JSON of the form {"auths": {"HOST": {...}}}`)
	}
	chosen, chosenFit := "", -1
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		host, path, _ := strings.Cut(schemePattern.ReplaceAllString(key, ""), "/")
		if normalHost(host) != image.Host() {
			continue
		}
		// Any entry for the host will do, but one for the image's own path is better.
		fit := 0
		if path = strings.Trim(path, "/"); path == "" || strings.HasPrefix(image.repository.RepositoryStr()+"/", path+"/") {
			fit = 1 + len(path)
		}
		if fit > chosenFit {
			chosen, chosenFit = key, fit
		}
	}
	if chosenFit < 0 {
		return nil, nil
	}
	var login authn.AuthConfig
	err := json.Unmarshal(file.Auths[chosen], &login)
	if err != nil || (login.Username == "" || login.Password == "") && login.IdentityToken == "" && login.RegistryToken == "" {
		return nil, fmt.Errorf(`its entry for %s needs "username" and "password", or "auth" with both in base64`, image.Host())
	}
	return &login, nil
}

// TLSConfig trusts an authority beside the system's, shows a client certificate, or both. All are PEM.
func TLSConfig(authority, certificate, key []byte) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case len(certificate) > 0 && len(key) == 0:
		return nil, errors.New("it has a client certificate without its key")
	case len(certificate) == 0 && len(key) > 0:
		return nil, errors.New("it has a key without its client certificate")
	case len(certificate) > 0:
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("its client certificate is unusable: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if len(authority) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(authority) {
			return nil, errors.New("its authority is not a PEM certificate")
		}
		config.RootCAs = roots
	}
	return config, nil
}
