package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/health"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestChangesAndDriftShowUntilTheyAreApplied(t *testing.T) {
	for name, c := range map[string]struct{ kind, first, second, removed, drift string }{
		"ConfigMap": {"v1 ConfigMap", "data: {a: x, b: z}, binaryData: {}", "data: {a: x}, binaryData: {}", "b: z", `{"data": {"a": "edited"}}`},
		"Secret":    {"v1 Secret", "stringData: {a: x, b: z}", "stringData: {a: x}", "b: '***'", `{"stringData": {"a": "edited"}}`},
		"ResourceQuota": {
			"v1 ResourceQuota", "spec: {hard: {cpu: 0.5, memory: 1024Mi}}", "spec: {hard: {cpu: 0.5}}", "memory: 1Gi", `{"spec": {"hard": {"cpu": "2"}}}`,
		},
		"RoleBinding": {
			"rbac.authorization.k8s.io/v1 RoleBinding",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: a}, {kind: User, name: b}]",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: a}]",
			"name: b", `{"subjects": []}`,
		},
		"a custom resource": {
			"apps/v1 Deployment",
			"spec: {steps: [{run: a, twice: true}], template: {spec: {containers: [{name: web}]}}}",
			"spec: {steps: [{run: a}], template: {spec: {containers: [{name: web}]}}}",
			"twice: true", `{"spec": {"steps": [{"run": "a", "sneaked": true}]}}`,
		},
	} {
		for mode, options := range map[string]apply.Options{"applied": {}, "replaced": {Replace: true}} {
			t.Run(name+" "+mode, func(t *testing.T) {
				s := newSite(t)
				first, second := s.object(c.kind, "a", c.first), s.object(c.kind, "a", c.second)
				assert.Equal(t, apply.Created, s.apply(first, options).Action)
				assert.Empty(t, s.diff(first))
				s.edit(first, `{"metadata": {"labels": {"added": "by-others"}}}`)
				assert.Empty(t, s.diff(first))

				assert.Regexp(t, `(?m)^-[ -]*\Q`+c.removed+`\E$`, s.diff(second))
				s.apply(second, options)
				assert.Empty(t, s.diff(second))
				assert.Equal(t, !options.Replace, s.live(second).GetLabels()["added"] != "")

				s.edit(second, c.drift)
				assert.NotEmpty(t, s.diff(second))
				s.apply(second, options)
				assert.Empty(t, s.diff(second))
			})
		}
	}
}

func TestADryRunAndARepeatChangeNothing(t *testing.T) {
	s := newSite(t)
	first, second := s.configMap("a", "data: {a: '1'}"), s.configMap("a", "data: {a: '2'}")
	assert.Equal(t, apply.Created, s.apply(first, apply.Options{DryRun: true}).Action)
	assert.Nil(t, s.live(first))

	s.apply(first, apply.Options{})
	assert.Equal(t, apply.Unchanged, s.apply(first, apply.Options{}).Action)
	written := s.live(first)
	assert.Equal(t, apply.Unchanged, s.apply(first, apply.Options{DryRun: true}).Action)
	assert.Equal(t, apply.Configured, s.apply(second, apply.Options{DryRun: true}).Action)
	require.NoError(t, apply.Delete(t.Context(), s.target, written, apply.DeleteOptions{DryRun: true}))
	assert.Equal(t, written, s.live(first))
}

func TestForceRecreatesOnlyWhatIsValid(t *testing.T) {
	s := newSite(t)
	first := s.apply(s.configMap("a", "immutable: true, data: {a: '1'}"), apply.Options{}).Object
	second := s.configMap("a", "immutable: true, data: {a: '2'}")
	assert.True(t, apierrors.IsInvalid(s.try(second, apply.Options{}).Err))
	assert.True(t, apierrors.IsInvalid(s.try(s.configMap("a", "data: {'bad key': '2'}"), apply.Options{Force: true}).Err))
	assert.Equal(t, apply.Replaced, s.apply(second, apply.Options{Force: true, DryRun: true}).Action)
	assert.Equal(t, first, s.live(first))

	assert.Equal(t, apply.Replaced, s.apply(second, apply.Options{Force: true}).Action)
	assert.NotEqual(t, first.GetUID(), s.live(second).GetUID())
	assert.Empty(t, s.diff(second))
}

func TestUnknownFieldsPassOnlyWithoutValidation(t *testing.T) {
	s := newSite(t)
	assert.ErrorContains(t, s.try(s.configMap("a", "dada: {}"), apply.Options{}).Err, "dada")
	for _, value := range []string{"created", "changed"} {
		written := s.apply(s.configMap("a", "dada: {}, data: {a: "+value+"}"), apply.Options{SkipValidation: true}).Object
		assert.Equal(t, map[string]any{"a": value}, written.Object["data"])
	}
}

func TestARefusedSecretIsNotQuoted(t *testing.T) {
	s := newSite(t)
	err := s.try(s.object("v1 Secret", "a", "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter2}"), apply.Options{}).Err
	require.ErrorContains(t, err, "at data[.dockerconfigjson]")
	assert.NotRegexp(t, "hunter2|aHVudGVy|'h'", err.Error())
}

func TestDeleteSparesANamesake(t *testing.T) {
	s := newSite(t)
	desired := s.configMap("a", "data: {}")
	first := s.apply(desired, apply.Options{}).Object
	for range 2 {
		require.NoError(t, apply.Delete(t.Context(), s.target, first, apply.DeleteOptions{Propagation: "Background"}))
	}
	require.Nil(t, s.live(desired))

	s.apply(desired, apply.Options{})
	require.NoError(t, apply.Delete(t.Context(), s.target, first, apply.DeleteOptions{}))
	assert.ErrorContains(t, apply.Delete(t.Context(), s.target, desired, apply.DeleteOptions{}), "was not read from the destination")
	assert.NotNil(t, s.live(desired))
}

func TestCRDsNamespacesAndTheirObjectsGoInOneCall(t *testing.T) {
	s := newSite(t)
	group, namespace := s.namespace+".example.com", s.namespace+"-new"
	crd := func(kind, plural, scope string) *unstructured.Unstructured {
		return s.object("apiextensions.k8s.io/v1 CustomResourceDefinition", plural+"."+group, "spec: {group: "+group+", scope: "+scope+
			", names: {kind: "+kind+", plural: "+plural+"}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}")
	}
	objects := []*unstructured.Unstructured{
		s.object(group+"/v1 Widget", "a", ""), s.object(group+"/v1 Gadget", "a", ""), s.object(group+"/v1 Unheard", "a", ""),
		s.configMap("", "metadata: {generateName: hook-}"), s.object("v1 Namespace", namespace, ""),
		crd("Widget", "widgets", "Namespaced"), crd("Gadget", "gadgets", "Cluster"),
	}
	objects[0].SetNamespace("")
	assert.ErrorContains(t, apply.SetNamespaces(t.Context(), s.target, objects[1:], apply.Namespaces{Default: namespace, Override: true}), "Gadget."+group+" a is cluster-scoped")
	require.NoError(t, apply.SetNamespaces(t.Context(), s.target, objects, apply.Namespaces{Default: namespace}))

	var changes []apply.Change
	for i, want := range []string{namespace, "", s.namespace, s.namespace, "", "", ""} {
		assert.Equal(t, want, objects[i].GetNamespace(), objects[i].GetKind())
		changes = append(changes, apply.Change{Desired: objects[i], Options: apply.Options{Manager: manager}})
	}
	for i, outcome := range apply.All(t.Context(), s.target, changes) {
		if objects[i].GetKind() == "Unheard" {
			assert.ErrorContains(t, outcome.Err, "does not serve Unheard."+group+" in version v1: install its CRD")
			continue
		}
		require.NoError(t, outcome.Err)
		assert.NotNil(t, s.live(outcome.Object))
	}
	assert.Empty(t, s.diff(objects[5]))
	assert.Equal(t, health.Healthy, health.Of(s.live(objects[5])).Status)

	info, err := s.target.Info(t.Context())
	require.NoError(t, err)
	assert.Regexp(t, `^v1\.\d+`, info.Version)
	assert.Subset(t, info.APIVersions, []string{"v1", "v1/ConfigMap", group + "/v1", group + "/v1/Widget"})
}

func TestTheStandInsReportHealth(t *testing.T) {
	s := newSite(t)
	deployment, job := s.object("apps/v1 Deployment", "a", "spec: {}"), s.object("batch/v1 Job", "a", "spec: {}")
	for _, obj := range []*unstructured.Unstructured{deployment, job} {
		assert.Equal(t, health.Progressing, health.Of(s.apply(obj, apply.Options{}).Object).Status)
	}
	deploying.RollOut(t, s.Workspace, s.namespace, "a")
	deploying.CompleteJob(t, s.Workspace, s.namespace, "a")
	assert.Equal(t, health.Healthy, health.Of(s.live(deployment)).Status)
	assert.Equal(t, health.Healthy, health.Of(s.live(job)).Status)
	deploying.StallRollout(t, s.Workspace, s.namespace, "a")
	deploying.FailJob(t, s.Workspace, s.namespace, "a")
	assert.Equal(t, health.Degraded, health.Of(s.live(deployment)).Status)
	assert.Equal(t, health.Degraded, health.Of(s.live(job)).Status)
}

func TestDeleteLeavesAnObjectThatHasChangedHands(t *testing.T) {
	s := newSite(t)
	for annotation, isSpared := range map[string]bool{"owner": true, "note": false} {
		desired := s.configMap(annotation, "data: {}")
		read := s.apply(desired, apply.Options{}).Object
		s.edit(desired, `{"metadata": {"annotations": {"`+annotation+`": "another"}}}`)
		require.NoError(t, apply.Delete(t.Context(), s.target, read, apply.DeleteOptions{Marks: []string{"owner"}}))
		assert.Equal(t, isSpared, s.live(desired) != nil, annotation)
	}
}
