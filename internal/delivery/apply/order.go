// Package apply compares objects with their live state, and writes them to a target.
package apply

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const crdKind = "CustomResourceDefinition"

// kindOrder puts what others depend on first. Every other kind follows these.
var kindOrder = []string{
	"Namespace",
	"NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget", "PriorityClass",
	"ServiceAccount", "Secret", "ConfigMap",
	"StorageClass", "PersistentVolume", "PersistentVolumeClaim",
	crdKind,
	"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
	"Service",
	"DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler", "StatefulSet", "Job", "CronJob",
	"IngressClass", "Ingress",
	"APIService",
}

func rankOf(kind string) int {
	if rank := slices.Index(kindOrder, kind); rank >= 0 {
		return rank
	}
	return len(kindOrder)
}

// CompareKinds orders two kinds as they are applied. Kinds with no place of their own are equal, and come last.
func CompareKinds(a, b string) int { return cmp.Compare(rankOf(a), rankOf(b)) }

// Sort orders objects by kind, then by name.
func Sort(objects []*unstructured.Unstructured) {
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(CompareKinds(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetNamespace(), b.GetNamespace()))
	})
}

// IsCRD reports whether obj is a CustomResourceDefinition.
func IsCRD(obj *unstructured.Unstructured) bool {
	return obj.GetKind() == crdKind && obj.GroupVersionKind().Group == "apiextensions.k8s.io"
}

func isSecret(obj *unstructured.Unstructured) bool {
	return obj != nil && obj.GetKind() == "Secret" && obj.GroupVersionKind().Group == ""
}
