package images

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/registry"
)

func image(t testing.TB, text string) Image {
	t.Helper()
	parsed, err := ParseImage(text)
	require.NoError(t, err)
	return parsed
}

func TestCanonicalNames(t *testing.T) {
	for text, want := range map[string]string{
		"alpine":             "index.docker.io/library/alpine",
		"docker.io/team/app": "index.docker.io/team/app",
		"host:5005/team/app": "host:5005/team/app",
		"[::1]:5000/a__b/c":  "[::1]:5000/a__b/c",
	} {
		require.Equal(t, want, image(t, text).String())
	}
	require.Equal(t, "ghcr.io", image(t, "GHCR.io.:443/app").Host())
}

func TestBadNames(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "empty",
		"https://host/app":         `scheme "https://"`,
		"oci://me:hunter2@h.io/a":  `scheme "oci://"`,
		"me:hunter2@host.io/app":   `"@"`,
		"host.io/app@sha256:abc":   `"@"`,
		"host:5005/app:v1":         `tag ":v1"`,
		"alpine:":                  `tag ":"`,
		"host.io/App":              "can only contain",
		"host.io/a?b":              "can only contain",
		"host.io/../token":         "must start and end",
		"host.io/a//b":             "must start and end",
		"ho st.io/app":             "valid RFC 3986",
		":5000/app":                "no host",
		strings.Repeat("a/b", 200): "limit of 512 bytes",
	} {
		_, err := ParseImage(text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestFindLogin(t *testing.T) {
	const config = `{"credsStore": "evil", "auths": {
		"https://index.docker.io/v1/": {"auth": "aHViOnNlY3JldA=="},
		"host.io": {"username": "plain", "password": "p"},
		"host.io:5000": {"username": "port", "password": "p"},
		"host.io/team": {"username": "team", "password": "p"},
		"empty.io": {},
		"broken.io": {"auth": "hunter2!"}}}`
	for name, user := range map[string]string{
		"alpine": "hub", "docker.io/team/app": "hub", "registry-1.docker.io/team/app": "hub",
		"host.io/app": "plain", "host.io/teamster/app": "plain", "host.io/team/app": "team", "host.io:5000/app": "port",
	} {
		login, err := FindLogin([]byte(config), image(t, name))
		require.NoError(t, err)
		require.Equal(t, user, login.Username, name)
	}
	for _, name := range []string{"host.io:5001/app", "sub.host.io/app", "host.io.evil/app"} {
		login, err := FindLogin([]byte(config), image(t, name))
		require.NoError(t, err)
		require.Nil(t, login, name)
	}
	for name, config := range map[string]string{"empty.io/a": config, "broken.io/a": config, "host.io/a": "hunter2"} {
		_, err := FindLogin([]byte(config), image(t, name))
		require.Error(t, err, name)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTLSConfig(t *testing.T) {
	one, err := registry.NewCertificate()
	require.NoError(t, err)
	other, err := registry.NewCertificate()
	require.NoError(t, err)
	for want, parts := range map[string][3][]byte{
		"without its key":                {nil, one.PEM, nil},
		"without its client certificate": {nil, nil, one.KeyPEM},
		"does not match":                 {nil, one.PEM, other.KeyPEM},
		"not a PEM certificate":          {[]byte("text"), nil, nil},
	} {
		_, err := TLSConfig(parts[0], parts[1], parts[2])
		require.ErrorContains(t, err, want)
	}
	config, err := TLSConfig(one.PEM, nil, nil)
	require.NoError(t, err)
	require.False(t, Credentials{TLS: config}.Anonymous())
	require.False(t, Credentials{Login: &authn.AuthConfig{}}.Anonymous())
}
