package apply

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, creationTimestamp: null, labels: {team: red, tier: front}}
spec:
  replicas: 2
  paused: false
  strategy: {}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {annotations: {}}
    spec:
      nodeSelector: {disk: ssd, zone: a}
      tolerations: [{key: spot, effect: NoSchedule}]
      imagePullSecrets: []
      initContainers: [{name: first}, {name: second}]
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
      - name: web
        image: web:1
        args: []
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        resources: {limits: {cpu: 0.5, memory: 1024Mi}}
        env:
        - {name: EMPTY, value: ""}
        - {name: SIZE, value: "1000m"}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
status: {replicas: 9}
`

func webWith(t *testing.T, old, replacement string) *unstructured.Unstructured {
	t.Helper()
	require.Contains(t, web, old)
	return parse(t, strings.Replace(web, old, replacement, 1))
}

// changedLines returns the lines that a diff adds or removes, without their indentation.
func changedLines(d Difference) (lines []string) {
	for line := range strings.Lines(d.Unified()) {
		if strings.ContainsAny(line[:1], "+-") && !strings.HasPrefix(line, "+++") && !strings.HasPrefix(line, "---") {
			lines = append(lines, line[:1]+strings.TrimSpace(line[1:]))
		}
	}
	return lines
}

func TestAnAppliedObjectShowsNoDifference(t *testing.T) {
	desired := parse(t, web)
	before := desired.DeepCopy()
	assert.Empty(t, store(t, desired).compare(desired, nil).Unified())
	assert.Equal(t, before, desired, "the caller's object was changed")
}

func TestAChangeOfTheSourceIsADifferenceUntilItIsApplied(t *testing.T) {
	for name, c := range map[string]struct {
		old, replacement string
		// shows are lines of the diff; with exactly set, all of them.
		shows   []string
		exactly bool
	}{
		"a value":                         {"web:1", "web:2", []string{"-image: web:1", "+image: web:2"}, true},
		"a quantity":                      {"cpu: 0.5", "cpu: 0.75", []string{"-cpu: 500m", "+cpu: 0.75"}, true},
		"text that looks like a quantity": {`"1000m"`, `"1"`, []string{"-value: 1000m", `+value: "1"`}, true},
		"a zero that is stored":           {"replicas: 2", "replicas: 0", []string{"-replicas: 2", "+replicas: 0"}, true},
		"a zero that was not stored":      {"paused: false", "paused: true", []string{"+paused: true"}, true},
		"a new empty struct":              {"args: []", "securityContext: {}", []string{"+securityContext: {}"}, false},
		"a removed label":                 {", tier: front", "", []string{"-tier: front"}, false},
		"a removed struct":                {"resources: {limits: {cpu: 0.5, memory: 1024Mi}}", "", []string{"-cpu: 500m"}, false},
		"a removed list":                  {"initContainers: [{name: first}, {name: second}]", "", []string{"-- name: second"}, false},
		"a removed item":                  {`- {name: SIZE, value: "1000m"}`, "", []string{"-- name: SIZE"}, false},
		"a renamed item":                  {"name: SIZE", "name: MASS", []string{"-- name: SIZE", "+- name: MASS"}, false},
		"a removed item with a default":   {"{containerPort: 53}, ", "", []string{"-protocol: TCP"}, false},
		"a key of an atomic map":          {", zone: a", "", []string{"-zone: a"}, false},
		"a field of an atomic list":       {", effect: NoSchedule", "", []string{"-- effect: NoSchedule"}, false},
		"an order":                        {"{name: first}, {name: second}", "{name: second}, {name: first}", nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, desired := store(t, parse(t, web)), webWith(t, c.old, c.replacement)
			d := s.compare(desired, nil)
			require.True(t, d.Modified)
			if c.exactly {
				// A dash marks the first field of a list's item.
				assert.Equal(t, c.shows, strings.Split(strings.NewReplacer("-- ", "-", "+- ", "+").Replace(strings.Join(changedLines(d), "\n")), "\n"))
			} else {
				assert.Subset(t, changedLines(d), c.shows)
			}
			s.apply(desired, nil)
			assert.Empty(t, s.compare(desired, nil).Unified())
		})
	}
}

func TestAnotherSpellingIsNoDifference(t *testing.T) {
	s := store(t, parse(t, web))
	assert.Empty(t, s.compare(webWith(t, "memory: 1024Mi", "memory: 1Gi"), nil).Unified())
	assert.Empty(t, s.compare(webWith(t, "replicas: 2", "replicas: 2.0"), nil).Unified())
}

func container(d *appsv1.Deployment) *corev1.Container { return &d.Spec.Template.Spec.Containers[0] }

func TestLiveEditsAreDriftOnlyWhereTheyTouchWhatIsDesired(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*appsv1.Deployment)
		isDrift bool
	}{
		"a changed value":        {func(d *appsv1.Deployment) { d.Spec.Replicas = ptr.To[int32](5) }, true},
		"a zero that was set":    {func(d *appsv1.Deployment) { d.Spec.Paused = true }, true},
		"a removed label":        {func(d *appsv1.Deployment) { delete(d.Labels, "team") }, true},
		"a removed item":         {func(d *appsv1.Deployment) { container(d).Env = container(d).Env[1:] }, true},
		"a removed empty struct": {func(d *appsv1.Deployment) { d.Spec.Template.Spec.Volumes[0].EmptyDir = nil }, true},
		"a key in an atomic map": {func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeSelector["gpu"] = "yes" }, true},
		"an added label":         {func(d *appsv1.Deployment) { d.Labels["seen"] = "yes" }, false},
		"an added annotation":    {func(d *appsv1.Deployment) { d.Spec.Template.Annotations = map[string]string{"restarted": "now"} }, false},
		"the status":             {func(d *appsv1.Deployment) { d.Status.Replicas = 1 }, false},
		"an injected container": {func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers = append([]corev1.Container{{Name: "proxy"}}, d.Spec.Template.Spec.Containers...)
		}, false},
		"another order": {func(d *appsv1.Deployment) { env := container(d).Env; env[0], env[2] = env[2], env[0] }, false},
	} {
		t.Run(name, func(t *testing.T) {
			desired := parse(t, web)
			s := store(t, desired)
			s.edit("someone", c.edit)
			d := s.compare(desired, nil)
			assert.Equal(t, c.isDrift, d.Modified, d.Unified())
			s.apply(desired, nil)
			assert.Empty(t, s.compare(desired, nil).Unified())
		})
	}
}

func TestWhatAdmissionMakesOfOurValueIsNoDrift(t *testing.T) {
	desired := parse(t, web)
	s := store(t, desired)
	container(s.obj.(*appsv1.Deployment)).Image = "mirror.example/web:1"
	assert.Empty(t, s.compare(desired, nil).Unified())
}

func TestAFieldThatOthersAlsoOwnIsNotRemoved(t *testing.T) {
	s := store(t, parse(t, web))
	shared := parse(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {tier: front}}}")
	var err error
	s.obj, err = s.fields.Apply(s.obj, shared, "someone", false)
	require.NoError(t, err)
	assert.NotContains(t, changedLines(s.compare(webWith(t, ", tier: front", ""), nil)), "-tier: front")
}

func TestAnAbsentSideIsADifference(t *testing.T) {
	obj := parse(t, web)
	missing, err := Compare(obj, nil, CompareOptions{})
	require.NoError(t, err)
	assert.Contains(t, changedLines(missing), "+kind: Deployment")
	extra, err := Compare(nil, obj, CompareOptions{})
	require.NoError(t, err)
	assert.Contains(t, changedLines(extra), "-kind: Deployment")
	neither, err := Compare(nil, nil, CompareOptions{})
	require.NoError(t, err)
	assert.False(t, neither.Modified)
}

func TestAHugeQuantityIsNotExpanded(t *testing.T) {
	assert.False(t, isSameQuantity("1e999999999", "1"))
	assert.True(t, isSameQuantity("1e3", int64(1000)))
}

func TestObjectsAreSortedByKindThenName(t *testing.T) {
	var objects []*unstructured.Unstructured
	for _, written := range []string{"Widget b", "Deployment a", "Gadget c", "ConfigMap b", "ConfigMap a", "CustomResourceDefinition z", "Namespace z"} {
		kind, name, _ := strings.Cut(written, " ")
		objects = append(objects, parse(t, "{apiVersion: v1, kind: "+kind+", metadata: {name: "+name+"}}"))
	}
	Sort(objects)
	var order []string
	for _, obj := range objects {
		order = append(order, obj.GetKind()+" "+obj.GetName())
	}
	assert.Equal(t, []string{"Namespace z", "ConfigMap a", "ConfigMap b", "CustomResourceDefinition z", "Deployment a", "Widget b", "Gadget c"}, order)
}
