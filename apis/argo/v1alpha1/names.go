package v1alpha1

// The names that a workspace has without declaring them.
const (
	// DefaultAppProjectName is the project of an Application that names none.
	DefaultAppProjectName = "default"
	// KubernetesInternalAPIServerAddr is the server that stands for the tenant's own workspace.
	KubernetesInternalAPIServerAddr = "https://kubernetes.default.svc"
	// KubernetesInClusterName is that server's name.
	KubernetesInClusterName = "in-cluster"
)

// The finalizers with which deleting an Application deletes what it deployed.
const (
	ResourcesFinalizerName               = "resources-finalizer.argocd.argoproj.io"
	ForegroundPropagationPolicyFinalizer = ResourcesFinalizerName + "/foreground"
	BackgroundPropagationPolicyFinalizer = ResourcesFinalizerName + "/background"
)

// The annotations that ask for a fresh look at Git. Each is removed once it is answered.
const (
	// AnnotationKeyRefresh goes on an Application, with a RefreshType as its value.
	AnnotationKeyRefresh = "argocd.argoproj.io/refresh"
	// AnnotationApplicationSetRefresh goes on an ApplicationSet, with any value.
	AnnotationApplicationSetRefresh = "argocd.argoproj.io/application-set-refresh"
)

// RefreshType says how much of what is known a refresh may use again.
type RefreshType string

// The types of refresh.
const (
	RefreshTypeNormal RefreshType = "normal"
	RefreshTypeHard   RefreshType = "hard"
)
