package glob

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, text  string
		asName, asPath bool
	}{
		{"", "", true, true},
		{"", "a", false, false},
		{"*", "a/b", true, false},
		{"a.b*", "axb", false, false},
		{"apps/*", "apps/a", true, true},
		{"apps/*", "apps/a/b", true, false},
		{"apps/**", "apps/a/b", true, true},
		{"a/**/b", "a/b", false, true},
		{"a/**/b", "a/x/y/b", true, true},
		{"**/b", "b", false, true},
		{"a**/b", "ab", false, false},
		{"a?c", "a/c", true, false},
		{"é?", "éü", true, true},
		{"[a-c]x", "bx", true, true},
		{"[!a-c]x", "bx", false, false},
		{"{dev,pro{d,to}}-*", "proto-1", true, true},
		{"{dev,prod}", "devprod", false, false},
		{`a\*`, "a*", true, true},
		{`a\*`, "ab", false, false},
		{"a,b}*", "a,b}", true, true},
		{"a*", "a\nb", true, true},
		{strings.Repeat("*a", 200) + "b", strings.Repeat("a", 1000), false, false},
	} {
		name, err := Name(c.pattern)
		require.NoError(t, err)
		require.Equal(t, c.asName, name(c.text), "Name(%q) on %q", c.pattern, c.text)
		path, err := Path(c.pattern)
		require.NoError(t, err)
		require.Equal(t, c.asPath, path(c.text), "Path(%q) on %q", c.pattern, c.text)
	}
}

func TestBadPatternsAreErrors(t *testing.T) {
	for _, pattern := range []string{"[", "[]", "[!]", "[z-a]", "{a,b", `a\`, "\xff*", strings.Repeat("a", MaxLength+1)} {
		_, err := Path(pattern)
		require.Error(t, err, pattern)
	}
}
