package bundle

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/fleettest"
)

type files = fleettest.Files

func read(t *testing.T, spec string, content files) []Bundle {
	t.Helper()
	bundles, err := Read(fleettest.Checkout(t, content), fleettest.Repo(t, spec))
	require.NoError(t, err)
	return bundles
}

func readOne(t *testing.T, spec string, content files) Bundle {
	t.Helper()
	bundles := read(t, spec, content)
	require.Len(t, bundles, 1)
	require.Empty(t, bundles[0].Mistakes)
	return bundles[0]
}

func TestWhichDirectoriesAreBundles(t *testing.T) {
	repository := files{
		"README.md": "", ".github/ci.yaml": "", ".old/fleet.yaml": "",
		"apps/web/fleet.yaml": "", "apps/web/jobs/fleet.yml": "", "apps/db/fleet.yaml": "name: database",
		"plain/deep/a.json": "{}", "plain/own/fleet.yaml": "", "plain/dev.yaml": "",
	}
	for spec, want := range map[string]string{
		"":                               "shop database shop-apps-web shop-apps-web-jobs shop-plain-own",
		"paths: [apps]":                  "database shop-apps-web shop-apps-web-jobs",
		"paths: [/apps/web/, ./apps/w*]": "shop-apps-web shop-apps-web-jobs",
		"paths: ['*']":                   "database shop-apps-web shop-apps-web-jobs shop-plain shop-plain-own",
		"paths: [.old]":                  Name("shop/.old"),
		"bundles: [base: apps/web]":      "shop-apps-web",
		"bundles: [{base: plain, options: dev.yaml}]": "shop-plain-dev",
	} {
		var names []string
		for _, b := range read(t, spec, repository) {
			require.Empty(t, b.Mistakes, spec)
			names = append(names, b.Name)
		}
		require.Equal(t, want, strings.Join(names, " "), spec)
	}
	require.EqualError(t, read(t, "paths: [apps, typo]", repository)[0].Warnings,
		`spec.paths[1]: "typo" matches no directory with a fleet.yaml or manifests`)

	for spec, want := range map[string]string{
		"paths: [typo]":         "no fleet.yaml or manifests",
		"paths: [../other]":     "leads outside the repository",
		"bundles: [base: ../a]": "leads outside the repository",
		"paths: ['a[']":         "not a valid pattern",
		"targetNamespace: A_B":  "spec.targetNamespace",
	} {
		_, err := Read(fleettest.Checkout(t, repository), fleettest.Repo(t, spec))
		require.ErrorContains(t, err, want, spec)
	}
}

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		"shop/apps/web":                   "shop-apps-web",
		"shop/a--b-":                      "shop-a-b",
		"shop/My_App":                     "shop-my-app-f46b046a",
		"shop/" + strings.Repeat("x", 60): "shop-" + strings.Repeat("x", 42) + "-1f4d0",
	} {
		require.Equal(t, want, Name(text))
		require.Equal(t, want, Name(want), "a name stays as it is")
	}
}

func TestContent(t *testing.T) {
	dir := fleettest.Checkout(t, files{
		"app/fleet.yaml": "", "app/a.yaml": "", "app/.secret.yaml": "", "app/.ci/b.yaml": "",
		"app/.fleetignore": "\ufeff# drafts\r\n*.draft.yaml  \r\ndocs/*\r\n!keep.draft.yaml\r\n",
		"app/x.draft.yaml": "", "app/keep.draft.yaml": "", "app/sub/docs/c.yaml": "",
		"app/sub/.fleetignore": "a.yaml", "app/sub/a.yaml": "", "app/sub/d.yaml": "",
		"app/inner/fleet.yml": "", "app/chart/Chart.yaml": "",
		"app/linked": "-> ../common", "common/e.yaml": "",
	})
	content, style, err := Inspect(dir, "app", &v1alpha1.BundleDeploymentOptions{})
	require.NoError(t, err)
	require.Zero(t, style)
	require.Equal(t, Content{
		Files:   []string{"a.yaml", "keep.draft.yaml", "linked/e.yaml", "sub/d.yaml"},
		Nested:  []string{"chart/Chart.yaml", "inner/fleet.yml"},
		Ignored: []string{".ci", ".fleetignore", ".secret.yaml", "fleet.yaml", "sub/.fleetignore", "sub/a.yaml", "sub/docs", "x.draft.yaml"},
	}, content)
}

func TestNothingOutsideTheCheckoutIsRead(t *testing.T) {
	outside := fleettest.Checkout(t, files{"values.yaml": "password: hunter2"})
	for want, content := range map[string]files{
		"fleet.yaml leads outside":     {"fleet.yaml": "-> " + outside + "/values.yaml"},
		"a.yaml leads outside":         {"a.yaml": "-> " + outside + "/values.yaml"},
		"up leads outside":             {"fleet.yaml": "", "up": "-> .."},
		"../values.yaml leads outside": {"fleet.yaml": "helm: {valuesFiles: [../values.yaml]}"},
		"../chart leads outside":       {"fleet.yaml": "helm: {chart: ../chart}"},
		"too many":                     {"fleet.yaml": "", "loop": "-> ."},
		"a.yaml is a link to nothing":  {"a.yaml": "-> gone.yaml"},
	} {
		b := read(t, "", content)[0]
		require.ErrorContains(t, b.Mistakes, want)
		require.NotContains(t, fmt.Sprint(b), "hunter2")
		require.NotContains(t, b.Mistakes.Error(), outside)
	}
}

func TestTheDigestCoversWhatRenderingReads(t *testing.T) {
	base := files{
		"raw/fleet.yaml": "", "raw/a.yaml": "", "raw/link.yaml": "-> ../linked.txt", "raw/inner/fleet.yaml": "", "raw/inner/b.yaml": "",
		"kust/fleet.yaml": "", "kust/kustomization.yaml": "resources: [../bases/one]",
		"bases/one/kustomization.yaml": "resources: [../two]", "bases/two/kustomization.yaml": "",
		"helm/fleet.yaml": "helm: {chart: ../charts/web}", "charts/web/Chart.yaml": "dependencies: [repository: 'file://../lib']", "charts/lib/Chart.yaml": "",
		"linked.txt": "",
	}
	digests := func(content files) map[string]string {
		all := map[string]string{}
		for _, b := range read(t, "paths: [raw, kust, helm]", content) {
			require.Empty(t, b.Mistakes)
			all[b.Dir] = b.Digest
		}
		return all
	}
	before := digests(base)
	for file, want := range map[string][]string{
		"README.md": nil, "raw/.hidden": nil, "raw/fleet.yaml": nil, "bases/three/a.yaml": nil,
		"raw/a.yaml": {"raw"}, "raw/new.yaml": {"raw"}, "linked.txt": {"raw"}, "raw/inner/b.yaml": {"raw/inner"},
		"bases/two/c.yaml": {"kust"}, "charts/web/values.yaml": {"helm"}, "charts/lib/templates/_a.tpl": {"helm"},
	} {
		changed := maps.Clone(base)
		changed[file] = "paused: true"
		var got []string
		for dir, digest := range digests(changed) {
			if digest != before[dir] {
				got = append(got, dir)
			}
		}
		require.Equal(t, want, got, file)
	}
}

func TestTheGitRepoHasTheLastWord(t *testing.T) {
	file := files{"fleet.yaml": `
namespace: mine
forceSyncGeneration: 1
targetCustomizations: [{clusterName: b, namespace: other, serviceAccount: admin}]
targets: [{name: first, clusterName: a}]`}
	b := readOne(t, `{targetNamespace: ours, serviceAccount: low, paused: true, keepResources: true, deleteNamespace: true,
  forceSyncGeneration: 2, correctDrift: {enabled: true}, targets: [clusterName: c]}`, file)
	require.Equal(t, *fleettest.Parse[v1alpha1.BundleSettings](t, `{namespace: ours, serviceAccount: low, paused: true, keepResources: true,
  deleteNamespace: true, forceSyncGeneration: 3, correctDrift: {enabled: true}, targets: [
  {name: first, clusterName: a, namespace: ours, serviceAccount: low}, {name: target001, clusterName: b, namespace: ours, serviceAccount: low}]}`), b.Settings)
	require.Equal(t, "c", b.Chosen[0].ClusterName)

	require.Equal(t, "default", readOne(t, "", file).Chosen[0].ClusterGroup)
	overridden := readOne(t, "targets: [clusterName: c]", files{"fleet.yaml": "overrideTargets: [clusterName: d]"})
	require.Equal(t, *fleettest.Parse[[]v1alpha1.GitTarget](t, "[clusterName: d]"), overridden.Chosen)
}

func TestAMistakeHarmsOnlyItsBundle(t *testing.T) {
	got := map[string]string{}
	for _, b := range read(t, "", files{
		"a/fleet.yaml": "\ndependsOn: [name: shop-b]", "b/fleet.yaml": "dependsOn: [name: shop-a]",
		"c/fleet.yaml": "name: twin", "d/fleet.yaml": "name: twin",
		"e/fleet.yaml": "[", "f/fleet.yaml": "dependsOn: [name: shop-e]",
	}) {
		got[b.Dir] = b.Mistakes.Error()
	}
	require.Equal(t, map[string]string{
		"a": "a/fleet.yaml:2: dependsOn: the dependencies form a cycle, shop-a -> shop-b -> shop-a; remove one of them",
		"b": "b/fleet.yaml:1: dependsOn: the dependencies form a cycle, shop-b -> shop-a -> shop-b; remove one of them",
		"c": `c/fleet.yaml:1: name: the bundle of d/fleet.yaml is called "twin" too; give one of them another name`,
		"d": `d/fleet.yaml:1: name: the bundle of c/fleet.yaml is called "twin" too; give one of them another name`,
		"e": "e/fleet.yaml:1: not valid YAML: did not find expected node content",
		"f": "",
	}, got)
}

func TestTooManyBundles(t *testing.T) {
	many := files{}
	for i := range MaxBundles + 1 {
		many[fmt.Sprint(i, "/fleet.yaml")] = ""
	}
	_, err := Read(fleettest.Checkout(t, many), fleettest.Repo(t, ""))
	require.ErrorContains(t, err, "501 bundles, and the limit is 500")
}
