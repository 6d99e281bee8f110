// Package source turns Git repositories and Helm charts into read-only folders
// on disk, for many tenants at once. It knows nothing of Kubernetes.
//
// Whatever is remembered is keyed by tenant, address and credentials together,
// so nobody is served what their own credentials did not fetch. Every connection
// goes through the egress guard. Errors are fit for a tenant's status.
package source

import (
	"errors"
	"time"
)

// The causes that callers can tell apart with errors.Is.
var (
	// ErrInvalid is an address, revision or credential that cannot work as it is written.
	ErrInvalid = errors.New("invalid source")
	// ErrDenied is a server that refused the credentials, or that wants some.
	ErrDenied = errors.New("access denied")
	// ErrNotFound is a repository, revision, chart or version that the server does not have.
	ErrNotFound = errors.New("not found")
	// ErrLimit is content that is too large, or unsafe to unpack.
	ErrLimit = errors.New("over a limit")
	// ErrMoved is a push that lost to another: the branch is no longer at the parent commit.
	ErrMoved = errors.New("the branch has moved")
)

// Credentials are what a tenant brings to a server. The zero value is anonymous.
type Credentials struct {
	// Username and Password are for HTTP basic authentication and registries. An access token is a Password.
	Username, Password string
	// BearerToken is sent in their place, as "Authorization: Bearer".
	BearerToken string
	// SSHKey is a private key in PEM or OpenSSH form, without a passphrase.
	SSHKey []byte
	// KnownHosts is the text of a known_hosts file. SSH needs it, unless Insecure.
	KnownHosts []byte
	// CA is trusted beside the system's authorities. It, ClientCert and ClientKey are PEM.
	CA, ClientCert, ClientKey []byte
	// Insecure skips the check of the server's certificate or host key.
	Insecure bool
}

// Repository is a server's address, as one tenant reaches it.
type Repository struct {
	// Tenant is the logical cluster's name.
	Tenant string
	// URL is https://, ssh:// or user@host:path for Git, and https:// or oci:// for charts.
	URL         string
	Credentials Credentials
}

// GitRequest names a commit.
type GitRequest struct {
	Repository
	// Revision is empty or HEAD, a branch, a tag, a full name such as refs/heads/main,
	// a commit of 7 to 40 digits, or a range of versions such as 1.2.* among the tags.
	Revision string
	// MaxAge is how long ago a listing of refs may have begun and still answer. Zero asks the server.
	// It bounds the age of a remembered failure too.
	MaxAge time.Duration
}

// ChartRequest names a chart. Its URL is one of:
//
//	https://host/charts              a Helm repository, with Chart
//	oci://host/path                  a registry, with Chart, or without if the path ends in the chart's name
//	https://host/app-1.0.0.tgz       an archive, without Chart
type ChartRequest struct {
	Repository
	Chart string
	// Version is a version or a range. Empty means the newest that is no pre-release.
	Version string
	// PassCredentials sends the credentials to an archive on another host than the repository's.
	PassCredentials bool
	// MaxAge is as for GitRequest, and applies to the index, the tags or the archive.
	MaxAge time.Duration
}

// Checkout is a folder that does not change, and that stays until Release.
type Checkout struct {
	// Dir is the repository's root, without .git, or the folder that holds the chart's Chart.yaml.
	// Nothing may be written there. Its symbolic links all lead to places within it.
	Dir string
	// Revision is the full commit, or the chart's version.
	Revision string
	// ID is equal for equal content, so it can key a cache of what is made from it.
	ID string
	// Commit is nil for a chart.
	Commit *Commit
	// Submodules are the slash-separated folders that other repositories filled.
	Submodules []string

	release func()
}

// Release lets the folder be evicted. It may be called again, and on nil.
func (c *Checkout) Release() {
	if c != nil && c.release != nil {
		c.release()
	}
}

// Commit describes a commit. Its texts are a stranger's, cleaned and cut to length.
type Commit struct {
	Hash string
	// Author is "Name <address>".
	Author  string
	Time    time.Time
	Message string

	// signed is the text that signature covers.
	signed, signature []byte
}

// Change is a commit to make on a branch.
type Change struct {
	Repository
	// Branch is the branch's short name. Empty means the one that HEAD names.
	Branch string
	// Parent is the full commit that the files were read at.
	Parent string
	// Files holds the new content of existing files, by their slash-separated paths from the root.
	Files                            map[string][]byte
	AuthorName, AuthorEmail, Message string
}
