package kustomize

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// remoteStart matches all that Kustomize would take for the start of an address.
const remoteStart = `(?i)^(git::)?([a-z][a-z0-9+]*://[^/]*/|[a-z][a-z0-9-]*@[^/:]+[/:]|github\.com[/:])`

func isRemote(entry string) bool { return regexp.MustCompile(remoteStart).MatchString(entry) }

// parseRemote splits a remote base into its repository and the directory in that.
func parseRemote(entry string) (remote tree.Remote, dir string, err error) {
	address, query, _ := strings.Cut(entry, "?")
	parts := regexp.MustCompile(remoteStart).FindStringSubmatch(address)
	if parts == nil {
		return remote, "", fmt.Errorf("%s is not the address of a Git repository", address)
	}
	host, rest := parts[2], address[len(parts[0]):]
	switch lower := strings.ToLower(host); {
	case strings.HasPrefix(lower, "file:"):
		return remote, "", fmt.Errorf("%s %w", address, tree.ErrOutside)
	case slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(rest)):
		return remote, "", fmt.Errorf("the remote file %s is not supported; commit a copy, or refer to a directory in a Git repository", address)
	case lower == "github.com/" || lower == "github.com:":
		host = "https://github.com/"
	case !strings.Contains(host, "://"):
		host = host[:len(host)-1] + ":"
	}
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return remote, "", fmt.Errorf("the query of %s: %w", address, err)
	}
	repository, dir := splitRepository(rest)
	return tree.Remote{URL: host + repository, Version: cmp.Or(parameters.Get("ref"), parameters.Get("version"))}, dir, nil
}

// splitRepository ends the repository after _git/NAME, at //, after .git, or else after two segments.
func splitRepository(rest string) (repository, dir string) {
	if before, after, ok := strings.Cut(rest, "_git/"); ok {
		name, dir, _ := strings.Cut(after, "/")
		return before + "_git/" + name, strings.TrimPrefix(dir, "/")
	}
	if repository, dir, ok := strings.Cut(rest, "//"); ok {
		return repository, dir
	}
	if repository, dir, ok := strings.Cut(rest+"/", ".git/"); ok {
		return repository + ".git", strings.TrimSuffix(dir, "/")
	}
	segments := strings.Split(rest, "/")
	end := min(len(segments), 2)
	return path.Join(segments[:end]...), path.Join(segments[end:]...)
}
