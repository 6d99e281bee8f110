package health

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

var unobserved = Health{Progressing, "Its controller has not seen the latest change"}

func deployment(d *appsv1.Deployment) Health {
	status, wanted := d.Status, ptr.Deref(d.Spec.Replicas, 1)
	isStalled := slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded"
	})
	switch {
	case d.Spec.Paused:
		return Health{Suspended, "The rollout is paused"}
	case status.ObservedGeneration < d.Generation:
		return unobserved
	case isStalled:
		return Health{Degraded, "The rollout has passed its progress deadline"}
	case status.UpdatedReplicas < wanted:
		return progressing("%d of %d replicas are updated", status.UpdatedReplicas, wanted)
	case status.Replicas > status.UpdatedReplicas:
		return progressing("%d old replicas have yet to end", status.Replicas-status.UpdatedReplicas)
	case status.AvailableReplicas < status.UpdatedReplicas:
		return progressing("%d of %d updated replicas are available", status.AvailableReplicas, status.UpdatedReplicas)
	}
	return Health{Status: Healthy}
}

func statefulSet(s *appsv1.StatefulSet) Health {
	status, strategy, wanted := s.Status, s.Spec.UpdateStrategy, ptr.Deref(s.Spec.Replicas, 1)
	switch {
	case status.ObservedGeneration == 0 || status.ObservedGeneration < s.Generation:
		return unobserved
	case status.ReadyReplicas < wanted:
		return progressing("%d of %d replicas are ready", status.ReadyReplicas, wanted)
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
	case strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil:
		if due := wanted - *strategy.RollingUpdate.Partition; status.UpdatedReplicas < due {
			return progressing("%d of the partition's %d replicas are updated", status.UpdatedReplicas, due)
		}
	case status.UpdateRevision != status.CurrentRevision:
		return progressing("%d of %d replicas are updated", status.UpdatedReplicas, wanted)
	}
	return Health{Status: Healthy}
}

func daemonSet(d *appsv1.DaemonSet) Health {
	status := d.Status
	switch {
	case status.ObservedGeneration < d.Generation:
		return unobserved
	case d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
	case status.UpdatedNumberScheduled < status.DesiredNumberScheduled:
		return progressing("%d of %d pods are updated", status.UpdatedNumberScheduled, status.DesiredNumberScheduled)
	case status.NumberAvailable < status.DesiredNumberScheduled:
		return progressing("%d of %d pods are available", status.NumberAvailable, status.DesiredNumberScheduled)
	}
	return Health{Status: Healthy}
}

func replicaSet(r *appsv1.ReplicaSet) Health {
	if r.Status.ObservedGeneration < r.Generation {
		return unobserved
	}
	for _, c := range r.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
			return Health{Degraded, c.Message}
		}
	}
	if wanted := ptr.Deref(r.Spec.Replicas, 1); r.Status.AvailableReplicas < wanted {
		return progressing("%d of %d replicas are available", r.Status.AvailableReplicas, wanted)
	}
	return Health{Status: Healthy}
}

func job(j *batchv1.Job) Health {
	for _, verdict := range []struct {
		condition batchv1.JobConditionType
		status    Status
	}{{batchv1.JobFailed, Degraded}, {batchv1.JobComplete, Healthy}, {batchv1.JobSuspended, Suspended}} {
		for _, c := range j.Status.Conditions {
			if c.Type == verdict.condition && c.Status == corev1.ConditionTrue {
				return Health{verdict.status, c.Message}
			}
		}
	}
	return progressing("The job has not finished")
}

func pod(p *corev1.Pod) Health {
	// A pod that ends, such as a hook, may yet recover from a failed pull.
	isLongLived := p.Spec.RestartPolicy == corev1.RestartPolicyAlways || p.Spec.RestartPolicy == ""
	containers := p.Status.ContainerStatuses
	for _, c := range containers {
		if waiting := c.State.Waiting; isLongLived && waiting != nil && isFault(waiting.Reason) {
			return Health{Degraded, fmt.Sprintf("Container %s: %s: %s", c.Name, waiting.Reason, waiting.Message)}
		}
	}
	isReady := slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	hasCrashed := slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.LastTerminationState.Terminated != nil })
	switch phase := p.Status.Phase; {
	case phase == corev1.PodSucceeded, phase == corev1.PodRunning && isLongLived && isReady:
		return Health{Healthy, p.Status.Message}
	case phase == corev1.PodFailed:
		return Health{Degraded, whyFailed(p)}
	case phase == corev1.PodRunning && isLongLived && hasCrashed:
		return Health{Degraded, "A container has restarted, and the pod is not ready"}
	case phase == corev1.PodRunning, phase == corev1.PodPending, phase == "":
		return Health{Progressing, p.Status.Message}
	}
	return Health{Unknown, p.Status.Message}
}

func isFault(reason string) bool {
	return strings.HasPrefix(reason, "Err") || strings.HasSuffix(reason, "Error") || strings.HasSuffix(reason, "BackOff")
}

func whyFailed(p *corev1.Pod) string {
	if p.Status.Message != "" {
		return p.Status.Message
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
			return fmt.Sprintf("Container %s ended with exit code %d (%s)", c.Name, end.ExitCode, end.Reason)
		}
	}
	return "The pod failed"
}
