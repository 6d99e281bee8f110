package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GitRepo has a Git repository polled, and each of its bundles rolled out to the Clusters of its namespace that it targets.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=gitrepos,categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=`.status.commit`
// +kubebuilder:printcolumn:name="BundleDeployments-Ready",type=string,JSONPath=`.status.display.readyBundleDeployments`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type GitRepo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what to read and where to deploy it.
	// +optional
	Spec GitRepoSpec `json:"spec,omitzero"`

	// Status tells which commit was read and how far it has got.
	// +optional
	Status GitRepoStatus `json:"status,omitzero"`
}

// Duration is a length of time such as 15s or 1h30m. It stays text, so that a mistake in it can be reported.
// +kubebuilder:validation:MaxLength=32
type Duration string

// GitRepoSpec says what to read and where to deploy it.
type GitRepoSpec struct {
	// Repo is the repository's address: https://, ssh:// or user@host:path.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Repo string `json:"repo,omitempty"`

	// Branch is the branch to follow. If absent, it is the repository's default branch.
	// +optional
	Branch string `json:"branch,omitempty"`

	// Revision is a commit, a tag or a range of version tags, and is used in place of the branch.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Paths are the directories to look for bundles in, and may be globs such as apps/*. If absent, it is the root.
	// +optional
	// +kubebuilder:validation:MaxItems=500
	Paths []string `json:"paths,omitempty"`

	// Bundles list the bundles one by one, in place of a search of paths.
	// +optional
	// +kubebuilder:validation:MaxItems=500
	Bundles []BundlePath `json:"bundles,omitempty"`

	// Targets choose the clusters. If absent, they are the members of the ClusterGroup named default.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	Targets []GitTarget `json:"targets,omitempty"`

	// ClientSecretName names a Secret with username and password, or with ssh-privatekey and known_hosts.
	// If absent, a Secret named gitcredential is used if there is one.
	// +optional
	ClientSecretName string `json:"clientSecretName,omitempty"`

	// CABundle holds authorities, as PEM, that are trusted beside the system's.
	// +optional
	CABundle []byte `json:"caBundle,omitempty"`

	// InsecureSkipTLSVerify does not check the Git server's certificate.
	// +optional
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`

	// HelmSecretName names a Secret with the credentials for charts whose address matches helmRepoURLRegex.
	// +optional
	HelmSecretName string `json:"helmSecretName,omitempty"`

	// HelmSecretNameForPaths names a Secret whose key secrets-path.yaml holds chart credentials by bundle path.
	// It is used in place of helmSecretName.
	// +optional
	HelmSecretNameForPaths string `json:"helmSecretNameForPaths,omitempty"`

	// HelmRepoURLRegex is a Go regular expression for the start of the addresses that may be sent helmSecretName's credentials.
	// If absent, none may.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	HelmRepoURLRegex string `json:"helmRepoURLRegex,omitempty"`

	// PollingInterval is the time between two looks at the repository: at least 1s, and 15s if absent.
	// +optional
	PollingInterval Duration `json:"pollingInterval,omitempty"`

	// DisablePolling looks at the repository only when the spec or the annotation fleet.cattle.io/refresh changes.
	// +optional
	DisablePolling bool `json:"disablePolling,omitempty"`

	// Paused holds every change back. Clusters that lack one show OutOfSync.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// ForceSyncGeneration rolls every bundle out again whenever it changes.
	// +optional
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`

	// TargetNamespace is given to every object, whatever fleet.yaml says. A cluster-scoped object is then an error.
	// +optional
	TargetNamespace string `json:"targetNamespace,omitempty"`

	// ServiceAccount names the account on each cluster whose rights deployments use, whatever fleet.yaml says.
	// +optional
	ServiceAccount string `json:"serviceAccount,omitempty"`

	// KeepResources leaves every bundle's objects in place when it is removed from a cluster.
	// +optional
	KeepResources bool `json:"keepResources,omitempty"`

	// DeleteNamespace deletes a bundle's namespace when the bundle is removed from a cluster.
	// +optional
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`

	// CorrectDrift says whether changes made on the clusters are undone.
	// +optional
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`

	// ImageScanCommit describes the commits that image scans make.
	// +optional
	ImageScanCommit *CommitSpec `json:"imageScanCommit,omitempty"`

	// ImageScanInterval has no effect: a new tag is committed as soon as a scan finds it.
	// +optional
	ImageScanInterval Duration `json:"imageScanInterval,omitempty"`

	// OCIRegistrySecret has no effect: a Bundle refers to its commit, and no content is stored.
	// +optional
	OCIRegistrySecret string `json:"ociRegistrySecret,omitempty"`

	// WebhookSecret has no effect: there is no webhook.
	// +optional
	WebhookSecret string `json:"webhookSecret,omitempty"`
}

// BundlePath names one bundle.
type BundlePath struct {
	// Base is the bundle's directory.
	// +optional
	Base string `json:"base,omitempty"`

	// Options is the file, counted from base, that is read in place of fleet.yaml.
	// +optional
	Options string `json:"options,omitempty"`
}

// CommitSpec describes the commits that image scans make.
type CommitSpec struct {
	// AuthorName is the author's name.
	// +optional
	AuthorName string `json:"authorName,omitempty"`

	// AuthorEmail is the author's address.
	// +optional
	AuthorEmail string `json:"authorEmail,omitempty"`

	// MessageTemplate is the commit's message, used as it is written.
	// +optional
	MessageTemplate string `json:"messageTemplate,omitempty"`
}

// GitRepoStatus tells which commit was read and how far it has got.
type GitRepoStatus struct {
	// Conditions are GitPolling, Accepted and Ready, and at times ImageSynced and FieldsIgnored.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ObservedGeneration is the generation that this status speaks of.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Commit is the latest commit that was read.
	// +optional
	Commit string `json:"commit,omitempty"`

	// LastHandledRefresh is the latest value of the annotation fleet.cattle.io/refresh that a poll has answered.
	// +optional
	LastHandledRefresh string `json:"lastHandledRefresh,omitempty"`

	// BundleErrors are up to twenty mistakes in that commit. A bundle that has one stays as it was.
	// +optional
	BundleErrors []string `json:"bundleErrors,omitempty"`

	// DesiredReadyClusters is the most clusters that one bundle targets.
	// +optional
	DesiredReadyClusters int `json:"desiredReadyClusters"`

	// ReadyClusters is that number, less the most clusters on which one bundle is not Ready.
	// +optional
	ReadyClusters int `json:"readyClusters"`

	// Summary counts the deployments of all bundles.
	// +optional
	Summary BundleSummary `json:"summary,omitzero"`

	// Display holds short texts for tables.
	// +optional
	Display GitRepoDisplay `json:"display,omitzero"`

	// ImageScans tell what each image scan found.
	// +optional
	ImageScans []ImageScanStatus `json:"imageScans,omitempty"`
}

// GitRepoDisplay holds short texts for tables.
type GitRepoDisplay struct {
	// ReadyBundleDeployments is written as ready/all.
	// +optional
	ReadyBundleDeployments string `json:"readyBundleDeployments,omitempty"`

	// State is the worst state of any deployment.
	// +optional
	State BundleState `json:"state,omitempty"`
}

// ImageScanStatus tells what one image scan found.
type ImageScanStatus struct {
	// TagName is the scan's name in the manifests' comments.
	TagName string `json:"tagName"`

	// LatestImage is the image and tag that the policy chose.
	// +optional
	LatestImage string `json:"latestImage,omitempty"`

	// Error is why the latest scan chose none.
	// +optional
	Error string `json:"error,omitempty"`
}

// GitRepoList is a list of GitRepos.
//
// +kubebuilder:object:root=true
type GitRepoList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GitRepo `json:"items"`
}
