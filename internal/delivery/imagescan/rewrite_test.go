package imagescan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var latest = map[string]Latest{
	"app":    {"host:5000/app", "v2.0.0", "sha256:abc"},
	"number": {Image: "db", Tag: "1.10"},
	"word":   {Image: "db", Tag: "on"},
}

// marked writes ¦NAME¦ as a marker.
func marked(text string) string {
	parts := strings.Split(text, "¦")
	for i := 1; i < len(parts); i += 2 {
		parts[i] = `# {"$imagescan": "` + parts[i] + `"}`
	}
	return strings.Join(parts, "")
}

func TestOnlyMarkedValuesChange(t *testing.T) {
	for before, after := range map[string]string{
		"image: old:1 ¦app¦\n":                              "image: host:5000/app:v2.0.0 ¦app¦\n",
		"image: old ¦app:digest¦":                           "image: host:5000/app:v2.0.0@sha256:abc ¦app:digest¦",
		"a:   'it''s'\t¦app:name¦  \nb: \"\\\"\" ¦app:tag¦": "a:   'host:5000/app'\t¦app:name¦  \nb: \"v2.0.0\" ¦app:tag¦",
		"a: old ¦number:tag¦\nb: old ¦word:tag¦\n":          "a: \"1.10\" ¦number:tag¦\nb: \"on\" ¦word:tag¦\n",
		"größe: &x !!str old ¦app:tag¦\nb: *x\n":            "größe: &x !!str v2.0.0 ¦app:tag¦\nb: *x\n",
		"# top\n\n\na:\n    - old ¦app:tag¦\n    - kept\n":  "# top\n\n\na:\n    - v2.0.0 ¦app:tag¦\n    - kept\n",
		"a: 1\n---\n---\n- b:\n    old ¦app:tag¦\n...\n":    "a: 1\n---\n---\n- b:\n    v2.0.0 ¦app:tag¦\n...\n",
		"a: {\n  b: old, ¦app:tag¦\n  c: kept\n}\n":         "a: {\n  b: v2.0.0, ¦app:tag¦\n  c: kept\n}\n",
		"a: \"\" #{ \"$imagescan\":\"app:tag\" }\n":         "a: \"v2.0.0\" #{ \"$imagescan\":\"app:tag\" }\n",
		"a: old ¦other¦\n":                                  "",
		"a: 1.10 ¦number:tag¦\n":                            "",
		"# a: old ¦app¦\nb: 1\n":                            "",
		"a: |\n  image: old ¦app¦\n":                        "",
		"a: 'old ¦app¦'\n":                                  "",
		"{{ not: yaml ¦other¦\n":                            "",
	} {
		if after == "" {
			after = before
		}
		for _, saved := range []func(string) string{
			marked, func(text string) string { return byteOrderMark + strings.ReplaceAll(marked(text), "\n", "\r\n") },
		} {
			got, err := Rewrite([]byte(saved(before)), latest)
			require.NoError(t, err, before)
			require.Equal(t, saved(after), string(got))
			again, err := Rewrite(got, latest)
			require.NoError(t, err)
			require.Equal(t, got, again)
		}
	}
}

func TestAMarkerThatCannotWorkIsAnError(t *testing.T) {
	for text, words := range map[string]string{
		"a: 1\nb: old ¦app:version¦\n":                `line 2: the marker ends in ":version"`,
		"a: old ¦number:digest¦\n":                    "the registry told none for db:1.10",
		"a: ¦app¦\n  b: old\n":                        "a single value",
		"a: ¦app¦\nb: 1\n":                            "a single value",
		"a: [old] ¦app¦\n":                            "a single value",
		"a: two\n  lines ¦app¦\n":                     "a single value",
		"a: | ¦app¦\n  old\n":                         "a single value",
		"{{ if .x }}\na: old ¦app¦\n":                 "is not YAML",
		"a: old ¦app¦\n" + strings.Repeat("#", 1<<20): "limit of 1 MiB",
	} {
		_, err := Rewrite([]byte(marked(text)), latest)
		require.ErrorContains(t, err, words, "%.40s", text)
	}
	_, err := Rewrite([]byte("\xff\xfe"+strings.Join(strings.Split(marked("a: old ¦app¦\n"), ""), "\x00")), latest)
	require.ErrorContains(t, err, "saved as UTF-16")
}
