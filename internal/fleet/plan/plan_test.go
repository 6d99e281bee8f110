package plan

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/fleet/fleettest"
	"github.com/kcp-tender/tender/internal/printer"
)

const samples = "../../../config/samples/fleet/"

func sample(t *testing.T, files ...string) Question {
	q := Question{Dir: samples + "repo"}
	for _, file := range files {
		require.NoError(t, q.Estate.AddFile(samples+file, nil, "default"))
	}
	return q
}

func show(t *testing.T, q Question) (*Plan, string) {
	p, err := Make(t.Context(), q)
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, printer.Format("").Print(&out, p, p.Write))
	require.NoError(t, p.WriteObjects(&out))
	return p, out.String()
}

func TestTheManualShowsWhatPlanPrints(t *testing.T) {
	q := sample(t, "gitrepo.yaml", "offline/clusters.yaml")
	q.Bundle = "shop-web"
	_, out := show(t, q)
	manual, err := os.ReadFile("../../../docs/fleet-yaml.md")
	require.NoError(t, err)
	require.True(t, strings.Contains(string(manual), "--bundle shop-web\n"+out+"```"), out)
}

func TestTheSampleRenders(t *testing.T) {
	q := sample(t, "gitrepo.yaml", "offline/clusters.yaml")
	q.Render, q.Cluster = true, "eu-1"
	p, out := show(t, q)
	require.Zero(t, p.Faults(), out)
	require.NotContains(t, out, "warning")
	require.NotContains(t, out, "us-1")
	require.Contains(t, out, `---
# Bundle shop-web on cluster eu-1
apiVersion: v1
data:
  greeting: Hello from eu-1
  region: eu
  workers: "8"
kind: ConfigMap
metadata:
  name: shop-web
  namespace: shop
`)
	q.Cluster, q.Bundle = "canary-1", "shop-settings"
	_, out = show(t, q)
	require.Contains(t, out, "logLevel: debug")
}

func TestFaultsAreShownBesideWhatWorks(t *testing.T) {
	q := sample(t, "offline/clusters.yaml")
	q.Dir = fleettest.Checkout(t, fleettest.Files{
		"broken/fleet.yaml":  "pauzed: true",
		"good/fleet.yaml":    "{helm: {atomic: true}, targets: [{name: skip, clusterName: eu-1, doNotDeploy: true}]}",
		"regions/fleet.yaml": "helm: {values: {a: '${ .ClusterLabels.region }'}}",
	})
	p, out := show(t, q)
	require.Equal(t, 2, p.Faults())
	require.Contains(t, out, "No GitRepo was found")
	require.Contains(t, out, `mistake: broken/fleet.yaml:1: pauzed: unknown field; did you mean "paused"?`)
	require.Contains(t, out, "no Helm release is stored: helm.atomic")
	require.Regexp(t, `eu-1 +\(not deployed\) +- +skip`, out)
	require.Contains(t, out, "mistake for canary-1: ")
	require.NotContains(t, out, "mistake for us-1")
}

func TestChoosingAmongObjects(t *testing.T) {
	const list = "\ufeffapiVersion: v1\r\nkind: List\r\nitems:\r\n" +
		"- {apiVersion: v1, kind: Secret, metadata: {name: passed-over}}\r\n" +
		"- {apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: shop, namespace: other}, status: {unknown: 1}}\r\n"
	q := sample(t, "gitrepo.yaml", "offline/clusters.yaml")
	require.NoError(t, q.Estate.AddFile("-", strings.NewReader(list), "default"))
	_, err := Make(t.Context(), q)
	require.ErrorContains(t, err, "several GitRepos: default/shop, other/shop")

	q.Namespace = "other"
	_, out := show(t, q)
	require.Contains(t, out, "No cluster is chosen.", "the clusters are in another namespace")

	for want, change := range map[string]func(*Question){
		`no GitRepo named "x"`: func(q *Question) { q.Repo = "x" },
		`no Cluster named "x"`: func(q *Question) { q.Cluster = "x" },
		`no bundle named "x"`:  func(q *Question) { q.Bundle = "x" },
	} {
		changed := q
		change(&changed)
		_, err := Make(t.Context(), changed)
		require.ErrorContains(t, err, want)
	}
	const misspelt = "# first\n---\n{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: a}, spec: {path: a}}"
	require.ErrorContains(t, q.Estate.AddFile("-", strings.NewReader(misspelt), "default"), `unknown field "spec.path"`)
	require.ErrorContains(t, q.Estate.AddFile("-", strings.NewReader("paused: true"), "default"), "not a Kubernetes object")
}

func TestNoClusterInAFileIsLostInSilence(t *testing.T) {
	const cluster = "apiVersion: fleet.cattle.io/v1alpha1\rkind: Cluster\rmetadata: {name: a}\r"
	var e Estate
	require.NoError(t, e.AddFile("-", strings.NewReader(cluster+"---\r"+strings.Replace(cluster, "name: a", "name: b", 1)), "default"))
	require.Len(t, e.Clusters, 2)
	for _, typo := range [][2]string{{"Cluster", "cluster"}, {"v1alpha1", "v1"}} {
		require.ErrorContains(t, e.AddFile("-", strings.NewReader(strings.Replace(cluster, typo[0], typo[1], 1)), "default"), "is not served")
	}
}
