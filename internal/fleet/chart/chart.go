// Package chart reads the many ways in which helm.chart and helm.repo name a chart.
package chart

import (
	"errors"
	"net/url"
	"path"
	"strings"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

// Origin is the kind of place that a chart comes from.
type Origin int

// The origins.
const (
	// None is options that name no chart. The bundle's directory may still be one.
	None Origin = iota
	Local
	// Repository is a Helm repository or an OCI registry.
	Repository
	Archive
	Git
)

// Address says where a chart is.
type Address struct {
	Origin Origin
	URL    string
	// Path is the chart's name in a Repository, or its directory in the bundle or in Git.
	Path string
	// Version is a version or range in a Repository, or a revision in Git.
	Version string
}

// Locate reads the options, which may be nil.
func Locate(helm *v1alpha1.HelmOptions) (Address, error) {
	switch {
	case helm == nil:
		return Address{}, nil
	case strings.HasPrefix(helm.Chart, "oci://"):
		return Address{Origin: Repository, URL: helm.Chart, Version: helm.Version}, nil
	case helm.Repo != "":
		return Address{Origin: Repository, URL: helm.Repo, Path: helm.Chart, Version: helm.Version}, nil
	case helm.Chart == "":
		return Address{}, nil
	}
	text, forcedGit := strings.CutPrefix(helm.Chart, "git::")
	location, query, _ := strings.Cut(text, "?")
	scheme, rest, hasScheme := strings.Cut(location, "://")
	if !hasScheme {
		scheme, rest = "", location
	}
	repository, dir, _ := strings.Cut(rest, "//")
	switch {
	case forcedGit, scheme == "ssh", strings.HasPrefix(text, "git@"), hasScheme && strings.HasSuffix(repository, ".git"):
		return gitAddress(location[:len(location)-len(rest)]+repository, dir, query)
	case scheme == "https" || scheme == "http":
		return Address{Origin: Archive, URL: text}, nil
	case hasScheme || strings.Contains(location, "::"):
		return Address{}, errors.New("this kind of address is not supported: use a path, or an https://, oci:// or git:: address")
	}
	parts := strings.SplitN(repository, "/", 4)
	if len(parts) >= 3 && (parts[0] == "github.com" || parts[0] == "gitlab.com" || parts[0] == "bitbucket.org") {
		if dir == "" && len(parts) == 4 {
			repository, dir = path.Join(parts[:3]...), parts[3]
		}
		return gitAddress("https://"+repository, dir, query)
	}
	return Address{Origin: Local, Path: helm.Chart}, nil
}

func gitAddress(repository, dir, query string) (Address, error) {
	parameters, err := url.ParseQuery(query)
	if err != nil || parameters.Has("sshkey") {
		return Address{}, errors.New("a Git address takes ?ref=REVISION; put credentials in the GitRepo's helmSecretName")
	}
	return Address{Origin: Git, URL: repository, Path: dir, Version: parameters.Get("ref")}, nil
}

// Pin makes the options name one exact version or commit of the chart at this address.
func (a Address) Pin(helm *v1alpha1.HelmOptions, version string) {
	if a.Origin == Git {
		helm.Chart = "git::" + a.URL + "//" + a.Path + "?ref=" + version
	} else {
		helm.Version = version
	}
}

// NamesChart is false for a Helm repository alone, whose chart is left to the customizations.
func (a Address) NamesChart() bool {
	return a.Path != "" || strings.HasPrefix(a.URL, "oci://")
}
