package compare

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/delivery/health"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// maxListed bounds status.resources, which also holds what waits to be pruned.
	maxListed = MaxObjects + 500
	// maxMessages is how many resources have a health message, and maxSummary how many images or URLs are listed.
	maxMessages = 100
	maxSummary  = 100

	linkAnnotationPrefix = "link.argocd.argoproj.io/"
)

// Report is a comparison, as the status tells it.
type Report struct {
	Sync      argov1.SyncStatusCode
	Health    argov1.HealthStatusCode
	Resources []argov1.ResourceStatus
	Summary   argov1.ApplicationSummary
	// Shared names the resources that other Applications track.
	Shared []string
}

// Summarize derives the status from matched resources. It is pure.
func Summarize(resources []Resource) Report {
	report := Report{Sync: argov1.SyncStatusCodeSynced}
	var counted []health.Status
	messages := 0
	for _, r := range resources {
		if r.Hook && r.Live == nil {
			continue
		}
		status := argov1.ResourceStatus{
			Group: r.Group, Version: r.Version, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name,
			Status: syncStatusOf(r), Hook: r.Hook, RequiresPruning: r.Extraneous(), SyncWave: directive.Wave(r.Manifest()),
		}
		if r.IsOutOfSync() {
			report.Sync = argov1.SyncStatusCodeOutOfSync
		}
		if h := health.Of(r.Live); h.Status != health.None && r.Forbidden == nil {
			status.Health = &argov1.HealthStatus{Status: argov1.HealthStatusCode(h.Status)}
			if h.Message != "" && messages < maxMessages {
				status.Health.Message, messages = text.Message(h.Message), messages+1
			}
			if !r.Hook && (r.Live != nil || health.Of(r.Desired).Status != health.None) {
				counted = append(counted, h.Status)
			}
		}
		if r.Rival != "" {
			report.Shared = append(report.Shared, fmt.Sprintf("%s is also part of the Application %s", r.Key, r.Rival))
		}
		if r.Live != nil && !r.Hook {
			addToSummary(&report.Summary, r.Live)
		}
		if len(report.Resources) < maxListed {
			report.Resources = append(report.Resources, status)
		}
	}
	slices.SortStableFunc(report.Resources, func(a, b argov1.ResourceStatus) int { return OrderKeys(KeyOfStatus(a), KeyOfStatus(b)) })
	report.Health = argov1.HealthStatusCode(health.Worst(counted...))
	report.Summary.Images, report.Summary.ExternalURLs = distinct(report.Summary.Images), distinct(report.Summary.ExternalURLs)
	return report
}

// KeyOfStatus returns the key of the object that an entry of the status is about.
func KeyOfStatus(r argov1.ResourceStatus) target.Key {
	return target.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// IsOutOfSync reports whether the resource makes its Application so.
func (r Resource) IsOutOfSync() bool {
	if r.Extraneous() {
		return !directive.IgnoresExtraneous(r.Live)
	}
	return !r.Hook && (r.Modified || r.Forbidden != nil)
}

func syncStatusOf(r Resource) argov1.SyncStatusCode {
	switch {
	case r.Hook:
		return ""
	case r.Forbidden != nil:
		return argov1.SyncStatusCodeUnknown
	case r.Modified || r.Extraneous():
		return argov1.SyncStatusCodeOutOfSync
	}
	return argov1.SyncStatusCodeSynced
}

// DriftOf returns what a sync could mend. What a sync would leave as it is does not count, or self-healing would never rest.
func DriftOf(resources []Resource, options directive.Options) operation.Drift {
	drift := operation.Drift{Empty: true}
	for _, r := range resources {
		if r.Desired != nil && !r.Hook {
			drift.Empty = false
		}
		if !r.IsOutOfSync() || r.Live != nil && r.Live.GetDeletionTimestamp() != nil {
			continue
		}
		named := argov1.SyncOperationResource{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
		if !r.Extraneous() {
			drift.Stale = append(drift.Stale, named)
		} else if r.Prunable(options) {
			drift.Extraneous = append(drift.Extraneous, named)
		}
	}
	return drift
}

func addToSummary(summary *argov1.ApplicationSummary, live *unstructured.Unstructured) {
	for _, podSpec := range [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
		for _, field := range []string{"initContainers", "containers"} {
			summary.Images = append(summary.Images, texts(live, "image", append(podSpec, field)...)...)
		}
	}
	for key, address := range live.GetAnnotations() {
		if strings.HasPrefix(key, linkAnnotationPrefix) && (strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")) {
			summary.ExternalURLs = append(summary.ExternalURLs, address)
		}
	}
	if live.GetKind() == "Ingress" {
		scheme := "http://"
		if tls, _, _ := unstructured.NestedSlice(live.Object, "spec", "tls"); len(tls) > 0 {
			scheme = "https://"
		}
		for _, host := range texts(live, "host", "spec", "rules") {
			summary.ExternalURLs = append(summary.ExternalURLs, scheme+host)
		}
	}
}

// texts returns one field of each item of a list.
func texts(obj *unstructured.Unstructured, field string, list ...string) (found []string) {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, list...)
	items, _ := value.([]any)
	for _, item := range items {
		entry, _ := item.(map[string]any)
		if value, _ := entry[field].(string); value != "" {
			found = append(found, value)
		}
	}
	return found
}

func distinct(values []string) []string {
	for i, value := range values {
		values[i] = text.Message(value)
	}
	slices.Sort(values)
	values = slices.Compact(values)
	return values[:min(len(values), maxSummary)]
}
