package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ImageRepository has the tags of one image listed at an interval, for ImagePolicies to choose from.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Last scan",type=string,JSONPath=`.status.lastScanResult.scanTime`
// +kubebuilder:printcolumn:name="Tags",type=string,JSONPath=`.status.lastScanResult.tagCount`
type ImageRepository struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which image to scan, how often and as whom.
	// +optional
	Spec ImageRepositorySpec `json:"spec,omitzero"`

	// Status tells how the latest scan went.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ImageRepositoryStatus `json:"status,omitzero"`
}

// Duration is a length of time such as 90s or 1h30m. It stays text, because the
// schema admits values that overflow a time.Duration.
type Duration string

// Provider names a way to log in to a registry.
// +kubebuilder:validation:Enum=generic;aws;azure;gcp
type Provider string

// ProviderGeneric logs in with the tenant's Secrets alone.
const ProviderGeneric Provider = "generic"

// DefaultExclusion drops the tags under which cosign keeps signatures.
const DefaultExclusion = `^.*\.sig$`

// ImageRepositorySpec says which image to scan, how often and as whom.
type ImageRepositorySpec struct {
	// Image is the image's name, with neither a URL scheme nor a tag: ghcr.io/team/app.
	// +optional
	Image string `json:"image,omitempty"`

	// Interval is the longest time between two scans: at least 5s, and 1m if absent.
	// +optional
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	Interval Duration `json:"interval,omitempty"`

	// Timeout is how long one scan may take, from 1s to 10m. If absent, the interval is used.
	// +optional
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m))+$`
	Timeout Duration `json:"timeout,omitempty"`

	// SecretRef names a kubernetes.io/dockerconfigjson Secret that has an entry for the image's registry.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`

	// ServiceAccountName names an account in this namespace whose imagePullSecrets are searched after secretRef.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// CertSecretRef names a Secret with an authority to trust (ca.crt), a client certificate (tls.crt and tls.key), or both.
	// +optional
	CertSecretRef *LocalReference `json:"certSecretRef,omitempty"`

	// Suspend stops further scans. Policies go on using the tags that are known.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// AccessFrom lets ImagePolicies in other namespaces of this workspace use the tags.
	// +optional
	AccessFrom *AccessFrom `json:"accessFrom,omitempty"`

	// ExclusionList holds Go regular expressions. A tag that matches any of them is dropped.
	// +optional
	// +kubebuilder:default={"^.*\\.sig$"}
	// +kubebuilder:validation:MaxItems=25
	ExclusionList []string `json:"exclusionList,omitempty"`

	// Provider other than generic asks for the controller's cloud identity, which Tender never lends. Use secretRef.
	// +optional
	// +kubebuilder:default=generic
	Provider Provider `json:"provider,omitempty"`
}

// LocalReference names an object in the same namespace.
type LocalReference struct {
	// Name is the object's name.
	Name string `json:"name"`
}

// AccessFrom says which other namespaces are admitted.
type AccessFrom struct {
	// NamespaceSelectors admit each namespace that matches at least one of them.
	NamespaceSelectors []NamespaceSelector `json:"namespaceSelectors"`
}

// NamespaceSelector picks namespaces by their labels.
type NamespaceSelector struct {
	// MatchLabels are the labels that a namespace must all have. With none, every namespace matches.
	// +optional
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
}

// ImageRepositoryStatus tells how the latest scan went.
type ImageRepositoryStatus struct {
	// Conditions are Ready, and at times Reconciling or Stalled.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ObservedGeneration is the latest generation that ended Ready or Stalled.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// CanonicalImageName is the scanned image's name in full: index.docker.io/library/alpine for alpine.
	// +optional
	CanonicalImageName string `json:"canonicalImageName,omitempty"`

	// LastScanResult sums up the latest scan that succeeded.
	// +optional
	LastScanResult *ScanResult `json:"lastScanResult,omitempty"`

	// ObservedExclusionList holds the expressions that this scan applied.
	// +optional
	ObservedExclusionList []string `json:"observedExclusionList,omitempty"`

	// LastHandledReconcileAt is the latest value of the annotation reconcile.fluxcd.io/requestedAt that a scan has answered.
	// +optional
	LastHandledReconcileAt string `json:"lastHandledReconcileAt,omitempty"`
}

// ScanResult sums up one scan.
type ScanResult struct {
	// TagCount is the number of tags that were not excluded.
	TagCount int `json:"tagCount"`

	// ScanTime is when the scan ended.
	// +optional
	ScanTime metav1.Time `json:"scanTime,omitzero"`

	// LatestTags is a sample: the first ten tags in descending byte order.
	// +optional
	LatestTags []string `json:"latestTags,omitempty"`
}

// ImageRepositoryList is a list of ImageRepositories.
//
// +kubebuilder:object:root=true
type ImageRepositoryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ImageRepository `json:"items"`
}
