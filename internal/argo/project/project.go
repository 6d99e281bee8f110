// Package project holds the rules of an AppProject. But for Catalog, it is pure.
//
// A rule that cannot be read never allows more than it would if it could.
package project

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/glob"
)

// ControlNamespace holds the projects, Secrets and ConfigMaps that serve a whole workspace.
const ControlNamespace = "argocd"

// Project is the rules that apply to one Application.
type Project struct {
	// Name is the AppProject's.
	Name string
	// Namespaces are searched, in order, for the Secrets and ConfigMaps that the Application may use.
	Namespaces []string

	spec *argov1.AppProjectSpec
}

// ErrMissing is the cause if no AppProject has the name.
var ErrMissing = errors.New("does not exist")

// Lookup returns an AppProject, or nil if there is none.
type Lookup func(namespace, name string) (*argov1.AppProject, error)

// Namespaces returns where an object finds what it names: in its own namespace, then in ControlNamespace.
func Namespaces(own string) []string { return slices.Compact([]string{own, ControlNamespace}) }

// Find returns the project of an Application in namespace.
func Find(lookup Lookup, namespace, name string) (*Project, error) {
	name = cmp.Or(name, argov1.DefaultAppProjectName)
	searched := Namespaces(namespace)
	for i, home := range searched {
		found, err := lookup(home, name)
		if err == nil && found == nil {
			continue
		}
		if err == nil {
			err = checkPatterns(&found.Spec)
		}
		if err != nil {
			return nil, fmt.Errorf("the AppProject %s/%s cannot be used until it is mended: %w", home, name, err)
		}
		if home != namespace && !matchesAny(found.Spec.SourceNamespaces, namespace) {
			return nil, fmt.Errorf("the AppProject %s/%s does not admit Applications of the namespace %s: add that to its sourceNamespaces", home, name, namespace)
		}
		// A guest's own Secrets do not count, or it could widen the project with them.
		return &Project{Name: name, Namespaces: searched[i:], spec: &found.Spec}, nil
	}
	if name != argov1.DefaultAppProjectName {
		return nil, fmt.Errorf("the AppProject %q %w: create it in the namespace %s", name, ErrMissing, strings.Join(searched, " or "))
	}
	return &Project{Name: name, Namespaces: searched, spec: &argov1.AppProjectSpec{
		SourceRepos:              []string{"*"},
		Destinations:             []argov1.ApplicationDestination{{Server: "*", Namespace: "*"}},
		ClusterResourceWhitelist: []argov1.GroupKind{{Group: "*", Kind: "*"}},
	}}, nil
}

// matches needs no error, because Find has checked every pattern.
func matches(pattern, text string) bool {
	match, err := glob.Name(pattern)
	return err == nil && match(text)
}

func matchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, text) })
}
