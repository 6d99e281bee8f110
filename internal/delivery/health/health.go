// Package health judges live objects by their status.
package health

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kcp-tender/tender/internal/text"
)

// A Status is a verdict on an object's health.
type Status string

// The verdicts, from best to worst. None is for kinds that have no check.
const (
	None        Status = ""
	Healthy     Status = "Healthy"
	Suspended   Status = "Suspended"
	Progressing Status = "Progressing"
	Missing     Status = "Missing"
	Degraded    Status = "Degraded"
	Unknown     Status = "Unknown"
)

var bestToWorst = []Status{Healthy, Suspended, Progressing, Missing, Degraded, Unknown}

// Health is a verdict and its reason.
type Health struct {
	Status Status
	// Message is safe to store and print.
	Message string
}

// Worst returns the worst of statuses, or Healthy if there is none but None.
func Worst(statuses ...Status) Status {
	worst := 0
	for _, status := range statuses {
		worst = max(worst, slices.Index(bestToWorst, status))
	}
	return bestToWorst[worst]
}

// Of judges a live object. A nil one is Missing, and one that is being deleted is Progressing.
func Of(live *unstructured.Unstructured) Health {
	switch {
	case live == nil:
		return Health{Status: Missing}
	case live.GetDeletionTimestamp() != nil:
		return Health{Progressing, "It is being deleted"}
	}
	health := check(live)
	health.Message = text.Message(health.Message)
	return health
}

func check(live *unstructured.Unstructured) Health {
	switch live.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps":
		return as(live, deployment)
	case "StatefulSet.apps":
		return as(live, statefulSet)
	case "DaemonSet.apps":
		return as(live, daemonSet)
	case "ReplicaSet.apps":
		return as(live, replicaSet)
	case "Job.batch":
		return as(live, job)
	case "Pod":
		return as(live, pod)
	case "PersistentVolumeClaim":
		return as(live, volumeClaim)
	case "Service":
		return as(live, service)
	case "Ingress.networking.k8s.io", "Ingress.extensions":
		return as(live, ingress)
	case "HorizontalPodAutoscaler.autoscaling":
		return as(live, autoscaler)
	case "APIService.apiregistration.k8s.io":
		return as(live, apiService)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return as(live, customResourceDefinition)
	}
	return Health{}
}

// as judges an object as a T.
func as[T any](live *unstructured.Unstructured, judge func(*T) Health) Health {
	var typed T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &typed); err != nil {
		return Health{Unknown, fmt.Sprintf("It cannot be read as a %s: %v", live.GetKind(), err)}
	}
	return judge(&typed)
}

func progressing(format string, args ...any) Health {
	return Health{Progressing, fmt.Sprintf(format, args...)}
}
