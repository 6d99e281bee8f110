package images

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func tagsOf(text string) Tags { return NewTags(strings.Fields(text)) }

func TestSelect(t *testing.T) {
	versions := func(within string) Ranking {
		ranking, err := SemVer(within)
		require.NoError(t, err)
		return ranking
	}
	filter := func(pattern, extract string) Filter { return Filter{regexp.MustCompile(pattern), extract} }
	for name, c := range map[string]struct {
		tags        string
		ranking     Ranking
		filter      Filter
		want, fault string
	}{
		"highest in range":     {tags: "1.9.0 1.10.0 2.0.0", ranking: versions("1.x"), want: "1.10.0"},
		"strict versions only": {tags: "1.2 2022.04.1 latest vv3.0.0 v0.1.0", ranking: versions("*"), want: "v0.1.0"},
		"no pre-release":       {tags: "1.0.0 1.1.0-rc.1", ranking: versions(">=1.0.0"), want: "1.0.0"},
		"pre-release":          {tags: "1.0.0 1.1.0-rc.2 1.1.0-rc.10", ranking: versions(">=1.0.0-0"), want: "1.1.0-rc.10"},
		"equal versions":       {tags: "v1.0.0 1.0.0", ranking: versions("*"), want: "1.0.0"},
		"equal extracts":       {tags: "b-1.0.0 c-1.0.0 a-1.0.0", ranking: versions("*"), filter: filter(`-(.*)`, "$1"), want: "c-1.0.0"},
		"byte order":           {tags: "10 9 Z", ranking: Alphabetical(false), want: "Z"},
		"byte order, desc":     {tags: "10 9 Z", ranking: Alphabetical(true), want: "10"},
		"unanchored filter":    {tags: "a-rc-1 b", ranking: Alphabetical(false), filter: filter("rc", ""), want: "a-rc-1"},
		"numbers":              {tags: "9 10 1e0", ranking: Numerical(false), want: "10"},
		"numbers, desc":        {tags: "9 10 0.5", ranking: Numerical(true), want: "0.5"},
		"equal numbers":        {tags: "1.0 1 01", ranking: Numerical(true), want: "1.0"},
		"named group":          {tags: "z-9 a-10", ranking: Numerical(false), filter: filter(`-(?P<n>\d+)`, "${n}"), want: "a-10"},
		"one non-number":       {tags: "1 latest", ranking: Numerical(false), fault: `tag "latest": the value "latest" is not a number`},
		"NaN":                  {tags: "1 nan", ranking: Numerical(false), fault: `"nan" is not a number`},
		"infinity":             {tags: "1 infinity", ranking: Numerical(false), fault: `"infinity" is not a number`},
		"all filtered":         {tags: "a b", ranking: Alphabetical(false), filter: filter("c", ""), fault: "none of 2 tags qualifies: the filter removed 2"},
		"each step counted": {
			tags: "x v1 v2 v3.0.0 v4.0.0 v1.1.0-rc", ranking: versions("1.x"), filter: filter("^v", ""),
			fault: `none of 6 tags qualifies: the filter removed 1, 2 are not semantic versions, 3 are outside the range "1.x" (1 of them pre-releases`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tag, err := Select(t.Context(), tagsOf(c.tags), c.filter, c.ranking)
			if c.fault != "" {
				require.ErrorContains(t, err, c.fault)
			} else {
				require.NoError(t, err)
			}
			require.Equal(t, c.want, tag)
		})
	}
}

func TestMatchingStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Select(ctx, tagsOf("a"), Filter{}, Alphabetical(false))
	require.ErrorIs(t, err, context.Canceled)
	_, err = tagsOf("a").Without(ctx, nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestLimitsOnPatternsAndRanges(t *testing.T) {
	long := strings.Repeat("1", MaxPatternBytes+1)
	for pattern, want := range map[string]string{"(": "missing closing )", long: "limit of 512 bytes", "a{1000}b{1000}c{9}": "limit of 2000 steps"} {
		_, err := CompilePattern(pattern)
		require.ErrorContains(t, err, want)
	}
	for within, want := range map[string]string{" ": "empty", "newest": "write a range such as", long: "limit of 512 bytes"} {
		_, err := SemVer(within)
		require.ErrorContains(t, err, want)
	}
	_, err := NewFilter(nil, long)
	require.ErrorContains(t, err, "limit of 512 bytes")
}
