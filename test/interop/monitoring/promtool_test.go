//go:build interop

package monitoring

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	config "github.com/kcp-tender/tender/config/monitoring"
	"github.com/kcp-tender/tender/test/interop/debian"
)

func TestPromtool(t *testing.T) {
	path := debian.Program(t, "promtool", "promtool", "prometheus") // Its own package is new in Debian 13.
	promtool := func(t *testing.T, args ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), path, args...)
		command.Dir = "../../../config/monitoring"
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}

	t.Run("the scrape configuration and the rules are valid", func(t *testing.T) {
		alerts, err := config.Alerts()
		require.NoError(t, err)
		require.Contains(t, promtool(t, "check", "config", "prometheus.yaml"), fmt.Sprintf("%d rules found", len(alerts)))
	})
	t.Run("each alert fires when it should and not on a near miss", func(t *testing.T) {
		promtool(t, "test", "rules", "alerts_test.yaml")
	})
	t.Run("the dashboard's queries parse", func(t *testing.T) {
		queries, err := config.DashboardQueries()
		require.NoError(t, err)
		require.NotEmpty(t, queries)
		rules := []byte("groups:\n- name: dashboard\n  rules:\n")
		for i, query := range queries {
			rules = fmt.Appendf(rules, "  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "5m"))
		}
		file := filepath.Join(t.TempDir(), "dashboard.yaml")
		require.NoError(t, os.WriteFile(file, rules, 0o600))
		require.Contains(t, promtool(t, "check", "rules", file), fmt.Sprintf("%d rules found", len(queries)))
	})
}
