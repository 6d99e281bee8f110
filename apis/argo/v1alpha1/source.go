package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ApplicationSources are sources in the order in which they are rendered.
type ApplicationSources []ApplicationSource

// ApplicationSource is a directory in Git or a Helm chart, and how to render it.
type ApplicationSource struct {
	// RepoURL is the address of a Git or Helm repository.
	RepoURL string `json:"repoURL"`
	// Path is a directory in the Git repository.
	Path string `json:"path,omitempty"`
	// TargetRevision is a branch, tag or commit (HEAD if empty), or a chart's version or range.
	TargetRevision string `json:"targetRevision,omitempty"`
	// Chart names a chart in the Helm repository.
	Chart string `json:"chart,omitempty"`
	// Ref lets other sources' valueFiles reach this repository as $REF/.
	Ref string `json:"ref,omitempty"`
	// Name is a label for people.
	Name string `json:"name,omitempty"`
	// Helm renders the source as a chart.
	Helm *ApplicationSourceHelm `json:"helm,omitempty"`
	// Kustomize renders the source as a kustomization.
	Kustomize *ApplicationSourceKustomize `json:"kustomize,omitempty"`
	// Directory reads the source as plain files and Jsonnet.
	Directory *ApplicationSourceDirectory `json:"directory,omitempty"`
	// Plugin is not supported, and is reported in a condition.
	Plugin *ApplicationSourcePlugin `json:"plugin,omitempty"`
}

// ApplicationSourceType names the tool that renders a source.
type ApplicationSourceType string

// The types of source.
const (
	ApplicationSourceTypeHelm      ApplicationSourceType = "Helm"
	ApplicationSourceTypeKustomize ApplicationSourceType = "Kustomize"
	ApplicationSourceTypeDirectory ApplicationSourceType = "Directory"
	ApplicationSourceTypePlugin    ApplicationSourceType = "Plugin"
)

// ApplicationSourceHelm says how to render a chart.
type ApplicationSourceHelm struct {
	// ValueFiles override the chart's values, in order.
	ValueFiles []string `json:"valueFiles,omitempty"`
	// Values is YAML text that overrides valueFiles.
	Values string `json:"values,omitempty"`
	// ValuesObject takes the place of values.
	// +kubebuilder:pruning:PreserveUnknownFields
	ValuesObject *runtime.RawExtension `json:"valuesObject,omitempty"`
	// Parameters override all other values, as --set does.
	Parameters []HelmParameter `json:"parameters,omitempty"`
	// FileParameters take their values from files, as --set-file does.
	FileParameters []HelmFileParameter `json:"fileParameters,omitempty"`
	// ReleaseName defaults to the Application's name.
	ReleaseName string `json:"releaseName,omitempty"`
	// Version is the major version of Helm that the chart is written for.
	Version string `json:"version,omitempty"`
	// PassCredentials asks that the repository's login be sent to other hosts too.
	PassCredentials bool `json:"passCredentials,omitempty"`
	// IgnoreMissingValueFiles skips the valueFiles that do not exist.
	IgnoreMissingValueFiles bool `json:"ignoreMissingValueFiles,omitempty"`
	// SkipCrds leaves out the chart's crds directory.
	SkipCrds bool `json:"skipCrds,omitempty"`
	// SkipTests changes nothing, because a chart's tests never run.
	SkipTests bool `json:"skipTests,omitempty"`
	// SkipSchemaValidation does not check the values against values.schema.json.
	SkipSchemaValidation bool `json:"skipSchemaValidation,omitempty"`
	// Namespace is the release's, if that is not the destination's.
	Namespace string `json:"namespace,omitempty"`
	// KubeVersion is what the chart is told in place of the destination's version.
	KubeVersion string `json:"kubeVersion,omitempty"`
	// APIVersions are what the chart is told in place of the destination's APIs.
	APIVersions []string `json:"apiVersions,omitempty"`
}

// HelmParameter sets one of a chart's values.
type HelmParameter struct {
	// Name is the value's path, such as image.tag.
	Name string `json:"name,omitempty"`
	// Value is what it is set to.
	Value string `json:"value,omitempty"`
	// ForceString keeps numbers and booleans as text.
	ForceString bool `json:"forceString,omitempty"`
}

// HelmFileParameter sets one of a chart's values to a file's content.
type HelmFileParameter struct {
	// Name is the value's path.
	Name string `json:"name,omitempty"`
	// Path is the file.
	Path string `json:"path,omitempty"`
}

// KustomizeImage replaces an image: [OLD=]NAME[:TAG|@DIGEST].
type KustomizeImage string

// KustomizeImages are replacements of images.
type KustomizeImages []KustomizeImage

// KustomizeReplicas are replica counts.
type KustomizeReplicas []KustomizeReplica

// KustomizePatches are patches in the order in which they are applied.
type KustomizePatches []KustomizePatch

// ApplicationSourceKustomize holds edits to a kustomization.
type ApplicationSourceKustomize struct {
	// NamePrefix goes before each resource's name.
	NamePrefix string `json:"namePrefix,omitempty"`
	// NameSuffix goes after each resource's name.
	NameSuffix string `json:"nameSuffix,omitempty"`
	// Namespace replaces each resource's namespace.
	Namespace string `json:"namespace,omitempty"`
	// Images are replacements of the form [OLD=]NAME[:TAG|@DIGEST].
	Images KustomizeImages `json:"images,omitempty"`
	// Replicas set the replica counts of workloads.
	Replicas KustomizeReplicas `json:"replicas,omitempty"`
	// CommonLabels go on each resource and selector.
	CommonLabels map[string]string `json:"commonLabels,omitempty"`
	// ForceCommonLabels lets them replace the kustomization's own.
	ForceCommonLabels bool `json:"forceCommonLabels,omitempty"`
	// CommonAnnotations go on each resource.
	CommonAnnotations map[string]string `json:"commonAnnotations,omitempty"`
	// ForceCommonAnnotations lets them replace the kustomization's own.
	ForceCommonAnnotations bool `json:"forceCommonAnnotations,omitempty"`
	// CommonAnnotationsEnvsubst expands $ARGOCD_APP_NAME and its like in their values.
	CommonAnnotationsEnvsubst bool `json:"commonAnnotationsEnvsubst,omitempty"`
	// Patches follow the kustomization's own.
	Patches KustomizePatches `json:"patches,omitempty"`
	// Components are further component directories, relative to the path.
	Components []string `json:"components,omitempty"`
	// Version asks for a release of Kustomize.
	Version string `json:"version,omitempty"`
}

// KustomizeReplica sets a workload's replica count.
type KustomizeReplica struct {
	// Name is the workload's name.
	Name string `json:"name"`
	// Count is the number of replicas.
	Count intstr.IntOrString `json:"count"`
}

// KustomizePatch is a strategic merge patch or a JSON Patch.
type KustomizePatch struct {
	// Path is a file that holds the patch.
	Path string `json:"path,omitempty"`
	// Patch is the patch as text.
	Patch string `json:"patch,omitempty"`
	// Target chooses the resources to patch.
	Target *KustomizeSelector `json:"target,omitempty"`
	// Options are allowNameChange and allowKindChange.
	Options map[string]bool `json:"options,omitempty"`
}

// KustomizeSelector chooses the resources that match all its fields.
type KustomizeSelector struct {
	// Group matches the API group.
	Group string `json:"group,omitempty"`
	// Version matches the API version.
	Version string `json:"version,omitempty"`
	// Kind matches the kind.
	Kind string `json:"kind,omitempty"`
	// Name matches the name.
	Name string `json:"name,omitempty"`
	// Namespace matches the namespace.
	Namespace string `json:"namespace,omitempty"`
	// LabelSelector matches the labels.
	LabelSelector string `json:"labelSelector,omitempty"`
	// AnnotationSelector matches the annotations.
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// ApplicationSourceDirectory says which files of a directory are manifests.
type ApplicationSourceDirectory struct {
	// Recurse reads subdirectories too.
	Recurse bool `json:"recurse,omitempty"`
	// Include is a glob that files must match.
	Include string `json:"include,omitempty"`
	// Exclude is a glob that files must not match.
	Exclude string `json:"exclude,omitempty"`
	// Jsonnet holds the inputs of .jsonnet files.
	Jsonnet ApplicationSourceJsonnet `json:"jsonnet,omitzero,omitempty"`
}

// ApplicationSourceJsonnet holds the inputs of .jsonnet files.
type ApplicationSourceJsonnet struct {
	// ExtVars are read with std.extVar.
	ExtVars []JsonnetVar `json:"extVars,omitempty"`
	// TLAs are the arguments of a top-level function.
	TLAs []JsonnetVar `json:"tlas,omitempty"`
	// Libs are directories to import from, counted from the repository's root.
	Libs []string `json:"libs,omitempty"`
}

// JsonnetVar is one input of a Jsonnet file.
type JsonnetVar struct {
	// Name is the input's name.
	Name string `json:"name"`
	// Value is its text.
	Value string `json:"value"`
	// Code evaluates the text as Jsonnet.
	Code bool `json:"code,omitempty"`
}

// ApplicationSourcePlugin asks for a config-management plugin, which Tender does not run.
type ApplicationSourcePlugin struct {
	// Name is the plugin's name.
	Name string `json:"name,omitempty"`
	// Env is its environment.
	Env []EnvEntry `json:"env,omitempty"`
	// Parameters are its inputs.
	Parameters []ApplicationSourcePluginParameter `json:"parameters,omitempty"`
}

// EnvEntry is an environment variable.
type EnvEntry struct {
	// Name is the variable's name.
	Name string `json:"name"`
	// Value is its text.
	Value string `json:"value"`
}

// ApplicationSourcePluginParameter is one input of a plugin.
type ApplicationSourcePluginParameter struct {
	// Name is the input's name.
	Name string `json:"name,omitempty"`
	// String is its value, if that is text.
	String *string `json:"string,omitempty"`
	// Array is its value, if that is a list.
	Array []string `json:"array,omitempty"`
	// Map is its value, if that is a map.
	Map map[string]string `json:"map,omitempty"`
}
