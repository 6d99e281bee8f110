//go:build interop

package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/interop/debian"
)

const hostName = "rack1"

func TestMain(m *testing.M) { framework.Main(m) }

// startAgent runs an agent under an account that has the rights of one job.
func startAgent(t *testing.T, tenant *framework.Workspace, job string, flags ...string) *framework.Process {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(tenant.Tender(t, "agent", "account", hostName, job).Succeeds(t)), 0o600))
	return framework.NewProcess(t, framework.Command{Args: append([]string{"agent", "--name", hostName}, flags...), Kubeconfig: kubeconfig})
}

// busybox returns the path of a busybox that needs no library.
func busybox(t *testing.T) string { return find(t, "bin/busybox", debian.Unpack(t, "busybox-static")) }

// find returns the last file that matches a pattern, in the first root that has one. Newer releases keep /bin and /lib in /usr.
func find(t *testing.T, pattern string, roots ...string) string {
	for _, root := range roots {
		for _, prefix := range []string{"", "usr"} {
			if found, _ := filepath.Glob(filepath.Join(root, prefix, pattern)); len(found) > 0 {
				return found[len(found)-1]
			}
		}
	}
	t.Fatalf("no %s in %v", pattern, roots)
	return ""
}
