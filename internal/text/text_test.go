package text

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestClean(t *testing.T) {
	for name, tc := range map[string]struct {
		in    string
		limit int
		want  string
	}{
		"plain text stays":          {"größe", 20, "größe"},
		"line breaks become spaces": {"a\nb\tc\u2028d", 20, "a b c d"},
		"terminal escapes go":       {"\x1b[2Jhi\x00", 20, "[2Jhi"},
		"bidi overrides go":         {"a\u202eb", 20, "ab"},
		"invalid bytes are marked":  {"a\xffb", 20, "a\uFFFDb"},
		"exactly at the limit":      {"abcde", 5, "abcde"},
		"cut between characters":    {"ääää", 6, "ä…"},
		"no room at all":            {"abcde", 2, ""},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, tc.want, Clean(tc.in, tc.limit)) })
	}
}
