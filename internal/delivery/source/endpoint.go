package source

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// scpPattern is user@host:path. Git would do without the user, but then reads like a scheme or a drive.
var scpPattern = regexp.MustCompile(`^([^@/:]+)@(\[[0-9A-Fa-f:.]+\]|[^@/:\[\]]+):(.+)$`)

// endpoint is a Repository that has been read and checked.
type endpoint struct {
	// url has no user. The path of an scp-style address need not start with a slash.
	url         url.URL
	credentials Credentials
	key         key
}

func gitEndpoint(r Repository) (endpoint, error) {
	e, err := parseEndpoint(r, "https://host/path, ssh://user@host/path or user@host:path", "https", "http", "ssh")
	if err != nil {
		return e, err
	}
	return e, e.checkGit()
}

func (e endpoint) checkGit() error {
	switch {
	case e.url.RawQuery != "":
		return fail(ErrInvalid, "the URL of a Git repository takes no query")
	case e.url.Scheme == "ssh" && (e.url.Path == "" || e.url.Path[0] == '-'):
		return fail(ErrInvalid, "the URL needs a path, and one that does not start with a dash")
	}
	return nil
}

func chartEndpoint(r Repository) (endpoint, error) {
	return parseEndpoint(r, "https://host/path or oci://host/path", "https", "http", "oci")
}

// parseEndpoint never repeats a URL that it cannot read, since that may hold a password.
func parseEndpoint(r Repository, forms string, schemes ...string) (endpoint, error) {
	raw := strings.TrimSpace(r.URL)
	if len(raw) > maxURLBytes {
		return endpoint{}, fail(ErrInvalid, "the URL is longer than the limit of %d bytes", maxURLBytes)
	}
	u, err := url.Parse(raw)
	if scp := scpPattern.FindStringSubmatch(raw); scp != nil {
		u, err = &url.URL{Scheme: "ssh", User: url.User(scp[1]), Host: scp[2], Path: scp[3]}, nil
	}
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" || strings.ContainsFunc(u.Host+u.Path, unicode.IsControl) {
		return endpoint{}, fail(ErrInvalid, "the URL is not of the form %s", forms)
	}

	c := r.Credentials
	// A Secret made from a file often ends with a line break.
	c.Username, c.Password = strings.TrimRight(c.Username, "\r\n"), strings.TrimRight(c.Password, "\r\n")
	c.BearerToken = strings.TrimSpace(c.BearerToken)
	if u.Scheme == "ssh" {
		c.Username = cmp.Or(u.User.Username(), c.Username, "git")
	} else if u.User != nil && c.Password == "" {
		c.Username = u.User.Username()
		c.Password, _ = u.User.Password()
	}
	u.User, u.Fragment, u.RawFragment, u.Host = nil, "", "", strings.ToLower(u.Host)
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	return endpoint{*u, c, key{tenant: r.Tenant}.with(
		u.Scheme, u.Host, u.Path, u.RawPath, u.RawQuery,
		c.Username, c.Password, c.BearerToken, string(c.SSHKey), string(c.KnownHosts),
		string(c.CA), string(c.ClientCert), string(c.ClientKey), strconv.FormatBool(c.Insecure),
	)}, nil
}

// String leaves out the user and the query, either of which can be a token.
func (e endpoint) String() string {
	if e.url.Path != "" && e.url.Path[0] != '/' {
		return e.url.Host + ":" + e.url.Path
	}
	return e.url.Scheme + "://" + e.url.Host + e.url.Path
}

// credentialsFor returns the credentials that may go to an address which e's server named.
// Another server gets only those that say whom to trust.
func (e endpoint) credentialsFor(other *url.URL) Credentials {
	if origin(other) == origin(&e.url) {
		return e.credentials
	}
	return Credentials{CA: e.credentials.CA, KnownHosts: e.credentials.KnownHosts, Insecure: e.credentials.Insecure}
}

func origin(u *url.URL) string {
	usualPort := map[string]string{"https": "443", "http": "80", "ssh": "22"}[u.Scheme]
	return u.Scheme + " " + strings.ToLower(u.Hostname()) + " " + cmp.Or(u.Port(), usualPort)
}

// login returns the pair for basic authentication. Hosts that take a token as the password want any user beside it.
func (c Credentials) login() (username, password string) {
	return cmp.Or(c.Username, "x-access-token"), c.Password
}

// redact removes the credentials from text that a server may have had a hand in.
func (e endpoint) redact(text string) string {
	username, password := e.credentials.login()
	secrets := []string{base64.StdEncoding.EncodeToString([]byte(username + ":" + password)), password, e.credentials.BearerToken, e.url.RawQuery}
	if password == "" && e.url.Scheme != "ssh" {
		secrets = append(secrets, e.credentials.Username) // A user alone is a token.
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}
