package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The generators in this file are stored whole and reported in a condition, but never run.

// DuckTypeGenerator gives the clusters that another resource has chosen.
type DuckTypeGenerator struct {
	// ConfigMapRef names a ConfigMap that describes the resource's kind.
	ConfigMapRef string `json:"configMapRef"`
	// Name chooses the resource by name.
	Name string `json:"name,omitempty"`
	// LabelSelector chooses it by labels.
	LabelSelector metav1.LabelSelector `json:"labelSelector,omitzero,omitempty"`
	// RequeueAfterSeconds is the time between two looks.
	RequeueAfterSeconds *int64 `json:"requeueAfterSeconds,omitempty"`
	// Values become the parameters values.KEY.
	Values map[string]string `json:"values,omitempty"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}

// SCMProviderGenerator gives the repositories of an organization.
type SCMProviderGenerator struct {
	// Github asks GitHub.
	Github *SCMProviderGeneratorGithub `json:"github,omitempty"`
	// Gitlab asks GitLab.
	Gitlab *SCMProviderGeneratorGitlab `json:"gitlab,omitempty"`
	// Bitbucket asks Bitbucket Cloud.
	Bitbucket *SCMProviderGeneratorBitbucket `json:"bitbucket,omitempty"`
	// BitbucketServer asks a Bitbucket server.
	BitbucketServer *SCMProviderGeneratorBitbucketServer `json:"bitbucketServer,omitempty"`
	// Gitea asks Gitea.
	Gitea *SCMProviderGeneratorGitea `json:"gitea,omitempty"`
	// AzureDevOps asks Azure DevOps.
	AzureDevOps *SCMProviderGeneratorAzureDevOps `json:"azureDevOps,omitempty"`
	// Filters keep the repositories that match any of them.
	Filters []SCMProviderGeneratorFilter `json:"filters,omitempty"`
	// CloneProtocol is ssh or https.
	CloneProtocol string `json:"cloneProtocol,omitempty"`
	// RequeueAfterSeconds is the time between two looks.
	RequeueAfterSeconds *int64 `json:"requeueAfterSeconds,omitempty"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}

// SCMProviderGeneratorGithub is an organization on GitHub.
type SCMProviderGeneratorGithub struct {
	// Organization owns the repositories.
	Organization string `json:"organization"`
	// API is the service's address.
	API string `json:"api,omitempty"`
	// TokenRef holds the access token.
	TokenRef *SecretRef `json:"tokenRef,omitempty"`
	// AppSecretName names a Secret with a GitHub App's key.
	AppSecretName string `json:"appSecretName,omitempty"`
	// AllBranches takes every branch, not only the default one.
	AllBranches bool `json:"allBranches,omitempty"`
}

// SCMProviderGeneratorGitlab is a group on GitLab.
type SCMProviderGeneratorGitlab struct {
	// Group is the group's path or number.
	Group string `json:"group"`
	// IncludeSubgroups searches the groups below it too.
	IncludeSubgroups bool `json:"includeSubgroups,omitempty"`
	// API is the service's address.
	API string `json:"api,omitempty"`
	// TokenRef holds the access token.
	TokenRef *SecretRef `json:"tokenRef,omitempty"`
	// AllBranches takes every branch, not only the default one.
	AllBranches bool `json:"allBranches,omitempty"`
}

// SCMProviderGeneratorBitbucket is a workspace on Bitbucket Cloud.
type SCMProviderGeneratorBitbucket struct {
	// Owner is a user or organization.
	Owner string `json:"owner"`
	// User is who logs in.
	User string `json:"user"`
	// AppPasswordRef holds the password.
	AppPasswordRef *SecretRef `json:"appPasswordRef"`
	// AllBranches takes every branch, not only the default one.
	AllBranches bool `json:"allBranches,omitempty"`
}

// SCMProviderGeneratorBitbucketServer is a project on a Bitbucket server.
type SCMProviderGeneratorBitbucketServer struct {
	// Project is the project's key.
	Project string `json:"project"`
	// API is the service's address.
	API string `json:"api"`
	// BasicAuth is the login.
	BasicAuth *BasicAuthBitbucketServer `json:"basicAuth,omitempty"`
	// AllBranches takes every branch, not only the default one.
	AllBranches bool `json:"allBranches,omitempty"`
}

// SCMProviderGeneratorGitea is an owner on Gitea.
type SCMProviderGeneratorGitea struct {
	// Owner is a user or organization.
	Owner string `json:"owner"`
	// API is the service's address.
	API string `json:"api"`
	// TokenRef holds the access token.
	TokenRef *SecretRef `json:"tokenRef,omitempty"`
	// AllBranches takes every branch, not only the default one.
	AllBranches bool `json:"allBranches,omitempty"`
	// Insecure accepts any certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// SCMProviderGeneratorAzureDevOps is a project on Azure DevOps.
type SCMProviderGeneratorAzureDevOps struct {
	// Organization owns the repositories.
	Organization string `json:"organization"`
	// TeamProject is the project's name.
	TeamProject string `json:"teamProject"`
	// API is the service's address.
	API string `json:"api,omitempty"`
	// AccessTokenRef holds the access token.
	AccessTokenRef *SecretRef `json:"accessTokenRef"`
	// AllBranches takes every branch, not only the default one.
	AllBranches bool `json:"allBranches,omitempty"`
}

// SCMProviderGeneratorFilter matches the repositories for which all its fields hold.
type SCMProviderGeneratorFilter struct {
	// RepositoryMatch is a regular expression for the name.
	RepositoryMatch *string `json:"repositoryMatch,omitempty"`
	// LabelMatch is a regular expression for any one label.
	LabelMatch *string `json:"labelMatch,omitempty"`
	// BranchMatch is a regular expression for the branch.
	BranchMatch *string `json:"branchMatch,omitempty"`
	// PathsExist must all be in the repository.
	PathsExist []string `json:"pathsExist,omitempty"`
	// PathsDoNotExist must all be absent from it.
	PathsDoNotExist []string `json:"pathsDoNotExist,omitempty"`
}

// PullRequestGenerator gives a repository's open pull requests.
type PullRequestGenerator struct {
	// Github asks GitHub.
	Github *PullRequestGeneratorGithub `json:"github,omitempty"`
	// GitLab asks GitLab.
	GitLab *PullRequestGeneratorGitLab `json:"gitlab,omitempty"`
	// Gitea asks Gitea.
	Gitea *PullRequestGeneratorGitea `json:"gitea,omitempty"`
	// BitbucketServer asks a Bitbucket server.
	BitbucketServer *PullRequestGeneratorBitbucketServer `json:"bitbucketServer,omitempty"`
	// Filters keep the requests that match any of them.
	Filters []PullRequestGeneratorFilter `json:"filters,omitempty"`
	// RequeueAfterSeconds is the time between two looks.
	RequeueAfterSeconds *int64 `json:"requeueAfterSeconds,omitempty"`
	// Template overrides fields of the set's template.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template ApplicationSetTemplate `json:"template,omitzero,omitempty"`
}

// PullRequestGeneratorGithub is a repository on GitHub.
type PullRequestGeneratorGithub struct {
	// Owner is a user or organization.
	Owner string `json:"owner"`
	// Repo is the repository's name.
	Repo string `json:"repo"`
	// API is the service's address.
	API string `json:"api,omitempty"`
	// TokenRef holds the access token.
	TokenRef *SecretRef `json:"tokenRef,omitempty"`
	// AppSecretName names a Secret with a GitHub App's key.
	AppSecretName string `json:"appSecretName,omitempty"`
	// Labels must all be on the request.
	Labels []string `json:"labels,omitempty"`
}

// PullRequestGeneratorGitLab is a project on GitLab.
type PullRequestGeneratorGitLab struct {
	// Project is the project's key.
	Project string `json:"project"`
	// API is the service's address.
	API string `json:"api,omitempty"`
	// TokenRef holds the access token.
	TokenRef *SecretRef `json:"tokenRef,omitempty"`
	// Labels must all be on the request.
	Labels []string `json:"labels,omitempty"`
	// PullRequestState keeps the requests in that state.
	PullRequestState string `json:"pullRequestState,omitempty"`
}

// PullRequestGeneratorGitea is a repository on Gitea.
type PullRequestGeneratorGitea struct {
	// Owner is a user or organization.
	Owner string `json:"owner"`
	// Repo is the repository's name.
	Repo string `json:"repo"`
	// API is the service's address.
	API string `json:"api"`
	// TokenRef holds the access token.
	TokenRef *SecretRef `json:"tokenRef,omitempty"`
	// Insecure accepts any certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// PullRequestGeneratorBitbucketServer is a repository on a Bitbucket server.
type PullRequestGeneratorBitbucketServer struct {
	// Project is the project's key.
	Project string `json:"project"`
	// Repo is the repository's name.
	Repo string `json:"repo"`
	// API is the service's address.
	API string `json:"api"`
	// BasicAuth is the login.
	BasicAuth *BasicAuthBitbucketServer `json:"basicAuth,omitempty"`
}

// PullRequestGeneratorFilter matches pull requests.
type PullRequestGeneratorFilter struct {
	// BranchMatch is a regular expression for the branch.
	BranchMatch *string `json:"branchMatch,omitempty"`
}

// BasicAuthBitbucketServer is a login to a Bitbucket server.
type BasicAuthBitbucketServer struct {
	// Username is who logs in.
	Username string `json:"username"`
	// PasswordRef holds the password.
	PasswordRef *SecretRef `json:"passwordRef"`
}

// SecretRef names one entry of a Secret.
type SecretRef struct {
	// SecretName is the Secret's name.
	SecretName string `json:"secretName"`
	// Key is the entry's key.
	Key string `json:"key"`
}
