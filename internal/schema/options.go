package schema

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	defaultVersion = "v1alpha1"
	defaultScope   = apiextensionsv1.NamespaceScoped
)

// Options supply what a file lacks. They never override what it says.
type Options struct {
	Group   string
	Version string
	// Kind also picks one kind, or one definition, among several.
	Kind   string
	Plural string
	// Scope is Namespaced or Cluster, in any letter case.
	Scope string

	// fallback holds the names to use when neither the file nor the options have them.
	fallback names
}

// AddFlags gives a command the flags that fill in the options.
func (o *Options) AddFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.Group, "group", "", "API group, such as example.com, if the file names none")
	flags.StringVar(&o.Version, "version", "", "API version, if the file names none (default "+defaultVersion+")")
	flags.StringVar(&o.Kind, "kind", "", "kind, if the file names none; also picks one kind or definition among several")
	flags.StringVar(&o.Plural, "plural", "", "resource name, if the file names none (default: from the kind)")
	flags.StringVar(&o.Scope, "scope", "", "Namespaced or Cluster, if the file does not say (default "+string(defaultScope)+")")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("scope", cobra.FixedCompletions(
		[]string{string(apiextensionsv1.NamespaceScoped), string(apiextensionsv1.ClusterScoped)}, cobra.ShellCompDirectiveNoFileComp)))
}

// checked returns the options with Scope spelled as Kubernetes does, or what is wrong with them.
func (o Options) checked() (Options, error) {
	switch strings.ToLower(o.Scope) {
	case "":
	case "namespaced", "namespace":
		o.Scope = string(apiextensionsv1.NamespaceScoped)
	case "cluster":
		o.Scope = string(apiextensionsv1.ClusterScoped)
	default:
		return o, fmt.Errorf("--scope %q: choose Namespaced or Cluster", o.Scope)
	}
	switch {
	case o.Group != "" && (len(validation.IsDNS1123Subdomain(o.Group)) > 0 || !strings.Contains(o.Group, ".")):
		return o, fmt.Errorf("--group %q: give a domain name in lower case, such as example.com", o.Group)
	case o.Version != "" && len(validation.IsDNS1035Label(o.Version)) > 0:
		return o, fmt.Errorf("--version %q: give a name in lower case, such as v1 or v1alpha1", o.Version)
	case o.Plural != "" && len(validation.IsDNS1035Label(o.Plural)) > 0:
		return o, fmt.Errorf("--plural %q: give a name in lower case, such as widgets", o.Plural)
	}
	return o, nil
}

// picks reports whether a kind is among those asked for.
func (o Options) picks(kind string) bool { return o.Kind == "" || strings.EqualFold(o.Kind, kind) }

// names say which API a schema describes. Empty ones are not known yet.
type names struct {
	group, version, kind, plural, scope string
	// core is set when the file says that the group is "".
	core bool
}

// unnamedError says that a schema lacks a name that has no default.
type unnamedError string

func (e unnamedError) Error() string { return string(e) }

// complete fills in the names that the file lacks.
func (o Options) complete(n names) (names, error) {
	if !n.core {
		n.group = cmp.Or(n.group, o.Group, o.fallback.group)
	}
	n.kind = cmp.Or(n.kind, o.Kind, o.fallback.kind)
	switch noGroup := n.group == "" && !n.core; {
	case noGroup && n.kind == "":
		return n, unnamedError("the schema names no API group and no kind; give them with --group and --kind")
	case noGroup:
		return n, unnamedError("the schema of " + line(n.kind) + " names no API group; give one with --group")
	case n.kind == "":
		return n, unnamedError("the schema names no kind; give one with --kind")
	}
	n.version = cmp.Or(n.version, o.Version, o.fallback.version, defaultVersion)
	n.plural = cmp.Or(n.plural, o.Plural, o.fallback.plural, pluralOf(n.kind))
	n.scope = cmp.Or(n.scope, o.Scope, o.fallback.scope, string(defaultScope))
	return n, nil
}

// pluralOf follows the rules of regular English nouns; --plural is for the rest.
func pluralOf(kind string) string {
	word := strings.ToLower(kind)
	endsIn := func(endings ...string) bool {
		for _, ending := range endings {
			if strings.HasSuffix(word, ending) {
				return true
			}
		}
		return false
	}
	switch {
	case endsIn("ss", "us", "as", "is", "x", "z", "ch", "sh"):
		return word + "es"
	case endsIn("s"):
		return word
	case endsIn("y") && !endsIn("ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(word, "y") + "ies"
	}
	return word + "s"
}
