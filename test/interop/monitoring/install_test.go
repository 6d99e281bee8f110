//go:build interop

package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// installPromtool returns the path of promtool. Root gets it from apt if it is missing.
// The package is only unpacked: installing it would start a Prometheus that listens on every address.
func installPromtool(t *testing.T) string {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path
	}
	if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
		t.Fatal("promtool is not on PATH; it comes with Prometheus, and with Debian's package promtool (prometheus before Debian 13)")
	}
	dir := t.TempDir()
	run := func(args ...string) ([]byte, error) {
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		command.Dir = dir
		return command.CombinedOutput()
	}
	download := func() ([]byte, error) {
		if output, err := run("apt-get", "download", "promtool"); err == nil {
			return output, nil
		}
		return run("apt-get", "download", "prometheus")
	}
	if _, err := download(); err != nil {
		// The lists of packages may be missing or stale.
		output, err := run("apt-get", "update")
		require.NoError(t, err, "apt-get update: %s", output)
		output, err = download()
		require.NoError(t, err, "apt-get download: %s", output)
	}
	packages, err := filepath.Glob(filepath.Join(dir, "*.deb"))
	require.NoError(t, err)
	require.Len(t, packages, 1)
	output, err := run("dpkg-deb", "--extract", packages[0], ".")
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "usr", "bin", "promtool")
}
