package compare

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Remembered returns stand-ins for the resources of the last comparison, to judge their health while the sources fail.
func (rules Rules) Remembered(last []argov1.ResourceStatus) (resources []Resource) {
	for _, status := range last[:min(len(last), maxListed)] {
		r := Resource{Ref: target.Ref{Key: KeyOfStatus(status), Version: status.Version}, Hook: status.Hook, Desired: &unstructured.Unstructured{}}
		r.Desired.SetGroupVersionKind(r.GroupVersionKind())
		r.Forbidden = rules.Permits(r.Key)
		resources = append(resources, r)
	}
	return resources
}

// Unknown is the report when there is nothing to compare with. The resources stay listed, and none is
// to be pruned. Their health is taken from remembered, with its live state, which is nil if that is unknown too.
func Unknown(status *argov1.ApplicationStatus, remembered []Resource) Report {
	report := Report{Sync: argov1.SyncStatusCodeUnknown, Health: argov1.HealthStatusUnknown, Resources: slices.Clone(status.Resources), Summary: status.Summary}
	healths := map[target.Key]*argov1.HealthStatus{}
	if len(remembered) > 0 {
		judged := Summarize(remembered)
		report.Health = judged.Health
		for _, r := range judged.Resources {
			healths[KeyOfStatus(r)] = r.Health
		}
	}
	for i := range report.Resources {
		r := &report.Resources[i]
		if r.Health, r.RequiresPruning = healths[KeyOfStatus(*r)], false; !r.Hook {
			r.Status = argov1.SyncStatusCodeUnknown
		}
	}
	return report
}
