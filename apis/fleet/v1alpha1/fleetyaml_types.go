package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FleetYAML is the content of a fleet.yaml file, which makes its directory a bundle.
type FleetYAML struct {
	// Name replaces the bundle's default name, which is made of the GitRepo's name and the directory's path.
	// +optional
	Name string `json:"name,omitempty"`

	// Labels are set on the Bundle, where another bundle's dependsOn can select them.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	BundleSettings `json:",inline"`

	// TargetCustomizations adjust the options for some of the chosen clusters. They are tried after targets.
	// +optional
	TargetCustomizations []BundleTarget `json:"targetCustomizations,omitempty"`

	// ImageScans look for new image tags, and commit them to the repository.
	// +optional
	ImageScans []ImageScanYAML `json:"imageScans,omitempty"`

	// OverrideTargets choose the bundle's clusters in place of the GitRepo's targets.
	// +optional
	OverrideTargets []GitTarget `json:"overrideTargets,omitempty"`
}

// BundleSettings are the fields that a fleet.yaml and a Bundle have in common.
type BundleSettings struct {
	BundleDeploymentOptions `json:",inline"`

	// Paused holds every change back. Clusters that lack one show OutOfSync.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// RolloutStrategy says in which order, and how many at a time, clusters get a change.
	// +optional
	RolloutStrategy *RolloutStrategy `json:"rolloutStrategy,omitempty"`

	// TargetCustomizationMode is FirstMatch, the default, to give a cluster only the first customization that matches it,
	// or AllMatches to give it all of them in order.
	// +optional
	TargetCustomizationMode TargetCustomizationMode `json:"targetCustomizationMode,omitempty"`

	// Targets adjust the options for some of the chosen clusters. They never add a cluster.
	// +optional
	Targets []BundleTarget `json:"targets,omitempty"`

	// DependsOn names the bundles that must be ready on a cluster before this one is applied there.
	// +optional
	DependsOn []BundleRef `json:"dependsOn,omitempty"`
}

// BundleRef picks the bundles that another one waits for.
type BundleRef struct {
	// Name is the name of one bundle.
	// +optional
	Name string `json:"name,omitempty"`

	// Selector picks bundles by their labels. With a name too, a bundle must fit both.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// AcceptedStates are the states that count as good enough. The default is Ready alone.
	// +optional
	AcceptedStates []BundleState `json:"acceptedStates,omitempty"`
}

// ImageScanYAML follows the tags of one image.
type ImageScanYAML struct {
	// Name is a label for the reader, with no effect.
	// +optional
	Name string `json:"name,omitempty"`

	ImageScanSpec `json:",inline"`
}

// ImageScanSpec says which image to scan, and which of its tags is the newest.
type ImageScanSpec struct {
	// TagName is what the $imagescan comments in the manifests call this scan.
	// +optional
	TagName string `json:"tagName,omitempty"`

	// GitRepoName has no effect: new tags are committed to the repository that holds the fleet.yaml.
	// +optional
	GitRepoName string `json:"gitrepoName,omitempty"`

	// Image is the image's repository, without a tag.
	// +optional
	Image string `json:"image,omitempty"`

	// Interval is the time between scans, 15m by default.
	// +optional
	Interval metav1.Duration `json:"interval,omitzero"`

	// SecretRef names a Secret of type kubernetes.io/dockerconfigjson beside the GitRepo.
	// +optional
	SecretRef *LocalObjectReference `json:"secretRef,omitempty"`

	// Suspend stops the scans.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Policy ranks the tags. Left empty, it chooses the highest version.
	// +optional
	Policy ImagePolicyChoice `json:"policy,omitzero"`
}

// ImagePolicyChoice says which of two tags is the newer.
type ImagePolicyChoice struct {
	// SemVer chooses the highest version within a range.
	// +optional
	SemVer *SemVerPolicy `json:"semver,omitempty"`

	// Alphabetical compares tags byte by byte.
	// +optional
	Alphabetical *AlphabeticalPolicy `json:"alphabetical,omitempty"`
}

// SemVerPolicy chooses the highest version within a range.
type SemVerPolicy struct {
	// Range is the versions that qualify, such as 1.x or ">=1.2.0 <2.0.0".
	Range string `json:"range"`
}

// AlphabeticalPolicy sorts the tags and chooses the last.
type AlphabeticalPolicy struct {
	// Order is asc, the default, to choose the greatest tag, or desc to choose the smallest.
	// +optional
	Order string `json:"order,omitempty"`
}
