package fleet_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/plan"
	"github.com/kcp-tender/tender/test/framework"
)

func TestPlanForetellsWhatTheSampleDeploys(t *testing.T) {
	const sample = "../../../config/samples/fleet/repo"
	s := begin(t, "ws-01", "ws-02")
	for name, env := range map[string]string{"ws-01": "prod", "ws-02": "canary"} {
		cluster := &fleetv1.Cluster{ObjectMeta: s.meta(name)}
		s.edit(s.tenant, cluster, func() { cluster.Labels = map[string]string{"env": env} })
	}
	content := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(sample), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(sample, name))
		content[name] = string(data)
		return err
	}))
	commit := s.push(content)
	s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.TargetNamespace = s.name })
	s.reaches(commit, 4)

	var foretold plan.Plan
	output := s.tenant.Tender(t, "fleet", "plan", sample, "-n", s.name, "--render", "-o", "json").Succeeds(t)
	require.NoError(t, json.Unmarshal([]byte(output), &foretold))
	var order []string
	for _, b := range foretold.Bundles {
		for _, c := range b.Clusters {
			order = append(order, b.Name+" "+c.Partition+" "+c.Name)
			require.Len(t, c.Objects, 1)
			live := c.Objects[0].DeepCopy()
			require.NoError(t, s.children[c.Name].Client.Get(t.Context(), client.ObjectKeyFromObject(live), live))
			require.Equal(t, c.Objects[0].Object["data"], live.Object["data"])
		}
	}
	require.Equal(t, []string{"app-settings All ws-01", "app-settings All ws-02", "app-web canaries ws-02", "app-web Others ws-01"}, order)
}

func TestPlanExitsWithOneOnAMistake(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "fleet.yaml"), []byte("\npauzed: true\n"), 0o600))
	result := framework.Tender(t, "fleet", "plan", dir, "--offline")
	require.Equal(t, 1, result.ExitCode, result)
	require.Contains(t, result.Stdout, `fleet.yaml:2: pauzed: unknown field; did you mean "paused"?`)
	framework.Tender(t, "fleet", "plan", dir).Fails(t, "--offline")
}
