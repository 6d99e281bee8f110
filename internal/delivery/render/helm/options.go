// Package helm renders charts, as `helm template` does, without a cluster or a network.
package helm

import "github.com/kcp-tender/tender/internal/delivery/render/tree"

// Release is what a chart is told of its installation.
type Release struct {
	// Name is at most 53 characters; it defaults to "release-name".
	Name string
	// Namespace defaults to "default".
	Namespace string
	// KubeVersion is the target's, such as v1.31.0; empty is the one that Helm was built for.
	KubeVersion string
	// APIVersions are the target's, as group/version and group/version/Kind, in any
	// order. They are added to those that Helm knows.
	APIVersions []string
}

// Options says how to render a chart.
type Options struct {
	// Chart is the chart's directory or .tgz archive; nil is the source itself.
	Chart *tree.Location
	// Values are merged over the chart's own, in rising precedence.
	Values []Values
	// Parameters are set last, in order.
	Parameters []Parameter

	// SkipCRDs leaves out the files of crds/.
	SkipCRDs bool
	// SkipSchemaValidation does not check values against values.schema.json.
	SkipSchemaValidation bool
	// SkipDependencyFetch makes a dependency that is missing from charts/ an error.
	SkipDependencyFetch bool
}

// Values is one layer of values: a file, or text.
type Values struct {
	// File may be in any checkout.
	File *tree.Location
	// Optional skips a File that does not exist.
	Optional bool
	// Inline is YAML or JSON, read if File is nil.
	Inline string
}

// Parameter is one --set, --set-string or --set-file.
type Parameter struct {
	// Name is a path such as a.b[0].c, in which a backslash escapes a dot.
	Name string
	// Value is one value, commas included, unless it is a list written {a,b}.
	Value string
	// ForceString keeps a Value such as true or 1 a string.
	ForceString bool
	// File, if set, supplies the value in place of Value.
	File *tree.Location
}
