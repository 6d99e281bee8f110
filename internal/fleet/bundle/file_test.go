package bundle

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/fleettest"
)

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "# Größe\ndefaultNamespace: shop\nhelm:\n  values:\n    motd: |\n      grüß\n      dich\n"
	want := readOne(t, "", files{"fleet.yaml": clean}).Settings
	require.JSONEq(t, `{"motd":"grüß\ndich\n"}`, string(want.Helm.Values.Raw))
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	big, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, saved := range []string{"\ufeff" + clean, crlf, little, big, "---\n" + clean + "---\n"} {
		require.Equal(t, want, readOne(t, "", files{"fleet.yaml": saved}).Settings)
		require.Equal(t, want, readOne(t, "", files{"fleet.yml": saved}).Settings)
	}
}

func TestScalarsAnchorsAndFilesOfValues(t *testing.T) {
	b := readOne(t, "paths: [app]", files{
		"app/fleet.yaml": `
paused: yes
imageScans: [{image: a, tagName: a, interval: null}]
labels: {tier: 1, live: true}
helm:
  version: 1.10
  values: &values {flag: off, text: "off", y: n, big: 9007199254740993, day: 2026-01-02, none: null, a: inline, b: inline, c: inline}
  valuesFiles: [one.yaml, ../two.yaml, empty.yaml]
targetCustomizations:
- &first {name: first, clusterName: a, defaultNamespace: shared}
- {name: second, <<: *first, helm: {values: {<<: *values, a: own}}}`,
		"app/one.yaml": "{b: one, c: one}", "two.yaml": "\ufeffc: two\r\n", "app/empty.yaml": "# nothing\n",
	})
	require.True(t, b.Settings.Paused)
	require.Equal(t, map[string]string{"tier": "1", "live": "true"}, b.Labels)
	require.Equal(t, "1.10", b.Settings.Helm.Version)
	require.Equal(t, `{"a":"inline","b":"one","big":9007199254740993,"c":"two","day":"2026-01-02","flag":false,"none":null,"text":"off","y":false}`,
		string(b.Settings.Helm.Values.Raw))
	second := b.Settings.Targets[1]
	require.Equal(t, "second shared", second.Name+" "+second.DefaultNamespace)
	require.Contains(t, string(second.Helm.Values.Raw), `"a":"own","b":"inline"`)
}

func TestMistakesGiveFileLineAndField(t *testing.T) {
	for content, want := range map[string]string{
		"helm:\n  valuesFile: [a]":         `:2: helm.valuesFile: unknown field; did you mean "valuesFiles"?`,
		"defaultnamespace: a":              `:1: defaultnamespace: unknown field; did you mean "defaultNamespace"?`,
		"targetNamespace: a":               `:1: targetNamespace: unknown field; did you mean "namespace"?`,
		"helm:\nvalues: {}":                `:2: values: unknown field; did you mean to indent it under "helm"?`,
		"kustomize: {flavour: a}":          `:1: kustomize.flavour: unknown field; choose from dir`,
		"targets:\n- {}\n- clusterNme: a":  `:3: targets[1].clusterNme: unknown field; did you mean "clusterName"?`,
		"paused: true\npaused: false":      `:2: paused: already set on line 1`,
		"paused: maybe":                    `:1: paused: must be true or false`,
		"helm: {maxHistory: 1.5}":          `:1: helm.maxHistory: must be a whole number`,
		"helm: {values: [a]}":              `:1: helm.values: must be a map`,
		"helm: {values: {a: .inf}}":        `:1: helm.values.a: must be a value that JSON can hold`,
		"helm: {values: {a: {{ .B }}}}":    `templates are written ${ }`,
		"yaml:\n  overlays: prod":          `:2: yaml.overlays: must be a list`,
		"namespace: [a]":                   `:1: namespace: must be text, not a list`,
		"- a":                              `:1: must be a map`,
		"helm:\n\tchart: a":                `:2: not valid YAML: found character that cannot start any token; indent with spaces`,
		"name: a\n\nnamespace: *b":         `:3: not valid YAML: unknown anchor 'b'`,
		"name: a\n---\nname: b":            `:2: a second document`,
		"name: a\n# caf\xe9":               `: this is not UTF-8 text`,
		"name: Web":                        `:1: name: "Web" is not valid`,
		"labels: {a: b c}":                 `:1: labels.a: "b c" is not valid`,
		"targetCustomizationMode: all":     `:1: targetCustomizationMode: unknown value "all"; choose from FirstMatch, AllMatches`,
		"dependsOn:\n- {}":                 `:2: dependsOn[0]: needs a name or a selector`,
		"kustomize: {dir: prod}":           `:1: kustomize.dir: there is no prod/kustomization.yaml`,
		"helm: {chart: nginx}":             `:1: helm.chart: there is no nginx/Chart.yaml; for a chart in a Helm repository, set helm.repo`,
		"helm: {chart: 's3::a'}":           `:1: helm.chart: this kind of address is not supported`,
		"helm:\n  valuesFiles:\n  - a.yml": `:3: helm.valuesFiles[0]: a.yml does not exist`,
		"yaml: {overlays: [../a]}":         `:1: yaml.overlays[0]: must name a directory under overlays/`,
		"imageScans:\n- image: a":          `:2: imageScans[0].tagName: is required`,
		"imageScans: [interval: 5]":        `:1: imageScans[0].interval: must be a duration`,

		"dependsOn: [{name: a, acceptedStates: [ready]}]":                    `acceptedStates[0]: unknown value "ready"; did you mean "Ready"?`,
		"rolloutStrategy:\n  maxUnavailable: half":                           `:2: rolloutStrategy.maxUnavailable: "half" is neither a number`,
		"rolloutStrategy: {autoPartitionSize: -1}":                           `autoPartitionSize: "-1" is neither a number`,
		"helm: {valuesFrom: [secretKeyRef: {key: a}]}":                       `helm.valuesFrom[0].secretKeyRef.name: is required`,
		"downstreamResources: [{kind: Pod, name: a}]":                        `kind: unknown value "Pod"`,
		"diff: {comparePatches: [jsonPointers: [spec.replicas]]}":            `jsonPointers[0]: must be a JSON pointer`,
		"diff: {comparePatches: [operations: [op: move]]}":                   `op: unknown value "move"`,
		"diff: {comparePatches: [name: '(']}":                                `name: must be a name or a regular expression`,
		"imageScans: [{image: a, tagName: a, policy: {semver: {range: z}}}]": `policy.semver.range: "z" is not a range`,

		"overrideTargets: [clusterSelector: {matchExpressions: [{key: a, operator: in}]}]": `operator: unknown value "in"; did you mean "In"?`,
		"overrideTargets: [clusterSelector: {matchExpressions: [{key: a, operator: In}]}]": `overrideTargets[0].clusterSelector.matchExpressions[0]: values`,
	} {
		mistakes := read(t, "", files{"fleet.yaml": content})[0].Mistakes
		if assert.Len(t, mistakes, 1, content) {
			assert.Equal(t, "fleet.yaml", mistakes[0].File)
			assert.Contains(t, mistakes.Error(), want)
		}
	}
	b := read(t, "", files{"fleet.yaml": "helm: {valuesFiles: [v.yaml]}", "v.yaml": "a: 1\nb: c: d"})[0]
	require.ErrorContains(t, b.Mistakes, "v.yaml:2: not valid YAML")
}

func TestWarnings(t *testing.T) {
	for content, want := range map[string]string{
		"rolloutStrategy: {maxUnavailable: 0}": "never updated",
		"targetCustomizations: [name: a]":      "matches no cluster",
		"yaml: {overlays: [gone]}":             "there is no directory overlays/gone",
		"helm: {values: {a: 1, a: 2}}":         "helm.values.a: already set",
	} {
		require.ErrorContains(t, readOne(t, "", files{"fleet.yaml": content}).Warnings, want)
	}
	require.ErrorContains(t, readOne(t, "", files{"fleet.yaml": "", "fleet.yml": "["}).Warnings, "fleet.yml: is not read")
}

func TestLimitsOfAFile(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("helm:\n values:\n  l0: &l0 [x]\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "  l%d: &l%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
	}
	for content, want := range map[string]string{
		bomb.String():                       "limit of 8 MiB or 64 levels",
		"helm: {values: &a {b: *a}}":        "limit of 8 MiB or 64 levels",
		"helm: &a {<<: *a}":                 "limit of 8 MiB or 64 levels",
		strings.Repeat("#", MaxFileBytes+1): "limit of 1 MiB",

		"helm: {values: {a: " + strings.Repeat("x", MaxSettingsBytes) + "}}": "limit is 512 KiB",
		"dependsOn: [" + strings.Repeat("name: a,", MaxDependencies+1) + "]": "limit is 100",
	} {
		require.ErrorContains(t, read(t, "", files{"fleet.yaml": content})[0].Mistakes, want)
	}
	b := read(t, "", files{"fleet.yaml": "targets:\n" + strings.Repeat("- \"\\e[2J\": 1\n", 100)})[0]
	require.Len(t, b.Mistakes, maxMistakes)
	require.NotContains(t, b.Mistakes.Error(), "\x1b")
}

func TestCheckAndInert(t *testing.T) {
	settings := fleettest.Parse[v1alpha1.BundleSettings](t, `
helm: {atomic: true, force: true}
targets: [{clusterName: a, helm: {maxHistory: 3, timeoutSeconds: 9, waitForJobs: true}, correctDrift: {keepFailHistory: true}}]`)
	require.NoError(t, Check(settings, nil))
	require.Equal(t, []string{"correctDrift.keepFailHistory", "helm.atomic", "helm.maxHistory", "helm.waitForJobs"}, Inert(settings))
	require.Empty(t, Inert(fleettest.Parse[v1alpha1.BundleSettings](t, "helm: {force: true}")))
	settings.Targets[0].TargetNamespace = "a/b"
	require.ErrorContains(t, Check(settings, nil), "targets[0].namespace")
}

func TestTheManualHasARowForEveryField(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/fleet-yaml.md")
	require.NoError(t, err)
	var firstCells string
	for line := range strings.Lines(string(manual)) {
		if cells := strings.Split(line, "|"); len(cells) > 2 {
			firstCells += cells[1]
		}
	}
	shared := fieldsOf(reflect.TypeFor[v1alpha1.BundleDeploymentOptions]())
	criteria := fieldsOf(reflect.TypeFor[v1alpha1.ClusterCriteria]())
	var visit func(field string, kind reflect.Type)
	visit = func(field string, kind reflect.Type) {
		for ; kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice; kind = kind.Elem() {
			if kind.Kind() == reflect.Slice {
				field += "[]"
			}
		}
		if kind.Kind() != reflect.Struct || kind.PkgPath() != reflect.TypeFor[v1alpha1.FleetYAML]().PkgPath() || field == "targets[]" {
			assert.True(t, strings.Contains(firstCells, "`"+strings.TrimSuffix(field, "[]")+"`"), "no row for %s", field)
			return
		}
		for name, inner := range fieldsOf(kind) {
			if criteria[name] != nil || shared[name] != nil && field == "targetCustomizations[]" {
				visit(name, inner)
			} else {
				visit(child(field, name), inner)
			}
		}
	}
	visit("", reflect.TypeFor[v1alpha1.FleetYAML]())
}
