package provider

import (
	"strconv"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
)

func TestIdentityReplaced(t *testing.T) {
	for _, test := range []struct{ recorded, served, ofKey, want string }{
		{"", "", "", ""},
		{"", "b", "b", ""},
		{"a", "a", "a", ""},
		{"a", "a", "", ""},
		{"a", "", "a", ""},
		{"a", "", "", "its Secret kcp-system/shop is gone"},
		{"a", "", "b", "its Secret kcp-system/shop holds another key"},
		{"a", "b", "a", "it now has identity b"},
	} {
		id := identity{secret: identitySecret("shop", nil), recorded: test.recorded, served: test.served, ofKey: test.ofKey}
		require.Equal(t, test.want, id.replaced(), "%+v", test)
	}
}

func TestHistory(t *testing.T) {
	h := history{{"v1-1.a.io"}, {"v1-2.a.io", "v1-1.b.io"}, {"v1-4.a.io"}}
	require.Equal(t, "v1-4.a.io", h.previous("a.io"))
	require.Equal(t, "v1-1.b.io", h.previous("b.io"))
	require.Empty(t, h.previous("c.io"))
	require.Equal(t, h[:2], h.rewind("v1-4.a.io"))
	require.Equal(t, h[:2], h.rewind("v1-3.a.io"))
	require.Equal(t, history{{"v1-1.b.io"}}, h.rewind("v1-1.a.io"))

	export := &apisv1alpha1.APIExport{}
	for i := range maxHistory + 5 {
		remember(export, []string{"v1-" + strconv.Itoa(i) + ".a.io"})
	}
	require.Len(t, historyOf(export), maxHistory)
	require.Equal(t, "v1-24.a.io", historyOf(export).previous("a.io"))
}

func TestAnUpgradeDropsOnlyItsOwnOldClaims(t *testing.T) {
	claims := func(names ...string) (parsed []apisv1alpha1.PermissionClaim) {
		for _, name := range names {
			claim, err := ParseClaim(name)
			require.NoError(t, err)
			parsed = append(parsed, claim)
		}
		return parsed
	}
	export := &apisv1alpha1.APIExport{}
	setOwnClaims(export, claims("secrets", "events"))
	addClaims(export, claims("things.example.com:abc"))
	setOwnClaims(export, claims("events", "configmaps"))
	require.Equal(t, claims("events", "things.example.com:abc", "configmaps"), export.Spec.PermissionClaims)
}

func TestPhaseCountsAreBounded(t *testing.T) {
	counts := phaseCounts{}
	for i := range 1000 {
		counts.add("Won")
		counts.add("phase " + strconv.Itoa(i))
	}
	require.Len(t, counts, maxPhases+1)
	require.Equal(t, 1000, counts["Won"])
	require.Equal(t, 1000-(maxPhases-1), counts[otherPhases])
}

func TestEveryBuiltInExportHasItsSchemas(t *testing.T) {
	catalog, err := BuiltIn()
	require.NoError(t, err)
	require.NotEmpty(t, catalog.Exports)
	for _, export := range catalog.Exports {
		schemas, err := catalog.schemasOf(export)
		require.NoError(t, err)
		require.NotEmpty(t, schemas, export.Name)
	}
}
