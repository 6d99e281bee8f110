// Package text makes strangers' text safe to store and print.
package text

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MessageLimit is the length in bytes of the longest message kept in a status or an event.
const MessageLimit = 512

const ellipsis = "…"

// Message is Clean at MessageLimit.
func Message(s string) string { return Clean(s, MessageLimit) }

// Clean returns s as one line of valid UTF-8 of at most limit bytes. Line breaks
// and tabs become spaces; other control and format characters, with which text
// could drive a terminal or reorder a line, are dropped.
func Clean(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.In(r, unicode.Cc, unicode.Cf):
			return -1
		}
		return r
	}, strings.ToValidUTF8(s, "\uFFFD"))
	if len(s) <= limit {
		return s
	}
	if limit < len(ellipsis) {
		return ""
	}
	end := limit - len(ellipsis)
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}
