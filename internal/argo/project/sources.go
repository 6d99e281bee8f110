package project

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/glob"
)

// keyIDLength is the number of digits in a key's ID, which are the last of its fingerprint.
const keyIDLength = 16

// CheckSource returns nil if the project may deploy from a repository. scoped says
// that the repository's Secret names this project, which counts as an entry that allows it.
func (p *Project) CheckSource(repoURL string, scoped bool) error {
	address, allowed := NormalizeURL(repoURL), scoped
	for _, entry := range p.spec.SourceRepos {
		pattern, negated := strings.CutPrefix(entry, "!")
		match, err := repositoryGlob(pattern)
		hit := err == nil && match(address)
		if negated && hit {
			return fmt.Errorf("the repository %s is not permitted in project %s: its sourceRepos has %q", withoutLogin(repoURL), p.Name, entry)
		}
		allowed = allowed || hit || negated
	}
	if !allowed {
		return fmt.Errorf("the repository %s is not permitted in project %s: add it to the project's sourceRepos", withoutLogin(repoURL), p.Name)
	}
	return nil
}

func repositoryGlob(pattern string) (glob.Matcher, error) {
	if pattern == "*" {
		return glob.Name(pattern)
	}
	return glob.Path(NormalizeURL(pattern))
}

// NormalizeURL returns one spelling for all those of a repository's address, to compare and not to fetch.
// SSH and OCI addresses lose their scheme, because manifests write them both with and without.
func NormalizeURL(address string) string {
	address = strings.ToLower(withoutLogin(strings.TrimSpace(address)))
	scheme, rest, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		scheme, rest = "", address
		if login, place, found := strings.Cut(address, ":"); found && strings.Contains(login, "@") && !strings.Contains(login, "/") {
			rest = login + "/" + place
		}
	}
	host, place, _ := strings.Cut(rest, "/")
	if unescaped, err := url.PathUnescape(place); err == nil {
		place = strings.ToLower(unescaped)
	}
	place = strings.TrimSuffix(strings.TrimSuffix(path.Clean("/"+place), ".git"), "/")
	switch scheme {
	case "ssh":
		return strings.TrimSuffix(host, ":22") + place
	case "", "oci":
		return strings.TrimSuffix(host+place, ".git")
	case "https":
		host = strings.TrimSuffix(host, ":443")
	}
	return scheme + "://" + host + place
}

// withoutLogin drops the user and password from an HTTP address.
func withoutLogin(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(authority, "@"); at >= 0 && strings.HasPrefix(strings.ToLower(scheme), "http") {
		return scheme + "://" + rest[at+1:]
	}
	return address
}

// RequiresSignature reports whether commits must be signed.
func (p *Project) RequiresSignature() bool { return len(p.spec.SignatureKeys) > 0 }

// CheckSigner returns nil if the key with this ID, of 16 digits, is among the project's signatureKeys.
func (p *Project) CheckSigner(keyID string) error {
	if slices.ContainsFunc(p.spec.SignatureKeys, func(key argov1.SignatureKey) bool {
		id, valid := idOf(key)
		return valid && strings.EqualFold(id, keyID)
	}) {
		return nil
	}
	return fmt.Errorf("the commit is signed with the key %s, which is not among the signatureKeys of project %s", keyID, p.Name)
}

func idOf(key argov1.SignatureKey) (id string, valid bool) {
	const fingerprintLength = 40
	if n := len(key.KeyID); n != keyIDLength && n != fingerprintLength || strings.Trim(strings.ToLower(key.KeyID), "0123456789abcdef") != "" {
		return "", false
	}
	return key.KeyID[len(key.KeyID)-keyIDLength:], true
}
