package images

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTagsAreASet(t *testing.T) {
	tags := tagsOf("9 10 a 9")
	require.Equal(t, 3, tags.Len())
	require.True(t, tags.Equal(tagsOf("a 10 9")))
	require.Equal(t, []string{"a", "9"}, tags.Greatest(2))
	require.Equal(t, []string{"a", "9", "10"}, tags.Greatest(10))
	require.Empty(t, Tags{}.Greatest(10))
}

func TestTheStoreBoundsEachTenantAndTellsOnlyOfChanges(t *testing.T) {
	store := NewStore(func(key string) string { return key[:1] }, 8)
	var changed []string
	store.OnChange(func(key string) { changed = append(changed, key) })
	put := func(key, tags string) error { return store.Put(key, Stored{Tags: tagsOf(tags)}) }

	require.NoError(t, put("a1", "x y"))
	require.NoError(t, put("a1", "y x"))
	require.NoError(t, put("a2", "x y"))
	require.ErrorContains(t, put("a2", "x y z"), "more than the limit")
	kept, _ := store.Get("a2")
	require.Equal(t, 2, kept.Tags.Len())
	require.NoError(t, put("b1", "w x y z"))
	store.Delete("a1")
	store.Delete("a1")
	require.NoError(t, put("a2", "x y z"))
	require.Equal(t, []string{"a1", "a2", "b1", "a1", "a2"}, changed)

	store.Delete("a2")
	store.Delete("b1")
	require.Empty(t, store.used)
}

func TestScansThatStartTogetherSpreadOutAndKeepTheirInterval(t *testing.T) {
	const interval, keys = 10 * time.Minute, 1000
	start := time.Unix(1_800_000_000, 0)
	perMinute := map[int]int{}
	for i := range keys {
		last := start
		for step := range 4 {
			next := NextScan(fmt.Sprint(i), last, interval)
			require.WithinRange(t, next, last.Add(interval/2), last.Add(interval))
			if step >= 2 {
				require.Equal(t, interval, next.Sub(last))
			}
			last = next
		}
		perMinute[last.Minute()%10]++
	}
	for minute := range 10 {
		require.InDelta(t, keys/10, perMinute[minute], keys/25)
	}
}

func TestScansOfOneKeyFallTogether(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	beat := NextScan("app", NextScan("app", start, time.Minute), time.Minute)
	for offset := range 60 {
		last := start.Add(time.Duration(offset) * time.Second)
		require.Zero(t, NextScan("app", NextScan("app", last, time.Minute), time.Minute).Sub(beat)%time.Minute)
	}
}
