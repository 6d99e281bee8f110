package health

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var awaitsAddress = Health{Progressing, "The load balancer has no address yet"}

func volumeClaim(c *corev1.PersistentVolumeClaim) Health {
	switch c.Status.Phase {
	case corev1.ClaimBound:
		return Health{Status: Healthy}
	case corev1.ClaimPending, "":
		return progressing("No volume is bound yet")
	case corev1.ClaimLost:
		return Health{Degraded, "The volume is lost"}
	}
	return Health{Unknown, "The phase is " + string(c.Status.Phase)}
}

func service(s *corev1.Service) Health {
	if s.Spec.Type == corev1.ServiceTypeLoadBalancer && len(s.Status.LoadBalancer.Ingress) == 0 {
		return awaitsAddress
	}
	return Health{Status: Healthy}
}

func ingress(i *networkingv1.Ingress) Health {
	if len(i.Status.LoadBalancer.Ingress) == 0 {
		return awaitsAddress
	}
	return Health{Status: Healthy}
}

// conditioned is any object that has conditions.
type conditioned struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
}

func (o *conditioned) find(conditionType string, status metav1.ConditionStatus) (condition, bool) {
	i := slices.IndexFunc(o.Status.Conditions, func(c condition) bool { return c.Type == conditionType && c.Status == status })
	if i < 0 {
		return condition{}, false
	}
	return o.Status.Conditions[i], true
}

func autoscaler(o *conditioned) Health {
	// Version v1 has no field for conditions.
	if written := o.Metadata.Annotations["autoscaling.alpha.kubernetes.io/conditions"]; written != "" {
		if err := json.Unmarshal([]byte(written), &o.Status.Conditions); err != nil {
			return Health{Unknown, "Its conditions cannot be read: " + err.Error()}
		}
	}
	for _, c := range o.Status.Conditions {
		if c.Status == metav1.ConditionFalse && (strings.HasPrefix(c.Reason, "Failed") || c.Reason == "InvalidSelector") {
			return Health{Degraded, c.Message}
		}
	}
	for _, conditionType := range []string{"AbleToScale", "ScalingLimited"} {
		if c, ok := o.find(conditionType, metav1.ConditionTrue); ok {
			return Health{Healthy, c.Message}
		}
	}
	return progressing("It is not able to scale yet")
}

func apiService(o *conditioned) Health {
	if c, ok := o.find("Available", metav1.ConditionTrue); ok {
		return Health{Healthy, c.Message}
	}
	if c, ok := o.find("Available", metav1.ConditionFalse); ok {
		return Health{Progressing, c.Message}
	}
	return progressing("It is not available yet")
}

func customResourceDefinition(o *conditioned) Health {
	if c, ok := o.find("NamesAccepted", metav1.ConditionFalse); ok {
		return Health{Degraded, c.Message}
	}
	if c, ok := o.find("NonStructuralSchema", metav1.ConditionTrue); ok {
		return Health{Degraded, c.Message}
	}
	if _, ok := o.find("Established", metav1.ConditionTrue); ok {
		return Health{Status: Healthy}
	}
	return progressing("It is not established yet")
}
