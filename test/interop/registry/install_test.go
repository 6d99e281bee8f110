//go:build interop

package registry_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// installDockerRegistry returns the path of docker-registry. Root gets it from apt if it is missing.
// The package is only unpacked: installing it would start a service that listens on every address.
func installDockerRegistry(t *testing.T) string {
	const program = "docker-registry"
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
		t.Fatalf("%[1]s is not on PATH; on Debian or Ubuntu, run `sudo apt-get install %[1]s`", program)
	}
	dir := t.TempDir()
	run := func(args ...string) ([]byte, error) {
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		command.Dir = dir
		return command.CombinedOutput()
	}
	if _, err := run("apt-get", "download", program); err != nil {
		// The lists of packages may be missing or stale.
		for _, args := range [][]string{{"apt-get", "update"}, {"apt-get", "download", program}} {
			output, err := run(args...)
			require.NoError(t, err, "%v: %s", args, output)
		}
	}
	packages, err := filepath.Glob(filepath.Join(dir, "*.deb"))
	require.NoError(t, err)
	require.Len(t, packages, 1)
	output, err := run("dpkg-deb", "--extract", packages[0], ".")
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "usr", "bin", program)
}
