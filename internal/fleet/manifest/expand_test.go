package manifest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/fleettest"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
)

func targetWith(t *testing.T, helm string) targeting.Target {
	return targeting.Target{
		Options: v1alpha1.BundleDeploymentOptions{Helm: fleettest.Parse[v1alpha1.HelmOptions](t, helm)},
		Cluster: targeting.Cluster{Cluster: fleettest.Parse[v1alpha1.Cluster](t, `
metadata:
  name: eu
  namespace: fleet
  labels: {env: prod, version: "1.10", example.com/zone: a}
  annotations: {note: "it's: a #note\nadmin: true", pair: "a: b", again: "${ .ClusterName }"}
spec: {templateValues: {replicas: 3, hosts: [a, b]}}`)},
	}
}

func TestExpand(t *testing.T) {
	cases := []struct{ helm, want string }{
		{`values: {a: "${ .ClusterNamespace }/${ .ClusterName }", b: ["${ .ClusterLabels.env }"]}`, `{"a":"fleet/eu","b":["prod"]}`},
		{`values: {"${ .ClusterName }": {a: 1}}`, `{"eu":{"a":1}}`},
		{`values: {a: "${ .ClusterValues.replicas }", b: "${ .ClusterLabels.version | quote }"}`, `{"a":3,"b":"1.10"}`},
		{`values: {a: "${ toJson .ClusterValues.hosts }", b: '${ hasKey .ClusterLabels "env" }'}`, `{"a":["a","b"],"b":true}`},
		{`values: {a: '${ get .ClusterLabels "gone" | default "dev" }', b: '${ get .ClusterLabels "gone" }'}`, `{"a":"dev","b":null}`},
		{`values: {a: "n: ${ .ClusterValues.replicas }\n"}`, `{"a":"n: 3\n"}`},
		{`values: {a: "${ .ClusterAnnotations.note }", b: "${ .ClusterAnnotations.pair }"}`, `{"a":"it's: a #note\nadmin: true","b":"a: b"}`},
		{`values: {a: "${ .ClusterAnnotations.again }", b: "{{ .Release.Name }}"}`, `{"a":"${ .ClusterName }","b":"{{ .Release.Name }}"}`},
		{`values: {a: global.fleet.clusterLabels.version, b: [c: global.fleet.clusterLabels.example.com/zone], d: global.fleet.clusterLabels.gone}`,
			`{"a":"1.10","b":[{"c":"a"}],"d":""}`},
		{`{values: {a: {old: 1}}, templateValues: {a: "${ range .ClusterValues.hosts }\n- ${ . }\n${ end }", b: "{c: 1}"}}`, `{"a":["a","b"],"b":{"c":1}}`},
		{`{disablePreProcess: true, values: {a: "${ HOME }", b: global.fleet.clusterLabels.env}, templateValues: {c: d}}`, `{"a":"${ HOME }","b":"prod"}`},
	}
	failures := []struct{ helm, want string }{
		{`values: {a: "${ .ClusterLabels.gone }"}`, `no entry for key "gone"`},
		{`values: {a: '${ env "HOME" }'}`, `"env" not defined`},
		{`templateValues: {a: "[${ .ClusterName }"}`, "helm.templateValues.a does not give YAML"},
		{`values: {a: '${ repeat 600000 "x" }'}`, "limit of 512 KiB"},
	}
	var targets []targeting.Target
	for _, c := range append(cases, failures...) {
		targets = append(targets, targetWith(t, c.helm))
	}
	require.NoError(t, newBuilder().Expand(t.Context(), targets))
	for i, c := range cases {
		require.NoError(t, targets[i].Err, c.helm)
		require.JSONEq(t, c.want, string(targets[i].Options.Helm.Values.Raw), c.helm)
		require.Empty(t, targets[i].Options.Helm.TemplateValues)
	}
	for i, c := range failures {
		require.ErrorContains(t, targets[len(cases)+i].Err, c.want)
	}
}

func TestValuesWithoutTemplatesNeedNoRenderer(t *testing.T) {
	targets := []targeting.Target{targetWith(t, "values: {a: global.fleet.clusterLabels.env}")}
	require.NoError(t, Builder{}.Expand(t.Context(), targets))
	require.JSONEq(t, `{"a":"prod"}`, string(targets[0].Options.Helm.Values.Raw))
}
