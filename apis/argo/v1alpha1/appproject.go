package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AppProject bounds what its Applications may deploy, from where, to where and when.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=appproj;appprojs
// +kubebuilder:printcolumn:name="Description",type=string,JSONPath=`.spec.description`
// +kubebuilder:printcolumn:name="Condition",type=string,JSONPath=`.status.conditions[0].type`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AppProject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds the rules.
	Spec AppProjectSpec `json:"spec"`
	// Status names the rules that cannot be followed.
	Status AppProjectStatus `json:"status,omitzero,omitempty"`
}

// AppProjectSpec holds a project's rules.
type AppProjectSpec struct {
	// Description is a note for people.
	Description string `json:"description,omitempty"`
	// SourceRepos are globs of the repositories to deploy from. One that starts with ! forbids.
	SourceRepos []string `json:"sourceRepos,omitempty"`
	// Destinations are globs of the clusters and namespaces to deploy to. One that starts with ! forbids.
	Destinations []ApplicationDestination `json:"destinations,omitempty"`
	// SourceNamespaces are globs of the namespaces, beside the project's own, whose Applications may use it.
	SourceNamespaces []string `json:"sourceNamespaces,omitempty"`
	// PermitOnlyProjectScopedClusters admits only the clusters whose Secret names this project.
	PermitOnlyProjectScopedClusters bool `json:"permitOnlyProjectScopedClusters,omitempty"`
	// ClusterResourceWhitelist lists the cluster-scoped kinds that are allowed. Without it none is.
	ClusterResourceWhitelist []GroupKind `json:"clusterResourceWhitelist,omitempty"`
	// ClusterResourceBlacklist lists cluster-scoped kinds that are never allowed.
	ClusterResourceBlacklist []GroupKind `json:"clusterResourceBlacklist,omitempty"`
	// NamespaceResourceWhitelist lists the namespaced kinds that are allowed. Without it all are.
	NamespaceResourceWhitelist []GroupKind `json:"namespaceResourceWhitelist,omitempty"`
	// NamespaceResourceBlacklist lists namespaced kinds that are never allowed.
	NamespaceResourceBlacklist []GroupKind `json:"namespaceResourceBlacklist,omitempty"`
	// SyncWindows are the times at which syncs are allowed or denied.
	SyncWindows SyncWindows `json:"syncWindows,omitempty"`
	// OrphanedResources has destination namespaces searched for resources that no Application tracks.
	OrphanedResources *OrphanedResourcesMonitorSettings `json:"orphanedResources,omitempty"`
	// SignatureKeys, if there are any, are the GnuPG keys of which one must have signed each commit.
	SignatureKeys []SignatureKey `json:"signatureKeys,omitempty"`
	// Roles grant nothing, because the workspace's RBAC decides. They are reported in a condition.
	Roles []ProjectRole `json:"roles,omitempty"`
}

// GroupKind matches kinds by globs.
type GroupKind struct {
	// Group matches the API group. Empty is the core group.
	Group string `json:"group,omitempty"`
	// Kind matches the kind.
	Kind string `json:"kind,omitempty"`
}

// SyncWindows are times at which syncs are allowed or denied.
type SyncWindows []*SyncWindow

// The kinds of sync window.
const (
	SyncWindowAllow = "allow"
	SyncWindowDeny  = "deny"
)

// SyncWindow is a recurring time. It applies to an Application that any of its globs matches.
type SyncWindow struct {
	// Kind is allow or deny.
	Kind string `json:"kind,omitempty"`
	// Schedule says when the window opens, in the five fields of cron.
	Schedule string `json:"schedule,omitempty"`
	// Duration is how long it stays open, such as 1h30m.
	Duration string `json:"duration,omitempty"`
	// TimeZone is that of the schedule, such as Europe/Berlin: UTC if absent.
	TimeZone string `json:"timeZone,omitempty"`
	// Applications are globs of Applications' names.
	Applications []string `json:"applications,omitempty"`
	// Namespaces are globs of destination namespaces.
	Namespaces []string `json:"namespaces,omitempty"`
	// Clusters are globs of destinations' servers or names.
	Clusters []string `json:"clusters,omitempty"`
	// ManualSync lets syncs that a person asks for pass when the window would block them.
	ManualSync bool `json:"manualSync,omitempty"`
}

// OrphanedResourcesMonitorSettings say what to do about resources that no Application tracks.
type OrphanedResourcesMonitorSettings struct {
	// Warn gives each Application that shares a namespace with one an OrphanedResourceWarning.
	Warn *bool `json:"warn,omitempty"`
	// Ignore lists resources that are no orphans.
	Ignore []OrphanedResourceKey `json:"ignore,omitempty"`
}

// OrphanedResourceKey matches resources by globs.
type OrphanedResourceKey struct {
	// Group matches the API group. Empty is the core group.
	Group string `json:"group,omitempty"`
	// Kind matches the kind. Empty matches any.
	Kind string `json:"kind,omitempty"`
	// Name matches the name. Empty matches any.
	Name string `json:"name,omitempty"`
}

// SignatureKey names a key in the ConfigMap argocd-gpg-keys-cm.
type SignatureKey struct {
	// KeyID is the key's 16 hexadecimal digits, or its fingerprint.
	KeyID string `json:"keyID"`
}

// ProjectRole is a role in Argo CD's own API server, which Tender does not have.
type ProjectRole struct {
	// Name is the role's name.
	Name string `json:"name"`
	// Description is a note for people.
	Description string `json:"description,omitempty"`
	// Policies are what the role would allow.
	Policies []string `json:"policies,omitempty"`
	// Groups are those that would have the role.
	Groups []string `json:"groups,omitempty"`
	// JWTTokens were issued for the role.
	JWTTokens []JWTToken `json:"jwtTokens,omitempty"`
}

// JWTToken records a token that Argo CD issued.
type JWTToken struct {
	// IssuedAt is its start in Unix seconds.
	// +kubebuilder:default=0
	IssuedAt int64 `json:"iat"`
	// ExpiresAt is its end in Unix seconds.
	ExpiresAt int64 `json:"exp,omitempty"`
	// ID tells it from the role's other tokens.
	ID string `json:"id,omitempty"`
}

// JWTTokens are the tokens of one role.
type JWTTokens struct {
	// Items are the tokens.
	Items []JWTToken `json:"items,omitempty"`
}

// AppProjectStatus names the rules that cannot be followed.
type AppProjectStatus struct {
	// Conditions are InvalidSpecError and UnsupportedFieldWarning, each only while it holds.
	Conditions []ApplicationCondition `json:"conditions,omitempty"`
	// JWTTokensByRole records tokens that Argo CD issued. Tender neither issues nor accepts any.
	JWTTokensByRole map[string]JWTTokens `json:"jwtTokensByRole,omitempty"`
}

// AppProjectList is a list of AppProjects.
//
// +kubebuilder:object:root=true
type AppProjectList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AppProject `json:"items"`
}
