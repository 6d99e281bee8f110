package v1alpha1

// The labels of Bundles and BundleDeployments, for kubectl's -l. A name of over 63 characters is shortened.
const (
	RepoLabel    = "fleet.cattle.io/repo-name"
	BundleLabel  = "fleet.cattle.io/bundle-name"
	ClusterLabel = "fleet.cattle.io/cluster"
)

// The marks of a deployed object. Nothing that lacks either is ever deleted as part of a bundle.
const (
	// SetIDAnnotation names the bundle that deployed the object.
	SetIDAnnotation = "objectset.rio.cattle.io/id"
	// SetHashLabel is a hash of SetIDAnnotation.
	SetHashLabel = "objectset.rio.cattle.io/hash"
)

// RefreshAnnotation on a GitRepo has the repository polled at once whenever its value changes.
const RefreshAnnotation = "fleet.cattle.io/refresh"

// The finalizers, each of which waits for what its object brought about to be removed.
const (
	GitRepoFinalizer          = "fleet.cattle.io/gitrepo-finalizer"
	BundleFinalizer           = "fleet.cattle.io/bundle-finalizer"
	BundleDeploymentFinalizer = "fleet.cattle.io/bundle-deployment-finalizer"
)

// The condition types.
const (
	// ConditionReady is true when everything that the object stands for is deployed, unchanged and healthy.
	ConditionReady = "Ready"
	// ConditionGitPolling is true when a GitRepo's repository was last read with success.
	ConditionGitPolling = "GitPolling"
	// ConditionAccepted is true when a GitRepo's spec and all its bundles are free of mistakes.
	ConditionAccepted = "Accepted"
	// ConditionImageSynced is on a GitRepo with image scans, and true when Git has the tags that they chose.
	ConditionImageSynced = "ImageSynced"
	// ConditionProcessed is true when a Cluster's kubeconfig is usable and its server answers.
	ConditionProcessed = "Processed"
	// ConditionDeployed is true when a BundleDeployment is applied, unknown while it waits, and false if it failed.
	ConditionDeployed = "Deployed"
	// ConditionMonitored is true when a BundleDeployment's objects could be compared with what is live.
	ConditionMonitored = "Monitored"
	// ConditionFieldsIgnored is present while fields are set that have no effect, and names them.
	ConditionFieldsIgnored = "FieldsIgnored"
)

// The reasons. Ready may also have a BundleState as its reason.
const (
	ReasonSucceeded            = "Succeeded"
	ReasonUnsupported          = "Unsupported"
	ReasonInvalidSpec          = "InvalidSpec"
	ReasonInvalidBundle        = "InvalidBundle"
	ReasonCredentialsUnusable  = "CredentialsUnusable"
	ReasonSourceFailed         = "SourceFailed"
	ReasonScanFailed           = "ScanFailed"
	ReasonPushFailed           = "PushFailed"
	ReasonRenderFailed         = "RenderFailed"
	ReasonApplyFailed          = "ApplyFailed"
	ReasonNotOwned             = "NotOwned"
	ReasonHookFailed           = "HookFailed"
	ReasonClusterUnreachable   = "ClusterUnreachable"
	ReasonWaitingForDependency = "WaitingForDependency"
	ReasonWaitingForHook       = "WaitingForHook"
	ReasonPaused               = "Paused"
)
