package monitoring

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryAlertHasARunbookAndTests(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	cases, err := os.ReadFile("alerts_test.yaml")
	require.NoError(t, err)
	alerts, err := Alerts()
	require.NoError(t, err)
	for _, alert := range alerts {
		require.True(t, strings.Contains(string(manual), "\n### "+alert.Name+"\n"), "%s has no runbook", alert.Name)
		require.True(t, strings.HasSuffix(alert.Annotations["runbook_url"], "/docs/monitoring.md#"+strings.ToLower(alert.Name)), alert.Name)
		for _, outcome := range []string{"fires", "stays quiet"} {
			require.True(t, strings.Contains(string(cases), "name: "+alert.Name+" "+outcome), "no test shows that %s %s", alert.Name, outcome)
		}
	}
	require.Len(t, alerts, strings.Count(string(manual), "\n### Tender"), "a runbook has no alert")
}
