// Package kustomize builds kustomizations, without plugins, programs or a network.
package kustomize

// Options holds changes to a kustomization, made as `kustomize edit` would make
// them, but in memory.
type Options struct {
	// Dir holds the kustomization, relative to the source; empty is the source itself.
	Dir string

	NamePrefix, NameSuffix string
	Namespace              string
	// Images are overrides of the form [old=]name[:tag][@digest].
	Images   []string
	Replicas []Replicas

	// CommonLabels go on every object, and into selectors and templates.
	CommonLabels      map[string]string
	CommonAnnotations map[string]string
	// ForceCommonLabels and ForceCommonAnnotations replace a key that the
	// kustomization already has. Without them, that is an error.
	ForceCommonLabels, ForceCommonAnnotations bool

	// Components and Patches follow the kustomization's own. Their paths are relative to it.
	Components []string
	Patches    []Patch
}

// Patch is a strategic merge patch or a JSON Patch: the file at Path, or the text in Patch.
type Patch struct {
	Path, Patch string
	// Target chooses the objects; without one, the patch names its own.
	Target *Selector
	// Options are allowNameChange and allowKindChange.
	Options map[string]bool
}

// Selector chooses the objects that match all of its fields that are set.
type Selector struct {
	Group, Version, Kind, Name, Namespace string
	LabelSelector, AnnotationSelector     string
}

// Replicas is the size of the workload with this name.
type Replicas struct {
	Name  string
	Count int64
}
