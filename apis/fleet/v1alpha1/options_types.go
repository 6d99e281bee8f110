package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

// BundleDeploymentOptions say how a bundle is rendered for a cluster, applied to it and watched there.
type BundleDeploymentOptions struct {
	// YAML holds the options of a bundle of plain manifests.
	// +optional
	YAML *YAMLOptions `json:"yaml,omitempty"`

	// Kustomize holds the options of a bundle with a kustomization.
	// +optional
	Kustomize *KustomizeOptions `json:"kustomize,omitempty"`

	// Helm holds the options of a bundle with a chart.
	// +optional
	Helm *HelmOptions `json:"helm,omitempty"`

	// DefaultNamespace is given to the objects that name no namespace. The default is "default".
	// +optional
	DefaultNamespace string `json:"defaultNamespace,omitempty"`

	// TargetNamespace is given to every object, whatever it names. A cluster-scoped object is then an error.
	// +optional
	TargetNamespace string `json:"namespace,omitempty"`

	// CreateNamespace is false to leave the bundle's namespace uncreated when it is missing.
	// +optional
	CreateNamespace *bool `json:"createNamespace,omitempty"`

	// NamespaceLabels are added to the bundle's namespace.
	// +optional
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`

	// NamespaceAnnotations are added to the bundle's namespace.
	// +optional
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations,omitempty"`

	// ServiceAccount names an account on the target cluster whose rights the deployment uses.
	// +optional
	ServiceAccount string `json:"serviceAccount,omitempty"`

	// ForceSyncGeneration applies the bundle again whenever it changes.
	// +optional
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`

	// Diff says which differences from the live objects are not drift.
	// +optional
	Diff *DiffOptions `json:"diff,omitempty"`

	// IgnoreOptions says what the readiness check overlooks.
	// +optional
	IgnoreOptions *IgnoreOptions `json:"ignore,omitempty"`

	// CorrectDrift says whether drift is undone or only shown.
	// +optional
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`

	// KeepResources leaves the objects in place when the bundle is removed from a cluster.
	// +optional
	KeepResources bool `json:"keepResources,omitempty"`

	// DeleteNamespace deletes the bundle's namespace when the bundle is removed from a cluster.
	// +optional
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`

	// DeleteCRDResources lets the bundle's CustomResourceDefinitions be deleted, and with them every object of their kinds.
	// +optional
	DeleteCRDResources bool `json:"deleteCRDResources,omitempty"`

	// DownstreamResources are Secrets and ConfigMaps beside the Bundle that are copied to its namespace on each cluster.
	// +optional
	DownstreamResources []DownstreamResource `json:"downstreamResources,omitempty"`
}

// YAMLOptions are the options of a bundle of plain manifests.
type YAMLOptions struct {
	// Overlays name directories under overlays/ whose files replace, add to or patch the bundle's, in order.
	// +optional
	Overlays []string `json:"overlays,omitempty"`
}

// KustomizeOptions are the options of a bundle with a kustomization.
type KustomizeOptions struct {
	// Dir is the directory of the kustomization, counted from the bundle's.
	// +optional
	Dir string `json:"dir,omitempty"`
}

// HelmOptions are the options of a bundle with a chart.
type HelmOptions struct {
	// Chart is a path from the bundle's directory, a chart's name in repo, or the URL of an OCI chart, an archive or a
	// Git repository.
	// +optional
	Chart string `json:"chart,omitempty"`

	// Repo is the URL of the Helm repository or OCI chart to download from.
	// +optional
	Repo string `json:"repo,omitempty"`

	// Version is the version, or range of versions, to download. The default is the highest.
	// +optional
	Version string `json:"version,omitempty"`

	// ReleaseName is what templates see as .Release.Name. The default is the bundle's name.
	// +optional
	ReleaseName string `json:"releaseName,omitempty"`

	// Values are laid over the chart's. Keys and values may hold templates between ${ and }.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *runtime.RawExtension `json:"values,omitempty"`

	// ValuesFiles are files of values, counted from the bundle's directory, that are laid over values in order.
	// +optional
	ValuesFiles []string `json:"valuesFiles,omitempty"`

	// TemplateValues are templates whose output is read as YAML. Each replaces the top-level value of its key.
	// +optional
	TemplateValues map[string]string `json:"templateValues,omitempty"`

	// ValuesFrom are ConfigMaps and Secrets on the target cluster whose values are laid over all others, in order.
	// +optional
	ValuesFrom []ValuesFrom `json:"valuesFrom,omitempty"`

	// DisablePreProcess leaves ${ } in values as it is written, and turns templateValues off.
	// +optional
	DisablePreProcess bool `json:"disablePreProcess,omitempty"`

	// SkipSchemaValidation does not check the values against the chart's values.schema.json.
	// +optional
	SkipSchemaValidation bool `json:"skipSchemaValidation,omitempty"`

	// DisableDependencyUpdate downloads none of the chart's dependencies.
	// +optional
	DisableDependencyUpdate bool `json:"disableDependencyUpdate,omitempty"`

	// DisableDNS stops templates from looking up host names. They never can here.
	// +optional
	DisableDNS bool `json:"disableDNS,omitempty"`

	// Force deletes and creates an object whose change is refused because a field is immutable.
	// +optional
	Force bool `json:"force,omitempty"`

	// TakeOwnership takes over an object that exists and is not this bundle's.
	// +optional
	TakeOwnership bool `json:"takeOwnership,omitempty"`

	// TimeoutSeconds is how long a hook may run before it counts as failed. With 0 there is no limit.
	// +optional
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`

	// WaitForJobs makes a Helm release wait for its Jobs. It has no effect: Jobs always count towards readiness.
	// +optional
	WaitForJobs bool `json:"waitForJobs,omitempty"`

	// MaxHistory bounds the revisions of a Helm release. It has no effect, since no release is stored.
	// +optional
	MaxHistory int `json:"maxHistory,omitempty"`

	// Atomic rolls a failed Helm release back. It has no effect, since no release is stored.
	// +optional
	Atomic bool `json:"atomic,omitempty"`
}

// ValuesFrom names a ConfigMap, a Secret or one of each that holds Helm values.
type ValuesFrom struct {
	// ConfigMapKeyRef names a ConfigMap and its key.
	// +optional
	ConfigMapKeyRef *ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`

	// SecretKeyRef names a Secret and its key.
	// +optional
	SecretKeyRef *SecretKeySelector `json:"secretKeyRef,omitempty"`
}

// ConfigMapKeySelector names one key of a ConfigMap on the target cluster.
type ConfigMapKeySelector struct {
	// Name is the ConfigMap's name.
	Name string `json:"name"`

	// Namespace is the bundle's namespace on the cluster if absent.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Key is values.yaml if absent.
	// +optional
	Key string `json:"key,omitempty"`
}

// SecretKeySelector names one key of a Secret on the target cluster.
type SecretKeySelector struct {
	// Name is the Secret's name.
	Name string `json:"name"`

	// Namespace is the bundle's namespace on the cluster if absent.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Key is values.yaml if absent.
	// +optional
	Key string `json:"key,omitempty"`
}

// LocalObjectReference names an object in the same namespace.
type LocalObjectReference struct {
	// Name is the object's name.
	// +optional
	Name string `json:"name,omitempty"`
}

// DownstreamResource names an object beside the Bundle that is copied to each cluster.
type DownstreamResource struct {
	// Kind is Secret or ConfigMap, in any letter case.
	// +optional
	Kind string `json:"kind,omitempty"`

	// Name is the object's name.
	// +optional
	Name string `json:"name,omitempty"`
}
