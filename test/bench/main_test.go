package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFailedGroupKeepsItsRowsAndOwnsUpToTheRest(t *testing.T) {
	first, second := figure{"first", "a"}, figure{"second", "b"}
	for name, fail := range map[string]func(context.Context) error{
		"error":    func(context.Context) error { return errors.New("broken") },
		"panic":    func(context.Context) error { panic("broken") },
		"too slow": func(ctx context.Context) error { return pause(ctx, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			b := &bench{}
			limit := time.Hour
			if name == "too slow" {
				limit = 0
			}
			require.Error(t, b.runGroup(t.Context(), group{figures: []figure{first, second}, limit: limit, run: func(ctx context.Context, b *bench) error {
				b.record(first, true, "%d", 1)
				return fail(ctx)
			}}))
			require.Equal(t, []row{{"first", "1", "a", true}, {"second", "not measured", "b", false}}, b.rows)
		})
	}
}

func TestPercentileIsByNearestRank(t *testing.T) {
	var samples []time.Duration
	for n := 300; n > 0; n-- {
		samples = append(samples, time.Duration(n))
	}
	require.EqualValues(t, 150, percentile(samples, 50))
	require.EqualValues(t, 297, percentile(samples, 99))
	require.EqualValues(t, 300, percentile(samples[:1], 99))
}

func TestOnlyKeepsTheOrderAndRefusesUnknownGroups(t *testing.T) {
	groups := []group{{name: "a"}, {name: "b"}, {name: "c"}}
	chosen, err := choose(groups, "c,a")
	require.NoError(t, err)
	require.Equal(t, []string{"a", "c"}, names(chosen))
	_, err = choose(groups, "d")
	require.ErrorContains(t, err, "choose from a, b, c")
}

func TestMarkdownTable(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printRows(&out, []row{{"Memory", "7 KiB", "6 KiB", false}}, true))
	require.Equal(t, "| Figure | Measured | Target | Met |\n|---|---|---|---|\n| Memory | 7 KiB | 6 KiB | no |\n", out.String())
}
