package compare

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/manifests"
	"github.com/kcp-tender/tender/internal/argo/tracking"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

var rules = Rules{
	Owner: tracking.Owner{Workspace: "alice", Namespace: "argocd", Name: "shop"},
	Permits: func(key target.Key) error {
		if key.Kind == "Secret" {
			return errors.New("no Secrets")
		}
		return nil
	},
}

// object has a kind, a name, and whatever metadata says beside them.
func object(kind, name, metadata string) *unstructured.Unstructured {
	versions := map[string]string{"Deployment": "apps/v1", "CustomResourceDefinition": "apiextensions.k8s.io/v1"}
	if versions[kind] == "" {
		versions[kind] = "v1"
	}
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %q, %s}}", versions[kind], kind, name, metadata), obj); err != nil {
		panic(err)
	}
	return obj
}

func tracked(obj *unstructured.Unstructured) *unstructured.Unstructured {
	rules.Owner.Mark(obj)
	return obj
}

type objects = []*unstructured.Unstructured

func match(t *testing.T, wanted, existing objects) (*Desired, []Resource) {
	t.Helper()
	desired, err := prepare(&manifests.Manifests{Objects: wanted}, rules.Owner, func(ref target.Ref) error { return rules.Permits(ref.Key) })
	require.NoError(t, err)
	live := map[target.Key]*unstructured.Unstructured{}
	for _, obj := range existing {
		live[target.KeyOf(obj)] = obj
	}
	resources, err := rules.Match(desired.Resources, live)
	require.NoError(t, err)
	return desired, resources
}

func TestStatusOfEachKindOfResource(t *testing.T) {
	const skip, hook = "annotations: {argocd.argoproj.io/hook: Skip}", "annotations: {argocd.argoproj.io/hook: PreSync}"
	const quiet, kept = "annotations: {argocd.argoproj.io/compare-options: IgnoreExtraneous}", "annotations: {argocd.argoproj.io/sync-options: Prune=false}"
	cm := func(metadata string) *unstructured.Unstructured { return object("ConfigMap", "a", metadata) }
	for name, c := range map[string]struct {
		wanted, existing objects
		// want is the app's sync and health, and how many resources are listed, stale and to be pruned.
		want string
	}{
		"missing, with no health check": {objects{cm("")}, nil, "OutOfSync Healthy 1 1 0"},
		"missing, with one":             {objects{object("Deployment", "a", "")}, nil, "OutOfSync Missing 1 1 0"},
		"deployed":                      {objects{cm("")}, objects{tracked(cm(""))}, "Synced Healthy 1 0 0"},
		"deployed by Argo CD v2":        {objects{cm("")}, objects{cm("labels: {app.kubernetes.io/instance: shop}")}, "Synced Healthy 1 0 0"},
		"deployed by Argo CD v3":        {objects{cm("")}, objects{cm("annotations: {argocd.argoproj.io/tracking-id: 'shop:/ConfigMap:prod/a'}")}, "Synced Healthy 1 0 0"},
		"there, but not tracked":        {objects{cm("")}, objects{cm("")}, "OutOfSync Healthy 1 1 0"},
		"extraneous":                    {nil, objects{tracked(cm(""))}, "OutOfSync Healthy 1 0 1"},
		"extraneous, ignored":           {nil, objects{tracked(cm(quiet))}, "Synced Healthy 1 0 0"},
		"extraneous, never pruned":      {nil, objects{tracked(cm(kept))}, "OutOfSync Healthy 1 0 0"},
		"extraneous, but forbidden":     {nil, objects{tracked(object("Secret", "a", ""))}, "Synced Healthy 0 0 0"},
		"a stranger":                    {nil, objects{cm("")}, "Synced Healthy 0 0 0"},
		"skipped since it was deployed": {objects{cm(skip)}, objects{tracked(cm(""))}, "Synced Healthy 1 0 0"},
		"a hook that has not run":       {objects{object("Deployment", "a", hook)}, nil, "Synced Healthy 0 0 0"},
		"a former hook":                 {nil, objects{tracked(object("Deployment", "a", hook))}, "Synced Healthy 1 0 0"},
		"forbidden":                     {objects{object("Secret", "a", "")}, nil, "OutOfSync Healthy 1 1 0"},
		"a namespace still lived in":    {objects{cm("namespace: prod")}, objects{tracked(cm("namespace: prod")), tracked(object("Namespace", "prod", ""))}, "OutOfSync Healthy 2 0 0"},
	} {
		_, resources := match(t, c.wanted, c.existing)
		report, drift := Summarize(resources), DriftOf(resources, nil)
		require.Equal(t, c.want, fmt.Sprintf("%s %s %d %d %d", report.Sync, report.Health, len(report.Resources), len(drift.Stale), len(drift.Extraneous)), name)
	}
}

func TestWarnings(t *testing.T) {
	desired, resources := match(t, objects{
		object("ConfigMap", "a", "labels: {from: first}"), object("ConfigMap", "a", "labels: {from: last}"),
		object("Event", "b", ""), object("Secret", "c", "annotations: {argocd.argoproj.io/sync-wave: soon}"), object("CustomResourceDefinition", "d", ""),
	}, objects{object("ConfigMap", "a", "labels: {app.kubernetes.io/instance: blog}")})
	require.Equal(t, []string{"ConfigMap a"}, desired.Repeated)
	require.Equal(t, "last", resources[0].Desired.GetLabels()["from"])
	require.Equal(t, []string{"Event b is of a kind that is never deployed", "Secret c: no Secrets"}, desired.Excluded)
	require.Equal(t, []string{"argocd.argoproj.io/sync-wave: soon on Secret c"}, desired.Unsupported)
	require.Equal(t, []string{"ConfigMap a is also part of the Application blog"}, Summarize(resources).Shared)
	require.Empty(t, resources[2].Desired.GetAnnotations(), "a CRD is not tracked")

	_, err := prepare(&manifests.Manifests{Objects: objects{object("ConfigMap", "", "generateName: a-")}}, rules.Owner, nil)
	require.ErrorContains(t, err, "generateName")
}

func TestNothingIsToBePrunedWhileTheSourcesFail(t *testing.T) {
	status := &argov1.ApplicationStatus{Resources: []argov1.ResourceStatus{
		{Group: "apps", Version: "v1", Kind: "Deployment", Name: "a", Status: argov1.SyncStatusCodeOutOfSync, RequiresPruning: true},
	}}
	report := Unknown(status, rules.Remembered(status.Resources))
	require.Equal(t, argov1.HealthStatusMissing, report.Health)
	require.Equal(t, argov1.SyncStatusCodeUnknown, report.Resources[0].Status)
	require.False(t, report.Resources[0].RequiresPruning)
	require.Equal(t, argov1.HealthStatusUnknown, Unknown(status, nil).Health)
}

func TestSummary(t *testing.T) {
	web := tracked(object("Deployment", "web", "annotations: {link.argocd.argoproj.io/home: 'https://shop.example', link.argocd.argoproj.io/bad: 'javascript:x'}"))
	containers := []any{map[string]any{"image": "web:2"}, map[string]any{"image": "proxy:1"}, map[string]any{"image": "web:2"}, "nonsense"}
	require.NoError(t, unstructured.SetNestedSlice(web.Object, containers, "spec", "template", "spec", "containers"))
	require.Equal(t,
		argov1.ApplicationSummary{Images: []string{"proxy:1", "web:2"}, ExternalURLs: []string{"https://shop.example"}},
		Summarize([]Resource{{Live: web}}).Summary)
}

func TestAChartsLabelDoesNotGetACRDPruned(t *testing.T) {
	const label = "labels: {app.kubernetes.io/instance: shop}"
	_, resources := match(t, nil, objects{object("CustomResourceDefinition", "crd", label), object("ConfigMap", "map", label)})
	require.Len(t, resources, 1)
	require.Equal(t, "map", resources[0].Name)
}
