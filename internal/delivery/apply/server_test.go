package apply

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

const manager = "ours"

func parse(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), obj))
	return obj
}

// stored is one object under Kubernetes' own field manager and schemas, which cover the kinds that kcp lacks.
type stored struct {
	t      *testing.T
	fields *managedfields.FieldManager
	obj    runtime.Object
}

var builtInTypes = applyconfigurations.NewTypeConverter(scheme.Scheme)

func store(t *testing.T, desired *unstructured.Unstructured) *stored {
	t.Helper()
	gvk := desired.GroupVersionKind()
	fields, err := managedfields.NewDefaultFieldManager(builtInTypes, scheme.Scheme, someDefaults{}, scheme.Scheme, gvk, gvk.GroupVersion(), "", nil)
	require.NoError(t, err)
	blank, err := scheme.Scheme.New(gvk)
	require.NoError(t, err)
	blank.GetObjectKind().SetGroupVersionKind(gvk)
	s := &stored{t, fields, blank}
	s.apply(desired, nil)
	return s
}

func (s *stored) apply(desired *unstructured.Unstructured, keep *Ignorer) {
	s.t.Helper()
	obj, err := toSend(Change{Desired: desired, Live: s.live(), Options: Options{Manager: manager, Keep: keep}})
	require.NoError(s.t, err)
	s.obj, err = s.fields.Apply(s.obj, obj, manager, true)
	require.NoError(s.t, err)
}

// edit changes a Deployment as someone else's update does.
func (s *stored) edit(by string, change func(*appsv1.Deployment)) {
	s.t.Helper()
	edited := s.obj.DeepCopyObject().(*appsv1.Deployment)
	change(edited)
	var err error
	s.obj, err = s.fields.Update(s.obj, edited, by)
	require.NoError(s.t, err)
}

func (s *stored) live() *unstructured.Unstructured {
	s.t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.obj)
	require.NoError(s.t, err)
	return &unstructured.Unstructured{Object: fields}
}

func (s *stored) compare(desired *unstructured.Unstructured, ignore *Ignorer) Difference {
	s.t.Helper()
	d, err := Compare(desired, s.live(), CompareOptions{Manager: manager, Ignore: ignore})
	require.NoError(s.t, err)
	return d
}

// someDefaults sets a default in each sort of place: a struct, a merged list's item and key, and an atomic value.
type someDefaults struct{}

func (someDefaults) Default(obj runtime.Object) {
	d, ok := obj.(*appsv1.Deployment)
	if !ok {
		return
	}
	d.Spec.Replicas = ptr.To(ptr.Deref(d.Spec.Replicas, 1))
	d.Spec.Strategy.Type = appsv1.RollingUpdateDeploymentStrategyType
	pod := &d.Spec.Template.Spec
	for i := range pod.Tolerations {
		if pod.Tolerations[i].Operator == "" {
			pod.Tolerations[i].Operator = corev1.TolerationOpEqual
		}
	}
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.ImagePullPolicy = corev1.PullIfNotPresent
		for j := range c.Ports {
			if c.Ports[j].Protocol == "" {
				c.Ports[j].Protocol = corev1.ProtocolTCP
			}
		}
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
				from.FieldRef.APIVersion = "v1"
			}
		}
	}
}
