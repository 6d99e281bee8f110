package deploy_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/service"
)

// load decodes every resource of the kustomization, and refuses unknown fields.
func load(t *testing.T) (objects []runtime.Object) {
	data, err := os.ReadFile("kustomization.yaml")
	require.NoError(t, err)
	var kustomization struct {
		metav1.TypeMeta
		Namespace string   `json:"namespace"`
		Resources []string `json:"resources"`
	}
	require.NoError(t, yaml.UnmarshalStrict(data, &kustomization))
	files, err := filepath.Glob("*.yaml")
	require.NoError(t, err)
	require.ElementsMatch(t, files, append(kustomization.Resources, "kustomization.yaml"))

	scheme, kinds := runtime.NewScheme(), runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, policyv1.AddToScheme)
	require.NoError(t, kinds.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, file := range kustomization.Resources {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		for document := range strings.SplitSeq(string(data), "\n---\n") {
			object, err := runtime.Decode(decoder, []byte(document))
			require.NoError(t, err, file)
			objects = append(objects, object)
		}
	}
	return objects
}

func all[T runtime.Object](t *testing.T) (found []T) {
	for _, object := range load(t) {
		if object, ok := object.(T); ok {
			found = append(found, object)
		}
	}
	require.NotEmpty(t, found)
	return found
}

func flagValue(t *testing.T, container corev1.Container, flag string) string {
	i := slices.IndexFunc(container.Args, func(arg string) bool { return strings.HasPrefix(arg, flag+"=") })
	require.NotEqual(t, -1, i, flag)
	return container.Args[i][len(flag)+1:]
}

func TestThePodHasTheLeastRights(t *testing.T) {
	pod := all[*appsv1.Deployment](t)[0].Spec.Template.Spec
	require.Equal(t, new(false), pod.AutomountServiceAccountToken)
	require.Equal(t, new(true), pod.SecurityContext.RunAsNonRoot)
	require.Equal(t, corev1.SeccompProfileTypeRuntimeDefault, pod.SecurityContext.SeccompProfile.Type)
	require.Equal(t, &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}, pod.Containers[0].SecurityContext)
}

func TestProbesServicesAndTheBudgetFindThePods(t *testing.T) {
	template := all[*appsv1.Deployment](t)[0].Spec.Template
	container := template.Spec.Containers[0]
	address := map[string]string{}
	for _, port := range container.Ports {
		address[port.Name] = ":" + strconv.Itoa(int(port.ContainerPort))
	}
	ops := flagValue(t, container, "--ops-listen")
	for path, probe := range map[string]*corev1.Probe{"/readyz": container.ReadinessProbe, "/healthz": container.LivenessProbe} {
		require.Equal(t, ops+path, address[probe.HTTPGet.Port.StrVal]+probe.HTTPGet.Path)
	}

	targets := map[string]string{}
	for _, s := range all[*corev1.Service](t) {
		require.Equal(t, template.Labels, s.Spec.Selector)
		require.Len(t, s.Spec.Ports, 1)
		targets[s.Name] = address[s.Spec.Ports[0].TargetPort.StrVal]
	}
	require.Equal(t, map[string]string{"tender": flagValue(t, container, "--listen"), "tender-ops": ops}, targets)
	require.Equal(t, template.Labels, all[*policyv1.PodDisruptionBudget](t)[0].Spec.Selector.MatchLabels)
}

func TestCheckoutsHaveAVolumeWithRoomToSpare(t *testing.T) {
	pod := all[*appsv1.Deployment](t)[0].Spec.Template.Spec
	container := pod.Containers[0]
	mount := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.MountPath == flagValue(t, container, "--delivery-dir") && !m.ReadOnly
	})
	require.NotEqual(t, -1, mount)
	volume := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == container.VolumeMounts[mount].Name })
	require.Positive(t, pod.Volumes[volume].EmptyDir.SizeLimit.Cmp(resource.MustParse(flagValue(t, container, "--delivery-disk"))))
}

func TestAStoppingPodHasTimeToDrain(t *testing.T) {
	deployment := all[*appsv1.Deployment](t)[0]
	require.Greater(t, *deployment.Spec.Replicas, int32(1))
	require.Zero(t, deployment.Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue())
	pod := deployment.Spec.Template.Spec
	delay, err := time.ParseDuration(flagValue(t, pod.Containers[0], "--shutdown-delay"))
	require.NoError(t, err)
	require.Greater(t, time.Duration(*pod.TerminationGracePeriodSeconds)*time.Second, delay+service.DrainTimeout)
}
