package v1alpha1

import "k8s.io/apimachinery/pkg/util/intstr"

// BundleState is how a bundle stands on a cluster.
type BundleState string

// The states, worst first.
const (
	// ErrApplied means that rendering or applying failed.
	ErrApplied BundleState = "ErrApplied"
	// WaitApplied means that the cluster has been given a version that is not applied yet.
	WaitApplied BundleState = "WaitApplied"
	// Modified means that the live objects differ from what was applied.
	Modified BundleState = "Modified"
	// OutOfSync means that a newer version is held back by the rollout or by a pause.
	OutOfSync BundleState = "OutOfSync"
	// Pending means that the cluster has no BundleDeployment yet.
	Pending BundleState = "Pending"
	// NotReady means that an applied object is not healthy.
	NotReady BundleState = "NotReady"
	// Ready means that the newest version is applied, unchanged and healthy.
	Ready BundleState = "Ready"
)

// RolloutStrategy says in which order, and how many at a time, clusters get a change.
type RolloutStrategy struct {
	// MaxUnavailable is the number or percentage of the bundle's clusters that may be unavailable before updates wait.
	// The default is 100%.
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// MaxUnavailablePartitions is the number or percentage of partitions that may be unavailable while later ones go on.
	// The default is 0.
	// +optional
	MaxUnavailablePartitions *intstr.IntOrString `json:"maxUnavailablePartitions,omitempty"`

	// AutoPartitionSize is the size of an automatic partition, as a number or a percentage. The default is 25%, and 0
	// gives a single partition.
	// +optional
	AutoPartitionSize *intstr.IntOrString `json:"autoPartitionSize,omitempty"`

	// AutoPartitionThreshold is the number of clusters from which they are split into automatic partitions. The default
	// is 200, and 0 gives a single partition.
	// +optional
	AutoPartitionThreshold *int `json:"autoPartitionThreshold,omitempty"`

	// MaxNew is how many clusters may get their first BundleDeployment in one pass. The default is 50.
	// +optional
	MaxNew *int `json:"maxNew,omitempty"`

	// Partitions are the first groups of clusters to get a change, in order. The others follow in automatic partitions.
	// +optional
	Partitions []Partition `json:"partitions,omitempty"`
}

// Partition is one step of a rollout. A cluster belongs to the first partition that matches it.
type Partition struct {
	// Name is how status and plans call the partition.
	// +optional
	Name string `json:"name,omitempty"`

	// MaxUnavailable is the number or percentage of the partition's clusters that may be unavailable or out of date
	// when the next partition starts. The default is 10%.
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	ClusterCriteria `json:",inline"`
}

// StateCounts counts deployments by their state.
type StateCounts struct {
	// DesiredReady is the number of deployments in all.
	// +optional
	DesiredReady int `json:"desiredReady"`

	// Ready counts those whose newest version is applied, unchanged and healthy.
	// +optional
	Ready int `json:"ready"`

	// NotReady counts those with an object that is not healthy.
	// +optional
	NotReady int `json:"notReady,omitempty"`

	// Pending counts those that have no BundleDeployment yet.
	// +optional
	Pending int `json:"pending,omitempty"`

	// OutOfSync counts those for which a newer version is held back.
	// +optional
	OutOfSync int `json:"outOfSync,omitempty"`

	// Modified counts those whose live objects differ from what was applied.
	// +optional
	Modified int `json:"modified,omitempty"`

	// WaitApplied counts those whose version is not applied yet.
	// +optional
	WaitApplied int `json:"waitApplied,omitempty"`

	// ErrApplied counts those that could not be rendered or applied.
	// +optional
	ErrApplied int `json:"errApplied,omitempty"`
}
