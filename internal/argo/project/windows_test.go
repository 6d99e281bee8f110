package project

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWindows(t *testing.T) {
	noon := time.Date(2030, time.July, 1, 12, 0, 0, 0, time.UTC)
	const (
		open   = `schedule: "0 11 * * *", duration: 2h, applications: ["*"]`
		closed = `schedule: "30 12 * * *", duration: 1h, applications: ["*"]`
		always = `kind: deny, schedule: "* * * * *", duration: 1h`
	)
	for _, c := range []struct {
		windows           string
		automatic, manual bool
		until             time.Duration
	}{
		{``, true, true, 0},
		{`{kind: deny, ` + open + `}`, false, false, time.Hour},
		{`{kind: deny, manualSync: true, ` + open + `}`, false, true, time.Hour},
		{`{kind: deny, manualSync: true, ` + open + `}, {kind: deny, ` + open + `}`, false, false, time.Hour},
		{`{kind: deny, ` + closed + `}`, true, true, 30 * time.Minute},
		{`{kind: allow, ` + closed + `}`, false, false, 30 * time.Minute},
		{`{kind: allow, manualSync: true, ` + closed + `}`, false, true, 30 * time.Minute},
		{`{kind: allow, ` + closed + `}, {kind: allow, ` + open + `}`, true, true, 30 * time.Minute},
		{`{kind: allow, ` + open + `}, {kind: deny, ` + open + `}`, false, false, time.Hour},
		// A window includes its start, and not its end.
		{`{kind: deny, schedule: "0 12 * * *", duration: 1h, applications: [shop]}`, false, false, time.Hour},
		{`{kind: deny, schedule: "0 11 * * *", duration: 1h, applications: [shop]}`, true, true, 23 * time.Hour},
		{`{kind: deny, schedule: "30 13 * * *", duration: 1h, timeZone: Europe/Berlin, applications: [shop]}`, false, false, 30 * time.Minute},
		{`{kind: deny, schedule: "0 0 30 2 *", duration: 1h, applications: [shop]}`, true, true, 0},
		{`{` + always + `, namespaces: ["web-*"]}`, false, false, time.Minute},
		{`{` + always + `, clusters: [prod]}`, false, false, time.Minute},
		{`{` + always + `, clusters: ["https://prod.*"]}`, false, false, time.Minute},
		{`{` + always + `, applications: [other], namespaces: [db], clusters: [dev]}`, true, true, 0},
	} {
		access := web(t, "syncWindows: ["+c.windows+"]").Windows("shop", Cluster{Name: "prod", Server: "https://prod.example"}, "web-1", noon)
		require.Equal(t, c.automatic, access.Automatic == nil, c.windows)
		require.Equal(t, c.manual, access.Manual == nil, c.windows)
		if c.until == 0 {
			require.Zero(t, access.Until, c.windows)
		} else {
			require.Equal(t, c.until, access.Until.Sub(noon), c.windows)
		}
	}
}

func TestAnUnreadableWindowBlocksAndIsNamed(t *testing.T) {
	for window, cause := range map[string]string{
		`kind: block, schedule: "* * * * *", duration: 1h`:                   "its kind",
		`kind: allow, schedule: "TZ=UTC", duration: 1h`:                      "belongs in timeZone",
		`kind: allow, schedule: "@daily", duration: 1h`:                      "five fields",
		`kind: allow, duration: 1h`:                                          "five fields",
		`kind: deny, schedule: "* * * * *", duration: 1d`:                    "its duration",
		`kind: deny, schedule: "* * * * *", duration: -1h`:                   "its duration",
		`kind: deny, schedule: "* * * * *", duration: 1h, timeZone: Local`:   "its timeZone",
		`kind: deny, schedule: "* * * * *", duration: 1h, timeZone: Nowhere`: "its timeZone",
	} {
		p := web(t, "syncWindows: [{applications: [shop], "+window+"}]")
		require.ErrorContains(t, p.Windows("shop", Cluster{}, "", time.Now()).Manual, cause)
		require.NoError(t, p.Windows("other", Cluster{}, "", time.Now()).Automatic)
		require.Len(t, Faults(p.spec), 1)
		require.Contains(t, Faults(p.spec)[0], cause)
	}
}
