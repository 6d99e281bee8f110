package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func (s space) namespaceOn(child string) *corev1.Namespace {
	s.t.Helper()
	namespace := &corev1.Namespace{}
	require.NoError(s.t, s.children[child].Client.Get(s.t.Context(), client.ObjectKey{Name: s.name}, namespace))
	delete(namespace.Labels, corev1.LabelMetadataName)
	return namespace
}

func TestEachClusterGetsItsOwnCustomizationsAndNamespaceLabels(t *testing.T) {
	s := begin(t, "ws-01", "ws-02", "ws-03")
	const dropped = "\n  - {clusterName: ws-03, doNotDeploy: true}"
	s.gitRepo()
	s.reaches(s.push(files{
		"app.yaml": configMap("app", "base"), "overlays/red/app_patch.yaml": "data: {value: red}",
		"fleet.yaml": s.options(`namespaceLabels: {all: "yes"}
targetCustomizations:
  - {clusterName: ws-01, yaml: {overlays: [red]}, namespaceLabels: {red: "yes"}, namespaceAnnotations: {note: red}}
  - {clusterName: ws-02, namespaceLabels: {blue: "yes"}}` + dropped),
	}), 2)
	require.Equal(t, []string{"red", "base", "absent"}, []string{s.value("ws-01", "app"), s.value("ws-02", "app"), s.value("ws-03", "app")})
	require.Equal(t, map[string]string{"all": "yes", "red": "yes"}, s.namespaceOn("ws-01").Labels)
	require.Equal(t, map[string]string{"all": "yes", "blue": "yes"}, s.namespaceOn("ws-02").Labels)
	require.Equal(t, "red", s.namespaceOn("ws-01").Annotations["note"])

	namespace := s.namespaceOn("ws-01")
	s.edit(s.children["ws-01"], namespace, func() { namespace.Labels["own"] = "yes" })
	s.reaches(s.push(files{"fleet.yaml": s.options("overrideTargets: [{clusterName: ws-01}]")}), 1)
	require.Equal(t, map[string]string{"own": "yes"}, s.namespaceOn("ws-01").Labels)
	framework.WaitGone(t, s.children["ws-02"].Client, &corev1.ConfigMap{ObjectMeta: s.meta("app")})
}

func TestANamespaceIsForcedOrLeftUncreated(t *testing.T) {
	s := begin(t, "ws-04")
	s.push(files{"fleet.yaml": "createNamespace: false", "app.yaml": configMap("app\n  namespace: elsewhere", "1")})
	s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.TargetNamespace = s.name })
	s.stands("app", "ws-04", fleetv1.ErrApplied, s.name, "not found")
	s.push(files{"fleet.yaml": "createNamespace: true", "notes.yaml": "this: is no object"})
	d := s.stands("app", "ws-04", fleetv1.Ready)
	require.True(t, has(d.Status.Conditions, d.Generation, fleetv1.ConditionDeployed, fleetv1.ReasonSucceeded, "skipped", "notes.yaml"), d.Status)
	s.push(files{"role.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: " + s.name + "}}"})
	s.stands("app", "ws-04", fleetv1.ErrApplied, "cluster-scoped")
	require.Equal(t, "1", s.value("ws-04", "app"))
}

func TestAChartGetsValuesFromEverySourceAndGoesThroughKustomize(t *testing.T) {
	s := begin(t, "ws-05")
	child := s.children["ws-05"]
	cluster := &fleetv1.Cluster{ObjectMeta: s.meta("ws-05")}
	s.edit(s.alice, cluster, func() { cluster.Spec.TemplateValues = &runtime.RawExtension{Raw: []byte(`{"region":"north"}`)} })
	copied := s.secret("copied", map[string]string{"values.yaml": "e: copy"})
	s.push(files{
		"Chart.yaml": chartYAML, "more.yaml": "b: file", "kustomization.yaml": "namePrefix: k-",
		"templates/app.yaml": configMap("app", "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }} {{ .Values.e }}"),
		"fleet.yaml": s.options(`downstreamResources: [{kind: Secret, name: copied}]
helm:
  atomic: true
  values: {a: "${ .ClusterName }", b: overruled}
  valuesFiles: [more.yaml]
  templateValues: {c: "${ .ClusterValues.region }"}
  valuesFrom: [{configMapKeyRef: {name: local}}, {secretKeyRef: {name: copied}}]`),
	})
	s.gitRepo()
	s.stands("app", "ws-05", fleetv1.ErrApplied, "valuesFrom", "local")
	local := &corev1.ConfigMap{ObjectMeta: s.meta("local"), Data: map[string]string{"values.yaml": "d: cluster"}}
	s.create(child, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, local)
	s.holds("ws-05", "k-app", "ws-05 file north cluster copy")

	s.edit(child, local, func() { local.Data["values.yaml"] = "d: edited" })
	s.holds("ws-05", "k-app", "ws-05 file north edited copy")
	s.edit(s.alice, copied, func() { copied.Data["values.yaml"] = []byte("e: rotated") })
	s.holds("ws-05", "k-app", "ws-05 file north edited rotated")
	framework.WaitFor(t, child.Client, &corev1.Secret{ObjectMeta: s.meta("copied")}, "it is copied", func(secret *corev1.Secret) bool {
		return string(secret.Data["values.yaml"]) == "e: rotated"
	})
	framework.WaitFor(t, s.alice.Client, &fleetv1.Bundle{ObjectMeta: s.meta("app")}, "it names helm.atomic", func(b *fleetv1.Bundle) bool {
		return has(b.Status.Conditions, b.Generation, fleetv1.ConditionFieldsIgnored, fleetv1.ReasonUnsupported, "helm.atomic")
	})
}

func TestPrivateRepositoriesAndCharts(t *testing.T) {
	s := begin(t, "ws-07")
	charts := s.git.Charts(s.name + "-charts")
	require.NoError(t, charts.Add(files{"Chart.yaml": chartYAML, "templates/app.yaml": configMap("app", "{{ .Chart.Version }}")}))
	charts.RequireLogin("helm", "chart-password")
	s.repo.RequireLogin("git", "git-password")
	commit := s.push(files{"fleet.yaml": s.options("helm: {repo: '" + charts.URL() + "', chart: app, version: 1.x}")})
	s.secret("helm", map[string]string{"username": "helm", "password": "chart-password"})
	repo := s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.ClientSecretName, spec.HelmSecretName = "git", "helm" })

	s.says(fleetv1.ConditionGitPolling, fleetv1.ReasonCredentialsUnusable, `no Secret "git"`)
	s.secret("git", map[string]string{"username": "git", "password": "git-password"})
	s.says(fleetv1.ConditionAccepted, fleetv1.ReasonInvalidBundle, "helm.chart")
	s.says(fleetv1.ConditionFieldsIgnored, fleetv1.ReasonUnsupported, "helmRepoURLRegex")
	s.edit(s.alice, repo, func() { repo.Spec.HelmRepoURLRegex = `http://127\.0\.0\.1:` })
	s.reaches(commit, 1)
	require.Equal(t, "1.0.0", s.value("ws-07", "app"))
}

func hook(kind, name, annotations string) string {
	return "{apiVersion: " + map[string]string{"Job": "batch/v1", "ConfigMap": "v1"}[kind] + ", kind: " + kind +
		", metadata: {name: " + name + ", annotations: {" + annotations + "}}}"
}

func TestHelmHooksRunAroundAChange(t *testing.T) {
	s := begin(t, workloads)
	child := s.children[workloads]
	first := s.push(files{
		"fleet.yaml": s.options(""), "Chart.yaml": chartYAML, "templates/app.yaml": configMap("app", "1"),
		"templates/migrate.yaml": hook("Job", "migrate", `helm.sh/hook: "pre-install,pre-upgrade"`),
		"templates/scratch.yaml": hook("ConfigMap", "scratch", `helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded`),
		"templates/after.yaml":   hook("ConfigMap", "after", "helm.sh/hook: post-install"),
		"templates/test.yaml":    hook("ConfigMap", "test", "helm.sh/hook: test"),
		"templates/drain.yaml":   hook("Job", "drain", "helm.sh/hook: pre-delete"),
		"templates/sweep.yaml":   hook("Job", "sweep", "helm.sh/hook: post-delete"),
	})
	repo := s.gitRepo()
	present := func() (names []string) {
		for _, name := range []string{"scratch", "app", "after", "test"} {
			if s.value(workloads, name) != "absent" {
				names = append(names, name)
			}
		}
		return names
	}
	s.stands("app", workloads, fleetv1.WaitApplied, "waiting for hook", "migrate")
	require.Equal(t, []string{"scratch"}, present())
	deploying.CompleteJob(t, child, s.name, "migrate")
	s.reaches(first, 1)
	require.Equal(t, []string{"app", "after"}, present())

	second := s.push(files{"templates/app.yaml": configMap("app", "2")})
	s.stands("app", workloads, fleetv1.WaitApplied, "waiting for hook", "migrate")
	deploying.FailJob(t, child, s.name, "migrate")
	s.stands("app", workloads, fleetv1.ErrApplied, "migrate", "failed")
	require.Equal(t, "1", s.value(workloads, "app"))
	s.edit(s.alice, repo, func() { repo.Spec.ForceSyncGeneration++ })
	s.stands("app", workloads, fleetv1.WaitApplied, "waiting for hook", "migrate")
	deploying.CompleteJob(t, child, s.name, "migrate")
	s.reaches(second, 1)

	require.NoError(t, s.alice.Client.Delete(t.Context(), repo))
	s.stands("app", workloads, fleetv1.WaitApplied, "waiting for hook", "drain")
	require.Equal(t, "2", s.value(workloads, "app"))
	deploying.CompleteJob(t, child, s.name, "drain")
	s.stands("app", workloads, fleetv1.WaitApplied, "waiting for hook", "sweep")
	require.Equal(t, "absent", s.value(workloads, "app"))
	deploying.CompleteJob(t, child, s.name, "sweep")
	framework.WaitGone(t, s.alice.Client, repo)
}

func TestAHookFailsAtHelmsTimeout(t *testing.T) {
	s := begin(t, workloads)
	s.push(files{
		"fleet.yaml": s.options("helm: {timeoutSeconds: 3}"), "Chart.yaml": chartYAML, "templates/app.yaml": configMap("app", "1"),
		"templates/stuck.yaml": hook("Job", "stuck", "helm.sh/hook: pre-install"),
	})
	s.gitRepo()
	s.stands("app", workloads, fleetv1.ErrApplied, "stuck", "did not end within helm.timeoutSeconds, 3s")
	require.Equal(t, "absent", s.value(workloads, "app"))
}

func TestACRDComesBeforeItsObjectsAndOutlivesTheBundle(t *testing.T) {
	s := begin(t, "ws-08")
	child, group := s.children["ws-08"], s.name+".example.com"
	commit := s.push(files{
		"fleet.yaml": s.options(""),
		"a.yaml":     "{apiVersion: " + group + "/v1, kind: Gadget, metadata: {name: one}}",
		"crd.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.` + group + `}, spec: {
  group: ` + group + `, scope: Namespaced, names: {plural: gadgets, kind: Gadget},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
	})
	repo := s.gitRepo()
	s.reaches(commit, 1)
	named := func(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
		obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
		obj.SetNamespace(namespace)
		obj.SetName(name)
		return framework.WaitFor(t, child.Client, obj, "it exists", func(obj *unstructured.Unstructured) bool { return obj.GetDeletionTimestamp() == nil })
	}
	gadget := named(group+"/v1", "Gadget", s.name, "one")
	s.edit(child, gadget, func() {
		gadget.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "False", "message": "warming up"}}}
	})
	s.stands("app", "ws-08", fleetv1.NotReady, "warming up")
	s.reaches(s.push(files{"fleet.yaml": s.options(`ignore: {conditions: [{type: Ready, status: "False"}]}`)}), 1)

	s.remove(s.alice, repo)
	framework.WaitGone(t, child.Client, gadget)
	crd := named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "gadgets."+group)
	commit = s.push(files{"fleet.yaml": s.options("deleteCRDResources: true")})
	repo = s.gitRepo()
	s.reaches(commit, 1)
	s.remove(s.alice, repo)
	framework.WaitGone(t, child.Client, crd)
}
