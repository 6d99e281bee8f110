package health

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// object returns an object in its second generation. kind is written like "apps/v1 Deployment".
func object(t *testing.T, kind, fields string) *unstructured.Unstructured {
	t.Helper()
	apiVersion, kind, _ := strings.Cut(kind, " ")
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: "+apiVersion+", kind: "+kind+", "+fields+"}"), obj))
	obj.SetGeneration(2)
	return obj
}

func TestEachKindIsJudgedByItsStatus(t *testing.T) {
	for kind, cases := range map[string]map[string]Status{
		"apps/v1 Deployment": {
			"status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1}": Healthy,
			"status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}": Progressing,
			"status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 2}": Progressing,
			"status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1}":                       Progressing,
			"status: {observedGeneration: 2}":                                                        Progressing,
			"spec: {replicas: 0}, status: {observedGeneration: 2}":                                   Healthy,
			"spec: {paused: true}":   Suspended,
			"spec: {replicas: many}": Unknown,
			"status: {observedGeneration: 2, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}": Degraded,
			"status: {observedGeneration: 1, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}": Progressing,
		},
		"apps/v1 StatefulSet": {
			"status: {observedGeneration: 2, readyReplicas: 1}":                                                                             Healthy,
			"status: {observedGeneration: 1, readyReplicas: 1}":                                                                             Progressing,
			"status: {observedGeneration: 2}":                                                                                               Progressing,
			"status: {observedGeneration: 2, readyReplicas: 1, updateRevision: b}":                                                          Progressing,
			"spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, readyReplicas: 1, updateRevision: b}":                Healthy,
			"spec: {updateStrategy: {rollingUpdate: {partition: 1}}}, status: {observedGeneration: 2, readyReplicas: 1, updateRevision: b}": Healthy,
			"spec: {updateStrategy: {rollingUpdate: {partition: 0}}}, status: {observedGeneration: 2, readyReplicas: 1}":                    Progressing,
		},
		"apps/v1 DaemonSet": {
			"status: {observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}": Healthy,
			"status: {observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2}": Progressing,
			"status: {observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1}": Progressing,
			"spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2}":      Healthy,
			"status: {observedGeneration: 1}": Progressing,
		},
		"apps/v1 ReplicaSet": {
			"status: {observedGeneration: 2, availableReplicas: 1}":                                 Healthy,
			"status: {observedGeneration: 2}":                                                       Progressing,
			"status: {observedGeneration: 2, conditions: [{type: ReplicaFailure, status: 'True'}]}": Degraded,
		},
		"batch/v1 Job": {
			"status: {active: 1}": Progressing,
			"status: {conditions: [{type: Complete, status: 'True'}]}":   Healthy,
			"status: {conditions: [{type: Failed, status: 'True'}]}":     Degraded,
			"status: {conditions: [{type: Suspended, status: 'True'}]}":  Suspended,
			"status: {conditions: [{type: Suspended, status: 'False'}]}": Progressing,
		},
		"v1 Pod": {
			"status: {phase: Pending}":   Progressing,
			"status: {phase: Succeeded}": Healthy,
			"status: {phase: Failed}":    Degraded,
			"status: {phase: Unknown}":   Unknown,
			"status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}":                                                   Healthy,
			"spec: {restartPolicy: Never}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}":                     Progressing,
			"status: {phase: Running, containerStatuses: [{lastState: {terminated: {exitCode: 1}}}]}":                                 Degraded,
			"status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}":                           Degraded,
			"spec: {restartPolicy: Never}, status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}": Progressing,
		},
		"v1 PersistentVolumeClaim": {"status: {phase: Bound}": Healthy, "status: {phase: Pending}": Progressing, "status: {phase: Lost}": Degraded},
		"v1 Service": {
			"spec: {type: ClusterIP}":    Healthy,
			"spec: {type: LoadBalancer}": Progressing,
			"spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: lb.example}]}}": Healthy,
		},
		"networking.k8s.io/v1 Ingress": {"status: {}": Progressing, "status: {loadBalancer: {ingress: [{hostname: lb.example}]}}": Healthy},
		"autoscaling/v2 HorizontalPodAutoscaler": {
			"status: {}": Progressing,
			"status: {conditions: [{type: AbleToScale, status: 'True'}]}":                                                                          Healthy,
			"status: {conditions: [{type: AbleToScale, status: 'True'}, {type: ScalingActive, status: 'False', reason: FailedGetResourceMetric}]}": Degraded,
		},
		"autoscaling/v1 HorizontalPodAutoscaler": {
			`metadata: {annotations: {autoscaling.alpha.kubernetes.io/conditions: '[{"type": "AbleToScale", "status": "True"}]'}}`: Healthy,
			`metadata: {annotations: {autoscaling.alpha.kubernetes.io/conditions: '['}}`:                                           Unknown,
		},
		"apiregistration.k8s.io/v1 APIService": {
			"status: {conditions: [{type: Available, status: 'True'}]}":  Healthy,
			"status: {conditions: [{type: Available, status: 'False'}]}": Progressing,
		},
		"apiextensions.k8s.io/v1 CustomResourceDefinition": {
			"status: {conditions: null}":                                     Progressing,
			"status: {conditions: [{type: Established, status: 'True'}]}":    Healthy,
			"status: {conditions: [{type: NamesAccepted, status: 'False'}]}": Degraded,
		},
		"v1 ConfigMap":              {"data: {}": None, "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}": Progressing},
		"example.com/v1 Deployment": {"status: {}": None},
	} {
		for fields, status := range cases {
			assert.Equal(t, status, Of(object(t, kind, fields)).Status, "%s {%s}", kind, fields)
		}
	}
	assert.Equal(t, Missing, Of(nil).Status)
}

func TestMessagesAreCleaned(t *testing.T) {
	failed := object(t, "batch/v1 Job", `status: {conditions: [{type: Failed, status: 'True', message: "out of\n\e[2Jluck"}]}`)
	assert.Equal(t, Health{Degraded, "out of [2Jluck"}, Of(failed))
}

func TestTheWorstCounts(t *testing.T) {
	assert.Equal(t, Healthy, Worst(None))
	assert.Equal(t, Missing, Worst(Suspended, Missing, None, Progressing))
	assert.Equal(t, Unknown, Worst(Unknown, Degraded))
}

func TestReadiness(t *testing.T) {
	const widget, offline = "example.com/v1 Widget", "status: {conditions: [{type: Ready, status: 'False', reason: Offline, message: no power}]}"
	for _, c := range []struct {
		kind, fields  string
		ignore        []map[string]string
		ready, failed bool
	}{
		{kind: "v1 ConfigMap", fields: "data: {}", ready: true},
		{kind: widget, fields: "spec: {}", ready: true},
		{kind: widget, fields: "status: {observedGeneration: 1}"},
		{kind: widget, fields: "status: {conditions: [{type: Stalled, status: 'True'}]}", failed: true},
		{kind: widget, fields: "status: {conditions: broken}", failed: true},
		{kind: widget, fields: offline},
		{kind: widget, fields: offline, ignore: []map[string]string{{"type": "Ready", "reason": "Offline"}}, ready: true},
		{kind: widget, fields: offline, ignore: []map[string]string{{"type": "Ready", "reason": "Other"}, {}}},
		{kind: "batch/v1 Job", fields: "status: {active: 1}"},
		{kind: "batch/v1 Job", fields: "status: {conditions: [{type: Failed, status: 'True'}]}", failed: true},
		{kind: "apps/v1 Deployment", fields: "spec: {paused: true}", ready: true},
	} {
		obj := object(t, c.kind, c.fields)
		readiness := Ready(obj, c.ignore)
		assert.Equal(t, []bool{c.ready, c.failed}, []bool{readiness.Ready, readiness.Failed}, "%+v", c)
		assert.Equal(t, object(t, c.kind, c.fields), obj, "the caller's object was changed")
	}
	assert.Equal(t, "no power", Ready(object(t, widget, offline), nil).Message)
	assert.False(t, Ready(nil, nil).Ready)
}
