package deploying

import (
	"context"
	_ "embed" // for the stand-ins
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/test/framework"
)

//go:embed workloads.yaml
var workloadCRDs []byte

var (
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	jobKind        = batchv1.SchemeGroupVersion.WithKind("Job")
)

// InstallWorkloads has a workspace serve Deployments and Jobs. Nothing runs them: the test writes their status.
func InstallWorkloads(t testing.TB, ws *framework.Workspace) {
	t.Helper()
	require.NoError(t, CreateWorkloads(t.Context(), ws))
}

// CreateWorkloads is InstallWorkloads for callers without a test.
func CreateWorkloads(ctx context.Context, ws *framework.Workspace) error {
	var crds []unstructured.Unstructured
	if err := yaml.Unmarshal(workloadCRDs, &crds); err != nil {
		return err
	}
	for _, crd := range crds {
		if err := client.IgnoreAlreadyExists(ws.Client.Create(ctx, &crd)); err != nil {
			return err
		}
	}
	return kcp.Retry(ctx, framework.Patience, func(ctx context.Context) error {
		for _, kind := range []schema.GroupVersionKind{deploymentKind, jobKind} {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			if err := ws.Client.List(ctx, list); err != nil {
				return err
			}
		}
		return nil
	})
}

// RollOut waits for a Deployment, and marks its present generation as fully available.
func RollOut(t testing.TB, ws *framework.Workspace, namespace, name string) {
	t.Helper()
	setStatus(t, ws, deploymentKind, namespace, name, func(obj *unstructured.Unstructured) *appsv1.DeploymentStatus {
		wanted, _, _ := unstructured.NestedInt64(obj.Object, "spec", "replicas")
		n := int32(wanted)
		return &appsv1.DeploymentStatus{ObservedGeneration: obj.GetGeneration(), Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
	})
}

// StallRollout waits for a Deployment, and marks its present generation as past its deadline.
func StallRollout(t testing.TB, ws *framework.Workspace, namespace, name string) {
	t.Helper()
	setStatus(t, ws, deploymentKind, namespace, name, func(obj *unstructured.Unstructured) *appsv1.DeploymentStatus {
		return &appsv1.DeploymentStatus{ObservedGeneration: obj.GetGeneration(), Conditions: []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse, Reason: "ProgressDeadlineExceeded"},
		}}
	})
}

// CompleteJob waits for a Job, and marks it as complete.
func CompleteJob(t testing.TB, ws *framework.Workspace, namespace, name string) {
	t.Helper()
	endJob(t, ws, namespace, name, batchv1.JobComplete, "The job is complete")
}

// FailJob waits for a Job, and marks it as failed.
func FailJob(t testing.TB, ws *framework.Workspace, namespace, name string) {
	t.Helper()
	endJob(t, ws, namespace, name, batchv1.JobFailed, "The job failed")
}

func endJob(t testing.TB, ws *framework.Workspace, namespace, name string, end batchv1.JobConditionType, message string) {
	t.Helper()
	setStatus(t, ws, jobKind, namespace, name, func(*unstructured.Unstructured) *batchv1.JobStatus {
		return &batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: end, Status: corev1.ConditionTrue, Message: message}}}
	})
}

func setStatus[S any](t testing.TB, ws *framework.Workspace, kind schema.GroupVersionKind, namespace, name string, status func(*unstructured.Unstructured) *S) {
	t.Helper()
	framework.Eventually(t, kind.Kind+" "+name+" has its status", func(ctx context.Context) (err error) {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(kind)
		if err := ws.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj); err != nil {
			return err
		}
		if obj.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(status(obj)); err != nil {
			return err
		}
		return ws.Client.Status().Update(ctx, obj)
	})
}
