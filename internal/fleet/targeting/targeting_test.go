package targeting

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/fleettest"
)

func estate(t *testing.T) []Cluster {
	return Clusters([]*v1alpha1.Cluster{
		fleettest.Cluster(t, "us", "env=prod"),
		fleettest.Cluster(t, "eu", "env=prod,region=eu"),
		fleettest.Cluster(t, "dev", "region=eu,"+v1alpha1.ClusterDisplayNameLabel+"=sandpit"),
	}, *fleettest.Parse[[]*v1alpha1.ClusterGroup](t, `
- {metadata: {name: prod, labels: {tier: gold}}, spec: {selector: {matchLabels: {env: prod}}}}
- {metadata: {name: europe}, spec: {selector: {matchLabels: {region: eu}}}}
- {metadata: {name: unset}}
- {metadata: {name: invalid}, spec: {selector: {matchExpressions: [{key: a, operator: Near}]}}}`))
}

func match(t *testing.T, settings *v1alpha1.BundleSettings, chosen string) []Target {
	targets, err := Match(settings, *fleettest.Parse[[]v1alpha1.GitTarget](t, chosen), estate(t))
	require.NoError(t, err)
	return targets
}

const everywhere = "[clusterSelector: {}]"

func TestCriteria(t *testing.T) {
	for chosen, want := range map[string][]string{
		"[name: no-criteria]":     nil,
		everywhere:                {"dev", "eu", "us"},
		"[clusterName: eu]":       {"eu"},
		"[clusterName: sandpit]":  {"dev"},
		"[clusterGroup: prod]":    {"eu", "us"},
		"[clusterGroup: unset]":   nil,
		"[clusterGroup: invalid]": nil,

		"[clusterGroup: prod, clusterGroup: europe]":                                  {"dev", "eu", "us"},
		"[clusterGroupSelector: {matchLabels: {tier: gold}}]":                         {"eu", "us"},
		"[{clusterGroup: prod, clusterSelector: {matchLabels: {region: eu}}}]":        {"eu"},
		"[{clusterGroup: europe, clusterGroupSelector: {matchLabels: {tier: gold}}}]": nil,
		"[{clusterName: dev, clusterGroup: prod}]":                                    nil,
	} {
		var got []string
		for _, target := range match(t, &v1alpha1.BundleSettings{}, chosen) {
			got = append(got, target.Cluster.Name)
		}
		require.Equal(t, want, got, chosen)
	}
}

func TestAnInvalidSelectorIsAnErrorRatherThanNoClusters(t *testing.T) {
	chosen := fleettest.Parse[[]v1alpha1.GitTarget](t, "[clusterSelector: {matchExpressions: [{key: a, operator: Near}]}]")
	_, err := Match(&v1alpha1.BundleSettings{}, *chosen, estate(t))
	require.ErrorContains(t, err, "clusterSelector")
}

func TestModes(t *testing.T) {
	settings := fleettest.Parse[v1alpha1.BundleSettings](t, `
targets:
- {name: prod, clusterGroup: prod, defaultNamespace: prod}
- {clusterGroup: europe, defaultNamespace: europe, doNotDeploy: true}`)
	describe := func(chosen string) (lines []string) {
		for _, target := range match(t, settings, chosen) {
			lines = append(lines, fmt.Sprint(target.Cluster.Name, target.Customizations, target.Options.DefaultNamespace, " ", target.DoNotDeploy))
		}
		return lines
	}
	require.Equal(t, []string{"dev[target001]europe true", "eu[prod]prod false", "us[prod]prod false"}, describe(everywhere))
	require.Equal(t, []string{"us[prod]prod false"}, describe("[clusterName: us]"), "a customization adds no cluster")

	settings.TargetCustomizationMode = v1alpha1.TargetCustomizationModeAllMatches
	require.Equal(t, []string{"dev[target001]europe true", "eu[prod target001]europe true", "us[prod]prod false"}, describe(everywhere))
	require.Len(t, Deployed(match(t, settings, everywhere)), 1)
}

func TestMerging(t *testing.T) {
	settings := fleettest.Parse[v1alpha1.BundleSettings](t, `
defaultNamespace: base
serviceAccount: base
keepResources: true
yaml: {overlays: [a]}
downstreamResources: [{kind: Secret, name: one}]
diff: {comparePatches: [{kind: A, jsonPointers: [/old]}, {kind: B}]}
helm: {force: true, version: "1", values: {db: {host: h, port: 1}, list: [1, 2], gone: 1, big: 9007199254740993}}
targets:
- clusterSelector: {}
  defaultNamespace: custom
  createNamespace: false
  keepResources: false
  yaml: {overlays: [b]}
  downstreamResources: [{kind: secret, name: one}, {kind: Secret, name: two}]
  diff: {comparePatches: [{kind: A, jsonPointers: [/new]}]}
  helm: {force: false, atomic: true, values: {db: {port: 2}, list: [3], gone: null}}`)
	want := fleettest.Parse[v1alpha1.BundleDeploymentOptions](t, `
defaultNamespace: custom
serviceAccount: base
createNamespace: false
keepResources: true
yaml: {overlays: [a, b]}
downstreamResources: [{kind: secret, name: one}, {kind: Secret, name: two}]
diff: {comparePatches: [{kind: B}, {kind: A, jsonPointers: [/new]}]}
helm: {force: true, atomic: true, version: "1", values: {db: {host: h, port: 2}, list: [3], gone: null, big: 9007199254740993}}`)
	require.Equal(t, *want, match(t, settings, everywhere)[0].Options)
}

// fill sets every field, so that one which is added later cannot be forgotten by merge.
func fill(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem())
	case reflect.Struct:
		if raw, ok := value.Addr().Interface().(*runtime.RawExtension); ok {
			raw.Raw = []byte(`{"a":1}`)
			return
		}
		for i := range value.NumField() {
			fill(value.Field(i))
		}
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0))
	case reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{"a": "b"}))
	case reflect.String:
		value.SetString("a")
	case reflect.Bool:
		value.SetBool(true)
	default:
		value.SetInt(1)
	}
}

func TestEveryOptionOfACustomizationTakesEffect(t *testing.T) {
	settings := fleettest.Parse[v1alpha1.BundleSettings](t, "targets: "+everywhere)
	fill(reflect.ValueOf(&settings.Targets[0].BundleDeploymentOptions).Elem())
	require.Equal(t, settings.Targets[0].BundleDeploymentOptions, match(t, settings, everywhere)[0].Options)
}

func TestEachClusterGetsOnlyItsOwnNamespaceLabels(t *testing.T) {
	settings := fleettest.Parse[v1alpha1.BundleSettings](t, `
targetCustomizationMode: AllMatches
namespaceLabels: {team: shop}
targets:
- {clusterSelector: {}, namespaceAnnotations: {all: x}, helm: {values: {a: {all: 1}}}}
- {clusterName: eu, namespaceLabels: {eu: x}, namespaceAnnotations: {eu: x}, helm: {values: {a: {eu: 1}}}}
- {clusterName: us, namespaceLabels: {us: x}}`)
	before := settings.DeepCopy()
	var got []string
	for _, target := range match(t, settings, everywhere) {
		got = append(got, fmt.Sprint(target.Options.NamespaceLabels, target.Options.NamespaceAnnotations, string(target.Options.Helm.Values.Raw)))
		clear(target.Options.NamespaceLabels)
		clear(target.Options.NamespaceAnnotations)
	}
	require.Equal(t, []string{
		`map[team:shop] map[all:x]{"a":{"all":1}}`,
		`map[eu:x team:shop] map[all:x eu:x]{"a":{"all":1,"eu":1}}`,
		`map[team:shop us:x] map[all:x]{"a":{"all":1}}`,
	}, got)
	require.Equal(t, before, settings)
}

func TestOptionsOfAllClustersAreBounded(t *testing.T) {
	settings := &v1alpha1.BundleSettings{}
	settings.NamespaceAnnotations = map[string]string{"a": strings.Repeat("x", MaxOptionsBytes/2)}
	_, err := Match(settings, *fleettest.Parse[[]v1alpha1.GitTarget](t, everywhere), estate(t))
	require.ErrorContains(t, err, "limit of 64 MiB")
}

func TestDeploymentID(t *testing.T) {
	id := func(digest, options string) string {
		var parsed v1alpha1.BundleDeploymentOptions
		require.NoError(t, json.Unmarshal([]byte(options), &parsed))
		return DeploymentID(digest, &parsed)
	}
	base := id("d1", `{"helm":{"values":{"a":1,"b":2}}}`)
	require.Equal(t, base, id("d1", `{"helm":{"values":{"b":2, "a":1}}}`))
	require.NotEqual(t, base, id("d2", `{"helm":{"values":{"a":1,"b":2}}}`))
	require.NotEqual(t, base, id("d1", `{"helm":{"values":{"a":1,"b":3}}}`))
	require.NotEqual(t, base, id("d1", `{"helm":{"values":{"a":1,"b":2}},"forceSyncGeneration":1}`))
}
